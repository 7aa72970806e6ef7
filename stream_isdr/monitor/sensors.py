"""Finding the sensors of a live stream that have gone silent or stuck."""

from collections.abc import Sequence

import numpy as np

from stream_isdr.contracts import Batch
from stream_isdr.fields.values import as_numbers
from stream_isdr.monitor.snapshot import SensorNames
from stream_isdr.pages.wording import clean
from stream_isdr.series.stuck import is_stuck
from stream_isdr.state.keys import KNOWN, KeyTable

_MOST_NAMED = 50
_REGULAR_REPORTS, _MISSED_REPORTS, _RETIRED_SECONDS = 5, 5, 7 * 86400
_REMEMBERED_GAPS, _SWAYS = 20, 20
_ROWS_AT_ONCE, _MOST_SERIES = 128, 100_000
_SENSOR = np.dtype([(name, float) for name in ("last", "gap", "sway", "reports")])
_SERIES = np.dtype([(name, float) for name in ("run", "longest", "changes", "last", "lowest", "highest")])


class LiveSilence:
    """A sensor is silent once it has missed several of its usual reports, and many more if they are irregular.

    Batches only add their keys to a set, and a very fast stream's are mostly passed over. Time counts only as far as
    it was listened to.
    """

    def __init__(self, limit: int, least_seconds: float) -> None:
        self._least_seconds = least_seconds
        self._heard: set[str | None] = set()
        self._now, self._all_heard_since = 0.0, 0.0
        self._keys, self._sensors = KeyTable(limit), np.zeros(0, _SENSOR)

    def hear(self, keys: Sequence[str | None]) -> None:
        if len(self._heard) <= self._keys.limit:
            self._heard.update(keys)

    def sweep(self, seconds: float, heard_share: float = 1) -> list[str]:
        """The silent sensors, `seconds` after the last sweep, in which `hear` was given this share of the records."""
        self._now += seconds * heard_share
        if heard_share < 1:
            self._all_heard_since = self._now
        heard, self._heard = list(self._heard), set()
        if len(heard) > self._keys.limit:  # some went unheard, so nothing can be said of any
            self._keys, self._sensors = KeyTable(self._keys.limit), np.zeros(0, _SENSOR)
            return []
        self._learn_gaps(heard)
        last, gap, sway, reports = (self._sensors[column] for column in _SENSOR.names or ())
        sway = np.where(last <= self._all_heard_since, np.maximum(sway, gap), sway)  # heard by chance: irregular
        patience = _MISSED_REPORTS * gap + _SWAYS * sway * (1 + _REMEMBERED_GAPS / reports)
        quiet = self._now - last
        silent = (reports >= _REGULAR_REPORTS) & (quiet > np.maximum(patience, self._least_seconds))
        found = set(np.flatnonzero(silent & (quiet < _RETIRED_SECONDS)).tolist())
        return [key or "(no key)" for key, slot in self._keys.slots.items() if slot in found] if found else []

    def _learn_gaps(self, heard: list[str | None]) -> None:
        """Running means of each sensor's gap between reports, and of how far a gap sways from that mean."""
        slots, statuses = self._keys.assign(heard)
        self._sensors.resize(self._keys.capacity, refcheck=False)
        self._sensors[slots[statuses != KNOWN]] = (self._now, 0, 0, 0)
        sensors = self._sensors[slots]
        surprise = self._now - sensors["last"] - sensors["gap"]
        weight = 1 / sensors["reports"].clip(1, _REMEMBERED_GAPS)
        sensors["gap"] += weight * surprise
        sensors["sway"] += weight * (abs(surprise) - sensors["sway"]) * (sensors["reports"] > 1)
        sensors["last"] = self._now
        sensors["reports"] += 1
        self._sensors[slots] = sensors


class StuckWatch:
    """Follows the runs of equal readings in some records, for the tasks that do not do so themselves."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = inputs
        self._keys = KeyTable(max(1, _MOST_SERIES // len(inputs)))
        self._series = np.zeros((0, len(inputs)), _SERIES)

    def read(self, batch: Batch) -> None:
        rows = np.arange(len(batch.table))[-_ROWS_AT_ONCE:]
        table = batch.table if len(rows) == len(batch.table) else batch.table.take(rows)
        slots, statuses = self._keys.assign(batch.keys[-len(rows) :] if batch.keys else [None] * len(rows))
        self._series.resize((self._keys.capacity, len(self._inputs)), refcheck=False)
        run, longest, changes, last, lowest, highest = (self._series[column] for column in _SERIES.names or ())
        numbers = np.column_stack([as_numbers(table[path]) for path in self._inputs])
        for slot, status, values in zip(slots.tolist(), statuses.tolist(), numbers, strict=True):
            if status != KNOWN:
                self._series[slot] = 0, 0, 0, np.nan, np.nan, np.nan
            given = np.isfinite(values)
            moved = given & (values != last[slot])
            np.maximum(longest[slot], run[slot], out=longest[slot], where=moved)
            run[slot] = run[slot] * ~moved + given
            changes[slot] += moved
            np.copyto(last[slot], values, where=moved)
            lowest[slot], highest[slot] = np.fmin(lowest[slot], last[slot]), np.fmax(highest[slot], last[slot])

    def stuck(self) -> list[str]:
        found = np.argwhere(is_stuck(*(self._series[column] for column in _SERIES.names or ()))).tolist()
        prefix = {slot: "" if key is None else f"{key}/" for key, slot in self._keys.slots.items()} if found else {}
        return [prefix[slot] + self._inputs[column] for slot, column in found]


def named(sensors: Sequence[str], before: SensorNames) -> SensorNames:
    """Those named before keep their places, so that no sensor seems to recover by being crowded out."""
    names = dict.fromkeys(map(clean, sensors))
    kept = [name for name in before.shown if name in names]
    return SensorNames(len(sensors), tuple(dict.fromkeys([*kept, *names]))[:_MOST_NAMED])
