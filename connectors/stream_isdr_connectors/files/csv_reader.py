"""CSV in batches of text columns. Arrow reads regular stretches, and Python's reader takes the rest line by line."""

import codecs
import logging
import re
import time
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv
from msgspec.structs import replace

from stream_isdr.contracts import Batch, Reject
from stream_isdr.errors import DataError
from stream_isdr.table import Column, Table
from stream_isdr_connectors.files.csv_lines import SPACES, LineSplitter, fits, split_line
from stream_isdr_connectors.files.feed import BATCH_BYTES, FileFeed, count_line_ends
from stream_isdr_connectors.files.layout import FENCE, NAME_HEADER, TableLayout, find_layout
from stream_isdr_connectors.files.shape import COMMENT, is_value
from stream_isdr_connectors.files.totals import without_total
from stream_isdr_connectors.formats.cells import cell_ends, text_bytes, text_column
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.records import is_utf8
from stream_isdr_connectors.formats.settings import MAX_FIELDS, MAX_RECORD_BYTES, NAME_ENCODING, TOO_LARGE

_log = logging.getLogger(__name__)

_FIRST_LINE = re.compile(rb"[^\r\n]*")
_OPEN_QUOTE_SECONDS = 2  # how long a pipe is waited for to close a quote
_ROWS_AFTER_STRAY = 3  # that show a quote in a growing file to be a stray one
_HEAD_SECONDS = 0.5  # how long a busy pipe is waited for to show its table
_KEPT_COMMENTS = 100  # the last lines of a very long comment, among which the header may be
_ENOUGH_LINES = 100
_MOST_HEADER_LINES = 8
_MOST_NOTES = 10
_FEWEST_MISFITS, _MOST_MISFITS = 3, 1000


