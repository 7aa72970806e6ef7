"""The series that the live page draws: those of incidents, or those of forecasts."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.fields.declared import DeclaredFields
from stream_isdr.fields.missing import MissingMarkers
from stream_isdr.incidents.report.log import IncidentLog
from stream_isdr.monitor.snapshot import MonitorSnapshot, Outlook
from stream_isdr.pages.traces import CLOSE_UP_POINTS, NO_POINTS, POINT, hashes_of
from stream_isdr.table import Table

_KEPT_ENDED = 500
_SHOWN_FORECASTS = 12
_HORIZONS_OF_PAST, _LEAST_PAST = 3, 60
_RECORDS_TO_GIVE_WAY = 500_000


class IncidentWatch:
    def __init__(self) -> None:
        self._log = IncidentLog(_KEPT_ENDED)
        self._hashes: WeakKeyDictionary[Any, NDArray[np.int64]] = WeakKeyDictionary()  # of each task's keys, by slot

    def observe(self, batch: Batch, rows: Table, task: Any) -> None:
        verdicts, known = task.findings.verdicts, self._hashes.get(task)
        if known is None or len(known) <= task.keys.capacity:  # with a spare place for slot -1
            known = self._hashes[task] = np.zeros(2 * task.keys.capacity + 1, np.int64)
        hashes = known[verdicts["slot"]]
        if verdicts["is_new"].any() or not hashes.all():
            known[verdicts["slot"]] = hashes = hashes_of(batch.keys or [None] * len(rows))
            known[-1] = 0
        self._log.add(hashes, task.findings, task.events)

    def add_to(self, snapshot: MonitorSnapshot, tasks: Iterable[Any]) -> MonitorSnapshot:
        """The open ones, the most severe first; then the others, the latest first."""
        held = ((event, task.opened_at(event.incident)) for task in tasks for event in task.open_incidents())
        self._log.hold([(event, math.nan if since is None else since) for event, since in held])
        ranked = sorted(self._log.episodes(), key=lambda each: (True, -each.end.record) if each.end else each.rank)
        return snapshot._replace(incidents=tuple(ranked))


class ForecastWatch:
    """Follows the first few keys that it meets. One that has not reported for long gives up its place."""

    def __init__(self, target: str, missing: MissingMarkers) -> None:
        self._target, self._missing, self._records = target, missing, 0
        self._latest: dict[str | None, Outlook] = {}

    def observe(self, batch: Batch, rows: Table, task: Any) -> None:
        keys, points = batch.keys or [None] * len(rows), np.zeros(len(rows), POINT)
        points["record"], self._records = self._records + 1 + np.arange(len(rows)), self._records + len(rows)
        points["time"] = math.nan if batch.times is None else batch.times
        points["value"] = self._missing.read_numbers(batch.table[self._target])
        newcomers = (key for key in dict.fromkeys(keys) if key not in self._latest)
        followed = {*self._latest, *islice(newcomers, _SHOWN_FORECASTS - len(self._latest))}
        rows_of: dict[str | None, list[int]] = {}
        for row in [row for row, key in enumerate(keys) if key in followed]:
            rows_of.setdefault(keys[row], []).append(row)
        for key, own in rows_of.items():
            past = np.concatenate([self._latest[key].past if key in self._latest else NO_POINTS, points[own]])
            forecast, lower, upper = (np.array(rows[name][own[-1]], float) for name in ("forecast", "lower", "upper"))
            shown = min(max(_LEAST_PAST, _HORIZONS_OF_PAST * forecast.size), CLOSE_UP_POINTS)
            if len(past := past[np.isfinite(past["value"])][-shown:]):
                self._latest[key] = Outlook(key, forecast, lower, upper, past)

    def add_to(self, snapshot: MonitorSnapshot, tasks: Iterable[Any]) -> MonitorSnapshot:
        since = self._records - _RECORDS_TO_GIVE_WAY
        self._latest = {key: each for key, each in self._latest.items() if each.past["record"][-1] > since}
        return snapshot._replace(outlooks=tuple(self._latest.values()))


def series_watch(config: Config) -> IncidentWatch | ForecastWatch | None:
    if config.task == "forecast" and config.target:
        declared = DeclaredFields(config.fields).get(config.target)
        return ForecastWatch(config.target, declared.missing if declared else MissingMarkers(()))
    return IncidentWatch() if config.task == "detect" else None
