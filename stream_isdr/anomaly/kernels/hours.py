"""What a series did in each hour of the last week. Buckets are positive, so zero means unknown."""

import numpy as np

from stream_isdr.anomaly.kernels.signals import follow
from stream_isdr.compiling import Struct, inlined, kernel

DAYS, HOURS = 7, 24
NO_MINUTE = -1
SURPRISE_UNITS = 16

HOUR = np.dtype(
    [
        ("low", "i2"),
        ("high", "i2"),
        ("surprise", "i2"),  # the greatest ratio of any signal, in `SURPRISE_UNITS`
        ("low_minute", "u1"),  # at which the dip, or the peak, set in
        ("high_minute", "u1"),
    ]
)

WEEK = np.dtype(
    [
        ("total", "f8"),  # these five are of the hour in progress
        ("count", "i8"),
        ("now", HOUR),
        ("hour", "i2"),  # of the week
        ("is_whole", "?"),  # it has been watched from its start, with no break
        ("hours", HOUR, (HOURS, DAYS)),
        ("mean", "i2", (HOURS, DAYS)),  # over the last few weeks
        ("is_weekly", "u1", (HOURS, DAYS)),  # the hour brought the same surprise as a week before
    ],
    align=True,
)

_MEMORY_WEEKS = 3
_LATE_HOURS = 3


@inlined
def minute_of(local_time: float) -> int:
    """Of the week."""
    return int(local_time // 60 % (DAYS * HOURS * 60)) if np.isfinite(local_time) else NO_MINUTE


@kernel
def record_hour(week: Struct, bucket: int, minute: int, jump: float, is_break: bool) -> int:
    """Returns how many records the previous hour had if this one ends it, and otherwise 0.

    A peak or a dip sets in where the series passes the hour's extreme by more than `jump`.
    """
    hour, now = minute // 60, week.now
    if is_break:
        week.is_whole = False
    if week.count and 0 < (week.hour - hour) % (DAYS * HOURS) <= _LATE_HOURS:
        return 0  # a straggler must not end the hour in progress
    ended: int = week.count if hour != week.hour else 0
    if ended:
        place = (week.hour % HOURS, week.hour // HOURS)
        before = week.hours[place]
        is_alike = max(abs(now.low - before.low), abs(now.high - before.high)) < 2 * jump
        week.is_weekly[place] = is_alike and min(before.surprise, now.surprise) > SURPRISE_UNITS
        week.hours[place] = now
        weeks = _MEMORY_WEEKS if week.mean[place] else 1
        week.mean[place] = round(follow(week.mean[place], week.total / ended, weeks, _MEMORY_WEEKS))
        week.total = week.count = now.surprise = 0
        week.is_whole = not is_break
    if not week.count or bucket < now.low - jump:
        now.low_minute = minute % 60
    if not week.count or bucket > now.high + jump:
        now.high_minute = minute % 60
    if not week.count:
        now.low = now.high = bucket
    now.low, now.high = min(now.low, bucket), max(now.high, bucket)
    week.hour = hour
    week.total += bucket
    week.count += 1
    return ended
