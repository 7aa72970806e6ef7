"""Shifts: a fast mean that leaves a slow one. Of a series' steps it shows the noise, and of its values the level."""

import numpy as np

from stream_isdr.anomaly.kernels.signals import LONGEST_FAULT, follow
from stream_isdr.anomaly.kernels.thresholds import THRESHOLD, compare
from stream_isdr.compiling import Struct, inlined, kernel

MEANS = np.dtype([("count", "i8"), ("fast", "f8"), ("slow", "f8"), ("threshold", THRESHOLD)], align=True)
LEVEL = np.dtype([("means", MEANS), ("ratio", "f4"), ("held", "i4")], align=True)  # records that it has been above 1

FAST, SLOW = 16, 200  # records

_MARGIN = (2.25, 2.25)


@inlined
def _follow_both(means: Struct, value: float) -> None:
    means.count += 1
    means.fast, means.slow = follow(means.fast, value, means.count, FAST), follow(means.slow, value, means.count, SLOW)


@kernel
def observe_noise(means: Struct, step: float, floor: float, is_judged: bool) -> float:
    """Noise can rise without end but fall only to zero, so a fall is stretched by its factor."""
    _follow_both(means, step)
    stretch = max(means.slow / max(means.fast, floor), 1.0)
    return compare(means.threshold, (means.fast - means.slow) * stretch, floor, 1, _MARGIN) if is_judged else 0.0


@kernel
def observe_level(level: Struct, value: float, floor: float) -> None:
    """The slow mean waits out a fault, whose end would otherwise be a second one."""
    means, usual = level.means, level.means.slow
    _follow_both(means, value)
    level.ratio = compare(means.threshold, means.fast - means.slow, floor, 1, _MARGIN)
    level.held = level.held + 1 if abs(level.ratio) > 1 else 0
    if level.held:
        means.slow = usual if level.held < LONGEST_FAULT else means.fast
