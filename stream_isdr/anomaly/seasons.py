"""What a series did in each hour of the last week. Buckets are positive, so zero means nothing is known."""

import numpy as np

from stream_isdr.anomaly.common import follow
from stream_isdr.compiling import Struct, compiled

HOURS = 7 * 24

SEASONS = np.dtype(
    [
        ("total", "f8"),  # these six are of the hour in progress
        ("count", "i8"),
        ("hour", "i2"),
        ("hour_low", "i2"),
        ("hour_high", "i2"),
        ("hour_surprise", "i2"),
        ("low", "i2", (24, 7)),
        ("high", "i2", (24, 7)),
        ("surprise", "i2", (24, 7)),  # the greatest ratio of any signal, in sixteenths
        ("mean", "i2", (24, 7)),  # over the last few weeks
        ("weeks", "u1", (24, 7)),
    ],
    align=True,
)

_MEMORY_WEEKS = 4
_LATE_HOURS = 3


@compiled
def observe_seasons(seasons: Struct, bucket: int, hour: int) -> int:
    """Returns how many records the previous hour had if this one ends it, and otherwise 0."""
    if seasons.count and 0 < (seasons.hour - hour) % HOURS <= _LATE_HOURS:
        return 0  # a straggler must not end the hour in progress
    ended = seasons.count if hour != seasons.hour else 0
    if ended:
        place = (seasons.hour % 24, seasons.hour // 24)
        seasons.low[place], seasons.high[place] = seasons.hour_low, seasons.hour_high
        seasons.surprise[place] = seasons.hour_surprise
        weeks = seasons.weeks[place] = min(seasons.weeks[place] + 1, _MEMORY_WEEKS)
        seasons.mean[place] = round(follow(seasons.mean[place], seasons.total / ended, weeks, _MEMORY_WEEKS))
        seasons.total = seasons.count = seasons.hour_surprise = 0
    if not seasons.count:
        seasons.hour, seasons.hour_low, seasons.hour_high = hour, bucket, bucket
    seasons.hour_low, seasons.hour_high = min(seasons.hour_low, bucket), max(seasons.hour_high, bucket)
    seasons.total += bucket
    seasons.count += 1
    return ended


@compiled
def season_offsets(seasons: Struct, bucket: int, hour: int) -> tuple[float, float]:
    """How far the bucket is outside this hour's range on the last seven days, and from its mean on this weekday."""
    weekday, time = divmod(hour, 24)
    low, high = 1 << 15, 0
    for day in range(7):
        if seasons.high[time, day]:
            low, high = min(low, seasons.low[time, day]), max(high, seasons.high[time, day])
    mean = seasons.mean[time, weekday]
    return (bucket - min(max(bucket, low), high) if high else np.nan), (bucket - mean if mean else np.nan)


@compiled
def excuse_routine(seasons: Struct, surprise: float, hour: int) -> float:
    """What to divide this hour's signals by: a surprise that came at this hour on two recent days is a routine."""
    if surprise > 0.5:  # the rest stays zero, and costs nothing to save
        seasons.hour_surprise = max(seasons.hour_surprise, int(min(surprise, 2000) * 16))
    greatest = second = 0
    for earlier in seasons.surprise[hour % 24]:
        greatest, second = max(greatest, earlier), max(second, min(greatest, earlier))
    return max(1.0, 1.5 * second / 16)
