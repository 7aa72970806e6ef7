"""Signals on a series' buckets: spikes, level, noise, rhythm, and the time of day and week."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_isdr.anomaly.bars import BAR, judge, start_epoch
from stream_isdr.anomaly.common import DAY, LEVEL, NO_HOUR, NOISE, RHYTHM, SPIKE, WEEK, Struct, compiled, follow
from stream_isdr.anomaly.seasons import SEASONS, observe_seasons
from stream_isdr.values import Floats

_SPEEDS = 3  # of rhythm: single records, and means of 4 and of 16
_HISTORY, _STRETCH = 256, 16
_LAGS = 4
_FAST, _SLOW = 16, 200  # records

PATTERNS = np.dtype(
    [
        ("count", "i8"),
        ("centre", "f8"),
        ("scale", "f8"),  # zero until the series first moves
        ("step", "f8"),  # the usual change of bucket
        ("level", "f8", 2),  # fast and slow
        ("noise", "f8", 2),
        ("off_season", "f8", 2),
        ("rhythm", "f8", _SPEEDS),  # ratios, which stand until the next mean is complete
        ("mean", "f8"),  # these five are the forecast's
        ("power", "f8"),
        ("miss", "f8"),
        ("lags", "f8", _LAGS),
        ("weights", "f8", _LAGS),
        ("central", "i8"),  # these three are of the epoch in progress
        ("lowest", "i2"),
        ("highest", "i2"),
        ("bars", BAR, RHYTHM + _SPEEDS),
        ("history", "i2", (_SPEEDS, _HISTORY)),
        ("seasons", SEASONS),
    ],
    align=True,
)

_PER_SCALE = 256  # buckets in one scale near the centre, and in each doubling of the distance further out
_CENTRE = 1 << 14
_REACH = 2047  # buckets further apart than this have nothing in common, like codes that share no bit
_FURTHEST = 1e15  # scales from the centre


@compiled
def calibrate(patterns: Struct, values: Floats) -> None:
    """Centre on the median, and scale by twice the median distance from it. Overwrites `values`."""
    patterns.centre = _median(values, len(values))
    moved = 0
    for value in values:
        if value != patterns.centre:
            values[moved] = abs(value - patterns.centre)
            moved += 1
    patterns.scale = 2 * _median(values, moved) if moved else 0.0


@compiled
def _median(values: Floats, count: int) -> float:
    """Sorts the first `count` values by insertion, which compiles in a fraction of the time that NumPy's takes."""
    for end in range(1, count):
        value, place = values[end], end
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
    return (values[(count - 1) // 2] + values[count // 2]) / 2  # type: ignore[no-any-return]


@compiled
def _bucket(distance: float) -> int:
    """Equal near the centre and widening beyond, by the same exact logarithm as a calibrated encoder's."""
    mantissa, exponent = math.frexp(abs(distance))
    place = abs(distance) if abs(distance) < 2 else exponent + 2 * mantissa - 1
    return _CENTRE + round(math.copysign(place, distance) * _PER_SCALE)


@compiled
def observe_patterns(patterns: Struct, value: float, hour: int, resolution: float, ratios: Floats) -> None:
    if not patterns.scale:
        patterns.scale = abs(value - patterns.centre) / 2 if abs(value - patterns.centre) > resolution else 0.0
    scale = max(patterns.scale, resolution)
    distance = min(max((value - patterns.centre) / scale, -_FURTHEST), _FURTHEST)
    bucket, bars = _bucket(distance), patterns.bars
    count = patterns.count = patterns.count + 1
    step = abs(bucket - patterns.history[0, -1]) if count > 1 else 0
    # No signal is unusual while it is within the series' ordinary jitter, or within rounding.
    least = max(resolution / scale * _PER_SCALE, 4.0)
    floor = max(patterns.step / 2, least)
    patterns.step = follow(patterns.step, step, count, 500)

    ratios[SPIKE] = judge(bars[SPIKE], _forecast_miss(patterns, distance), least / _PER_SCALE, 1.25, 5.0, 1)
    ratios[LEVEL] = _judge(bars[LEVEL], _shift(patterns.level, bucket, count), max(floor / 4, least), 1)
    ratios[NOISE] = _judge(bars[NOISE], _shift(patterns.noise, step, count), max(floor / 4, least), 1)
    _observe_rhythm(patterns, bucket, floor, ratios)
    if hour != NO_HOUR:
        offsets = observe_seasons(patterns.seasons, bucket, hour)
        for season, (signal, memory) in enumerate(((DAY, 16), (WEEK, 4))):
            if not math.isnan(offsets[season]):
                patterns.off_season[season] += (offsets[season] - patterns.off_season[season]) / memory
                ratios[signal] = _judge(bars[signal], abs(patterns.off_season[season]), floor, 1)

    patterns.central += abs(distance) < 4
    patterns.lowest, patterns.highest = min(patterns.lowest or bucket, bucket), max(patterns.highest, bucket)


@compiled
def _judge(bar: Struct, signal: float, floor: float, records: int) -> float:
    return judge(bar, signal, floor, 2.5, 2.5, records)


@compiled
def _shift(means: Floats, value: float, count: int) -> float:
    """How far the fast mean has moved from the slow one."""
    means[0] = follow(means[0], value, count, _FAST)
    means[1] = follow(means[1], value, count, _SLOW)
    return abs(means[0] - means[1])  # type: ignore[no-any-return]


@compiled
def _forecast_miss(patterns: Struct, value: float) -> float:
    """The error of a linear forecast from the last few values, trained by normalised least mean squares."""
    lags, weights, count = patterns.lags, patterns.weights, patterns.count
    error, power = value - patterns.mean, 0.0
    for lag in range(_LAGS):
        error -= weights[lag] * (lags[lag] - patterns.mean)
        power += (lags[lag] - patterns.mean) ** 2
    patterns.power = follow(patterns.power, power, count, 100)
    patterns.miss = follow(patterns.miss, abs(error), count, 100)
    pull = 0.05 * min(max(error, -3 * patterns.miss), 3 * patterns.miss) / max(power, patterns.power, 1e-12)
    for lag in range(_LAGS - 1, -1, -1):
        weights[lag] += pull * (lags[lag] - patterns.mean)
        lags[lag] = lags[lag - 1] if lag else value
    patterns.mean = follow(patterns.mean, value, count, 100)
    return abs(error)  # type: ignore[no-any-return]


@compiled
def _observe_rhythm(patterns: Struct, bucket: int, floor: float, ratios: Floats) -> None:
    for speed in range(_SPEEDS):
        records = 1 << 2 * speed
        if patterns.count & (records - 1) == 0:
            history = patterns.history[speed]
            for place in range(_HISTORY - 1):
                history[place] = history[place + 1]
            history[-1] = bucket
            bucket = (history[-4] + history[-3] + history[-2] + history[-1] + 2) // 4
            if patterns.count >= 4 * _STRETCH * records:
                patterns.rhythm[speed] = _judge(patterns.bars[RHYTHM + speed], _novelty(history), floor, records)
        ratios[RHYTHM + speed] = patterns.rhythm[speed]


@compiled
def _novelty(history: NDArray[np.int16]) -> float:
    """The mean distance from the latest stretch to the most similar earlier one."""
    # The casts keep the arithmetic in 16 bits, so that one instruction compares many stretches.
    nearest = np.int16(_REACH * _STRETCH)
    for start in range(_HISTORY - 2 * _STRETCH):
        total = np.int16(0)
        for offset in range(_STRETCH):
            gap = np.int16(history[start + 1 + offset] - history[_HISTORY - _STRETCH + offset])
            total = np.int16(total + min(max(gap, np.int16(-gap)), np.int16(_REACH)))
        nearest = min(nearest, total)
    return nearest / _STRETCH  # type: ignore[return-value]


@compiled
def end_epoch(patterns: Struct, records: int) -> bool:
    """Whether the calibration has gone stale: the series has left its centre, or has shrunk into a few buckets."""
    is_stale = patterns.central * 100 < records or patterns.highest - patterns.lowest < _PER_SCALE // 8
    patterns.central = patterns.lowest = patterns.highest = 0
    for bar in patterns.bars:
        start_epoch(bar)
    return is_stale  # type: ignore[no-any-return]
