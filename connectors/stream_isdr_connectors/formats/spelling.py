"""Rewriting local numbers and dates in their standard spelling, by a convention settled once for each column."""

import logging
import math
import string
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

import msgspec
import numpy as np

from stream_isdr.config import Config
from stream_isdr.errors import DataError
from stream_isdr.pipeline.contracts import Batch
from stream_isdr.table import Column, Table, as_list
from stream_isdr.times import as_time
from stream_isdr.values import as_category, as_number, name_key
from stream_isdr_connectors.formats.cells import (
    Sentinels,
    cell_ends,
    distinct_cells,
    is_text,
    replace_cells,
    text_bytes,
    with_columns,
)
from stream_isdr_connectors.formats.local import MARKS, ORDERS, Readings, date_readings, number_readings, unit_of
from stream_isdr_connectors.formats.records import FlatRecords
from stream_isdr_connectors.formats.settings import MAX_FIELDS, InputSettings

_log = logging.getLogger(__name__)

_SAMPLE_CELLS = 200
_UNREMARKABLE = (string.digits + string.ascii_letters + "+-?/#!<>").encode()
_CATEGORY_TYPES = ("category", "label", "one_hot", "ordinal", "frequency")


def respell_as_declared(table: Table, settings: InputSettings, config: Config) -> Table:
    """For messages, where nothing may be learned from neighbours: apply only the conventions that were declared."""
    if not (settings.missing or settings.decimal or settings.date_order):
        return table
    sentinels = Sentinels(settings.missing)

    def standard(text: str) -> str:
        if settings.decimal and (number := number_readings(text.strip()).get(settings.decimal)):
            return number
        return date_readings(text.strip()).get(settings.date_order, text) if settings.date_order else text

    if settings.decimal or settings.date_order:
        found = distinct_cells(table, [name for name in table.names if not _is_left_alone(name, config)])
        texts = {name: [cell for cell in cells if type(cell) is str] for name, cells in found.items()}
        table = replace_cells(
            table,
            {
                name: {text: standard(text) for text in cells if text not in sentinels.texts}
                for name, cells in texts.items()
            },
        )
    return sentinels.blank(table, _without_key(table, config))


def _without_key(table: Table, config: Config) -> list[str]:
    return [name for name in table.names if config.key is None or name_key(name) != name_key(config.key)]


def _is_left_alone(name: str, config: Config) -> bool:
    """Whether the settings say that a column holds names, or that it is not used."""
    if config.time is not None and name_key(name) == name_key(config.time):
        return False
    categories = [field for field, settings in config.fields.items() if settings.get("type") in _CATEGORY_TYPES]
    patterns = [*categories, *config.calibration.ignore, *filter(None, [config.key])]
    return any(name == pattern or fnmatchcase(name_key(name), name_key(pattern)) for pattern in patterns)


class _Style(msgspec.Struct):
    """How a column is written."""

    kind: str  # "date", "number", or "other" for a column that is left as it is
    conventions: list[str] = msgspec.field(default_factory=list)  # those that suit all its cells so far
    unit: str = ""
    declared: bool = False
    assumed: bool = False  # nothing in the column itself settled it

    def readings(self, text: str) -> Readings:
        return date_readings(text.strip()) if self.kind == "date" else number_readings(text.strip(), self.unit)

    def narrow(self, readings: Iterable[Readings]) -> None:
        for options in set(map(tuple, readings)):
            if options and not self.declared:
                self.conventions = [convention for convention in self.conventions if convention in options]

    def choices(self, readings: Readings) -> set[str]:
        """A number that can be read in one way only is read so, whatever the rest of the column does."""
        suited = {readings[convention] for convention in self.conventions if convention in readings}
        return suited if suited or self.declared else set(readings.values())


