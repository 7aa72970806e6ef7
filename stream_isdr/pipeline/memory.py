"""A source and a sink in memory, for programs that embed a pipeline and for tests."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Sink, Source, SourceStatus
from stream_isdr.table import Record, Table


class MemorySource(Source):
    """Reads records from any iterable. On resuming, it passes over as many as were read before."""

    def __init__(self, records: Iterable[Record], batch_size: int = 1000, total: int | None = None) -> None:
        super().__init__("memory://", Config())
        self._records, self._batch_size, self._total, self._read = iter(records), batch_size, total, 0

    def open(self, position: Any = None) -> None:
        self._read = sum(1 for _ in islice(self._records, position or 0))

    def poll(self) -> list[Batch] | None:
        records = list(islice(self._records, self._batch_size))
        first, self._read = self._read, self._read + len(records)
        return [Batch(Table.from_records(records), {"row": np.arange(first, self._read)})] if records else None

    def position(self) -> int:
        return self._read

    def status(self) -> SourceStatus:
        return SourceStatus(progress=self._read / self._total if self._total else None)


class MemorySink(Sink):
    """Collects what is written in `rows`."""

    def __init__(self) -> None:
        super().__init__("memory://", Config())
        self.rows: list[Record] = []

    def open(self, position: Any = None) -> None:
        del self.rows[position or 0 :]

    def write(self, rows: Table, batch: Batch) -> None:
        self.rows.extend(rows.records())

    def checkpoint(self) -> int:
        return len(self.rows)
