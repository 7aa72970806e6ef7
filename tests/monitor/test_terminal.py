"""What the command shows on standard error, on a terminal and off it."""

import json
import os
import re
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.conftest import ISDR
from tests.monitor.running import RANGE

pty = pytest.importorskip("pty")

QUICK = ("--set", "monitor.interval_seconds=0.001", "--set", "calibration.timeout_seconds=0.1")
_CONTROL = re.compile(r"(\r|\n|\x1b\[[0-9;?]*[A-Za-z])")


class Terminal:
    """Knows the few controls that a live display uses."""

    def __init__(self, descriptor):
        self._descriptor, self.received = descriptor, b""

    def read(self, until=None):
        while until is None or until not in "\n".join(self.screen):
            assert select.select([self._descriptor], [], [], 60)[0], self.received
            try:
                self.received += os.read(self._descriptor, 1 << 16)
            except OSError:  # the process has ended
                assert until is None, self.received
                return

    @property
    def screen(self):
        lines, row = [""], 0
        for piece in _CONTROL.split(self.received.decode(errors="replace")):
            row += {"\n": 1, "\x1b[1A": -1}.get(piece, 0)
            lines += [""] * (row + 1 - len(lines))
            lines[row] = "" if piece == "\x1b[2K" else lines[row] + piece * (not _CONTROL.match(piece))
        return [line for line in lines if line]


@contextmanager
def on_a_terminal(folder, *arguments):
    ours, theirs = pty.openpty()
    streams = {"stdin": subprocess.PIPE, "stdout": theirs, "stderr": theirs}
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "150"}
    with subprocess.Popen([*ISDR, *arguments, *QUICK], cwd=folder, env=environment, bufsize=0, **streams) as process:
        os.close(theirs)
        yield process, Terminal(ours)
    os.close(ours)
    assert process.returncode == 0


def test_the_live_status_makes_way_for_rows_and_shows_names_as_text(tmp_path):
    name = "[/red]\x1b[2J"
    with on_a_terminal(tmp_path, "encode", "-") as (process, terminal):
        for count in (1, 2, 3):
            process.stdin.write(json.dumps({"t": count, **({name: 1} if count > 1 else {})}).encode() + b"\n")
            terminal.read(until=f"records   {count} in")
        terminal.read(until=r"warning   new fields are not encoded: [/red]\x1b[2J")
        assert "500 bits, fits (budget 2,000, limit 8,000)" in "".join(terminal.screen)
        process.stdin.close()
        terminal.read()
    assert [json.loads(line)["line"] for line in terminal.screen if "{" in line] == [1, 2, 3]
    assert b"\x1b[2J" not in terminal.received and not any("a second" in line for line in terminal.screen)
    assert "3 in, 3 out, 0 rejected, 0 skipped" in terminal.screen


def test_a_file_gets_a_progress_bar(tmp_path):
    (tmp_path / "in.csv").write_text("t\n" + "".join(f"{number % 977 / 10}\n" for number in range(1000)) * 600)
    with on_a_terminal(tmp_path, "encode", "in.csv", "-o", "out.bits") as (_, terminal):
        terminal.read()
    assert re.search(r"progress.*━.* [1-9]\d%", terminal.received.decode())
    assert "600,000 in, 600,000 out, 0 rejected, 0 skipped" in terminal.screen and "━" not in str(terminal.screen)


def test_off_a_terminal_there_is_an_occasional_line(start, caplog):
    run = start(fields={"t": RANGE})
    for _ in range(100):
        run.send({"t": [1, 2]}, seconds=1)
    assert [line for line in caplog.messages if "a second" in line] == [
        f"{n} in, 2 a second" for n in (20, 40, 80, 160)
    ]


def test_the_summary_tells_all_that_is_not_zero_of_this_run_alone(isdr, tmp_path):
    (tmp_path / "c.toml").write_text('time = "at"\n[fields.t]\ntype = "scalar"\nminimum = 0\nmaximum = 100\n')
    records = '{"at": 5, "t": 1}\n{"at": 6, "t": null}\n{\n{"at": 4, "t": 500, "\\u001b[2J": 1}\n{"at": 5, "t": 1}\n'
    for name in ("first", "second"):
        done = isdr("encode", "-", "--config", "c.toml", "--state", "s", "--rejects", name, input=records)
        assert done.stderr.splitlines()[-6:] == [
            "5 in, 4 out, 1 rejected, 0 skipped",
            f"  rejects are in: {name}",
            "  late: 1",
            "  missing values: t 1",
            "  beyond range: t 1",
            r"  new fields, not encoded: \x1b[2J",
        ]


def test_a_short_run_loads_nothing_for_the_monitor_and_says_little(tmp_path):
    script = "import sys, stream_isdr.cli as cli; cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "encode", "-", "--set", "monitor.interval_seconds=100"]
    done = subprocess.run(command, input='{"t": 1}\n', capture_output=True, text=True, cwd=tmp_path, check=True)
    assert done.stderr.endswith("\n1 in, 1 out, 0 rejected, 0 skipped\n") and "\x1b" not in done.stderr
    assert not {"rich", "prometheus_client", "http.server", "psutil"} & set(done.stdout.split())
