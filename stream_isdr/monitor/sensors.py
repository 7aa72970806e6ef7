"""Finding the sensors of a live stream that have gone silent or stuck."""

from collections.abc import Sequence

import numpy as np

from stream_isdr.keys import KNOWN, KeyTable
from stream_isdr.monitor.snapshot import Names
from stream_isdr.monitor.wording import clean
from stream_isdr.pipeline.contracts import Batch
from stream_isdr.values import as_numbers

MOST_NAMED = 50

_REGULAR_REPORTS, _MISSED_REPORTS, _RETIRED_SECONDS = 5, 5, 7 * 86400
_GAP_FADING = 0.9  # so that one outage does not excuse the next
_ROWS_AT_ONCE, _MOST_SERIES = 128, 100_000
_LIVELY_CHANGES, _STILL_READINGS, _STILLER_THAN_EVER = 50, 60, 10


class Silence:
    """A sensor is silent once it has missed several of its own usual reports.

    Batches only add their keys to a set. All the rest waits for `sweep`, whose cost depends on the number of keys.
    """

    def __init__(self, limit: int, least_seconds: float) -> None:
        self._least_seconds = least_seconds
        self._heard: set[str | None] = set()
        self._forget(limit)

    def _forget(self, limit: int) -> None:
        self._keys = KeyTable(limit)
        self._sensors = np.zeros(0, [("last", float), ("gap", float), ("reports", int)])

    def hear(self, keys: Sequence[str | None]) -> None:
        if len(self._heard) <= self._keys.limit:
            self._heard.update(keys)

    def sweep(self, now: float) -> list[str]:
        heard, self._heard = list(self._heard), set()
        if len(heard) > self._keys.limit:  # some went unheard, so nothing can be said of any
            self._forget(self._keys.limit)
            return []
        slots, statuses = self._keys.assign(heard)
        self._sensors.resize(self._keys.capacity, refcheck=False)
        last, gap, reports = (self._sensors[column] for column in ("last", "gap", "reports"))
        known = statuses == KNOWN
        gap[slots] = known * np.maximum(now - last[slots], gap[slots] * _GAP_FADING)
        last[slots], reports[slots] = now, known * reports[slots] + 1
        quiet = now - last
        silent = (reports >= _REGULAR_REPORTS) & (quiet > np.maximum(_MISSED_REPORTS * gap, self._least_seconds))
        found = set(np.flatnonzero(silent & (quiet < _RETIRED_SECONDS)).tolist())
        keys = [key for key, slot in self._keys.slots.items() if slot in found] if found else []
        return [key or "(no key)" for key in keys]


class Stillness:
    """A number is stuck once it has repeated for far longer than it ever did. It is judged on some records only."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = inputs
        self._keys = KeyTable(max(1, _MOST_SERIES // len(inputs)))
        self._series = np.zeros((0, len(inputs)), [("last", float), ("run", int), ("longest", int), ("changes", int)])

    def read(self, batch: Batch) -> None:
        rows = np.arange(len(batch.table))[-_ROWS_AT_ONCE:]
        table = batch.table if len(rows) == len(batch.table) else batch.table.take(rows)
        slots, statuses = self._keys.assign(batch.keys[-len(rows) :] if batch.keys else [None] * len(rows))
        self._series.resize((self._keys.capacity, len(self._inputs)), refcheck=False)
        last, run, longest, changes = (self._series[column] for column in ("last", "run", "longest", "changes"))
        numbers = np.column_stack([as_numbers(table[path]) for path in self._inputs])
        for slot, status, values in zip(slots.tolist(), statuses.tolist(), numbers, strict=True):
            if status != KNOWN:
                self._series[slot] = 0
            given = np.isfinite(values)
            moved = given & (values != last[slot])
            np.maximum(longest[slot], run[slot], out=longest[slot], where=moved)
            run[slot] = run[slot] * ~moved + given
            changes[slot] += moved
            np.copyto(last[slot], values, where=moved)

    def stuck(self) -> list[str]:
        series = self._series
        still = series["run"] >= np.maximum(_STILL_READINGS, _STILLER_THAN_EVER * series["longest"])
        found = np.argwhere(still & (series["changes"] >= _LIVELY_CHANGES)).tolist()
        prefix = {slot: "" if key is None else f"{key}/" for key, slot in self._keys.slots.items()} if found else {}
        return [prefix[slot] + self._inputs[column] for slot, column in found]


def named(sensors: Sequence[str], before: Names) -> Names:
    """Those named before keep their places, so that no sensor seems to recover by being crowded out."""
    names = dict.fromkeys(map(clean, sensors))
    kept = [name for name in before.shown if name in names]
    return Names(len(sensors), tuple(dict.fromkeys([*kept, *names]))[:MOST_NAMED])