class CsvReader:
    def __init__(self, feed: FileFeed, expected: ExpectedInput, state: dict[str, Any] | None, announce: bool) -> None:
        self._feed, self._expected, self._announce = feed, expected, announce
        self._settings = replace(expected.settings, delimiter=",") if feed.is_workbook else expected.settings
        self._misfits: dict[int, list[int]] = {}  # by length, the lines of rows of values since the last record
        self._head_since: float | None = None
        self._layout = msgspec.convert(state["layout"], TableLayout | None) if state else None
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
        final = self._is_final(data, self._layout)
        if not data or (len(data) <= self._held and not final):
            if data and feed.ended and feed.may_grow:
                feed.leave_rest()
            return Batch(Table({}), {}, rejects) if rejects else None
        batch = self._read_regular(data, self._layout) or self._read_irregular(data, self._layout, final)
        self._refuse_wrong_header(self._layout)
        return without_total(batch, self._layout) if feed.exhausted else batch

    def _is_final(self, data: bytes, layout: TableLayout) -> bool:
        """Whether a quote that these lines leave open is a stray one, and not part of a record that is yet to end."""
        feed = self._feed
        if feed.may_grow:
            is_last = feed.ended and not count_line_ends(feed.buffer[len(data) :])
            return is_last and _ends_in_rows(data.decode(errors="replace").splitlines(), layout)
        overdue = self._held and feed.size is None and time.monotonic() > self._held_since + _OPEN_QUOTE_SECONDS
        return bool(overdue) or (feed.ended and len(data) == len(feed.buffer))

    def _read_head(self) -> Batch | None:
        feed = self._feed
        feed.fill_head()
        lines = feed.buffer.splitlines(keepends=True)
        if lines and not lines[-1].endswith(b"\n") and (feed.is_unfinished or not feed.ended):
            lines.pop()
        full = len(feed.buffer) > 2 * MAX_RECORD_BYTES
        if (full and not lines) or len(lines[0] if lines else b"") > MAX_RECORD_BYTES:
            raise DataError(f"{feed.name}, line {feed.line}: {TOO_LARGE}")
        header_line = self._settings.header_line or 0
        if feed.line < header_line and feed.ended and feed.line + len(lines) <= header_line and not feed.may_grow:
            raise DataError(f"{feed.name} ends before line {header_line}, which --header-line names")
        if feed.line < header_line and lines:
            feed.take(sum(map(len, lines[: header_line - feed.line])))
            return None
        texts = [line.decode(errors="surrogateescape") for line in lines]
        try:
            layout = self._find_layout(texts, final=full or (feed.ended and not feed.may_grow))
        except DataError as error:
            raise DataError(f"{feed.name}: {error}") from None
        if layout is None:
            if feed.ended:
                feed.leave_rest()
            return None
        for note in layout.notes[:_MOST_NOTES] if self._announce else ():
            _log.info("%s: %s", feed.name, note)
        feed.take(sum(map(len, lines[: max(layout.lines_above - feed.line + 1, 0)])))
        self._layout = layout if layout.names else None
        if not (layout.names or lines):
            feed.leave_rest()
        return self.read() if self._layout and feed.buffer else None

    def _find_layout(self, lines: Sequence[str], final: bool) -> TableLayout | None:
        """`None` to wait for more lines. A layout without names passes over its lines."""
        feed = self._feed
        content = list(islice((line for line in lines if line.strip() and not COMMENT.match(line)), _ENOUGH_LINES))
        if not content and len(lines) > 2 * _KEPT_COMMENTS:
            return TableLayout(",", [], [], feed.line + len(lines) - _KEPT_COMMENTS, [])
        # One line alone cannot show whether it is a title, a header or data.
        if not final and len(content) <= (self._settings.header is not False):
            return None
        self._head_since = self._head_since or time.monotonic()
        seen_enough = len(content) == _ENOUGH_LINES and len(feed.buffer) >= BATCH_BYTES
        waited = feed.quiet or time.monotonic() > self._head_since + _HEAD_SECONDS
        if not (final or seen_enough or feed.ended or waited):
            return None
        layout = find_layout(lines, feed.line, self._settings, self._expected.names)
        if feed.may_grow and len(content) < _ENOUGH_LINES and not _ends_in_rows(lines, layout):
            # The lines of a record that is yet to end could pass for the header.
            whole = max((end for _, end, _ in LineSplitter(lines, layout.delimiter, final=False)), default=0)
            if whole < len(lines):
                return self._find_layout(lines[:whole], final)
        # A logger's new file may so far hold only its station line, its names and its units.
        has_no_rows = len(content) <= _MOST_HEADER_LINES and not layout.value_columns
        if feed.may_grow and has_no_rows and not self._settings.header_line:
            return None if any(map(is_value, content[0].strip().replace('"', "").split(layout.delimiter))) else layout
        return layout

    def _is_plain(self, data: bytes, layout: TableLayout) -> bool:
        """Arrow knows no space before a quote, and lets the last line end within one."""
        if b'"' not in data:
            return layout.delimiter != " "
        body = data.rstrip(b"\r\n")
        last = body[max(body.rfind(b"\n"), body.rfind(b"\r")) + 1 :]
        return layout.delimiter != " " and b' "' not in data and split_line(last, layout.delimiter) is not None

    def _split(
        self, lines: Sequence[str], layout: TableLayout, final: bool
    ) -> Iterable[tuple[int, int, list[str] | None]]:
        return LineSplitter(lines, layout.delimiter, len(layout.names), final)

    def _read_regular(self, data: bytes, layout: TableLayout) -> Batch | None:
        """`None` unless every line is one whole record."""
        if len(data) > MAX_RECORD_BYTES or data.startswith(codecs.BOM_UTF8) or not self._is_plain(data, layout):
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
        columns = [_trimmed(each.chunk(0) if each.num_chunks == 1 else each.combine_chunks()) for each in parsed]
        if any(text_bytes(column) for column in columns[len(layout.names) :]) or _may_hold_no_record(columns, layout):
            return None
        place = {"line": np.arange(self._feed.line, self._feed.line + count)}
        self._feed.take(len(data), ends)
        self._held, self._misfits = 0, {}
        return Batch(Table(dict(zip(layout.names, columns, strict=False))), place)

    def _read_irregular(self, data: bytes, layout: TableLayout, final: bool) -> Batch:
        raw = data.splitlines(keepends=True)
        lines = [line.decode(errors="surrogateescape") for line in raw]
        width, first_line = len(layout.names), self._feed.line
        all_sound = len(data) <= MAX_RECORD_BYTES and is_utf8(data)
        rows, numbers, rejects, skipped, end = [], [], [], 0, 0
        for start, end, cells in self._split(lines, layout, final):
            if cells is not None and _is_no_record(cells, layout):
                skipped += 1
                continue
            if cells and layout.fewest_cells and len(cells) >= layout.fewest_cells:
                cells += [""] * (width - len(cells))
            if not (all_sound and cells and len(cells) == width):
                record = b"".join(raw[start:end]).rstrip(b"\r\n")
                if problem := _problem(record, cells, width):
                    rejects.append(Reject({"line": first_line + start}, record, problem))
                    if cells and len(cells) > 1 and not fits(cells, width) and any(map(is_value, cells)):
                        self._misfits.setdefault(len(cells), []).append(first_line + start)
                    continue
            self._misfits.clear()
            rows.append(cells)
            numbers.append(first_line + start)
        if end or not self._held:
            self._held_since = time.monotonic()
        self._held = sum(map(len, raw[end:]))
        self._feed.take(len(data) - self._held)
        columns = zip(*rows, strict=False) if rows else [()] * width
        table = Table({name: text_column(cells) for name, cells in zip(layout.names, columns, strict=False)})
        return Batch(table, {"line": np.array(numbers, np.int64)}, rejects, skipped)

    def _refuse_wrong_header(self, layout: TableLayout) -> None:
        """If what was rejected is a table, and more of one than what was read, then notes were taken for records."""
        for length, lines in self._misfits.items():
            if len(lines) >= (_FEWEST_MISFITS if self._feed.exhausted else _MOST_MISFITS):
                cells_read = (lines[0] - layout.lines_above - 1) * len(layout.names)
                only_text = length > len(layout.names) and (len(layout.names) == 1 or not layout.value_columns)
                if (only_text and lines[0] < _MOST_MISFITS) or len(lines) * length > cells_read:
                    raise DataError(
                        f"{self._feed.name}: the rows from line {lines[0]} on have {length} cells, but the header "
                        f"has {len(layout.names)}: give the header a name for each cell, or {NAME_HEADER}"
                    )
                del lines[_MOST_MISFITS:]


