"""CSV in batches of text columns. Arrow reads regular stretches, and Python's reader takes the rest line by line."""

import codecs
import logging
import re
import time
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv

from stream_isdr.contracts import Batch, Reject
from stream_isdr.errors import DataError
from stream_isdr.table import Column, Table
from stream_isdr_connectors.files.csv_lines import SPACES, LineSplitter, fits, split_line
from stream_isdr_connectors.files.feed import BATCH_BYTES, Feed, count_line_ends
from stream_isdr_connectors.files.layout import FENCE, HEAD_LINES, Layout, find_layout
from stream_isdr_connectors.formats.cells import cell_ends, text_bytes, text_column
from stream_isdr_connectors.formats.settings import (
    MAX_FIELDS,
    MAX_RECORD_BYTES,
    NAME_ENCODING,
    TOO_LARGE,
    InputSettings,
)

_log = logging.getLogger(__name__)

_FIRST_LINE = re.compile(rb"[^\r\n]*")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean)[:.]?", re.IGNORECASE)
_OPEN_QUOTE_SECONDS = 2  # how long a pipe is waited for to close a quote


class CsvReader:
    def __init__(self, feed: Feed, settings: InputSettings, state: dict[str, Any] | None, announce: bool) -> None:
        self._feed, self._settings, self._announce = feed, settings, announce
        self._layout = msgspec.convert(state["layout"], Layout | None) if state else None
        self._held = 0  # bytes of a record whose quote is still open
        self._held_since = 0.0

    def state(self) -> dict[str, Any]:
        return {"layout": msgspec.to_builtins(self._layout)}

    def read(self) -> Batch | None:
        """`None` if nothing has arrived."""
        if self._layout is None:
            return self._read_head()
        data, rejects = self._feed.lines(self._held)
        feed = self._feed
        overdue = self._held and feed.size is None and time.monotonic() > self._held_since + _OPEN_QUOTE_SECONDS
        final = bool(overdue) or (feed.ended and len(data) == len(feed.buffer))
        if not data or (len(data) <= self._held and not final):
            return Batch(Table({}), {}, rejects) if rejects else None
        batch = self._read_regular(data, self._layout) or self._read_irregular(data, self._layout, final)
        return self._without_total(batch) if self._feed.exhausted else batch

    def _read_head(self) -> Batch | None:
        feed = self._feed
        before = len(feed.buffer)
        feed.fill(before + BATCH_BYTES, wait_seconds=0.05 if before else 0.2)
        lines = feed.buffer.splitlines(keepends=True)
        if not feed.ended and lines and not lines[-1].endswith(b"\n"):
            lines.pop()
        full = len(feed.buffer) > 2 * MAX_RECORD_BYTES
        if (full and not lines) or len(lines[0] if lines else b"") > MAX_RECORD_BYTES:
            raise DataError(f"{feed.name}, line 1: {TOO_LARGE}")
        # One line alone cannot show whether it is a title, a header or data.
        enough = sum(bool(line.strip()) for line in lines[:HEAD_LINES]) > (self._settings.header is not False)
        if not (feed.ended or full or len(lines) >= HEAD_LINES or (enough and (feed.quiet or before))):
            return None
        if lines and not any(line.strip() for line in lines[:HEAD_LINES]):
            blank = next((number for number, line in enumerate(lines) if line.strip()), len(lines))
            feed.take(sum(map(len, lines[:blank])))
            return None
        try:
            layout = find_layout([line.decode(errors="surrogateescape") for line in lines[:HEAD_LINES]], self._settings)
        except DataError as error:
            raise DataError(f"{feed.name}: {error}") from None
        for note in layout.notes if self._announce else ():
            _log.info("%s: %s", feed.name, note)
        feed.take(sum(map(len, lines[: layout.lines_above])))
        self._layout = layout if layout.names else None
        return self.read() if self._layout and feed.buffer else None

    def _read_regular(self, data: bytes, layout: Layout) -> Batch | None:
        """`None` unless every line is one whole record."""
        if len(data) > MAX_RECORD_BYTES or data.startswith(codecs.BOM_UTF8) or layout.delimiter == " ":
            return None
        if b'"' in data:
            # Arrow knows no space before a quote, and lets the last line end within one.
            body = data.rstrip(b"\r\n")
            last = body[max(body.rfind(b"\n"), body.rfind(b"\r")) + 1 :]
            if b' "' in data or split_line(last, layout.delimiter) is None:
                return None
        ends = count_line_ends(data)
        count = ends + (data[-1] not in b"\r\n")
        first = split_line(_FIRST_LINE.match(data)[0], layout.delimiter)  # type: ignore[index]
        if first is None or not fits(first, len(layout.names)) or len(first) > 2 * MAX_FIELDS:
            return None
        names = [str(number) for number in range(len(first))]
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(parsed) != count:
            return None
        columns = [
            _trimmed(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()) for column in parsed
        ]
        if any(text_bytes(column) for column in columns[len(layout.names) :]) or _may_hold_no_record(columns, layout):
            return None
        place = {"line": np.arange(self._feed.line, self._feed.line + count)}
        self._feed.take(len(data), ends)
        self._held = 0
        return Batch(Table(dict(zip(layout.names, columns, strict=False))), place)

    def _read_irregular(self, data: bytes, layout: Layout, final: bool) -> Batch:
        raw = data.splitlines(keepends=True)
        lines = [line.decode(errors="surrogateescape") for line in raw]
        width, first_line = len(layout.names), self._feed.line
        all_sound = len(data) <= MAX_RECORD_BYTES and _is_utf8(data)
        rows, numbers, rejects, skipped, end = [], [], [], 0, 0
        for start, end, cells in LineSplitter(lines, layout.delimiter, width, final):
            if cells is not None and (not any(cells) or cells == layout.header or cells == [FENCE]):
                skipped += 1
                continue
            if not (all_sound and cells and len(cells) == width):
                record = b"".join(raw[start:end]).rstrip(b"\r\n")
                if problem := _problem(record, cells, width):
                    rejects.append(Reject({"line": first_line + start}, record, problem))
                    continue
            rows.append(cells)
            numbers.append(first_line + start)
        if end or not self._held:
            self._held_since = time.monotonic()
        self._held = sum(map(len, raw[end:]))
        self._feed.take(len(data) - self._held)
        columns = zip(*rows, strict=False) if rows else [()] * width
        table = Table({name: text_column(cells) for name, cells in zip(layout.names, columns, strict=False)})
        return Batch(table, {"line": np.array(numbers, np.int64)}, rejects, skipped)

    def _without_total(self, batch: Batch) -> Batch:
        """A spreadsheet's last row may sum up the others, and is no measurement."""
        table = batch.table
        if len(table) < 3:
            return batch
        cells = [table[name][-1].as_py() for name in table.names]
        name, label = next((name, cell) for name, cell in zip(table.names, cells, strict=True) if cell)
        if not _TOTAL.fullmatch(label) or table[name].to_pylist().count(label) > 1:
            return batch
        lines = batch.place["line"]
        raw = (self._layout.delimiter if self._layout else ",").join(cells).encode()
        reject = Reject({"line": int(lines[-1])}, raw, "the last row holds totals, not a record")
        return Batch(table.head(len(table) - 1), {"line": lines[:-1]}, [*batch.rejects, reject], batch.skipped)


def _trimmed(column: Column) -> Column:
    data = text_bytes(column)
    if b" " not in data and b"\t" not in data:
        return column
    import pyarrow.compute as pc

    return pc.ascii_trim(column, SPACES)


def _may_hold_no_record(columns: list[Column], layout: Layout) -> bool:
    """Whether some row is all empty, or could be the header again."""
    empty = np.diff(cell_ends(columns[0])) == 0
    for column in columns[1:]:
        if not empty.any():
            break
        empty &= np.diff(cell_ends(column)) == 0
    repeats = zip(layout.header, columns, strict=False)
    return bool(empty.any() or (layout.header and all(name.encode() in text_bytes(cells) for name, cells in repeats)))


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _problem(record: bytes, cells: list[str] | None, width: int) -> str | None:
    if len(record) > MAX_RECORD_BYTES:
        return TOO_LARGE
    if not _is_utf8(record):
        return f"not UTF-8 text: {NAME_ENCODING}"
    if cells is None:
        return "a quote is opened and not closed"
    if not fits(cells, width):
        return f"the row has {len(cells)} cell{'s' * (len(cells) > 1)} where {width} are expected"
    return None
