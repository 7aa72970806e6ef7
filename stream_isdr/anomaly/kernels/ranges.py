"""Ranges: a value, or the mean of the last few, beyond all that are remembered. This needs no calibration."""

import math

import numpy as np

from stream_isdr.anomaly.kernels.signals import BLOCK, RANGE, YOUTH, follow
from stream_isdr.compiling import Struct, inlined, kernel
from stream_isdr.fields.values import Floats

RAW, SMOOTH = range(2)

# Pairs are by track: the value, and its moving mean. Extremes are also by generation: this one, and the one before.
RANGES = np.dtype(
    [
        ("count", "i8"),
        ("last", "f8", 2),
        ("step", "f8"),  # the usual change from one record to the next
        ("least_step", "f8"),  # the sensor's own resolution, as far as it shows
        ("low", "f8", (2, 2)),
        ("high", "f8", (2, 2)),
        ("creep", "f8", 2),  # the share of recent blocks that widened the range
        ("widened", "u1", 2),
    ],
    align=True,
)

SMOOTHING = 4  # records
NOTCH = 1.5  # least steps: one more of them is never unusual

_MARGINS = (0.75, 0.2)  # in usual steps
_NOISE_SPANS = (7.0, 2.5)  # plain noise fills so many usual steps sooner or later, so a narrower range is unfinished
_SPAN_SHARES, _ORDINARY_STEPS = (0.06, 0.03), 5.0  # to wander a little further by ordinary steps is nothing new
_YOUNG_SPAN = 500.0  # records, at which those shares are twice as large
_STEP_MEMORY, _CREEP_BLOCKS = 500, 16
_USUAL_CREEP = 1 / 3  # a series that widens its range more often is drifting, and its records soon mean nothing


@kernel
def observe_ranges(ranges: Struct, value: float, resolution: float, is_resting: bool, ratios: Floats) -> None:
    ranges.count += 1
    if ranges.count == 1:
        ranges.last[RAW] = ranges.last[SMOOTH] = value
        start_generation(ranges)
        start_generation(ranges)
    step = abs(value - ranges.last[RAW])
    for track in range(2):
        now = value if track == RAW else follow(ranges.last[SMOOTH], value, ranges.count, SMOOTHING)
        lowest, highest = extremes(ranges, track)
        if not lowest <= now <= highest:
            beyond = now - (highest if now > highest else lowest)
            ratios[RANGE + track] = beyond / max(_margin(ranges, track, step), resolution)
            ranges.widened[track] = True
        ranges.low[track, 0], ranges.high[track, 0] = min(ranges.low[track, 0], now), max(ranges.high[track, 0], now)
        ranges.last[track] = now
        if ranges.count % BLOCK == 0:
            ranges.creep[track] += (ranges.widened[track] - ranges.creep[track]) / _CREEP_BLOCKS
            ranges.widened[track] = False
    if not is_resting:  # or a machine that is often off would seem steadier than it is
        ranges.step = follow(ranges.step, step, ranges.count, _STEP_MEMORY)
    ranges.least_step = min(ranges.least_step or step, step or ranges.least_step)


@inlined
def extremes(ranges: Struct, track: int) -> tuple[float, float]:
    return min(ranges.low[track, 0], ranges.low[track, 1]), max(ranges.high[track, 0], ranges.high[track, 1])


@inlined
def is_flag(ranges: Struct) -> bool:
    """Whether it has had just two values."""
    lowest, highest = extremes(ranges, RAW)
    return highest - lowest < NOTCH * ranges.least_step  # type: ignore[no-any-return]


@kernel
def _margin(ranges: Struct, track: int, step: float) -> float:
    """How far beyond the range is unusual."""
    lowest, highest = extremes(ranges, track)
    doubt = 1 + math.pow(ranges.creep[track] / _USUAL_CREEP, 4)
    if track == SMOOTH:  # a young series has had few independent means to set its range
        doubt += math.pow(YOUTH / ranges.count, 2)
    unfinished = max(_NOISE_SPANS[track] * ranges.step - (highest - lowest), 0.0) / 2
    one_more_notch = min(NOTCH * ranges.least_step, (highest - lowest) / 2)
    is_wandering = step < _ORDINARY_STEPS * ranges.step
    wandering = _SPAN_SHARES[track] * (highest - lowest) * (1 + _YOUNG_SPAN / ranges.count) * is_wandering
    return max(_MARGINS[track] * ranges.step * doubt + unfinished, one_more_notch, wandering)


@kernel
def start_generation(ranges: Struct) -> None:
    """Forget the older generation's extremes."""
    ranges.step = min(ranges.step, ranges.high[RAW, 0] - ranges.low[RAW, 0])  # a wild value would echo for ever
    for track in range(2):
        ranges.low[track, 1], ranges.high[track, 1] = ranges.low[track, 0], ranges.high[track, 0]
        ranges.low[track, 0] = ranges.high[track, 0] = ranges.last[track]
