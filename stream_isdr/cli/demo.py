"""`isdr demo`."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from multiprocessing import get_context
from signal import SIG_IGN, SIGINT, signal
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from river.datasets import WaterFlow

from stream_isdr.config import Config
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.scalar import ScalarEncoder
from stream_isdr.learners import Regressor
from stream_isdr.monitor import Monitor
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.pipeline.memory import MemorySink, MemorySource
from stream_isdr.table import Record

_PLOT_WIDTH = 72
_REPLAY_SECONDS = 2.5  # on a terminal, long enough to see the live status move


def main(parsed: Namespace) -> None:
    console = Console(highlight=False)
    readings = [{"time": x["Time"].isoformat(), "flow": flow} for x, flow in WaterFlow()]
    # On a first run, the learner's kernels compile while the detector's do.
    with get_context("spawn").Pool(1, signal, (SIGINT, SIG_IGN)) as background:
        errors = background.apply_async(_errors_after_growth)
        _encode(console, readings)
        _detect(console, readings)
        _outgrow(console)
        _compare(console, errors.get())
    console.print("\nNext, on your own data: [bold]isdr detect FILE.csv[/], or [bold]isdr --help[/]")


def _title(console: Console, title: str, text: str) -> None:
    console.print(f"\n[bold cyan]{title}[/]\n{text}\n")


def _replay(task: str, readings: Sequence[Record]) -> list[Record]:
    def paced() -> Iterator[Record]:
        for reading in readings:
            time.sleep(_REPLAY_SECONDS / len(readings) * sys.stderr.isatty())
            yield reading

    config = Config.from_dict({"task": task, "time": "time", "sink": "memory://", "monitor": {"interval_seconds": 0.2}})
    sink = MemorySink()
    Pipeline(config, MemorySource(paced(), batch_size=20, total=len(readings)), sink, Monitor(config)).run()
    return sink.rows


def _encode(console: Console, readings: Sequence[Record]) -> None:
    _title(console, "1. Records to bits", "Hourly flow through a water main (data by Tecnojest, shipped with river).")
    bits = _replay("encode", readings)[-1]["bits"]
    console.print(f"The last record sets {len(bits)} bits: {', '.join(map(str, bits[:8]))}, ...")


def _detect(console: Console, readings: Sequence[Record]) -> None:
    _title(console, "2. Alerts, with no settings", "The same stream through `isdr detect`.")
    rows = _replay("detect", readings)
    flows = np.array([reading["flow"] for reading in readings])
    columns = np.array_split(np.arange(len(flows)), _PLOT_WIDTH)
    extremes = np.array([flows[column][abs(flows[column] - np.median(flows)).argmax()] for column in columns])
    heights = np.interp(extremes, (flows.min(), flows.max()), (0, 7)).round().astype(int)
    console.print("\n" + "".join("▁▂▃▄▅▆▇█"[height] for height in heights))
    console.print(
        "".join("^" if any(rows[row]["anomaly"] for row in column) else " " for column in columns), style="red"
    )
    for row, flow in zip(rows, flows, strict=True):
        if row["anomaly"]:
            console.print(f"{row['time'][:16]}  {flow:6.1f} l/s  {row['anomaly_reason']}")


def _outgrow(console: Console) -> None:
    _title(console, "3. A sensor outgrows its range", "Declared as 0 to 100. Beyond, new buckets take existing bits.")
    encoder = ScalarEncoder(minimum=0, maximum=100, set_bits=6, size=56)
    before = encoder.encode_many(range(101))

    def show(*values: float) -> None:
        for value in values:
            dots = "".join("[bold]●[/]" if bit else "[dim]·[/]" for bit in encoder.encode(value).dense)
            console.print(f"{value:>9,}  {dots}")

    show(20, 22, 100)
    encoder.update_many(np.linspace(0, 1_000_000, 10_000))
    show(102, 104, 110, 1_000_000, 1_000_002, 20)
    unchanged = sum(old == encoder.encode(value) for value, old in enumerate(before))
    console.print(
        f"\n{encoder.buckets_added:,} buckets were added; {unchanged} of {len(before)} earlier codes are the same."
    )


def _compare(console: Console, errors: dict[str, list[float]]) -> None:
    task = "A model learns sin(x/8) + x/50 on 0..100, then sees 100..200 only. RMSE:"
    _title(console, "4. What was learned stays learned", task)
    table = Table("Past the maximum", "Old range", "New range", box=None)
    for name, both in errors.items():
        table.add_row(name, *(f"{error:.3f}" for error in both))
    console.print(table)


def _errors_after_growth() -> dict[str, list[float]]:
    old, new, *tests = np.random.default_rng(0).uniform(0, 100, (4, 20_000)) + np.array([[0], [100]] * 2)

    def truth(x: Any) -> Any:
        return np.sin(x / 8) + x / 50

    def encoder(maximum: float, clip: bool = False) -> RecordEncoder:
        return RecordEncoder({"x": ScalarEncoder(minimum=0, maximum=maximum, clip=clip)})

    def errors(first: RecordEncoder, later: RecordEncoder) -> list[float]:
        model = Regressor(first)
        model.learn_many(first.encode_many({"x": old}), truth(old))
        model.learn_many(later.encode_many({"x": new}), truth(new))
        return [np.sqrt(np.mean((model.predict_many(later.encode_many({"x": x})) - truth(x)) ** 2)) for x in tests]

    return {
        "clip": errors(encoder(100, clip=True), encoder(100, clip=True)),
        "rescale": errors(encoder(100), encoder(200)),
        "extend (the default)": errors(encoder(100), encoder(100)),
    }
