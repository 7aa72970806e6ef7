"""Files through the whole `isdr encode` process: each input and output format, growth with size, and the limits."""

import gzip
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import harness
from stream_isdr.config import Config
from stream_isdr.table import Table
from stream_isdr_connectors.formats import PayloadReader, render_messages

ENCODE = [sys.executable, "-m", "stream_isdr", "encode"]
CAP_BYTES, CAP_SECONDS = 1 << 30, 20

RIVER_SCRIPT = """
import csv, json, sys
from river import preprocessing

scaler, one_hot = preprocessing.StandardScaler(), preprocessing.OneHotEncoder(drop_zeros=True)
with open(sys.argv[1], newline="") as file:
    for row in csv.DictReader(file) if sys.argv[1].endswith(".csv") else map(json.loads, file):
        names = {"site": row.pop("site"), "mode": row.pop("mode")}
        numbers = {name: float(value) for name, value in row.items()}
        scaler.learn_one(numbers)
        one_hot.learn_one(names)
        sys.stdout.write(json.dumps(scaler.transform_one(numbers) | one_hot.transform_one(names)) + "\\n")
"""

# Linux hands a process's peak memory on to its children, so a small process starts the one that is measured.
MEASURE = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""


def readings(rows):
    """8 numbers and 2 categories."""
    random = np.random.default_rng(0)
    numbers = {f"x{number}": random.normal(10 * number, 1 + number, rows).round(4) for number in range(8)}
    sites = pl.Series([f"site-{number}" for number in range(20)]).gather(random.integers(0, 20, rows))
    modes = pl.Series(["idle", "run", "clean", "fault"]).gather(random.integers(0, 4, rows))
    return pl.DataFrame(numbers | {"site": sites, "mode": modes})


