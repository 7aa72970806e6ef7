import json
import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ISDR = [sys.executable, "-m", "stream_isdr"]


class Finished(subprocess.CompletedProcess):
    @property
    def rows(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


@pytest.fixture
def isdr(tmp_path):
    """Run the command in a scratch folder. It must exit with `expect`, and never print a traceback."""

    def run(*arguments, expect=0, **options):
        command = [*ISDR, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=200, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == expect, done.stderr
        return Finished(command, done.returncode, done.stdout, done.stderr)

    return run
