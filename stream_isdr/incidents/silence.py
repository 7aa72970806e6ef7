"""Finding the keys that have stopped reporting, from the order and the times of the other keys' records.

No clock can be trusted alone, so a key must be overdue in two ways. One is by the records' times. The other is by the
stream's progress, which no jump in time can move: a round ends when some key reports for the second time in it, and
counts for the shortest usual interval among its keys. So a wrong clock or a gap in the whole stream passes only the
first test, and one device's backfill only the second.

A key that is alone in its partition is therefore never silent here, and the monitor finds it by the host's clock. If
keys that used to take turns start to deliver long stretches, those that wait are silent until their turn comes.
"""

import math
from collections.abc import Sequence

import numpy as np

from stream_isdr.compiling import Array, Struct, compiled, entry
from stream_isdr.contracts import State
from stream_isdr.fields.values import Floats
from stream_isdr.series.columns import plain_columns

FELL_SILENT, RETURNED, RETIRED = range(3)

_CHANGE = np.dtype([("row", "i8"), ("slot", "i8"), ("kind", "i8"), ("time", "f8")])
_DEVICE = np.dtype(
    [
        ("time", "f8"),  # of its latest record
        ("heard_time", "f8"),  # the same, or another key's time just before it, if that is earlier
        ("heard_progress", "f8"),
        ("heard_round", "i8"),
        ("heard_record", "i8"),
        ("interval", "f8"),  # the usual seconds between its records
        ("gap", "f8"),  # the usual progress between its records, and the mean deviation from that
        ("gap_deviation", "f8"),
        ("pause_time", "f8"),  # when its latest long pause began, and how long such pauses are
        ("pause_seconds", "f8"),
        ("intervals", "i4"),
        ("gaps", "i4"),
        ("is_present", "?"),  # it has been heard in this partition
        ("is_silent", "?"),
        ("has_company", "?"),  # another key was heard since its latest gap
    ],
    align=True,
)
_STREAM = np.dtype(
    [
        ("progress", "f8"),
        ("round", "i8"),
        ("round_interval", "f8"),
        ("round_time", "f8"),  # the latest time in this round
        ("slot", "i8"),  # of the latest record
        ("time", "f8"),
        ("other_time", "f8"),  # of the latest record of any other key
        ("due_progress", "f8"),  # no key is overdue before this
        ("swept_record", "i8"),
        ("slots", "i8"),
    ],
    align=True,
)

_LEAST_REPORTS = 5  # before a key's rhythm counts as known
_MISSED_REPORTS = 5
_DEVIATIONS = 20  # a key that reports at random is then waited for through 20 of its mean gaps
_MEMORY = 32  # reports
_LONGEST_INTERVAL = 2  # in usual intervals: a jump of the clock counts for no more
_FASTEST_CLOCK = 10  # against the stream's progress: a key whose own clock races is waited for no longer
_SLOTS_PER_RECORD = 256  # bounds the cost of looking through all keys
_IDLE_CHECKS = 8  # in each span of `idle_records`
_DAY = 86400.0
_SAME_TIME_OF_DAY, _LONGEST_PAUSE = 1800.0, 4 * _DAY  # a long weekend
_PAUSE_MARGIN, _IRREGULAR_PAUSE_MARGIN = 1.25, 2.0
_PAUSE_MEMORY = 60 * _DAY  # within the margin, last weekend is still remembered
_IRREGULAR = 0.45  # deviation over gap: it is 0.74 for reports at random, and 0.16 if one in ten is lost


