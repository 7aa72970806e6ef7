"""Judging alerts against known incidents, which a field of the records marks."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from stream_isdr.contracts import Batch, Incident
from stream_isdr.fields.values import Floats, as_category, as_number, map_cells, name_key
from stream_isdr.incidents.events import SILENT
from stream_isdr.pages.wording import counted

GRACE_RECORDS = 10  # an alert this soon after a known incident still counts for it

_NORMAL = frozenset({"false", "no", "n", "f", "off", "ok", "good", "normal", "none", "healthy", "benign"})
_FACTORS = (0.5, 0.7, 1.4, 2)
_DAY = 86400
_WRONG_CLOCK_DAYS = 366  # times this far from the bulk of the records do not lengthen the test


class BacktestResult(NamedTuple):
    sensitivity: float
    found: int
    missed: int
    delay_seconds: float | None  # the median, over those found
    delay_records: float | None
    false_alerts: int
    false_alerts_per_day: float | None  # `None` without times


@dataclass
class KnownIncident:
    label: str | None  # `None` once it has ended
    time: float
    records: int = 0  # since it began
    grace: int = GRACE_RECORDS
    found_at: set[float] = field(default_factory=set)  # sensitivities


class Backtest:
    """A known incident is a run of one key's records with the same label. Silence is left out: it has no record."""

    def __init__(self, label: str, sensitivities: Iterable[float]) -> None:
        self._field = label
        self._delays: dict[float, list[tuple[float, int]]] = {each: [] for each in sorted(sensitivities)}
        self._false = dict.fromkeys(self._delays, 0)
        self._true: set[tuple[float, str]] = set()  # open incidents that found a known one
        self._current: dict[str | None, KnownIncident] = {}
        self._days: dict[int, tuple[float, float, int]] = {}  # first time, last time, records
        self.known = self.records = 0

    def add(self, batch: Batch, times: Floats, events: Mapping[float, Sequence[tuple[int, Incident]]]) -> None:
        """`events` has, by sensitivity, each event with its row."""
        name = next((name for name in batch.table.names if name_key(name) == name_key(self._field)), self._field)
        labels, keys = map_cells(_label, batch.table[name]), batch.keys or [None] * len(times)
        by_row = defaultdict(list)
        for sensitivity, own in events.items():
            for row, event in own:
                by_row[row].append((sensitivity, event))
        for row, (label, key, time) in enumerate(zip(labels, keys, times.tolist(), strict=True)):
            known = self._advance(key, label, time) if label or key in self._current else None
            for sensitivity, event in by_row.get(row, ()):
                self._judge(sensitivity, event, known, time)
        self.records += len(times)
        self._note_days(np.sort(times[np.isfinite(times)]))

    def _advance(self, key: str | None, label: str | None, time: float) -> KnownIncident | None:
        known = self._current.get(key)
        if known and label in (None, known.label):
            known.label, known.records, known.grace = label, known.records + 1, known.grace - (label is None)
            if known.grace < 0:
                del self._current[key]
        else:
            self._current[key] = KnownIncident(label, time)
            self.known += 1
        return self._current.get(key)

    def _judge(self, sensitivity: float, event: Incident, known: KnownIncident | None, time: float) -> None:
        name = sensitivity, event.incident
        if event.state == "resolved" or event.reason == SILENT:
            self._true.discard(name)
        elif known:
            self._true.add(name)
            if sensitivity not in known.found_at:
                known.found_at.add(sensitivity)
                self._delays[sensitivity].append((time - known.time, known.records))
        elif name not in self._true:
            self._false[sensitivity] += 1

    def _note_days(self, times: Floats) -> None:
        days, starts, counts = np.unique(times // _DAY, return_index=True, return_counts=True)
        for day, start, count in zip(days.tolist(), starts.tolist(), counts.tolist(), strict=True):
            first, last, records = self._days.get(day, (math.inf, -math.inf, 0))
            self._days[day] = min(first, times[start]), max(last, times[start + count - 1]), records + count

    @property
    def days(self) -> float:
        """The time that the records cover."""
        if not self._days:
            return 0.0
        days = np.array(sorted(self._days.values()))
        spans = np.split(days, np.flatnonzero(days[1:, 0] - days[:-1, 1] > _WRONG_CLOCK_DAYS * _DAY) + 1)
        bulk = max(spans, key=lambda span: span[:, 2].sum())
        return float(bulk[-1, 1] - bulk[0, 0]) / _DAY

    def results(self) -> list[BacktestResult]:
        results, days = [], self.days
        for sensitivity, delays in self._delays.items():
            seconds = _median([seconds for seconds, _ in delays if not math.isnan(seconds)])
            records, false = _median([records for _, records in delays]), self._false[sensitivity]
            found, missed, per_day = len(delays), self.known - len(delays), false / days if days else None
            results.append(BacktestResult(sensitivity, found, missed, seconds, records, false, per_day))
        return results

    def table(self) -> str:
        days = self.days
        rate = "false alerts a day" if days else "per 1,000 records"
        rows: list[list[object]] = [["sensitivity", "found", "missed", "median delay", "false alerts", rate]]
        for each in self.results():
            delay = "-" if each.delay_records is None else f"{each.delay_records:g} records"
            if each.delay_seconds is not None:
                delay = str(timedelta(seconds=round(max(each.delay_seconds, 0))))
            per = each.false_alerts / (days or max(self.records, 1) / 1000)
            rows.append([f"{each.sensitivity:g}", each.found, each.missed, delay, each.false_alerts, f"{per:,.2f}"])
        widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.rjust, map(str, row), widths)) for row in rows]
        span = f" over {days:,.1f} days" if days else ""
        marked = f"marks {counted(self.known, 'known incident')}" if self.known else "marks no incident, or is absent,"
        return "\n".join([f"{self._field!r} {marked} in {self.records:,} records{span}.", *lines])


def sensitivities_around(sensitivity: float) -> list[float]:
    """
    >>> sensitivities_around(1)
    [0.5, 0.7, 1.4, 2.0]
    """
    return [float(f"{sensitivity * factor:.2g}") for factor in _FACTORS if 0.01 <= sensitivity * factor <= 100]


def _label(cell: Any) -> str | None:
    """`None` for a normal record.

    >>> [_label(cell) for cell in (0, "0.0", False, "Normal", "", None, 1, "leak")]
    [None, None, None, None, None, None, '1', 'leak']
    """
    name = as_category(cell)
    return None if name is None or as_number(cell) == 0 or name.strip().lower() in _NORMAL else name


def _median(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None
