"""A real pipeline on a thread of its own, fed step by step under a clock that the test moves."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Source, SourceStatus
from stream_isdr.monitor import Monitor
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.pipeline.memory import MemorySink
from stream_isdr.table import Table

RANGE = {"type": "scalar", "minimum": 0, "maximum": 100}


def fetch(url, path, **headers):
    connection = HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        response.text = response.read().decode()
    connection.close()
    return response


class Metrics:
    def __init__(self, url):
        self.families = list(text_string_to_metric_families(fetch(url, "/metrics").text))

    def __call__(self, name, /, **labels):
        samples = (sample for family in self.families for sample in family.samples)
        return next((each.value for each in samples if (each.name, each.labels) == (f"isdr_{name}", labels)), None)


class Feed(Source):
    """Each poll reports that the loop has come round, and waits for the next step."""

    def __init__(self, config):
        super().__init__("memory://", config)
        self.steps, self.polled, self.reported = queue.Queue(), queue.Queue(), SourceStatus()

    def open(self, position=None):
        pass

    def poll(self):
        self.polled.put(True)
        return self.steps.get()

    def status(self):
        return self.reported


class Discard(MemorySink):
    def write(self, rows, batch):
        pass


class Running:
    def __init__(self, folder, monitor=(), **settings):
        self.now, self.random = 0.0, np.random.default_rng(0)
        self._events = folder / "events.jsonl"
        monitor = {"listen": 0, "events": str(self._events), **dict(monitor)}
        config = Config.from_dict({"rejects": str(folder / "rejects.jsonl"), "monitor": monitor, **settings})
        self.source, self.monitor = Feed(config), Monitor(config, lambda: self.now)
        self.pipeline = Pipeline(config, self.source, Discard(), self.monitor)
        self.outcome = ThreadPoolExecutor(1).submit(self.pipeline.run)
        self.outcome.add_done_callback(lambda _: self.source.polled.put(False))
        self._wait()

    def _wait(self):
        if not self.source.polled.get(timeout=200):
            self.outcome.result()

    def send(self, columns=None, seconds=5, **details):
        """Let time pass, deliver a batch of these columns, and wait until the loop has measured."""
        table = Table(columns or {})
        self.now += seconds
        self.source.steps.put([Batch(table, {"row": np.arange(len(table))}, **details)] if columns or details else [])
        self._wait()

    def until(self, reached, step, most=150):
        for _ in range(most):
            step()
            if reached():
                return
        raise AssertionError(f"not reached; the warnings are {self.snapshot.warnings}")

    def finish(self):
        self.source.steps.put(None)
        return self.outcome.result(60)

    @property
    def snapshot(self):
        return self.monitor.snapshot

    @property
    def warned(self):
        return {finding.limit: finding for finding in self.snapshot.warnings}

    @property
    def metric(self):
        return Metrics(self.monitor.url)

    def get(self, path="/", **headers):
        return fetch(self.monitor.url, path, **headers)

    def events(self):
        """All that the run wrote, once it has ended."""
        self.finish()
        return [json.loads(line) for line in self._events.read_text().splitlines()] if self._events.exists() else []
