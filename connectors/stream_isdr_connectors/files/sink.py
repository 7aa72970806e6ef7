"""A file or standard output as a sink."""

import errno
import gzip
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh32_hexdigest

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Sink
from stream_isdr.errors import ConfigError, ConnectorError, StateError
from stream_isdr.state.urls import STANDARD_STREAM, is_local, local_path, regular_file
from stream_isdr.table import Table
from stream_isdr_connectors.files.destinations import Appended, Destination, Replacement, Resumable, StandardOutput
from stream_isdr_connectors.files.endings import ending
from stream_isdr_connectors.formats.bits import BitsHeader
from stream_isdr_connectors.formats.csv_rows import render_csv, render_header
from stream_isdr_connectors.formats.json_rows import render_lines
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, OutputSettings

if TYPE_CHECKING:
    from stream_isdr_connectors.files.parquet_writer import ParquetWriter

_BY_ENDING = {"csv": "csv", "tsv": "tsv", "parquet": "parquet", "pq": "parquet", "bits": "bits"}
_DELIMITERS = {"csv": b",", "tsv": b"\t"}
_STEP_CELLS = 1 << 16  # rows are rendered a few at a time, which keeps their text in the processor's cache
_CELL_WEIGHT = 4  # of a column's cell, beside 1 for an index of a bit


