"""Shapes: how far the latest stretch of values is from the most similar earlier one.

For each lag there is an exponentially weighted mean of the squared difference between the series and itself that long
ago, so a value costs one pass over the lags. The least of those means is the distance.
"""

import math

import numpy as np
from numpy.typing import NDArray

from stream_isdr.anomaly.kernels.signals import BLOCK, TEXTURE, WARM_UP, YOUTH, clip, follow
from stream_isdr.anomaly.kernels.thresholds import THRESHOLD, compare
from stream_isdr.compiling import Struct, kernel

# Two views: the steps between neighbouring values show texture, and their sums show the outline.
FINE, BROAD = range(2)
WINDOWS = (12, 32)  # records
STEP_SHARE = np.float32(0.8)  # of the value before, that a step takes off
FEW_LAGS, MANY_LAGS = 128, 2048
NEAREST_LAG = 32  # a stretch must not be matched with its own beginning

# A series' lags are rows: the ring of its values, newest first, and then the means of each view.
RING = 0
LAG_ROWS = 1 + len(WINDOWS)

SHAPES = np.dtype(
    [
        ("count", "i8"),
        ("level", "f8"),
        ("mean", "f8", len(WINDOWS)),  # of the distance
        ("variance", "f8", len(WINDOWS)),
        ("last", "f4", len(WINDOWS)),  # distance
        ("cut", "u1"),  # records for which the latest stretch is still to be forgotten
        ("thresholds", THRESHOLD, len(WINDOWS)),
    ],
    align=True,
)

LEVEL_MEMORY = 16  # records
LEVEL_SHARE = 0.8  # of the level is taken off, so a shape is known again at another level, but not for nothing

_FURTHEST = 1e4  # scales; a wilder value would take too long to fade
_TINY = np.float32(1e-24)  # keeps the means clear of denormal numbers, which are slow
_FINE_RATE, _BROAD_RATE = (np.float32(1 / window) for window in WINDOWS)
_NO_MATCH = np.float32(1e30).view(np.int32)
_MEMORY = 20_000  # records, of the distance's mean and variance
_WIDEST = 2.0  # the distance's deviation, as a multiple of its usual peak
_OUTLIER = 6.0  # standard deviations, beyond which a distance teaches no more
_LEAST_SPREAD = 0.02  # of the mean
_LEAST_JITTER = 1 / 16  # of the series' own, for one that repeats itself exactly
_MATURE = 1000  # records; before that, most shapes are new
_MARGIN = (1.5, 4.0)


@kernel
def observe_shapes(
    shapes: Struct, lags: NDArray[np.float32], value: float, floor: float, is_judged: bool, measure: Struct
) -> None:
    shapes.count += 1
    shapes.level = follow(shapes.level, clip(value, _FURTHEST), 1 if shapes.cut else shapes.count, LEVEL_MEMORY)
    distances = nearest_stretches(lags, clip(value, _FURTHEST) - LEVEL_SHARE * shapes.level, shapes.count)
    if shapes.cut:
        shapes.cut -= 1
        for lag in range(lags.shape[1]):
            lags[1 + FINE, lag] = lags[1 + BROAD, lag] = 0
        return
    judged = shapes.count - 2 * NEAREST_LAG
    if judged <= 0 or not is_judged:
        return
    for view, distance in enumerate(distances):
        threshold, mean, variance = shapes.thresholds[view], shapes.mean[view], shapes.variance[view]
        if threshold.blocks * BLOCK >= YOUTH:  # it forgets early faults, and so must these
            mean, variance = min(mean, threshold.mean), min(variance, math.pow(_WIDEST * threshold.mean, 2))
        excess, spread = distance - mean, math.sqrt(variance) + _LEAST_SPREAD * mean + floor * _LEAST_JITTER
        measure.novelty = max(measure.novelty, excess / spread * min(shapes.count / _MATURE, 1.0))
        if judged > WARM_UP and mean > floor * _LEAST_JITTER:
            excess = min(excess, _OUTLIER * spread)
        weight = 1 / min(judged, _MEMORY)
        shapes.mean[view] = mean + weight * excess
        shapes.variance[view] = (1 - weight) * (variance + weight * excess * excess)
        measure.is_growing[TEXTURE + view], shapes.last[view] = distance > shapes.last[view], distance
        measure.ratios[TEXTURE + view] = compare(threshold, distance, floor, 1, _MARGIN)


@kernel
def cut_stretch(shapes: Struct) -> None:
    """Start a new stretch, since what went before does not lead up to what comes."""
    shapes.cut = 2  # each view takes two values at a time


@kernel
def nearest_stretches(lags: NDArray[np.float32], value: float, count: int) -> tuple[float, float]:
    """Take in the `count`th value, and return the root mean square distance of each view."""
    size = lags.shape[1] - 1  # the last place repeats the first, so that every value has its predecessor beside it
    newest = -count % size
    lags[RING, newest] = value
    lags[RING, size] = lags[RING, 0]
    # Lag `n` is `n` places after the newest value, so the ring is read in two straight runs.
    known, turn = min(count, size) - 1, size - newest
    fine, broad = _update(lags, newest, newest + NEAREST_LAG, NEAREST_LAG, min(known, turn))
    start = max(turn, NEAREST_LAG)
    wrapped = _update(lags, newest, start - turn, start, known)
    if 0 < known < size - 1:  # the next lag has no past of its own, and starts from its neighbour's
        lags[1 + FINE, known], lags[1 + BROAD, known] = lags[1 + FINE, known - 1], lags[1 + BROAD, known - 1]
    nearest = np.int32(min(fine, wrapped[0])).view(np.float32), np.int32(min(broad, wrapped[1])).view(np.float32)
    return _root(nearest[0]), _root(nearest[1]) / 2


@kernel
def _root(mean: np.float32) -> float:
    return math.sqrt(np.float64(mean)) if mean > 2 * _TINY else 0.0


@kernel
def _update(lags: NDArray[np.float32], newest: int, place: int, start: int, stop: int) -> tuple[np.int32, np.int32]:
    """Positive floats are ordered as their bits are, and a minimum of integers is one that the compiler vectorises."""
    value, before = lags[RING, newest], lags[RING, newest + 1]
    past, fines, broads = lags[RING, place:], lags[1 + FINE, start:stop], lags[1 + BROAD, start:stop]
    least_fine = least_broad = _NO_MATCH
    for lag in range(len(fines)):
        gap, gap_before = value - past[lag], before - past[lag + 1]
        step, total = gap - STEP_SHARE * gap_before, gap + gap_before
        fine = np.float32(fines[lag] + _FINE_RATE * (step * step + _TINY - fines[lag]))
        broad = np.float32(broads[lag] + _BROAD_RATE * (total * total + _TINY - broads[lag]))
        fines[lag], broads[lag] = fine, broad
        least_fine, least_broad = (
            min(least_fine, np.float32(fine).view(np.int32)),
            min(least_broad, np.float32(broad).view(np.int32)),
        )
    return least_fine, least_broad
