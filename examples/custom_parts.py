"""An encoder and a source of your own, in a pipeline."""

from itertools import islice

import numpy as np

from stream_isdr import ScalarEncoder
from stream_isdr.config import Config
from stream_isdr.pipeline.contracts import Batch, Source
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.pipeline.memory import MemorySink
from stream_isdr.table import Table, as_list
from stream_isdr.testing import check_encoder


def length(text):
    return float(len(text)) if isinstance(text, str) else np.nan


class LengthEncoder(ScalarEncoder):
    """Texts of similar length share bits."""

    type = "length"  # its name in config files

    def encode(self, value):
        return super().encode(length(value))

    def update(self, value):
        self.update_many([value])

    def _read(self, column):
        return np.array([length(cell) for cell in as_list(column)])


class LinesSource(Source):
    """Each line of a text file is a record. Its position is a line count, which makes it resumable."""

    def open(self, position=None):
        self.read = position or 0
        self.file = open(self.url, encoding="utf-8")  # noqa: PTH123, SIM115
        self.lines = islice(self.file, self.read, None)

    def poll(self):
        lines = list(islice(self.lines, 1000))
        first, self.read = self.read + 1, self.read + len(lines)
        return [Batch(Table({"text": lines}), {"line": np.arange(first, self.read + 1)})] if lines else None

    def position(self):
        return self.read

    def close(self):
        self.file.close()


check_encoder(LengthEncoder(resolution=1), lambda number: "x" * (number % 200))

config = Config.from_dict({"fields": {"text": {"type": "length", "resolution": 1, "set_bits": 8}}})
sink = MemorySink()
Pipeline(config, LinesSource(__file__, config), sink).run()
print(f"line {sink.rows[0]['line']} sets {len(sink.rows[0]['bits'])} bits")