def measure(arguments, folder, capped=False):
    """Exit status, CPU seconds, peak MiB and standard error of `isdr encode`."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))

    command = [sys.executable, "-c", MEASURE, *ENCODE, *map(str, arguments)]
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"} if capped else None
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=folder, env=environment, preexec_fn=cap if capped else None
    )
    status, seconds, peak = done.stdout.split()
    return int(status), float(seconds), float(peak), done.stderr


def formats(folder, frame):
    rows = len(frame)
    frame.write_csv(folder / "comma.csv", separator=";", decimal_comma=True)
    frame.write_ndjson(folder / "in.jsonl")
    frame.write_json(folder / "in.json")
    frame.write_parquet(folder / "in.parquet")
    (folder / "in.csv.gz").write_bytes(gzip.compress((folder / "in.csv").read_bytes(), 1))

    def ours(name, *options):
        return harness.process_seconds([*ENCODE, name, *options], cwd=folder)

    def river(name):
        return {"a river script": harness.process_seconds([sys.executable, "-c", RIVER_SCRIPT, name], cwd=folder)}

    harness.heading(f"`isdr encode`, whole process, {rows:,} rows of 8 numbers and 2 categories, per row")
    from_csv, from_json = river("in.csv"), river("in.jsonl")
    harness.row("CSV to JSON Lines", rows, ours("in.csv"), from_csv)
    harness.row("CSV with decimal commas to JSON Lines", rows, ours("comma.csv"), from_csv)
    harness.row("Gzipped CSV to JSON Lines", rows, ours("in.csv.gz"), from_csv)
    harness.row("JSON Lines to JSON Lines", rows, ours("in.jsonl"), from_json)
    harness.row("A JSON array to JSON Lines", rows, ours("in.json"), from_json)
    harness.row("Parquet to JSON Lines", rows, ours("in.parquet"))
    for name, form in (("CSV", "csv"), ("Parquet", "parquet"), ("binary bits", "bits")):
        harness.row(f"CSV to {name}", rows, ours("in.csv", "--output-format", form))


def ratios(folder, frame):
    """Each pair is run in turn, and compared by its least CPU time."""
    numbers = [name for name in frame.columns if name.startswith("x")]
    timed = frame.with_columns(timestamp=pl.int_range(len(frame)) // 80 + 1_700_000_000)
    timed.write_ndjson(folder / "timed.jsonl")
    point = f"air,mode={{}},site={{}} {','.join(f'{name}={{}}' for name in numbers)} {{}}000000000"
    points = timed.select(pl.format(point, "mode", "site", *numbers, "timestamp"))
    points.write_csv(folder / "in.lp", include_header=False, quote_style="never")
    pairs = {
        "Line protocol, to flat JSON Lines": (["in.lp"], ["timed.jsonl"]),
        "CSV with a `--where` that keeps all, to none": (["in.csv", "--where", "mode!=off"], ["in.csv"]),
    }
    harness.heading(f"`isdr encode`, whole process, {len(frame):,} rows", "Job", "Ratio of CPU times")
    for job, pair in pairs.items():
        seconds = np.min([[measure(arguments, folder)[1] for arguments in pair] for _ in range(3)], axis=0)
        harness.line(job, f"{seconds[0] / seconds[1]:.2f}")


def messages(frame):
    count, config = 2000, Config()
    payloads = frame.head(count).write_ndjson().encode().splitlines()
    reader, place = PayloadReader(config), {"offset": np.arange(count)}
    bits = np.sort(np.random.default_rng(0).integers(0, 2000, (count, 90), np.int16))
    harness.heading("Messages, in batches of 2,000, per message")
    harness.row("Read flat JSON", count, lambda: reader.read(payloads, place))
    harness.row("Write a place and 90 bits", count, lambda: render_messages(Table(place | {"bits": bits})))


def growth(folder, rows):
    with (folder / "in.csv").open("rb") as small, (folder / "large.csv").open("wb") as large:
        large.write(header := small.readline())
        for _ in range(10):
            small.seek(len(header))
            shutil.copyfileobj(small, large)
    harness.heading("Growth with size, CSV to JSON Lines", "Rows", "CPU time", "Peak memory")
    for name, count in (("in.csv", rows), ("large.csv", 10 * rows)):
        _, seconds, peak, _ = measure([name], folder)
        harness.line(f"{count:,}", harness.duration(seconds), f"{peak:.0f} MiB")
    (folder / "large.csv").unlink()


def limits(folder):
    good, table = b'{"a":1}\n{"a":2}\n', b"a,b\n1,2\n3,5\n"
    endless = gzip.compress(b"x" * (1 << 26)) * 32
    inputs = {
        "A JSON line of 2 GiB": ("jsonl", gzip.compress(good) + endless + gzip.compress(b"\n" + good)),
        "A CSV line of 2 GiB": ("csv", gzip.compress(table) + endless + gzip.compress(b"\n1,2\n")),
        "An array item of 2 GiB": ("json", gzip.compress(b'[{"a":1},"') + endless),
        "A quote that is never closed": ("csv", table + b'"' + b"1,2\n" * 2_000_000),
        "1,000,000 levels of nesting": ("jsonl", good + b"[" * 1_000_000 + b"]" * 1_000_000),
        "1,000,000 fields in a record": ("jsonl", good + b'{"b":[' + b"0," * 1_000_000 + b"0]}"),
        "500,000 columns": ("csv", (b",".join(b"c%d" % number for number in range(500_000)) + b"\n") * 3),
        "A name of 1 MiB over 9,000 fields": (
            "jsonl",
            good + b'{"' + b"n" * (1 << 20) + b'":[' + b"0," * 9000 + b"0]}",
        ),
        "1,000,000 records in a message": ("jsonl", good + b"[" + b"{}," * 1_000_000 + b"{}]"),
        "400,000 fields in a point": ("lp", b"m a=1\nm a=2\nm " + b",".join(b"f%d=1" % n for n in range(400_000))),
        "500,000 ARFF attributes": (
            "arff",
            b"@relation r\n" + b"".join(b"@attribute a%d real\n" % n for n in range(500_000)),
        ),
        "An answer of Prometheus of 2 GiB": (
            "json",
            gzip.compress(b'{"data":{"resultType":"matrix","result":"') + endless,
        ),
        "1,000,000 different names": ("jsonl", b"".join(b'{"n%d":1}\n' % number for number in range(1_000_000))),
    }
    title = f"Past each limit, under a cap of {CAP_BYTES >> 30} GiB and {CAP_SECONDS} s"
    harness.heading(title, "Input", "Result", "CPU time", "Peak memory")
    for job, (ending, data) in inputs.items():
        (folder / f"limit.{ending}").write_bytes(data)
        status, seconds, peak, errors = measure([f"limit.{ending}", "--rejects", "rejects.jsonl"], folder, capped=True)
        clear = "Traceback" not in errors and ("limit of" in errors if status else " 1 rejected" in errors)
        result = "FAILED" if not clear else "stops with a message" if status else "rejects the record"
        harness.line(job, result, harness.duration(seconds), f"{peak:.0f} MiB")


def main():
    parser = harness.arguments(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only-ratios", action="store_true", help="line protocol and --where alone")
    options = parser.parse_args()
    rows = options.rows
    with tempfile.TemporaryDirectory() as name:
        folder, frame = Path(name), readings(rows)
        frame.write_csv(folder / "in.csv")
        ratios(folder, frame)
        if options.only_ratios:
            return
        formats(folder, frame)
        messages(frame)
        growth(folder, rows)
        limits(folder)


if __name__ == "__main__":
    main()