class SilenceWatch:
    """Keys are known by their slots in the detector's table. With infinite `least_seconds`, none is ever silent."""

    def __init__(self, least_seconds: float, idle_records: int | None) -> None:
        self._least_seconds, self._idle_records = float(least_seconds), idle_records or 0
        self._devices, self._stream = np.zeros(0, _DEVICE), np.zeros(1, _STREAM)

    def follow(self, slots: Array, is_new: Array, times: Floats, first_record: int) -> Array:
        """The changes that these records bring, in order."""
        self._make_room(int(slots.max(initial=-1)) + 1)
        changes = np.empty(2 * (len(slots) + len(self._devices)), _CHANGE)
        records = np.array(slots, np.int64), np.array(is_new, np.bool_), np.array(times, np.float64)
        limits = self._least_seconds, self._idle_records
        return changes[: _follow(self._devices, self._stream, *records, first_record, *limits, changes)]

    def _make_room(self, slots: int) -> None:
        if slots > len(self._devices):
            self._devices = np.concatenate([self._devices, np.zeros(slots * 5 // 4 - len(self._devices), _DEVICE)])

    def state(self) -> State:
        devices = self._devices[: self._stream["slots"][0]]
        return {"devices": dict(plain_columns(devices.copy())), "stream": dict(plain_columns(self._stream.copy()))}

    def restore(self, state: State) -> None:
        self._devices, self._stream = _joined(state["devices"], _DEVICE), _joined(state["stream"], _STREAM)

    @staticmethod
    def present_slots(state: State) -> set[int]:
        return set(np.flatnonzero(state["devices"]["is_present"]).tolist())

    def adopt(self, state: State, theirs: Sequence[int], ours: Sequence[int], record: int, present: bool) -> None:
        """Take over the rhythms of another stream's keys. Those not `present` are expected only once they are heard."""
        devices = _joined(state["devices"], _DEVICE)[list(theirs)]
        devices["is_present"] = present
        devices["heard_progress"], devices["heard_round"], devices["heard_record"] = 0, -1, record
        self._stream["slots"] = max(self._stream["slots"][0], max(ours, default=-1) + 1)
        self._make_room(self._stream["slots"][0])
        self._devices[list(ours)] = devices


def _joined(columns: State, dtype: np.dtype[np.void]) -> Array:
    return np.rec.fromarrays([columns[name] for name in dtype.names or ()], dtype).view(dtype, np.ndarray)


@entry
def _follow(
    devices: Array,
    streams: Array,
    slots: Array,
    is_new: Array,
    times: Floats,
    first_record: int,
    least_seconds: float,
    idle_records: int,
    changes: Array,
) -> int:
    """Returns the number of changes written."""
    stream, count = streams[0], 0
    for row in range(len(slots)):
        slot, time, record = slots[row], times[row], first_record + row
        if slot < 0:
            continue
        device = devices[slot]
        stream.slots = max(stream.slots, slot + 1)
        if is_new[row]:
            device.intervals = device.gaps = 0
            device.interval = device.pause_seconds = 0.0
            device.is_present = device.is_silent = False
        if device.is_silent:
            count = _note(changes, count, row, slot, RETURNED, time)
        ends_round = device.is_present and device.heard_round == stream.round and time > device.time
        now = stream.round_time
        if ends_round:
            stream.progress += stream.round_interval
            stream.round, stream.round_interval, stream.round_time = stream.round + 1, 0.0, time
        _hear(device, stream, slot, time, record)

        waited = record - stream.swept_record
        is_due = ends_round and stream.progress > stream.due_progress
        if waited * _SLOTS_PER_RECORD < stream.slots or not (is_due or 0 < idle_records <= waited * _IDLE_CHECKS):
            continue
        stream.swept_record, stream.due_progress = record, math.inf
        for number in range(stream.slots):
            other = devices[number]
            if other.is_present and 0 < idle_records < record - other.heard_record:
                other.is_present = other.is_silent = False
                count = _note(changes, count, row, number, RETIRED, time)
            elif other.is_present and not other.is_silent:
                due_progress = other.heard_progress + _patience(other)
                due_time = _due_time(other, least_seconds) if stream.progress > due_progress else math.inf
                if now > due_time:
                    other.is_silent = True
                    count = _note(changes, count, row, number, FELL_SILENT, due_time)
                else:
                    stream.due_progress = min(stream.due_progress, due_progress)
    return count


@compiled
def _note(changes: Array, count: int, row: int, slot: int, kind: int, time: float) -> int:
    change = changes[count]
    change.row, change.slot, change.kind, change.time = row, slot, kind, time
    return count + 1


@compiled
def _hear(device: Struct, stream: Struct, slot: int, time: float, record: int) -> None:
    if slot != stream.slot:
        stream.slot, stream.other_time, device.has_company = slot, stream.time, True
    if device.is_present:
        _learn(device, time - device.time, stream.progress - device.heard_progress)
    if device.interval > 0 and not 0 < stream.round_interval < device.interval:
        stream.round_interval = device.interval
    if not math.isnan(time):
        stream.time = device.time = time
        stream.round_time = max(stream.round_time, time)
    elif not device.is_present:
        device.time = math.nan
    device.heard_time = min(stream.time, stream.other_time)
    device.heard_progress, device.heard_round, device.heard_record = stream.progress, stream.round, record
    device.is_present, device.is_silent = True, False
    stream.due_progress = min(stream.due_progress, stream.progress + _patience(device))


@compiled
def _learn(device: Struct, seconds: float, gap: float) -> None:
    if seconds > 0:
        device.intervals = min(device.intervals + 1, _MEMORY)
        if device.intervals < _LEAST_REPORTS:  # the shortest, since a clock is often set soon after a device starts
            device.interval = min(device.interval, seconds) if device.intervals > 1 else seconds
        else:
            device.interval += (min(seconds, _LONGEST_INTERVAL * device.interval) - device.interval) / device.intervals
    if gap <= 0 or not device.has_company:  # in a file sorted by key, no key has a rhythm among the others
        return
    patience = _patience(device)
    if gap > patience and 0 < seconds < _LONGEST_PAUSE:
        device.pause_seconds = max(seconds, _usual_pause(device))
        device.pause_time = device.time
    device.has_company, device.gaps = False, min(device.gaps + 1, _MEMORY)
    surprise = min(gap, patience) - device.gap  # an outage must not hide the next one
    device.gap += surprise / device.gaps
    deviation = abs(surprise) if device.gaps > 1 else 0.0
    device.gap_deviation += (deviation - device.gap_deviation) / device.gaps


@compiled
def _patience(device: Struct) -> float:
    """The progress after which the key is overdue. A deviation that rests on few gaps counts for more."""
    if device.gaps < _LEAST_REPORTS:
        return math.inf
    return float(_MISSED_REPORTS * device.gap + _DEVIATIONS * device.gap_deviation * math.sqrt(_MEMORY / device.gaps))


@compiled
def _due_time(device: Struct, least_seconds: float) -> float:
    seconds = max(least_seconds, _patience(device) * min(device.interval / device.gap, _FASTEST_CLOCK))
    margin = _IRREGULAR_PAUSE_MARGIN if _is_irregular(device) else _PAUSE_MARGIN
    return float(device.heard_time + max(seconds, margin * _usual_pause(device)))


@compiled
def _usual_pause(device: Struct) -> float:
    """Earlier pauses excuse an irregular key at any time, and a regular one at the same time of another day."""
    since = device.time - device.pause_time
    off = abs((since + _DAY / 2) % _DAY - _DAY / 2)
    if since >= 0 and (_is_irregular(device) or (since > _DAY / 2 and off < _SAME_TIME_OF_DAY)):
        return float(device.pause_seconds * math.exp(-since / _PAUSE_MEMORY))
    return 0.0


@compiled
def _is_irregular(device: Struct) -> bool:
    return bool(device.gap_deviation > _IRREGULAR * device.gap)
