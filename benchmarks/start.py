"""How long the package and the command take to start."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import arguments, duration, heading, line

JOBS = {
    "Python alone": ["-c", "pass"],
    "`import stream_isdr`": ["-c", "import stream_isdr"],
    "`isdr --help`": ["-m", "stream_isdr", "--help"],
    "`isdr encode`, one record": ["-m", "stream_isdr", "encode", "-"],
    "`isdr detect`, one record": ["-m", "stream_isdr", "detect", "-"],
}


def wall_seconds(job):
    began = time.perf_counter()
    subprocess.run([sys.executable, *job], input=b'{"t": 1.5}\n', capture_output=True, check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    arguments(__doc__).parse_args()
    bytecode = tempfile.TemporaryDirectory()  # as an install has it, even if this shell forbids writing it
    os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=bytecode.name)
    heading("Start-up, whole process", "Job", "Wall time")
    for name, job in JOBS.items():
        line(name, duration(min(wall_seconds(job) for _ in range(5))))
