"""How far a signal must go to be unusual, learned from the peaks that it reached in earlier blocks of records."""

import math

import numpy as np

from stream_isdr.anomaly.kernels.signals import BLOCK, YOUTH
from stream_isdr.compiling import Struct, kernel

THRESHOLD = np.dtype(
    [
        ("height", "f4"),
        ("mean", "f4"),  # of the blocks' peaks
        ("variance", "f4"),
        ("peak", "f4"),  # of the block in progress
        ("echo", "f4"),  # of recent peaks
        ("greatest", "f4"),  # of the peaks since its youth
        ("was_passed", "u1"),
        ("blocks", "u1"),
        ("filled", "i2"),
    ]
)

_MEMORY_BLOCKS = 64
_WILD = 32  # times the height: a glitch, from which nothing is learned
_ECHO = 0.75  # what is left of a peak after each block
_ALIKE = 6  # times the echo; a higher peak is another kind of event
_NEAR_MISS, _LASTING = 0.8, 1.5  # what an incident counts as, in heights: at first, and if it goes on
_REVIEW = 2 * YOUTH // BLOCK  # blocks
_WIDEST, _USUAL = 0.75, 0.2  # deviations of the peaks, as shares of the greatest: one too wide, and a usual one


@kernel
def compare(threshold: Struct, signal: float, floor: float, records: int, margin: tuple[float, float]) -> float:
    """The signal's ratio to its threshold, which then learns it as so many `records`.

    The threshold is at least `floor`. The `margin` holds the multiples of the peaks' mean and deviation that make it.
    """
    height = max(threshold.height, floor)
    ratio = signal / height if threshold.blocks else 0.0
    threshold.peak = max(threshold.peak, abs(signal))
    threshold.filled += min(records, BLOCK)
    if threshold.filled >= BLOCK:
        _learn_peak(threshold, _believed_peak(threshold, height), margin)
        threshold.echo = max(threshold.echo * _ECHO, min(threshold.peak, _WILD * height))
        threshold.was_passed, threshold.peak, threshold.filled = threshold.peak > height, 0, threshold.filled - BLOCK
    return ratio


@kernel
def _believed_peak(threshold: Struct, height: float) -> float:
    """One incident must not hide the next, so a high peak is believed only in youth, or if it soon comes again."""
    peak: float = threshold.peak
    if threshold.blocks * BLOCK >= YOUTH or (threshold.blocks and peak > _WILD * height):
        echo = threshold.echo if peak < _ALIKE * threshold.echo else 0.0
        return min(peak, _LASTING * height if threshold.was_passed else max(_NEAR_MISS * height, echo))
    return peak


@kernel
def _learn_peak(threshold: Struct, peak: float, margin: tuple[float, float]) -> None:
    threshold.blocks = min(threshold.blocks + 1, 2 * _MEMORY_BLOCKS - 1)
    change, weight = peak - threshold.mean, 2 / (threshold.blocks + 1)  # the first blocks soon fade: all was new then
    threshold.mean += weight * change
    threshold.variance = (1 - weight) * (threshold.variance + weight * change * change)
    threshold.greatest = max(threshold.greatest, peak) * (threshold.blocks * BLOCK > YOUTH)
    # High peaks of its youth that have not come again in as long a time were faults.
    if threshold.blocks == _REVIEW and math.sqrt(threshold.variance) > _WIDEST * threshold.greatest:
        threshold.mean = min(threshold.mean, threshold.greatest)
        threshold.variance = _USUAL * _USUAL * threshold.greatest * threshold.greatest
    caution = 1 + 2 / (threshold.blocks * threshold.blocks)  # a few peaks say little about their spread
    threshold.height = (margin[0] * threshold.mean + margin[1] * math.sqrt(threshold.variance)) * caution
