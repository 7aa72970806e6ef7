"""Pacing the monitor's own work, and reading recent shares and growth."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import median

_USUAL_SHARE, _EXCUSED_TURNS = 0.0015, 3
_SAVED_UP_SECONDS, _LONGEST_PAUSE_SECONDS = 10, 60
_RECENT_SECONDS, _RECENT_RECORDS = 15, 1000
_POINTS_FOR_A_TREND = 30
_LEAST_PAUSE_SECONDS = 5


class Throttle:
    """Lets a job run only as often as keeps it to a share of the time, whatever it costs. Run it inside `with`."""

    def __init__(self, clock: Callable[[], float], share: float = _USUAL_SHARE) -> None:
        self._clock, self._share = clock, share
        self.due_at, self._dearest = clock(), [0.0] * _EXCUSED_TURNS
        self.cores = 1.0  # that the loop gets

    def __enter__(self) -> None:
        self._began = time.thread_time()

    def __exit__(self, *_: object) -> None:
        cost = time.thread_time() - self._began
        # The few dearest turns may hold an import, a compilation or a collection, which must not pause the job.
        self._dearest = sorted([*self._dearest, cost])[1:]
        pause = min(cost, self._dearest[0]) / (self._share * self.cores)
        unused_since = max(self.due_at, self._clock() - _SAVED_UP_SECONDS)  # so that a burst after a lull is seen whole
        self.due_at = unused_since + min(pause, _LONGEST_PAUSE_SECONDS)


class RecentShare:
    """A share of recent records. It forgets only as both time and records pass, so it suits any rate."""

    def __init__(self) -> None:
        self._part = self.whole = 0.0

    def add(self, part: int, whole: int, seconds: float) -> None:
        kept = math.exp(-min(seconds / _RECENT_SECONDS, whole / _RECENT_RECORDS))
        self._part, self.whole = self._part * kept + part, self.whole * kept + whole

    @property
    def share(self) -> float | None:
        return self._part / self.whole if self.whole else None


class Arrivals:
    """When a feed last delivered, and how long it usually pauses. One outage is not usual."""

    def __init__(self, now: float) -> None:
        self.last, self._forget_at = now, math.inf
        self.usual_pause = self._pause = 0.0  # the shorter of the last two pauses, and the latest

    def note(self, began: float, ended: float) -> None:
        """A batch was worked on between these times."""
        if (pause := began - self.last) > _LEAST_PAUSE_SECONDS:
            self.usual_pause, self._forget_at = min(pause, self._pause), began + max(pause, self._pause)
            self._pause = pause
        elif began > self._forget_at:
            self.usual_pause, self._pause, self._forget_at = 0.0, 0.0, math.inf
        self.last = ended


def growth(times: Sequence[float], values: Sequence[float]) -> float:
    """The steady rise a second. A step or a spike is no growth, since it leaves part of the series flat.

    >>> growth(range(60), range(0, 120, 2)), growth(range(60), [0] * 45 + [99] * 15)
    (2.0, 0.0)
    """
    if len(values) < _POINTS_FOR_A_TREND:
        return 0.0
    third = len(values) // 3
    first, middle, last = (median(values[k * third : (k + 1) * third]) for k in range(3))
    return max(0.0, min(middle - first, last - middle) / (times[third] - times[0]))
