"""Pacing the monitor's own work, and reading recent shares and growth."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median

_SHARE_OF_TIME = 0.003  # for each of the five paced jobs
_MOST_SAVED_UP = 0.02
_RECENT_SECONDS, _RECENT_RECORDS = 30, 1000
_POINTS_FOR_A_TREND = 30


class Pace:
    """Lets a job run only as often as keeps it to a small share of the time, whatever it costs."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._due = clock, -math.inf

    @property
    def due(self) -> bool:
        return self._clock() >= self._due

    @contextmanager
    def turn(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        now = self._clock()
        since = now if self._due == -math.inf else max(self._due, now - _MOST_SAVED_UP / _SHARE_OF_TIME)
        self._due = since + (time.thread_time() - began) / _SHARE_OF_TIME


class Recent:
    """A share of recent records. It forgets only as both time and records pass, so it suits any rate."""

    def __init__(self) -> None:
        self._part = self.whole = 0.0

    def add(self, part: int, whole: int, seconds: float) -> None:
        kept = math.exp(-min(seconds / _RECENT_SECONDS, whole / _RECENT_RECORDS))
        self._part, self.whole = self._part * kept + part, self.whole * kept + whole

    @property
    def share(self) -> float | None:
        return self._part / self.whole if self.whole else None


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
