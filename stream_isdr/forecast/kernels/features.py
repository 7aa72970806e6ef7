"""The inputs of the regressions on a series' own past. Each is in the series' units, and relative to its latest value.

The inputs for a step are taken at that step's point of each season, so neighbouring steps can share their weights.
"""

import math

from stream_isdr.compiling import Array, Struct, inlined, kernel
from stream_isdr.forecast.kernels import mixture, seasons
from stream_isdr.forecast.kernels.arithmetic import WIDTH, limited
from stream_isdr.forecast.kernels.calendar import usual
from stream_isdr.forecast.kernels.history import past, place
from stream_isdr.forecast.kernels.regression import INPUTS
from stream_isdr.forecast.kernels.seasons import BEHIND, MEAN, draw_profiles, extra_swing, median_of_five

_SAME_AT_EVERY_STEP = 14

_FARTHEST_AVERAGE = 10  # deviations; the slow average of a series that has moved on says nothing
_TREND_TICKS = 48  # at least
_LARGEST_SWING = 3.0  # spreads


@kernel
def fill_features(series: Struct, first: int, horizon: int, work: Struct, features: Array) -> None:
    """Fill a row for each step from `first` on. Those that are forecasts by themselves also go to `work.rivals`."""
    history, levels, short, long = series.history, series.levels, series.short, series.long
    near, far, last = work.short_profiles, work.long_profiles, first + len(features) - 1
    draw_profiles(short, history, last, seasons.BY_LEVEL + 1, near)
    draw_profiles(long, history, last, MEAN + 1, far)
    latest, now, calendar = history.values[place(history, 0)], series.clock.time, series.calendar
    timed = math.isfinite(now)
    day_now = usual(calendar.day, calendar.days, now) if timed else math.nan
    week_now = usual(calendar.week, calendar.weeks, now) if timed else math.nan

    row, value = features[0], past(history, 0)
    five = past(history, 1), past(history, 2), past(history, 3), past(history, 4)
    row[0] = median_of_five(value, *five) - value
    row[1] = five[0] - value
    row[2] = limited(row[1], levels.change)  # small changes and jumps are undone to different degrees
    for index in range(3):
        row[3 + index] = levels.averages[index] - value
    row[6] = limited(levels.averages[3] - value, _FARTHEST_AVERAGE * levels.deviation)
    row[7] = abs(row[5])  # for a skewed series
    # How far the present is from its seasons.
    row[8] = near[MEAN, BEHIND] - latest
    row[9] = short.residual
    row[10] = near[seasons.LIKE_LEVEL, BEHIND] - latest
    row[11] = far[MEAN, BEHIND] - latest
    row[12] = long.residual
    row[13] = _or_zero(week_now - latest)

    span = min(short.length * (1 + _TREND_TICKS // short.length), history.ticks)
    trend = (value - past(history, span)) / max(min(span, history.ticks - 1), 1)
    swing, per_spread = extra_swing(short), 1 / math.sqrt(long.spread) if long.cycles > 0 else 0.0
    at, far_at = BEHIND + (first - 1) % short.length, BEHIND + (first - 1) % long.length
    for index in range(len(features)):
        step, row, rivals = first + index, features[index], work.rivals[index]
        at = at + 1 if at < BEHIND + short.length else BEHIND + 1
        far_at = far_at + 1 if far_at < BEHIND + long.length else BEHIND + 1
        for same in range(_SAME_AT_EVERY_STEP):
            row[same] = features[0, same]
        mean, time = near[MEAN, at], now + step * series.clock.tick
        # What the seasons and the dynamics say of this step.
        row[14] = near[seasons.LAST_ALIKE, at] - latest
        row[15] = rivals[mixture.SIMILAR] = near[seasons.LIKE_SHAPE, at] - near[seasons.LIKE_SHAPE, BEHIND]
        row[16] = rivals[mixture.AUTOREGRESSIVE] = work.path[INPUTS + min(step, horizon)]
        row[17] = trend * min(step, horizon + WIDTH)
        row[18] = mean - latest
        row[19] = near[seasons.MEDIAN, at] - latest
        row[20] = near[seasons.LIKE_LEVEL, at] - latest
        row[21] = near[seasons.BY_CHANGE, at] - near[seasons.BY_CHANGE, BEHIND]
        row[22] = near[seasons.BY_LEVEL, at] - near[seasons.BY_LEVEL, BEHIND]
        row[23] = swing * (mean - near[MEAN, BEHIND])
        row[24] = _smoothed(near, at, short.length) - mean
        row[25] = rivals[mixture.LONG_MEAN] = far[MEAN, far_at] - latest
        row[26] = far[seasons.MEDIAN, far_at] - latest
        # A departure from the season grows with the season.
        row[27] = long.residual * limited((far[MEAN, far_at] - far[MEAN, BEHIND]) * per_spread, _LARGEST_SWING)
        row[28] = long.residual * limited((far[MEAN, far_at] + history.offset - long.mean) * per_spread, _LARGEST_SWING)
        row[29] = _or_zero(usual(calendar.day, calendar.days, time) - day_now) if timed else 0.0
        row[30] = _or_zero(usual(calendar.week, calendar.weeks, time) - week_now) if timed else 0.0
        rivals[mixture.SHORT_NAIVE] = near[seasons.LAST, at] - latest
        rivals[mixture.LONG_NAIVE] = far[seasons.LAST, far_at] - latest
        rivals[mixture.MEDIAN] = row[0]


@inlined
def _smoothed(profiles: Array, at: int, length: int) -> float:
    total = 0.0
    for near in range(at - BEHIND, at + BEHIND + 1):
        total += profiles[MEAN, near if near <= BEHIND + length else near - length]
    return total / (2 * BEHIND + 1)


@inlined
def _or_zero(value: float) -> float:
    return 0.0 if math.isnan(value) else value
