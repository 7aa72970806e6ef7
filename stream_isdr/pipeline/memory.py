"""Sources and sinks within the program, for those that embed a pipeline and for tests."""

import threading
from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from itertools import islice
from queue import Empty, Queue, SimpleQueue
from typing import Any

import numpy as np

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Sink, Source, SourceStatus
from stream_isdr.fields.frames import as_table
from stream_isdr.table import Record, Table

_QUIET_SECONDS = 0.2
_LINGER_SECONDS = 0.002  # how long a record waits for others to share its batch


class MemorySource(Source):
    """Reads records from a sequence, a data frame, any other iterable, or a queue, which `None` ends.

    An iterable with no length is taken to be `live`: a thread of its own reads it, so that no record waits for the
    next. If it `resumes`, a run with saved state passes over as many records as were read before.
    """

    def __init__(
        self,
        records: Any,
        batch_size: int = 1000,
        total: int | None = None,
        *,
        live: bool | None = None,
        resumes: bool = True,
    ) -> None:
        super().__init__("memory://", Config())
        self._batch_size, self._read = batch_size, 0
        self._queue = records if hasattr(records, "get_nowait") else None
        self._resumes = resumes and self._queue is None
        self._records = as_table(records) if hasattr(records, "columns") or isinstance(records, dict) else records
        self._total = total or (len(self._records) if isinstance(self._records, Sized) else None)
        self._live = not isinstance(records, Sized) if live is None else live
        self._reader: _LiveReader | _QueueReader | _PlainReader | _TableReader | None = None

    def open(self, position: Any = None) -> None:
        passed = (self._resumes and position) or 0
        if self._queue is not None:
            self._reader = _QueueReader(self._queue)
        elif isinstance(self._records, Table):
            self._read = min(passed, len(self._records))
            self._reader = _TableReader(self._records, self._read)
        else:
            records = iter(self._records)
            self._read = sum(1 for _ in islice(records, passed))
            self._reader = _LiveReader(records) if self._live else _PlainReader(records)

    def poll(self) -> list[Batch] | None:
        records = self._reader.read(self._batch_size) if self._reader else None
        if not records:
            return None if records is None else []
        first, self._read = self._read, self._read + len(records)
        return [Batch(as_table(records), {"row": np.arange(first, self._read)})]

    def position(self) -> int | None:
        return self._read if self._resumes else None

    def status(self) -> SourceStatus:
        return SourceStatus(progress=self._read / self._total if self._total else None)

    def close(self) -> None:
        if isinstance(self._reader, _LiveReader):
            self._reader.close()


class _PlainReader:
    def __init__(self, records: Iterator[Record]) -> None:
        self._records = records

    def read(self, most: int) -> list[Record] | None:
        """Each reader gives `[]` after a quiet spell, and `None` at the end."""
        return list(islice(self._records, most)) or None


class _TableReader:
    def __init__(self, table: Table, start: int) -> None:
        self._table, self._start = table, start

    def read(self, most: int) -> Table | None:
        self._start += len(part := self._table.slice(self._start, self._start + most))
        return part or None


class _QueueReader:
    def __init__(self, queue: "Queue[Record | None] | SimpleQueue[Record | None]") -> None:
        self._queue, self._ended = queue, False

    def read(self, most: int) -> list[Record] | None:
        records: list[Record] = []
        with suppress(Empty):
            while not self._ended and len(records) < most:
                record = self._queue.get(block=not records, timeout=_QUIET_SECONDS)
                if record is None:
                    self._ended = True
                else:
                    records.append(record)
        return None if self._ended and not records else records


class _LiveReader:
    """Asks the iterator for records only while the loop waits for some, so that a stop leaves the rest in it."""

    def __init__(self, records: Iterator[Record]) -> None:
        self._arrived: list[Record] = []
        self._wanted, self._ended = 0, False
        self._failure: BaseException | None = None
        self._changed = threading.Condition()
        threading.Thread(target=self._pull, args=[records], name="isdr-source", daemon=True).start()

    def _pull(self, records: Iterable[Record]) -> None:
        try:
            if self._await_demand():
                for record in records:
                    self._arrived.append(dict(record) if type(record) is dict else record)  # it may be used again
                    if not 1 < len(self._arrived) < self._wanted and not self._await_demand():
                        break
        except BaseException as error:
            self._failure = error
        self.close()

    def _await_demand(self) -> bool:
        with self._changed:
            self._changed.notify()
            self._changed.wait_for(lambda: self._ended or len(self._arrived) < self._wanted)
            return not self._ended

    def read(self, most: int) -> list[Record] | None:
        with self._changed:
            self._wanted = most
            self._changed.notify()
            if self._changed.wait_for(lambda: self._ended or self._arrived, _QUIET_SECONDS):
                self._changed.wait_for(lambda: self._ended or len(self._arrived) >= most, _LINGER_SECONDS)
            self._wanted, records = 0, self._arrived[:most]
            del self._arrived[: len(records)]
            if records or not self._ended:
                return records
        if self._failure:
            raise self._failure
        return None

    def close(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()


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


class NoSink(Sink):
    """Stands in where the rows are not wanted."""

    def __init__(self, config: Config) -> None:
        super().__init__("none://", config)

    def open(self, position: Any = None) -> None:
        pass

    def write(self, rows: Table, batch: Batch) -> None:
        pass