class Spelling:
    """Settles each column of a file, and stops where a cell could mean two things.

    `look_ahead` gives the whole file again as it is written, or nothing for a pipe.
    """

    def __init__(self, settings: InputSettings, config: Config, look_ahead: Callable[[], Iterator[Table]]) -> None:
        self._settings, self._config, self._look_ahead = settings, config, look_ahead
        self._sentinels = Sentinels(settings.missing)
        self._styles: dict[str, _Style] = {}
        self._names: set[str] = set()

    def state(self) -> dict[str, Any]:
        return msgspec.to_builtins(self._styles)  # type: ignore[no-any-return]

    def restore(self, state: dict[str, Any]) -> None:
        for name, style in msgspec.convert(state, dict[str, _Style]).items():
            declared = self._new_style(style.kind, style.unit)
            self._styles[name] = declared if declared.declared else style

    def apply(self, batch: Batch) -> Table:
        table = batch.table
        self._names.update(table.names)
        if len(self._names) > MAX_FIELDS:
            raise DataError(
                f"the input has more than the limit of {MAX_FIELDS:,} different field names, such as "
                f"{table.names[-1]!r}: put ids and times in values, not in names"
            )
        new = distinct_cells(table, [name for name in table.names if name not in self._styles], _SAMPLE_CELLS)
        for name, cells in new.items():
            self._classify(name, cells)
        styles = {name: style for name in table.names if (style := self._styles.get(name)) and style.kind != "other"}
        commas = any(style.conventions == [","] for style in styles.values())
        columns = {} if isinstance(table, FlatRecords) else {name: table[name] for name in styles}
        quick = {name: _quickly(column, styles[name], commas) for name, column in columns.items()}
        quick = {name: column for name, column in quick.items() if column is not None}
        readings = {
            name: {cell: styles[name].readings(cell) for cell in cells if type(cell) is str and self._is_given(cell)}
            for name, cells in distinct_cells(table, [name for name in styles if name not in quick]).items()
        }
        for name, cells in readings.items():
            styles[name].narrow(cells.values())
        replacements = {name: self._settle(name, cells, batch) for name, cells in readings.items()}
        table = replace_cells(with_columns(table, quick), replacements)
        return self._sentinels.blank(table, _without_key(table, self._config))

    def _is_given(self, cell: Any) -> bool:
        return as_category(cell) is not None and not (type(cell) is str and cell.strip() in self._sentinels.texts)

    def _new_style(self, kind: str, unit: str = "") -> _Style:
        if kind == "other":
            return _Style(kind)
        declared, every = (self._settings.date_order, ORDERS) if kind == "date" else (self._settings.decimal, MARKS)
        return _Style(kind, [declared] if declared else list(every), unit, bool(declared))

    def _classify(self, name: str, cells: list[Any]) -> None:
        """By most of a column's first values. An empty column waits until it has some."""
        given = list(filter(self._is_given, cells))
        if not given:
            return
        texts = [] if _is_left_alone(name, self._config) else [cell.strip() for cell in given if type(cell) is str]
        units = Counter(filter(None, map(unit_of, texts)))
        unit = next(iter(units)) if len(units) == 1 and 2 * units.total() > len(given) else ""
        dates = [text for text in texts if math.isnan(as_time(text)) and date_readings(text)]
        if 2 * len(dates) > len(given):
            self._styles[name] = self._new_style("date")
        elif texts and 2 * sum(bool(number_readings(text, unit)) for text in texts) >= len(given):
            style = self._styles[name] = self._new_style("number", unit)
            style.narrow(map(style.readings, texts))
            if unit:
                _log.info("%r: reading numbers without their unit %r", name, unit)
        else:
            self._styles[name] = self._new_style("other")

    def _settle(self, name: str, readings: dict[str, Readings], batch: Batch) -> dict[str, str]:
        style = self._styles[name]
        if not style.conventions and (style.kind == "date" or style.assumed):
            text = next(text for text, options in reversed(readings.items()) if options and len(options) < 2)
            raise self._stop(name, text, batch, "is not written like the other values of its column")
        open_text = next((text for text, options in readings.items() if len(style.choices(options)) > 1), None)
        if open_text is not None:
            self._seek_evidence(name, style, readings[open_text], "," in open_text)
            if len(choices := style.choices(readings[open_text])) > 1:
                raise self._stop(name, open_text, batch, f"could be {' or '.join(sorted(choices))}")
        replacements = {}
        for text, options in readings.items():
            choices = style.choices(options)
            if len(choices) > 1:
                raise self._stop(name, text, batch, f"could be {' or '.join(sorted(choices))}")
            if choices and as_number(standard := choices.pop()) != as_number(text):
                replacements[text] = standard
        return replacements

    def _seek_evidence(self, name: str, style: _Style, readings: Readings, has_comma: bool) -> None:
        """From the file's other numbers, or else from the rest of the column."""
        if style.kind == "number" and style.conventions:
            others = {tuple(other.conventions) for other in self._styles.values() if not other.assumed}
            marks = [mark for mark in MARKS if (mark,) in others]
            if len(marks) == 1 or not (marks or has_comma):
                style.conventions, style.assumed = marks or ["."], True
                return
        for table in self._look_ahead():
            cells = distinct_cells(table, [name] if name in table.names else []).get(name, [])
            style.narrow(style.readings(cell) for cell in cells if type(cell) is str and self._is_given(cell))
            if len(style.conventions) < 2 or len(style.choices(readings)) < 2:
                return

    def _stop(self, name: str, text: str, batch: Batch, problem: str) -> DataError:
        row = as_list(batch.table[name]).index(text)
        where = "".join(f"{label} {column[row]}: " for label, column in batch.place.items())
        dates = self._styles[name].kind == "date"
        remedy = "--date-order day-first or --date-order month-first" if dates else "--decimal . or --decimal ,"
        return DataError(f"{where}{text!r} in {name!r} {problem}; settle it with {remedy}")


def _quickly(column: Column, style: _Style, commas_elsewhere: bool) -> Column | None:
    """Standard numbers and bare decimal commas need no work cell by cell. `None` for any other column."""
    import pyarrow as pa

    if not is_text(column) or not (data := text_bytes(column)):
        return column
    if style.kind == "date" or (np.frombuffer(data, np.uint8)[cell_ends(column)[1:] - 1] == ord("-")).any():
        return None
    marks = data.translate(None, _UNREMARKABLE)
    if not marks:
        return column
    if marks.count(b".") == len(marks):
        if len(style.conventions) == 2 and not commas_elsewhere:
            style.conventions, style.assumed = ["."], True
        return column if style.conventions == ["."] else None
    if style.conventions == [","] and marks.count(b",") == len(marks):
        buffers = [*column.buffers()[:2], pa.py_buffer(data.replace(b",", b"."))]
        return pa.Array.from_buffers(column.type, len(column), buffers, offset=column.offset)
    return None
