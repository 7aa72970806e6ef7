"""When a sensor counts as stuck."""

import numpy as np
from numpy.typing import NDArray

from stream_isdr.table import Column

_LIVELY_CHANGES = 20  # with fewer, its earlier runs say little about how long one may last
_LEAST_RUN, _TIMES_THE_LONGEST = 30, 4
_BOTTOM_SHARE = 0.02  # of the range


def is_stuck(
    run: Column, longest: Column, changes: Column, value: Column, lowest: Column, highest: Column
) -> NDArray[np.bool_]:
    """Whether each series has repeated its `value` for a far longer `run` of readings than it ever did.

    One that rests at the bottom of its range has been switched off.

    >>> is_stuck(*np.array([[99, 3, 500, 4.2, 0, 6], [99, 3, 500, 0, 0, 6], [99, 50, 500, 4.2, 0, 6]]).T).tolist()
    [True, False, False]
    """
    still = (changes >= _LIVELY_CHANGES) & (run >= np.maximum(_LEAST_RUN, _TIMES_THE_LONGEST * longest))
    stuck: NDArray[np.bool_] = still & (value > (1 - _BOTTOM_SHARE) * lowest + _BOTTOM_SHARE * highest)
    return stuck
