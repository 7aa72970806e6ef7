"""Rewriting local numbers and dates in their standard spelling, by a convention settled once for each column."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np

from stream_isdr.contracts import Batch
from stream_isdr.errors import DataError
from stream_isdr.fields.values import as_category
from stream_isdr.table import Column, Table, as_list
from stream_isdr_connectors.formats.cells import (
    Sentinels,
    cell_ends,
    distinct_cells,
    is_text,
    replace_cells,
    text_bytes,
    with_columns,
)
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.local import Readings
from stream_isdr_connectors.formats.records import FlatRecords
from stream_isdr_connectors.formats.settings import MAX_FIELDS
from stream_isdr_connectors.formats.styles import DATE, NUMBER, OTHER, Style

_log = logging.getLogger(__name__)

_SAMPLE_CELLS = 200
_UNREMARKABLE = bytes(byte for byte in range(128) if chr(byte).isalnum() or chr(byte) in "+-?/#!<>_")


class _Speller:
    def __init__(self, expected: ExpectedInput) -> None:
        self._settings, self._is_verbatim = expected.settings, expected.is_verbatim
        self._sentinels = Sentinels(expected.settings.missing, expected.config.key_fields)

    def _read(self, style: Style, cells: list[Any]) -> dict[str, Readings]:
        """Of the cells that may need rewriting."""
        texts = (cell for cell in cells if type(cell) is str and not style.is_standard(cell))
        found = ((text, style.readings(text)) for text in texts if not self._sentinels.is_marked(text))
        return {text: readings for text, readings in found if readings}


class MessageSpelling(_Speller):
    """For messages, where nothing may be learned from neighbours: it applies only the declared conventions."""

    def apply(self, table: Table) -> Table:
        for style in Style.new(NUMBER, self._settings), Style.new(DATE, self._settings):
            if style.declared:
                columns = distinct_cells(table, [name for name in table.names if not self._is_verbatim(name)])
                rewrites = {name: style.rewrites(self._read(style, cells)) for name, cells in columns.items()}
                table = replace_cells(table, rewrites)
        return self._sentinels.blank(table)


class FileSpelling(_Speller):
    """Settles each column of a file, and stops where a cell could mean two things.

    `look_ahead` gives the whole file again as it is written, or nothing for a pipe.
    """

    def __init__(self, expected: ExpectedInput, look_ahead: Callable[[], Iterator[Table]]) -> None:
        super().__init__(expected)
        self._look_ahead = look_ahead
        self._styles: dict[str, Style] = {}
        self._names: set[str] = set()

    def state(self) -> dict[str, Any]:
        return msgspec.to_builtins(self._styles)  # type: ignore[no-any-return]

    def restore(self, state: dict[str, Any]) -> None:
        for name, style in msgspec.convert(state, dict[str, Style]).items():
            fresh = Style.new(style.kind, self._settings, style.unit)
            self._styles[name] = fresh if fresh.declared else style

    def apply(self, batch: Batch) -> Table:
        table = batch.table
        self._names.update(table.names)
        if len(self._names) > MAX_FIELDS:
            raise DataError(
                f"the input has more than the limit of {MAX_FIELDS:,} different field names, such as "
                f"{table.names[-1]!r}: put ids and times in values, not in names"
            )
        new = [name for name in table.names if name not in self._styles]
        for name, cells in distinct_cells(table, new, _SAMPLE_CELLS).items():
            self._classify(name, cells)
        styles = {name: style for name in table.names if (style := self._styles.get(name)) and style.kind != OTHER}
        done = {}
        if not isinstance(table, FlatRecords):
            marks = self._settled_marks()
            tried = {name: self._at_once(table[name], style, marks) for name, style in styles.items()}
            done = {name: column for name, column in tried.items() if column is not None}
        columns = distinct_cells(table, [name for name in styles if name not in done])
        readings = {name: self._read(styles[name], cells) for name, cells in columns.items()}
        for name, found in readings.items():
            if text := styles[name].learn(found):
                raise self._stop(batch, name, text, "is not written like the other values of its column")
        rewrites = {name: self._settle(batch, name, found) for name, found in readings.items()}
        return self._sentinels.blank(replace_cells(with_columns(table, done), rewrites))

    def _classify(self, name: str, cells: list[Any]) -> None:
        """By most of a column's first values. An empty column waits until it has some."""
        given = [cell for cell in cells if as_category(cell) is not None and not self._sentinels.is_marked(cell)]
        if not given:
            return
        style = self._styles[name] = Style(OTHER) if self._is_verbatim(name) else Style.of(given, self._settings)
        if style.unit:
            _log.info("%r: reading numbers without their unit %r", name, style.unit)

    def _at_once(self, column: Column, style: Style, elsewhere: list[str]) -> Column | None:
        """Standard numbers and bare decimal commas need no work cell by cell. `None` for any other column.

        `elsewhere` are the decimal marks that the file's columns have shown.
        """
        import pyarrow as pa

        if not is_text(column) or not (data := text_bytes(column)):
            return column
        if style.kind == DATE or (np.frombuffer(data, np.uint8)[cell_ends(column)[1:] - 1] == ord("-")).any():
            return None
        marks = data.translate(None, _UNREMARKABLE)
        if not marks:
            return column
        if marks.count(b".") == len(marks):
            if len(style.conventions) > 1 and "," not in elsewhere:
                style.conventions, style.assumed = ["."], not elsewhere
            return column if style.conventions == ["."] else None
        if style.conventions == [","] and marks.count(b",") == len(marks):
            buffers = [*column.buffers()[:2], pa.py_buffer(data.replace(b",", b"."))]
            return pa.Array.from_buffers(column.type, len(column), buffers, offset=column.offset)
        return None

    def _settled_marks(self) -> list[str]:
        firm = (style for style in self._styles.values() if style.kind == NUMBER and not style.assumed)
        return list({style.conventions[0] for style in firm if len(style.conventions) == 1})

    def _settle(self, batch: Batch, name: str, found: dict[str, Readings]) -> dict[str, str]:
        style = self._styles[name]
        for text, readings in found.items() if len(style.conventions) > 1 else ():
            if len(style.choices(readings)) > 1:
                self._seek_evidence(name, style, text)
                if len(choices := style.choices(readings)) > 1:
                    raise self._stop(batch, name, text, f"could be {' or '.join(sorted(choices))}")
        return style.rewrites(found)

    def _seek_evidence(self, name: str, style: Style, text: str) -> None:
        """From the file's other numbers, or else from the rest of the column."""
        if style.kind == NUMBER:
            marks = self._settled_marks()
            if len(marks) == 1 or not (marks or "," in text):
                style.conventions, style.assumed = marks or ["."], True
                return
        for table in self._look_ahead():
            cells = distinct_cells(table, [name] if name in table.names else []).get(name, [])
            if style.learn(self._read(style, cells)) or len(style.choices(style.readings(text))) < 2:
                return

    def _stop(self, batch: Batch, name: str, text: str, problem: str) -> DataError:
        row = as_list(batch.table[name]).index(text)
        where = "".join(f"{label} {column[row]}: " for label, column in batch.place.items())
        style = self._styles[name]
        choices = [f"--date-order {order}" for order in ("day-first", "month-first")]
        remedy = " or ".join(choices if style.kind == DATE else ["--decimal .", "--decimal ,"])
        return DataError(f"{where}{text!r} in {name!r} {problem}; settle it with {remedy}")
