"""How long the package and the command take to start."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import arguments, duration, heading, line, process_seconds

JOBS = {
    "Python alone": ["-c", "pass"],
    "`import stream_isdr`": ["-c", "import stream_isdr"],
    "`isdr --help`": ["-m", "stream_isdr", "--help"],
    "`isdr encode`, one record": ["-m", "stream_isdr", "encode", "-"],
    "`isdr detect`, one record": ["-m", "stream_isdr", "detect", "-"],
}
FIRST_RUNS = {"detect": [], "learn": ["--target=t"], "forecast": ["--target=t"]}


def first_cpu_seconds(command, options):
    """With no compiled kernel at hand."""
    with tempfile.TemporaryDirectory() as cache:
        records = "".join(f'{{"x": {n % 7}, "t": {n / 3}}}\n' for n in range(600)).encode()
        run = [sys.executable, "-m", "stream_isdr", command, "-", *options]
        return process_seconds(run, input=records, env=os.environ | {"NUMBA_CACHE_DIR": cache})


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
    heading("A first run, which compiles its kernels", "Command", "CPU time")
    for command, options in FIRST_RUNS.items():
        line(command, duration(first_cpu_seconds(command, options)))