class FileSink(Sink):
    """JSON Lines, CSV, Parquet or binary bits to a path, or to standard output as `-`.

    Set `appends` before `open` to add to the lines of earlier runs, as a consumer group's output does.

    >>> path = getfixture("tmp_path") / "scores.csv"
    >>> sink, rows = FileSink(str(path), Config()), Table({"key": ["=A1"], "score": [0.5]})
    >>> sink.open(); sink.write(rows, Batch(rows, {})); sink.close(succeeded=True)
    >>> path.read_text()
    "key,score\\n'=A1,0.5\\n"
    """

    def __init__(self, url: str, config: Config, *, for_rejects: bool = False, for_alerts: bool = False) -> None:
        super().__init__(url, config, for_rejects=for_rejects, for_alerts=for_alerts)
        declared = None if for_alerts else config.section("output", OutputSettings).format
        self._format = "jsonl" if for_rejects else declared or _BY_ENDING.get(ending(url), "jsonl")
        self._name = "standard output" if url == STANDARD_STREAM else url
        self._zipped = url.lower().endswith(".gz")
        self.appends = bool(config.group and not config.state and not is_local(config.source or ""))
        self._destination: Destination | None = None
        self._parquet: ParquetWriter | None = None
        self._header: bytes | None = None  # once it is written
        self._names: list[str] = []
        self._started = time.strftime("%Y%m%d-%H%M%S")
        self._check_format()

    def _check_format(self) -> None:
        if self._format == "parquet" and self.config.state:
            raise ConfigError("Parquet output cannot resume after a crash: with --state, write JSON Lines, CSV or bits")
        if self.appends and (self._zipped or self._format in ("parquet", "bits")):
            raise ConfigError("with --group, each run appends to the output: write plain JSON Lines or CSV")
        if self._format == "bits" and (self.config.task != "encode" or self.config.keep or self._zipped):
            raise ConfigError("the bits format holds the output of `isdr encode` alone, without --keep or gzip")

    def rejects_url(self) -> str:
        path = local_path(self.url)
        if not self._is_stream():
            return f"{str(path).removesuffix('.jsonl')}.rejects.jsonl"
        if self.config.state:
            return f"isdr-{xxh32_hexdigest(os.fsencode(Path(self.config.state).resolve()))}.rejects.jsonl"
        return f"isdr-{self._started}-{os.getpid()}.rejects.jsonl"

    def _is_stream(self) -> bool:
        path = local_path(self.url)
        standard = self.url == STANDARD_STREAM or self.url.startswith(("/dev/std", "/dev/fd/"))
        return standard or (path.exists() and not path.is_file() and not path.is_dir())

    def open(self, position: Any = None) -> None:
        self._check_format()  # again, since `appends` may have been set
        with self._errors():
            self._destination = self._choose_destination(position["file"] if position else None)
            if position and self._destination.begun:
                if position["format"] != self._format:
                    raise StateError(f"{self._name} was begun as {position['format']}, and cannot change its format")
                self._header = position["header"]
            elif self._destination.begun:
                with self._destination.path.open("rb") as file:
                    self._header = file.readline(MAX_RECORD_BYTES) if self._format in _DELIMITERS else b""

    def _choose_destination(self, position: dict[str, Any] | None) -> Destination:
        if self.url == STANDARD_STREAM:
            if self._format in ("parquet", "bits") and os.isatty(1):
                raise ConfigError(f"{self._format} is not for a terminal: name a file with -o")
            return StandardOutput(Path())
        if self._is_stream():
            return Destination(local_path(self.url))
        path = _resolved(self.url)
        if path.is_dir() or not path.parent.is_dir():
            code = errno.EISDIR if path.is_dir() else errno.ENOENT
            raise OSError(code, os.strerror(code))
        if not self.for_rejects and not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if self.appends:
            return Appended(path)
        if self.config.state:
            return Resumable(path, position)
        return Replacement(path, precious=self.for_rejects or self._source_is_live())

    def _source_is_live(self) -> bool:
        return self.config.source is not None and regular_file(self.config.source, 0) is None

    def write(self, rows: Table, batch: Batch) -> None:
        if not len(rows):
            return
        with self._errors():
            if self._format == "parquet":
                self._parquet_writer().add(rows)
            elif self._format == "bits":
                header = self._bits_header(rows["bits"].shape[1], list(batch.place))
                self._begin(header.render())
                self._put(header.render_rows(rows))
            elif self._format == "jsonl":
                self._begin(b"")
                for part in _steps(rows):
                    self._put(render_lines(part))
            else:
                if not set(rows.names) <= set(self._names):
                    self._begin(render_header(rows.names, _DELIMITERS[self._format]))
                    self._names = rows.names
                for part in _steps(rows):
                    self._put(render_csv(part, self._names, _DELIMITERS[self._format]))

    def _bits_header(self, set_bits: int, place: list[str]) -> BitsHeader:
        return BitsHeader.smallest(self.width or 0, set_bits, self.fingerprint or "", place)

    def _begin(self, header: bytes) -> None:
        if self._header is None:
            self._header = header
            self._put(header)
        elif header != self._header:
            raise ConnectorError(f"{self._name} was begun with other columns or another encoder: name a new output")

    def _put(self, data: bytes) -> None:
        if self._destination:
            # A gzip member for each piece: members may follow one another, so the file can be cut back and resumed.
            self._destination.write(gzip.compress(data, 1, mtime=0) if self._zipped else data)

    def _parquet_writer(self) -> "ParquetWriter":
        from stream_isdr_connectors.files.parquet_writer import ParquetWriter

        self._parquet = self._parquet or ParquetWriter(None if self._is_stream() else _resolved(self.url).parent)
        return self._parquet

    def checkpoint(self) -> Any:
        with self._errors():
            mark = self._destination.checkpoint() if self._destination else None
        if self._destination and not self._destination.begun:
            self._header, self._names = None, []
        return mark and {"file": mark, "format": self._format, "header": self._header}

    def close(self, succeeded: bool) -> None:
        if self._destination is None:
            return
        finished = False
        with self._errors():
            try:
                if (succeeded and not self.for_rejects) or (self._parquet and self._source_is_live()):
                    self._finish()
                finished = succeeded
            finally:
                if self._parquet:
                    self._parquet.close()
                destination, self._destination = self._destination, None
                destination.complete = not self.interrupted
                destination.close(finished)

    def _finish(self) -> None:
        """An input with no records still gives an output, and a valid one."""
        if self._format == "parquet":
            metadata = {"isdr.width": str(self.width), "isdr.fingerprint": str(self.fingerprint)}
            self._parquet_writer().finish(self._put, metadata if self.fingerprint else {})
        elif self._header is None:
            empty = self._format == "bits" and not self.config.state
            self._put(self._bits_header(0, []).render() if empty else b"")

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            remedy = "; make room, or write elsewhere" if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            raise ConnectorError(f"cannot write {self._name}: {error.strerror or error}{remedy}") from None


def _resolved(url: str) -> Path:
    return Path(os.path.realpath(local_path(url)))


def _steps(rows: Table) -> Iterator[Table]:
    columns = {name: rows[name] for name in rows.names}
    cells = sum(column.shape[1] if getattr(column, "ndim", 1) == 2 else _CELL_WEIGHT for column in columns.values())
    step = _STEP_CELLS // max(cells, 1) + 1
    for start in range(0, len(rows), step):
        part = {name: column[start : start + step] for name, column in columns.items()}
        yield Table(part, min(step, len(rows) - start))
