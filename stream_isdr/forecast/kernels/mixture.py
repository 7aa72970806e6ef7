"""Blending rival forecasts by their errors so far, so that the blend is about as good as the best of them."""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, kernel
from stream_isdr.forecast.kernels.arithmetic import TINY

# The last value, the median of the last five, the last cycle of each season, the mean long cycle, the change in similar
# cycles, the autoregression, the regression on the series' own past, and that regression corrected by the other fields.
NAIVE, MEDIAN, SHORT_NAIVE, LONG_NAIVE, LONG_MEAN, SIMILAR, AUTOREGRESSIVE, OWN, WITH_FIELDS = range(9)
RIVALS = WITH_FIELDS + 1

MIXTURE = np.dtype(
    [
        ("weights", "f4", RIVALS),
        ("recent", "f4", RIVALS),  # mean errors, in units of `scale`
        ("lasting", "f4", RIVALS),
        ("scale", "f8"),  # the recent error of all rivals
        ("count", "i8"),
    ],
    align=True,
)

_RECENT, _LASTING, _SCALE_MEMORY = 80, 4000, 200
_RECENT_SHARE = 0.15
_YOUNG_MEMORY = 1 / 4  # as a share of its age: early errors fade sooner, since the rivals were still learning
_EXACT, _NEGLIGIBLE = 1e-6, 1e-4  # an error, and a weight
_SQUARINGS = 6  # a weight is the least error over its own, to the power 2**6
_HANDICAP = 0.25  # standard errors by which a rival must beat the last value


@inlined
def blend(mixture: Struct, rivals: Array) -> float:
    total = 0.0
    for rival in range(RIVALS):
        total += mixture.weights[rival] * rivals[rival]
    return total


@kernel
def judge(mixture: Struct, rivals: Array, actual: float, overlap: int) -> None:
    """`overlap` neighbouring forecasts have much the same error."""
    mixture.count += 1
    count, mean = mixture.count, TINY
    for rival in range(RIVALS):
        mean += abs(rivals[rival] - actual) / RIVALS
    mixture.scale += (mean - mixture.scale) / min(count, _SCALE_MEMORY)
    memory = 1 + count * _YOUNG_MEMORY
    recent_rate, lasting_rate = 1 / min(memory, _RECENT), 1 / min(memory, _LASTING)
    handicap = 1 + _HANDICAP * math.sqrt(overlap * lasting_rate)
    weights, least, total = mixture.weights, np.inf, 0.0
    for rival in range(RIVALS):
        error = abs(rivals[rival] - actual) / mixture.scale + _EXACT
        mixture.recent[rival] += recent_rate * (error - mixture.recent[rival])
        mixture.lasting[rival] += lasting_rate * (error - mixture.lasting[rival])
        weights[rival] = _RECENT_SHARE * mixture.recent[rival] + (1 - _RECENT_SHARE) * mixture.lasting[rival]
        weights[rival] *= 1 if rival == NAIVE else handicap
        least = min(least, weights[rival])
    for rival in range(RIVALS):
        weight = least / weights[rival]
        for _ in range(_SQUARINGS):
            weight *= weight
        weights[rival] = weight if weight > _NEGLIGIBLE else 0.0
        total += weights[rival]
    for rival in range(RIVALS):
        weights[rival] /= total
