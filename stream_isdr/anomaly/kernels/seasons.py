"""Days and weeks: a series against what it did at this hour on recent days, and on this day of recent weeks."""

import numpy as np

from stream_isdr.anomaly.kernels import hours
from stream_isdr.anomaly.kernels.hours import HOURS, record_hour
from stream_isdr.anomaly.kernels.routines import shortfall_of
from stream_isdr.anomaly.kernels.signals import DAY, MISSED, WEEK
from stream_isdr.anomaly.kernels.thresholds import THRESHOLD, compare
from stream_isdr.compiling import Struct, kernel
from stream_isdr.fields.values import Floats

SEASONS = np.dtype(
    [
        ("offsets", "f8", 2),  # smoothed, from the day's and the week's expectation
        ("thresholds", THRESHOLD, 3),
        ("week", hours.WEEK),
    ],
    align=True,
)

_SMOOTHING = (16, 4)  # records, for the day and the week
_MARGIN = (2.25, 2.25)
_ONSET, _PROMINENCE = 5, 6  # times the jitter: noise alone gives some hours a higher peak than others
_FEWEST_DAYS = 2  # one day says too little about an hour


@kernel
def observe_seasons(
    seasons: Struct, bucket: int, minute: int, floor: float, pace: float, is_break: bool, ratios: Floats
) -> int:
    """Returns the bucket that is usual at this time, or 0."""
    day, hour = divmod(minute // 60, HOURS)
    # Blocks end with hours here, so that even a fast stream's thresholds remember several days.
    records = record_hour(seasons.week, bucket, minute, _ONSET * floor, is_break)
    low, high, days = 0, 0, 0
    for earlier in seasons.week.hours[hour]:
        if earlier.high:
            low, high, days = min(low or earlier.low, earlier.low), max(high, earlier.high), days + 1
    mean: int = seasons.week.mean[hour, day]
    for season in range(2):
        usual = mean if season else min(max(bucket, low), high)
        if usual:
            seasons.offsets[season] += (bucket - usual - seasons.offsets[season]) / _SMOOTHING[season]
            ratios[DAY + season] = compare(seasons.thresholds[season], seasons.offsets[season], floor, records, _MARGIN)
    ratios[DAY] *= days >= _FEWEST_DAYS
    shortfall, routine = shortfall_of(seasons.week, day, hour, minute % 60, pace / 60, _PROMINENCE * floor)
    if high:
        ratios[MISSED] = compare(seasons.thresholds[MISSED - DAY], shortfall, _PROMINENCE * floor, records, _MARGIN)
    if abs(ratios[MISSED]) > max(abs(ratios[DAY]), abs(ratios[WEEK])):
        return routine
    return mean if abs(ratios[WEEK]) > abs(ratios[DAY]) else (low + high) // 2
