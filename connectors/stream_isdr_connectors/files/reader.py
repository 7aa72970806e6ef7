"""Choosing the reader that a file needs."""

import codecs
import re
from contextlib import suppress
from typing import Any, Protocol

from msgspec.structs import replace

from stream_isdr.contracts import Batch
from stream_isdr.errors import DataError
from stream_isdr.state.urls import STANDARD_STREAM, local_path, regular_file
from stream_isdr_connectors.files.endings import ending
from stream_isdr_connectors.files.feed import FileFeed, changed_since
from stream_isdr_connectors.files.json_reader import JsonReader
from stream_isdr_connectors.files.prometheus_reader import PROMETHEUS_START, PrometheusReader
from stream_isdr_connectors.formats import PayloadReader
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.line_protocol import looks_like_points, read_points
from stream_isdr_connectors.formats.records import UnreadableError, signature
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, NAME_ENCODING, InputSettings

_BY_ENDING = {"csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json", "ndjson": "json"}
_PARQUET = b"PAR1\x15"
_HEAD_BYTES, _POINT_LINES, _JSON_LINES = 1 << 16, 20, 3  # that are looked at to tell the format
_COMMENTS = re.compile(rb"(?:\s|[#%][^\r\n]*+)*+")
_JSON_START = re.compile(
    rb'^[ \t]*(\{\s*("|\}|$)|\[\s*([\[{]|$)|\[\s*([-\d"].*|NaN.*|true.*|false.*|null.*)?\][ \t\r]*$)', re.MULTILINE
)


class FileReader(Protocol):
    is_table: bool  # whether it gives the rows of a table, and not messages

    @property
    def exhausted(self) -> bool: ...

    @property
    def progress(self) -> float | None: ...

    def read(self) -> Batch | None:
        """The next records as they are written, or `None` if there are none just now."""

    def position(self) -> dict[str, Any] | None: ...

    def close(self) -> None: ...


def open_reader(
    url: str, expected: ExpectedInput, position: Any = None, *, resumable: bool = False, announce: bool = True
) -> FileReader:
    if is_parquet(url, expected.settings):
        from stream_isdr_connectors.files.parquet_reader import ParquetReader

        return ParquetReader(url, expected, position)
    return _TextReader(FileFeed(url, expected.settings, resumable), expected, position, announce)


def is_parquet(url: str, settings: InputSettings) -> bool:
    if url == STANDARD_STREAM or not regular_file(url, 0):
        return False
    with suppress(OSError), local_path(url).open("rb") as file:  # the feed says why a file cannot be read
        return settings.format == "parquet" or (not settings.format and file.read(len(_PARQUET)) == _PARQUET)
    return False


class _TextReader:
    """The format is that of `--format`, or else shows in how the file begins, or else in its ending."""

    def __init__(self, feed: FileFeed, expected: ExpectedInput, position: Any, announce: bool) -> None:
        self._feed, self._expected, self._settings, self._announce = feed, expected, expected.settings, announce
        self._format: str | None = None
        self._reader: Any = None
        self.is_table = False
        if position:
            if "feed" not in position or not self._feed.can_reopen:
                raise changed_since(self._feed.name)
            self._feed.go_to(position["feed"])
            if position["format"] and (position["feed"]["bytes"] or position["format"] == "prometheus"):
                self._start(position["format"], position["reader"])

    def _start(self, form: str, state: dict[str, Any] | None) -> None:
        self._format, feed, settings, config = form, self._feed, self._settings, self._expected.config
        self.is_table = form in ("csv", "arff")
        if self.is_table:
            from stream_isdr_connectors.files.arff_reader import ArffReader
            from stream_isdr_connectors.files.csv_reader import CsvReader

            self._reader = (CsvReader if form == "csv" else ArffReader)(feed, self._expected, state, self._announce)
        elif form == "prometheus":
            self._reader = PrometheusReader(feed, state)
        else:
            # The feed has decoded the text already.
            given = {**config.sections.get("input", {}), "encoding": "utf-8", "format": settings.format or form}
            payloads = PayloadReader(replace(config, sections={"input": given}), self._expected.saved)
            self._reader = JsonReader(feed, payloads, form if form == "influx" else settings.format, state)

    def _find_format(self) -> str | None:
        feed, declared = self._feed, self._settings.format
        feed.fill(len(feed.buffer) + 1)
        head = feed.buffer[:_HEAD_BYTES]
        if not (b"\n" in head or b"\r" in head or len(head) >= _HEAD_BYTES or (feed.ended and head)):
            return None
        if feed.is_workbook:
            return "csv"
        self._refuse_binary(head)
        if declared:
            return declared if declared in ("csv", "arff", "influx", "prometheus") else "json"
        content = feed.buffer[_COMMENTS.match(feed.buffer).end() :][:_HEAD_BYTES]  # type: ignore[union-attr]
        if not (content or feed.ended or len(feed.buffer) >= MAX_RECORD_BYTES):
            return None
        by_ending = _BY_ENDING.get(ending(feed.name))
        if not self._expected.saved.is_legacy:  # it read these as CSV or as plain JSON
            if content.lower().startswith(b"@relation"):
                return "arff"
            if PROMETHEUS_START.match(head) and not self._settings.records:
                return "prometheus"
            if ending(feed.name) == "lp" or _are_points(content):
                return "influx"
        top = b"\n".join(head.lstrip().splitlines()[:_JSON_LINES])
        if _JSON_START.match(top):
            return "json"
        return by_ending or ("json" if _JSON_START.search(top) else "csv")

    def _refuse_binary(self, head: bytes) -> None:
        name, declared = self._feed.name, self._settings.format
        if declared == "parquet" or head.startswith(_PARQUET):
            raise DataError(f"{name}: Parquet is read from a plain file, given by its path")
        if declared == "avro":
            raise DataError(f"{name}: schema-registry Avro is read from topics, not from files")
        if kind := signature(head):
            raise DataError(f"{name} looks like {kind}, which is not read: unpack it, or convert it to CSV or Parquet")
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or 4 * head.count(0) > len(head):
            raise DataError(f"{name} is not UTF-8 text; if it is text, {NAME_ENCODING}")

    def read(self) -> Batch | None:
        if self._reader is None:
            if not (form := self._find_format()):
                return None
            self._start(form, None)
        return self._reader.read()  # type: ignore[no-any-return]

    @property
    def exhausted(self) -> bool:
        return self._feed.exhausted

    @property
    def progress(self) -> float | None:
        return self._feed.progress

    def position(self) -> dict[str, Any] | None:
        if not self._feed.can_reopen:
            return None
        return {"feed": self._feed.position(), "format": self._format, "reader": self._reader and self._reader.state()}

    def close(self) -> None:
        self._feed.close()


def _are_points(content: bytes) -> bool:
    """Whether most of the first lines are line protocol."""
    lines, points = [line for line in content.splitlines()[:_POINT_LINES] if line.strip() and line[:1] != b"#"], 0
    for line in filter(looks_like_points, lines):
        with suppress(UnreadableError):
            points += len(read_points(line))
    return 2 * points >= len(lines) > 0
