"""One timestamp from a table's columns for the date and the time of day."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np

from stream_isdr.fields.times import as_time
from stream_isdr.fields.values import as_category, as_number, as_numbers, map_cells, name_key, name_words
from stream_isdr.table import Column, Table, as_list
from stream_isdr_connectors.formats.cells import text_column
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.local import CENTURY_PIVOT, clock_reading
from stream_isdr_connectors.formats.settings import DAY_SECONDS

TIMESTAMP = "timestamp"

_SAMPLE_ROWS = 200
_AGREEING = 0.9  # the share of a column's cells that must suit its part
_EPOCH = date(1970, 1, 1).toordinal()
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?=$|[ T]00:00(:00(\.0+)?)?$)")
_CLOCK_WORDS = frozenset(
    {"time", "zeit", "uhrzeit", "heure", "hora", "ora", "tijd", "tid", "hhmm", "hhmmss", "hour", "utc"}
)
_QUALIFIERS = frozenset({"local", "utc", "gmt", "lst", "est", "cet", "of", "day", "hh", "mm", "ss", "h", "m", "s"})
# A part's names, its lowest and highest value, and the part that it must follow at once, if any.
_NUMBERED = {
    "year": ({"year", "yr", "yy", "yyyy", "jahr"}, 0, 2200, None),
    "month": ({"month", "mo", "mon", "mm", "monat"}, 1, 12, None),
    "day": ({"day", "dd", "dy", "da", "tag"}, 1, 31, None),
    "day_of_year": ({"doy", "jday", "day_of_year", "dayofyear", "julian_day"}, 1, 366, None),
    "hour": ({"hour", "hr", "hh", "stunde"}, 0, 24, None),
    "minute": ({"minute", "min", "mn", "mi", "mm", "mm_2"}, 0, 59, "hour"),
    "second": ({"second", "sec", "ss"}, 0, 60, "minute"),
}
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}


@dataclass
class TimeParts:
    """The column of each part. A part that the run reads as a time holds the whole, and one named otherwise stays."""

    columns: dict[str, str]

    @classmethod
    def find(cls, table: Table) -> "TimeParts":
        """No parts if the table has no date in pieces, or has a whole time already."""
        sample = table.head(_SAMPLE_ROWS)
        cells = {name: [cell for cell in as_list(sample[name]) if as_category(cell)] for name in table.names}
        days = [name for name in cells if _mostly(_is_date, cells[name])]
        whole = (name for name in cells if name not in days and _mostly(_is_iso, cells[name]))
        if any(whole) or TIMESTAMP in (name_key(name) for name in cells if name not in days):
            return cls({})
        numbered = _numbered_parts(cells)
        dates = [{"date": name} for name in days]
        for parts in ("year", "month", "day"), ("year", "day_of_year"):
            if all(part in numbered for part in parts):
                dates.append({part: numbered[part] for part in parts})
        for columns in dates:
            if clock := _clock_column(cells, max(columns.values(), key=table.names.index)):
                return cls(columns | {"clock": clock})
        columns = dates[0] | {part: numbered[part] for part in _SECONDS if part in numbered} if dates else {}
        return cls(columns if len(columns) > 1 else {})

    def names_of_whole(self, expected: ExpectedInput) -> list[str]:
        """Empty if the date is to be left out, since that would bring it back in."""
        parts = list(self.columns.values())
        asked = [name for name in parts if expected.is_time(name)]
        return asked or ([TIMESTAMP] if parts and not expected.is_ignored(parts[0]) else [])

    def join(self, table: Table, expected: ExpectedInput) -> Table:
        parts, wholes = list(self.columns.values()), self.names_of_whole(expected)
        if not wholes or not set(parts) <= set(table.names):
            return table
        columns = dict.fromkeys(wholes, self._moments(table))
        kept = (name for name in table.names if name not in columns and (name not in parts or expected.is_named(name)))
        return Table(columns | {name: table[name] for name in kept}, len(table))

    def _moments(self, table: Table) -> Column:
        """In ISO 8601, and empty where a part is missing or impossible."""
        columns = {part: table[name] for part, name in self.columns.items()}
        numbers = {part: as_numbers(column) for part, column in columns.items() if part in _NUMBERED}
        for part, values in numbers.items():
            numbers[part] = np.where((values >= _NUMBERED[part][1]) & (values <= _NUMBERED[part][2]), values, np.nan)
        days = map_cells(_day_number, columns["date"], np.float64) if "date" in columns else _day_numbers(numbers)
        seconds = days * DAY_SECONDS + sum(numbers[part] * size for part, size in _SECONDS.items() if part in numbers)
        zones: Any = ""
        if "clock" in columns:
            clocks = map_cells(lambda cell: clock_reading(str(cell)) or (math.nan, ""), columns["clock"]).tolist()
            seconds, zones = seconds + [clock[0] for clock in clocks], np.array([clock[1] for clock in clocks], str)
        known = np.isfinite(seconds)
        microseconds = np.round(np.where(known, seconds, 0) * 1e6).astype("datetime64[us]")
        texts = np.char.rstrip(np.char.rstrip(np.datetime_as_string(microseconds), "0"), ".")
        return text_column(np.where(known, np.char.add(texts, zones), "").tolist())


def _mostly(suits: Callable[[Any], Any], cells: list[Any]) -> bool:
    return bool(cells) and any(map(suits, cells[:3])) and sum(map(bool, map(suits, cells))) >= _AGREEING * len(cells)


def _is_iso(cell: Any) -> bool:
    return str(cell)[4:5] == "-" and not math.isnan(as_time(cell))


def _is_date(cell: Any) -> bool:
    return not math.isnan(_day_number(cell))


def _day_number(cell: Any) -> float:
    match = _DATE.match(str(cell))
    try:
        return date.fromisoformat(match[0] if match else "").toordinal() - _EPOCH
    except ValueError:
        return math.nan


def _day_numbers(parts: dict[str, Any]) -> Any:
    year = parts["year"] + np.select([parts["year"] < CENTURY_PIVOT, parts["year"] < 100], [2000, 1900], 0)
    months, day = (year - 1970) * 12 + parts.get("month", 1) - 1, parts.get("day", parts.get("day_of_year"))
    start = np.nan_to_num(months).astype("datetime64[M]")
    first, following = (
        month.astype("datetime64[D]").astype(np.int64) for month in (start, start + (1 if "month" in parts else 12))
    )
    return np.where(np.isfinite(months) & (first + day <= following), first + day - 1, np.nan)


def _numbered_parts(cells: dict[str, list[Any]]) -> dict[str, str]:
    found: dict[str, str] = {}
    before = dict(zip(list(cells)[1:], cells, strict=False))
    for part, (names, lowest, highest, follows) in _NUMBERED.items():
        for name in cells:
            placed = not follows or (follows in found and before.get(name) == found[follows])
            if placed and name_key(name).split("(")[0].strip("_") in names and name not in found.values():
                numbers = list(map(as_number, cells[name]))
                if _mostly(bool, [lowest <= n <= highest and (part == "second" or n.is_integer()) for n in numbers]):
                    found.setdefault(part, name)
    return found


def _clock_column(cells: dict[str, list[Any]], date_name: str) -> str | None:
    """One that is named as a time of day or as the date is (`start_date`, `start_time`), or else has no name."""
    allowed = _CLOCK_WORDS | _QUALIFIERS | set(name_words(date_name))
    for name, column in cells.items():
        words = set(name_words(name))
        is_named = words <= allowed and not words.isdisjoint(_CLOCK_WORDS)
        unnamed = name.startswith("column_") and _mostly(lambda cell: ":" in str(cell), column)
        if name != date_name and (is_named or unnamed) and _mostly(lambda cell: clock_reading(str(cell)), column):
            return name
    return None
