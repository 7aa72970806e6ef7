"""How high a signal must go to be unusual, learned from the peaks that it reached in earlier blocks."""

import math

import numpy as np

from stream_isdr.anomaly.common import BLOCK, YOUTH
from stream_isdr.compiling import Struct, compiled

BAR = np.dtype(
    [
        ("height", "f4"),
        ("mean", "f4"),  # of the blocks' peaks
        ("variance", "f4"),
        ("peak", "f4"),
        ("echo", "f4"),  # of recent peaks
        ("was_passed", "u1"),
        ("blocks", "u1"),
        ("filled", "i2"),
    ]
)

_MEMORY_BLOCKS = 64
_WILD = 32
_ECHO = 0.75  # what is left of a peak after each block


@compiled
def judge(bar: Struct, signal: float, floor: float, records: int, is_linear: bool) -> float:
    """The signal's ratio to its bar. Signals are in buckets, which tame wild values, unless they are linear."""
    height = max(bar.height, floor)
    ratio = signal / height if bar.blocks else 0.0
    bar.peak = max(bar.peak, signal)
    bar.filled += min(records, BLOCK)
    if bar.filled >= BLOCK:
        _end_block(bar, height, floor, is_linear)
    return ratio


@compiled
def _end_block(bar: Struct, height: float, floor: float, is_linear: bool) -> None:
    is_wild = is_linear and bar.blocks and bar.peak > _WILD * height
    if bar.blocks * BLOCK < YOUTH and not is_wild:
        believed = bar.peak
        if is_linear and bar.mean > _WILD * max(bar.peak, floor):  # the first block was wild
            bar.blocks = 0
    else:
        # One incident must not hide the next, so it counts as a near miss, or little more if it lasts.
        # Only what soon comes again is believed.
        believed = min(bar.peak, 1.5 * height if bar.was_passed else max(0.8 * height, bar.echo))
    bar.echo = max(bar.echo * _ECHO, min(bar.peak, _WILD * height))
    bar.was_passed, bar.peak, bar.filled = bar.peak > height, 0, bar.filled - BLOCK

    bar.blocks = min(bar.blocks + 1, 2 * _MEMORY_BLOCKS - 1)
    change, weight = believed - bar.mean, 2 / (bar.blocks + 1)  # the first blocks soon fade: all was new then
    bar.mean += weight * change
    bar.variance = (1 - weight) * (bar.variance + weight * change * change)
    means, deviations = (1.25, 5.0) if is_linear else (2.25, 2.25)
    caution = 1 + 2 / bar.blocks**2  # a few peaks say little about their spread
    bar.height = (means * bar.mean + deviations * math.sqrt(bar.variance)) * caution
