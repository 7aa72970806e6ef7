"""Choosing the reader that a file needs."""

import codecs
import re
from typing import Any, Protocol

import msgspec

from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.errors import DataError
from stream_isdr_connectors.files.feed import Feed, changed_since
from stream_isdr_connectors.files.json_reader import JsonReader
from stream_isdr_connectors.files.paths import ending, regular_file
from stream_isdr_connectors.formats import PayloadReader
from stream_isdr_connectors.formats.records import signature
from stream_isdr_connectors.formats.settings import NAME_ENCODING, InputSettings

_BY_ENDING = {"csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json", "ndjson": "json"}
_JSON_START = re.compile(rb'^[ \t]*(\{\s*("|\}|$)|\[\s*([\[{]|$)|\[.*\][ \t\r]*$)', re.MULTILINE)


class Reader(Protocol):
    @property
    def exhausted(self) -> bool: ...

    @property
    def progress(self) -> float | None: ...

    def read(self) -> Batch | None:
        """The next records as they are written, or `None` if there are none just now."""

    def position(self) -> dict[str, Any] | None: ...

    def close(self) -> None: ...


def open_reader(url: str, config: Config, position: dict[str, Any] | None = None, announce: bool = True) -> Reader:
    settings = config.section("input", InputSettings)
    if url != "-" and regular_file(url, 0):
        feed = Feed(url, "utf-8")
        feed.fill(1)
        feed.close()
        if settings.format == "parquet" or (not settings.format and feed.buffer.startswith(b"PAR1\x15")):
            from stream_isdr_connectors.files.parquet_reader import ParquetReader

            return ParquetReader(url, position)
    return _TextReader(url, config, settings, position, announce)


class _TextReader:
    """CSV or JSON: by `--format`, or else by the file's ending, or else by how it begins."""

    def __init__(
        self, url: str, config: Config, settings: InputSettings, position: dict[str, Any] | None, announce: bool
    ) -> None:
        self._url, self._config, self._settings, self._announce = url, config, settings, announce
        self._feed = Feed(url, settings.encoding)
        self._format: str | None = None
        self._reader: Any = None
        if position:
            if "feed" not in position or not self._feed.can_reopen:
                raise changed_since(self._feed.name)
            self._feed.go_to(position["feed"])
            if position["format"]:
                self._start(position["format"], position["reader"])

    def _start(self, form: str, state: dict[str, Any] | None) -> None:
        self._format = form
        if form == "csv":
            from stream_isdr_connectors.files.csv_reader import CsvReader

            self._reader = CsvReader(self._feed, self._settings, state, self._announce)
        else:
            # The feed has decoded the text already.
            given = {**self._config.sections.get("input", {}), "encoding": "utf-8"}
            payloads = PayloadReader(msgspec.structs.replace(self._config, sections={"input": given}))
            self._reader = JsonReader(self._feed, payloads, self._settings.format, state)

    def _find_format(self) -> str | None:
        feed, declared = self._feed, self._settings.format
        feed.fill(len(feed.buffer) + 1)
        head = feed.buffer[:4096]
        if not (b"\n" in head or b"\r" in head or len(head) >= 4096 or (feed.ended and head)):
            return None
        if declared == "parquet" or head.startswith(b"PAR1\x15"):
            raise DataError(f"{feed.name}: Parquet is read from a plain file, given by its path")
        if declared == "avro":
            raise DataError(f"{feed.name}: schema-registry Avro is read from topics, not from files")
        if kind := signature(head):
            raise DataError(
                f"{feed.name} looks like {kind}; files may be CSV, JSON or Parquet, and text may be gzipped"
            )
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or 4 * head.count(0) > len(head):
            raise DataError(f"{feed.name} is not UTF-8 text; if it is text, {NAME_ENCODING}")
        if declared:
            return "csv" if declared == "csv" else "json"
        if not head.strip() and len(head) < 4096 and not feed.ended:
            return None
        top = b"\n".join(head.lstrip().splitlines()[:3])
        if _JSON_START.match(top):
            return "json"
        return _BY_ENDING.get(ending(self._url)) or ("json" if _JSON_START.search(top) else "csv")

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
