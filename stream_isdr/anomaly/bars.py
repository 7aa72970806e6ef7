"""How high a signal must go to be unusual, learned from the peaks that it reached in earlier blocks."""

import math

import numpy as np

from stream_isdr.anomaly.common import BLOCK, YOUTH, Struct, compiled

BAR = np.dtype(
    [
        ("height", "f4"),
        ("mean", "f4"),  # of the blocks' peaks
        ("variance", "f4"),
        ("peak", "f4"),
        ("last_peak", "f4"),
        ("epoch_peaks", "f4", 3),  # the present one first
        ("blocks", "i4"),
        ("filled", "i4"),
    ]
)

_MEMORY_BLOCKS = 64
_ROUTINE = 1.25  # how far a signal must exceed what it reached in both of the last two epochs
_YOUNG = 2


@compiled
def judge(bar: Struct, signal: float, floor: float, means: float, deviations: float, records: int) -> float:
    """The signal's ratio to its bar, which stands at so many means plus so many deviations of the earlier peaks."""
    height = max(bar.height, floor, _ROUTINE * min(bar.epoch_peaks[1], bar.epoch_peaks[2]))
    ratio = signal / height if bar.blocks else 0.0
    bar.peak = max(bar.peak, signal)
    bar.filled += records
    if bar.filled >= BLOCK:
        # One incident must not hide the next. What happens twice running is learned in full.
        peak = min(bar.peak, max(height, bar.last_peak)) if bar.blocks * BLOCK >= YOUTH else bar.peak
        bar.blocks = min(bar.blocks + 1, 2 * _MEMORY_BLOCKS - 1)
        weight = 2 / (bar.blocks + 1)  # the first blocks soon fade: everything was new then
        change = peak - bar.mean
        bar.mean += weight * change
        bar.variance = (1 - weight) * (bar.variance + weight * change * change)
        bar.height = (means * bar.mean + deviations * math.sqrt(bar.variance)) * (1 + _YOUNG / bar.blocks**2)
        bar.epoch_peaks[0] = max(bar.epoch_peaks[0], bar.peak)
        bar.last_peak, bar.peak, bar.filled = bar.peak, 0, bar.filled - BLOCK
    return ratio  # type: ignore[no-any-return]


@compiled
def start_epoch(bar: Struct) -> None:
    peaks = bar.epoch_peaks
    peaks[2], peaks[1], peaks[0] = peaks[1], peaks[0], 0
