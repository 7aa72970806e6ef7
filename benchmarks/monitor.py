"""What monitoring costs a settled pipeline that runs flat out, with its page open and Prometheus scraping."""

import gc
import logging
import os
import time
import warnings
from itertools import cycle

import numpy as np
import pyarrow as pa

from benchmarks import harness
from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Source
from stream_isdr.monitor import Monitor, metrics, page
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.table import Table

SETTLING_SECONDS, SECONDS = 3, 8
PAGE_SECONDS, SCRAPE_SECONDS = 2, 5
JOBS = (  # task, fields, keys, records a batch
    ("encode", 4, 0, 10_000),
    ("encode", 4, 100_000, 10_000),
    ("encode", 4, 100, 100),
    ("encode", 200, 100_000, 1000),
    ("learn", 4, 1000, 10_000),
    ("detect", 1, 10_000, 10_000),
)


class Readings(Source):
    """A live source that costs nothing to read, so the monitor's share is as large as it can be."""

    def __init__(self, config, fields, keys, records):
        super().__init__("memory://", config)
        random, tables = np.random.default_rng(0), []
        for _ in range(min(100, 200_000 // records)):
            columns = {f"x{number}": random.normal(size=records) for number in range(fields)}
            columns |= {"y": columns["x0"] * 2} if config.target else {}
            columns |= (
                {"id": pa.array([f"sensor-{key}" for key in random.integers(keys, size=records)])} if keys else {}
            )
            tables.append(Table(columns))
        self._tables, self._place = cycle(tables), {"row": np.arange(records)}

    def open(self, position=None):
        pass

    def poll(self):
        return [Batch(next(self._tables), self._place)]


class Timed:
    """Adds up the time of all that the monitor does. That is far steadier than the difference of two runs."""

    def __init__(self, config):
        self._monitor, self.seconds = Monitor(config), 0.0
        self._due = {(page, PAGE_SECONDS): 0, (metrics, SCRAPE_SECONDS): 0}

    def _timed(self, work, *arguments):
        began = time.perf_counter()
        work(*arguments)
        self.seconds += time.perf_counter() - began

    def start(self, pipeline):
        self._pipeline, self.first = pipeline, None
        self._monitor.start(pipeline)

    def prepare(self, batch):
        self._timed(self._monitor.prepare, batch)

    def observe(self, batch, rows):
        self._timed(self._monitor.observe, batch, rows)

    def tick(self):
        monitor = self._monitor
        self._timed(monitor.tick)
        for (view, interval), due in self._due.items():
            if monitor.snapshot.seconds >= due:
                self._due[view, interval] += interval
                self._timed(view.render, monitor.snapshot, monitor.config, None)
        if self.first is None and monitor.snapshot.counts["in"] and monitor.snapshot.seconds >= SETTLING_SECONDS:
            self.first, self.seconds = (self._pipeline.counts["in"], time.perf_counter()), 0.0
        elif self.first and time.perf_counter() >= self.first[1] + SECONDS:
            self.last = self._pipeline.counts["in"], time.perf_counter()
            self._pipeline.stop()

    def close(self):
        self._monitor.close()


def measure(task, fields, keys, records):
    settings = {"task": task, "sink": os.devnull, "key": "id" if keys else None, "monitor": {"listen": 0}}
    config = Config.from_dict(settings | {"target": "y" if task == "learn" else None})
    timed = Timed(config)
    Pipeline(config, Readings(config, fields, keys, records), observer=timed).run()
    return *np.subtract(timed.last, timed.first), timed.seconds


def main():
    harness.arguments(__doc__).parse_args()
    logging.disable()
    warnings.simplefilter("ignore")  # 200 fields are over the budget
    gc.set_threshold(50_000)  # as the command does
    harness.heading("The cost of monitoring", "Job", "Time a record", "Of which monitoring", "Share")
    for task, fields, keys, records in JOBS:
        count, total, monitoring = measure(task, fields, keys, records)
        job = f"{task}: fields {fields}, keys {keys:,}, batches of {records:,}"
        harness.line(
            job, harness.duration(total / count), harness.duration(monitoring / count), f"{monitoring / total:.1%}"
        )


if __name__ == "__main__":
    main()