def _ends_in_rows(lines: Sequence[str], layout: TableLayout) -> bool:
    """Whether the last lines are each a row with its values, as those of a quoted text hardly are."""
    rows = [cells for _, _, cells in LineSplitter(lines[-_ROWS_AFTER_STRAY:], layout.delimiter)]
    return len(rows) == _ROWS_AFTER_STRAY and all(
        cells and fits(cells, len(layout.names)) and any(map(is_value, cells)) for cells in rows
    )


def _trimmed(column: Column) -> Column:
    data = text_bytes(column)
    if b" " not in data and b"\t" not in data:
        return column
    import pyarrow.compute as pc

    return pc.ascii_trim(column, SPACES)


def _may_hold_no_record(columns: list[Column], layout: TableLayout) -> bool:
    """Whether some row is all empty, or could be a comment or the header again."""
    empty = np.diff(cell_ends(columns[0])) == 0
    for column in columns[1:]:
        if not empty.any():
            break
        empty &= np.diff(cell_ends(column)) == 0
    if empty.any() or (layout.has_comments and b"#" in text_bytes(columns[0])):
        return True
    rows = [row for row in (layout.header, *layout.beside_header) if len(row) >= len(layout.names)]
    return any(
        all(cell.encode() in text_bytes(cells) for cell, cells in zip(row, columns, strict=False)) for row in rows
    )


def _is_no_record(cells: list[str], layout: TableLayout) -> bool:
    if not any(cells) or cells in (layout.header, [FENCE]) or cells in layout.beside_header:
        return True
    return bool(COMMENT.match(cells[0])) and (layout.has_comments or not fits(cells, len(layout.names)))


def _problem(record: bytes, cells: list[str] | None, width: int) -> str | None:
    if len(record) > MAX_RECORD_BYTES:
        return TOO_LARGE
    if not is_utf8(record):
        return f"not UTF-8 text: {NAME_ENCODING}"
    if cells is None:
        return "a quote is opened and not closed, or the row is malformed"
    if not fits(cells, width):
        return f"the row has {len(cells)} cell{'s' * (len(cells) > 1)} where {width} are expected"
    return None
