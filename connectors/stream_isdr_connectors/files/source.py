"""A file or standard input as a source."""

import logging
from collections.abc import Iterator
from contextlib import closing
from stat import S_ISREG
from typing import Any

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Source, SourceStatus
from stream_isdr.errors import ConnectorError
from stream_isdr.state.urls import STANDARD_STREAM, local_path, regular_file
from stream_isdr.table import Table
from stream_isdr_connectors.files.reader import FileReader, is_parquet, open_reader
from stream_isdr_connectors.files.rotation import Position, Rotation, inode_of, is_of_text
from stream_isdr_connectors.files.timestamps import TimeParts
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.numeric_times import NumericTimes
from stream_isdr_connectors.formats.spelling import FileSpelling

_log = logging.getLogger(__name__)

_REMEMBERED_FILES = 30  # that were rotated away


class FileSource(Source):
    """A table, or a file of messages, from a path, or from standard input as `-`.

    >>> path = getfixture("tmp_path") / "readings.csv"
    >>> _ = path.write_text("sensor;value\\na;1,5\\n")
    >>> source = FileSource(str(path), Config())
    >>> source.open()
    >>> source.poll()[0].table.records()
    [{'sensor': 'a', 'value': '1.5'}]
    >>> source.close()
    """

    def __init__(self, url: str, config: Config) -> None:
        super().__init__(url, config)
        self._expected = ExpectedInput(config, self.saved_reading)
        self._spelling = FileSpelling(self._expected, self._look_ahead)
        self._numeric_times = NumericTimes(self._expected)
        self._reader: FileReader | None = None
        self._waiting: list[tuple[str, Position | None]] = []  # the files to read after the present one
        self._passed: list[Position] = []
        self._rotated: Position | None = None  # the end of the file before the present one

    def open(self, position: Any = None) -> None:
        self._waiting, self._passed = [(self.url, position)], list((position or {}).get("passed", ()))
        try:
            is_file = self.url != STANDARD_STREAM and S_ISREG(local_path(self.url).stat().st_mode)
        except OSError as error:
            raise ConnectorError(f"cannot read {self.url}: {error.strerror}") from None
        if is_file and not is_parquet(self.url, self._expected.settings) and (not position or is_of_text(position)):
            self._follow_rotation(position)
        self._open_next()

    def _follow_rotation(self, position: Position | None) -> None:
        rotation = Rotation(local_path(self.url).resolve(), self._expected.settings, position, self.earlier_positions)
        *rotated, (_, start) = rotation.files_to_read()
        self._waiting = [*((str(file), place) for file, place in rotated), (self.url, start)]
        if start and start is not position:
            _log.info("%s begins as a file that was read under another name, so it goes on from there", self.url)
            self._pass(start)

    def _open_next(self) -> None:
        self._file, position = self._waiting.pop(0)
        self._inode = inode_of(local_path(self._file))
        # Once its writer has begun the new file, a rotated one is whole.
        whole = any(_has_content(url) for url, _ in self._waiting)
        resumable = bool(self.config.state) and not whole
        self._reader = open_reader(self._file, self._expected, position and position["reader"], resumable=resumable)
        parts = position and position.get("time_parts", {})
        self._time_parts = None if parts is None else TimeParts(parts)
        if position:
            self._spelling.restore(position["spelling"])
            self._numeric_times.forms |= position.get("numeric_times", {})

    def _pass(self, position: Position) -> None:
        self._passed = [*self._passed, position | {"passed": []}][-_REMEMBERED_FILES:]

    def poll(self) -> list[Batch] | None:
        if self._reader and self._reader.exhausted and self._waiting:
            self._rotated = self.position()
            self._pass(self._rotated)
            self._reader.close()
            self._open_next()
        if self._reader is None or self._reader.exhausted:
            return None
        batch = self._reader.read()
        if batch is None:
            return []
        batch.table = self._numeric_times.in_file(self._spelling.apply(batch))
        if self._reader.is_table and len(batch.table) and not self.saved_reading.is_legacy:
            batch.table = self._with_timestamp(batch.table)
        return [batch]

    def _with_timestamp(self, table: Table) -> Table:
        if self._time_parts is None:
            self._time_parts = TimeParts.find(table)
            for name in self._time_parts.names_of_whole(self._expected):
                _log.info("%s are read as one time, %r", ", ".join(map(repr, self._time_parts.columns.values())), name)
        return self._time_parts.join(table, self._expected)

    def _look_ahead(self) -> Iterator[Table]:
        if self.position() is not None:
            with closing(open_reader(self._file, self._expected, announce=False)) as reader:
                while not reader.exhausted:
                    if batch := reader.read():
                        yield batch.table

    def position(self) -> Any:
        place = self._reader.position() if self._reader else None
        if place and self._rotated and not place.get("feed", {}).get("bytes"):
            return self._rotated  # its writer may not have turned to the new file yet
        return place and {
            "reader": place,
            "spelling": self._spelling.state(),
            "numeric_times": dict(self._numeric_times.forms),
            "time_parts": self._time_parts and self._time_parts.columns,
            "inode": self._inode,
            "passed": self._passed,
        }

    def status(self) -> SourceStatus:
        return SourceStatus(progress=self._reader.progress if self._reader else None)

    def close(self) -> None:
        if self._reader:
            self._reader.close()


def _has_content(url: str) -> bool:
    status = regular_file(url, 0)
    return bool(status and status.st_size)
