"""Flat lines: standing still for much longer than ever, unless the machine is switched off."""

import numpy as np

from stream_isdr.anomaly.kernels.signals import LONGEST_FAULT
from stream_isdr.compiling import Struct, inlined, kernel

FLATS = np.dtype(
    [
        ("run", "i8"),  # of equal values
        ("longest", "i8", 2),  # in this generation, and the one before
        ("has_moved", "?"),
        ("is_at_bottom", "?"),  # of its range
        ("has_rested", "?"),  # there, for long, at an earlier time
        ("is_off", "?"),
    ],
    align=True,
)

_SHORTEST = 16  # records
_STRONGEST = 2.0  # a flat line gets no worse, and must not hide what comes next
_TOLERANCE = 2  # times the longest earlier run


@kernel
def observe_flats(flats: Struct, is_repeated: bool, is_at_bottom: bool, is_mature: bool) -> float:
    if is_repeated:
        flats.run += 1
        flats.is_at_bottom = is_at_bottom and flats.has_moved
        is_news = flats.has_moved and flats.run < tolerated_run(flats) + LONGEST_FAULT
        return min(flats.run / tolerated_run(flats), _STRONGEST) if is_news else 0.0
    flats.has_rested |= flats.is_at_bottom and flats.run >= _SHORTEST
    # One outage must not excuse the next, so the tolerance only doubles each time.
    learned = min(flats.run, tolerated_run(flats)) if flats.has_moved and is_mature else flats.run
    flats.longest[0] = max(flats.longest[0], 0 if flats.is_off else learned)
    flats.run, flats.has_moved, flats.is_at_bottom = 1, True, is_at_bottom
    return 0.0


@inlined
def tolerated_run(flats: Struct) -> int:
    return max(_TOLERANCE * flats.longest[0], _TOLERANCE * flats.longest[1], _SHORTEST)
