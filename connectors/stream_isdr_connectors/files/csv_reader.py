"""CSV in batches of text columns. Arrow reads regular stretches, and Python's reader takes the rest line by line."""

import csv
import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv

from stream_isdr.errors import DataError
from stream_isdr.pipeline.contracts import Batch, Reject
from stream_isdr.table import Column, Table
from stream_isdr_connectors.files.feed import BATCH_BYTES, Feed, count_line_ends
from stream_isdr_connectors.files.layout import HEAD_LINES, Layout, find_layout
from stream_isdr_connectors.formats.cells import cell_ends, text_bytes, text_column
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, NAME_ENCODING, TOO_LARGE, InputSettings

_log = logging.getLogger(__name__)

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean)[:.]?", re.IGNORECASE)
_SPACES = " \t"
_OPEN_QUOTE = "a quote is opened and not closed"


class CsvReader:
    def __init__(self, feed: Feed, settings: InputSettings, state: dict[str, Any] | None, announce: bool) -> None:
        self._feed, self._settings, self._announce = feed, settings, announce
        self._layout = msgspec.convert(state["layout"], Layout | None) if state else None
        self._held = 0  # bytes of a record whose quote is still open
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_RECORD_BYTES))

    def state(self) -> dict[str, Any]:
        return {"layout": msgspec.to_builtins(self._layout)}

    def read(self) -> Batch | None:
        """`None` if nothing has arrived."""
        if self._layout is None:
            return self._read_head()
        data, rejects = self._feed.lines(self._held)
        if not data or (len(data) <= self._held and not self._feed.ended):
            return Batch(Table({}), {}, rejects) if rejects else None
        batch = self._read_regular(data, self._layout) or self._read_irregular(data, self._layout)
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
            return Batch(Table({}), {}, skipped=blank)
        try:
            layout = find_layout([line.decode(errors="surrogateescape") for line in lines[:HEAD_LINES]], self._settings)
        except (DataError, csv.Error) as error:
            raise DataError(f"{feed.name}: {error}") from None
        for note in layout.notes if self._announce else ():
            _log.info("%s: %s", feed.name, note)
        feed.take(sum(map(len, lines[: layout.lines_above])))
        self._layout = layout if layout.names else None
        return self.read() if self._layout and feed.buffer else None

    def _read_regular(self, data: bytes, layout: Layout) -> Batch | None:
        """`None` unless every line is one whole record."""
        ends = count_line_ends(data)
        count = ends + (data[-1] not in b"\r\n")
        first, _, _ = data[:65536].partition(b"\n")
        extra = max(0, first.count(layout.delimiter.encode()) + 1 - len(layout.names)) if b'"' not in first else 0
        names = [str(number) for number in range(len(layout.names) + extra)]
        if len(data) > MAX_RECORD_BYTES or data.startswith(b"\xef\xbb\xbf") or layout.delimiter == " ":
            return None
        if b'"' in data:
            last = data[data.rfind(b"\n", 0, -1) + 1 :].decode(errors="replace")
            if b' "' in data or "\r" in last.rstrip() or _cells(last, layout.delimiter) is None:
                return None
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

    def _read_irregular(self, data: bytes, layout: Layout) -> Batch:
        raw = data.splitlines(keepends=True)
        lines = [line.decode(errors="surrogateescape") for line in raw]
        final = self._feed.ended and len(data) == len(self._feed.buffer)
        width, start, all_text = len(layout.names), self._feed.line, _is_utf8(data)
        rows, numbers, rejects, skipped = [], [], [], 0
        index = single_until = 0
        while index < len(lines):
            cells, end = _cells(lines[index], layout.delimiter), index + 1
            if cells is None and index >= single_until:
                cells, reach = _cells_over_lines(lines, index, layout.delimiter)
                size = sum(map(len, raw[index:reach]))
                if reach > len(lines) and not final and size <= MAX_RECORD_BYTES:
                    break
                if cells is not None and _fits(cells, width) and size <= MAX_RECORD_BYTES:
                    end = reach
                else:
                    # Only this line is lost to a stray quote. Those it ran over get no second long try.
                    cells, single_until = None, reach - 1
            if cells is not None and (not any(cells) or cells == layout.header or lines[index].strip() == "```"):
                skipped += 1
            elif problem := _problem(cells, width, all_text or _is_utf8(b"".join(raw[index:end])), len(raw[index])):
                rejects.append(Reject({"line": start + index}, b"".join(raw[index:end]).rstrip(b"\r\n"), problem))
            else:
                rows.append(cells)
                numbers.append(start + index)
            index = end
        self._held = sum(map(len, raw[index:]))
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

    return pc.ascii_trim(column, _SPACES)


def _may_hold_no_record(columns: list[Column], layout: Layout) -> bool:
    """Whether some row is all empty, or could be the header again."""
    empty = np.diff(cell_ends(columns[0])) == 0
    for column in columns[1:]:
        if not empty.any():
            break
        empty &= np.diff(cell_ends(column)) == 0
    repeats = zip(layout.header, columns, strict=False)
    return bool(empty.any() or (layout.header and all(name.encode() in text_bytes(cells) for name, cells in repeats)))


def _cells(line: str, delimiter: str) -> list[str] | None:
    """A line's cells, or `None` if it ends within quotes."""
    if '"' not in line and delimiter != " ":
        cells = line.rstrip("\r\n").split(delimiter)
        return [cell.strip(_SPACES) for cell in cells] if " " in line or "\t" in line else cells
    reader = csv.reader([line, ""], delimiter=delimiter, skipinitialspace=True)
    cells = next(reader)
    return [cell.strip(_SPACES) for cell in cells] if reader.line_num == 1 else None


def _cells_over_lines(lines: list[str], start: int, delimiter: str) -> tuple[list[str] | None, int]:
    """A record with line breaks in quotes, if it is well formed, and the index after the last line that was needed."""
    reach = start

    def rest() -> Iterator[str]:
        nonlocal reach
        while (reach := reach + 1) <= len(lines):
            yield lines[reach - 1]

    try:
        cells = next(csv.reader(rest(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None, reach
    return [cell.strip(_SPACES) for cell in cells], reach


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _fits(cells: list[str], width: int) -> bool:
    return len(cells) == width or (len(cells) > width and not any(islice(cells, width, None)))


def _problem(cells: list[str] | None, width: int, is_text: bool, size: int) -> str | None:
    if size > MAX_RECORD_BYTES + 2:
        return TOO_LARGE
    if not is_text:
        return f"not UTF-8 text: {NAME_ENCODING}"
    if cells is None:
        return _OPEN_QUOTE
    if not _fits(cells, width):
        return f"the row has {len(cells)} cell{'s' * (len(cells) > 1)} where {width} are expected"
    return None
