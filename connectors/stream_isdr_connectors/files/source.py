"""A file or standard input as a source."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Source, SourceStatus
from stream_isdr.errors import ConnectorError
from stream_isdr.table import Table
from stream_isdr_connectors.files.paths import STANDARD_STREAM, local_path
from stream_isdr_connectors.files.reader import Reader, open_reader
from stream_isdr_connectors.formats.settings import InputSettings
from stream_isdr_connectors.formats.spelling import FileSpelling


class FileSource(Source):
    """CSV, JSON or Parquet from a path, or from standard input as `-`.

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
        self._spelling = FileSpelling(config.section("input", InputSettings), config, self._look_ahead)
        self._reader: Reader | None = None

    def open(self, position: Any = None) -> None:
        if self.url != STANDARD_STREAM:
            try:
                local_path(self.url).stat()
            except OSError as error:
                raise ConnectorError(f"cannot read {self.url}: {error.strerror}") from None
        self._reader = open_reader(self.url, self.config, position["reader"] if position else None)
        if position:
            self._spelling.restore(position["spelling"])

    def poll(self) -> list[Batch] | None:
        if self._reader is None or self._reader.exhausted:
            return None
        batch = self._reader.read()
        if batch is None:
            return []
        batch.table = self._spelling.apply(batch)
        return [batch]

    def _look_ahead(self) -> Iterator[Table]:
        if self.position() is not None:
            with closing(open_reader(self.url, self.config, announce=False)) as reader:
                while not reader.exhausted:
                    if batch := reader.read():
                        yield batch.table

    def position(self) -> Any:
        place = self._reader.position() if self._reader else None
        return place and {"reader": place, "spelling": self._spelling.state()}

    def status(self) -> SourceStatus:
        return SourceStatus(progress=self._reader.progress if self._reader else None)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
