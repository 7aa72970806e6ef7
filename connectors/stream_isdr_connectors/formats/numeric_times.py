"""Dates that are written as numbers: a spreadsheet's day numbers, as 45364.5, and run-together digits, as 2024031312.

Left alone, both would pass for seconds since 1970.
"""

import logging
import math
import re
from datetime import datetime, timedelta
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from stream_isdr.errors import DataError
from stream_isdr.fields.times import named_like_time
from stream_isdr.fields.values import as_number, as_numbers, first_value, map_cells, name_words
from stream_isdr.table import Column, Table
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.settings import DAY_SECONDS

_log = logging.getLogger(__name__)

_SPREADSHEET, _DIGITS, _PLAIN, _DOUBTFUL = "spreadsheet", "digits", "plain", "doubtful"
_SETTING = "--set input.numeric_times="
_DATE_WORDS = frozenset({"date", "datetime", "datum", "yyyymmdd", "yyyymmddhh", "yyyymmddhhmm"})
_STAMP = re.compile(r"((?:19|20)\d{6})(\d\d)?(\d\d)?(\d\d)?")
_SAMPLE_CELLS, _AGREEING = 200, 0.9
_DAY_ZERO = datetime(1899, 12, 30)
_LIKELY_DAYS, _POSSIBLE_DAYS = (25_569, 54_789), (3_654, 73_051)  # the years 1970 to 2050, and 1910 to 2100
# From one record to the next, in days. The first could hardly be steps in seconds, and the second could well be.
_CLOCK_STEPS = np.array([1, 5, 10, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 14_400]) / DAY_SECONDS
_CALENDAR_STEPS = (0.125, 0.25, 0.5, 1, 7, 30.5, 31)
_ROUNDING = 0.02  # of a step, where the numbers were saved with five decimals


class NumericTimes:
    """Rewrites them in ISO 8601, in fields that are named as times. `forms` are those that columns have shown."""

    def __init__(self, expected: ExpectedInput) -> None:
        self.forms: dict[str, str] = {}
        self._expected, self._declared = expected, expected.settings.numeric_times
        self._has_advised = False

    def in_file(self, table: Table) -> Table:
        """A column's first values decide, unless the setting does."""
        for name in table.names:
            if name not in self.forms and (form := self._form(name, table)):
                self.forms[name] = form
        return self._rewritten(table, {name: self.forms[name] for name in table.names if name in self.forms})

    def in_messages(self, table: Table) -> Table:
        """Only the setting decides, since nothing may be learned from a message's neighbours."""
        if self._declared:
            return self._rewritten(table, dict.fromkeys(filter(self._may_hold_times, table.names), self._declared))
        if len(table) and not self._has_advised:
            self._has_advised = True
            for name in filter(self._may_hold_times, table.names):
                if (form := _guess(name, table[name])) not in (None, _PLAIN):
                    form = _DIGITS if form == _DIGITS else _SPREADSHEET
                    _log.warning("the numbers in %r look like dates; to read them so, add %s%s", name, _SETTING, form)
        return table

    def _may_hold_times(self, name: str) -> bool:
        expected = self._expected
        if expected.saved.is_legacy or expected.is_verbatim(name):
            return False
        is_named = named_like_time(name) or not _DATE_WORDS.isdisjoint(name_words(name))
        return expected.is_time(name) or (is_named and name not in expected.declared)

    def _form(self, name: str, table: Table) -> str | None:
        form = (self._declared or _guess(name, table[name])) if self._may_hold_times(name) else _PLAIN
        if form == _DOUBTFUL:
            first = next(number for number in as_numbers(table[name]).tolist() if 0 < number < math.inf)
            raise DataError(
                f"{first:.12g} in {name!r} could be seconds, or a spreadsheet's day number for {_from_days(first)}; "
                f"settle it with {_SETTING}{_SPREADSHEET} or {_SETTING}{_PLAIN}"
            )
        if form not in (None, _PLAIN, self._declared):
            _log.info("%r: reading numbers as dates; if they are none, add %s%s", name, _SETTING, _PLAIN)
        return form

    def _rewritten(self, table: Table, forms: dict[str, str]) -> Table:
        for name, form in forms.items():
            if form != _PLAIN:
                table = table.with_column(name, map_cells(partial(self._time, name, form), table[name]).tolist())
        return table

    def _time(self, name: str, form: str, cell: Any) -> Any:
        number = as_number(cell)
        if (self._declared or form) == _SPREADSHEET:
            return _from_days(number) if _POSSIBLE_DAYS[0] < number < _POSSIBLE_DAYS[1] else cell
        if self._declared == _PLAIN or not (stamp := _stamp(number)):
            return cell
        if not (time := _from_stamp(stamp)) and not self._declared and stamp.lastindex == 2:  # as long as an epoch time
            raise DataError(
                f"{stamp[0]} in {name!r} is no date and hour, as the values before it are; settle it with "
                f"{_SETTING}{_DIGITS}, or with {_SETTING}{_PLAIN} if they are seconds since 1970"
            )
        return time


def _guess(name: str, column: Column) -> str | None:
    """`None` while the column is empty."""
    if (first := first_value(column[:_SAMPLE_CELLS]) or first_value(column)) is None:
        return None
    numbers = as_numbers(column) if math.isfinite(as_number(first[1])) else np.empty(0)  # text is slow to try
    numbers = numbers[np.isfinite(numbers) & (numbers > 0)]  # the others may stand for "no date"
    if not len(numbers):
        return _PLAIN
    stamps = map(_stamp, numbers[:_SAMPLE_CELLS].tolist())
    if fmean(bool(stamp and _from_stamp(stamp)) for stamp in stamps) >= _AGREEING:
        return _DIGITS
    if not _LIKELY_DAYS[0] < numbers.min() <= numbers.max() < _LIKELY_DAYS[1]:
        return _PLAIN
    steps = abs(np.diff(numbers))
    step = float(np.median(steps[steps > 0])) if steps.any() else 1
    if not _DATE_WORDS.isdisjoint(name_words(name)) or np.isclose(step, _CLOCK_STEPS, _ROUNDING, 0).any():
        return _SPREADSHEET
    in_milliseconds = math.isclose(step, round(step, 3), rel_tol=1e-6)
    return _DOUBTFUL if step in _CALENDAR_STEPS or (step < 1 and not in_milliseconds) else _PLAIN


def _from_days(number: float) -> str:
    return (_DAY_ZERO + timedelta(seconds=round(number * DAY_SECONDS))).isoformat()


def _stamp(number: float) -> re.Match[str] | None:
    return _STAMP.fullmatch(f"{number:.15g}")


def _from_stamp(stamp: re.Match[str]) -> str | None:
    """Hour 24 is the end of its day."""
    day, hour, minute, second = stamp.groups("00")
    try:
        if (hour, minute, second) == ("24", "00", "00"):
            return (datetime.fromisoformat(day) + timedelta(days=1)).isoformat()
        return datetime.fromisoformat(f"{day}T{hour}{minute}{second}").isoformat()
    except ValueError:
        return None
