"""What the parts of the compiled detector share."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])
Struct: TypeAlias = Any  # an item of a structured array; a fresh one is all zeros

# Each signal reports a ratio, which is 1 where that signal alone would raise an alert.
SPIKE, LEVEL, NOISE, DAY, WEEK, RHYTHM, ABOVE, BELOW, FLAT, CATEGORY = 0, 1, 2, 3, 4, 5, 8, 10, 12, 13
REASONS = (
    "spike",
    "level shift",
    "change in noise",
    "unusual for the time of day",
    "unusual for the time of week",
    *["changed rhythm"] * 3,  # at three speeds
    *["above its range"] * 2,  # by itself, and smoothed
    *["below its range"] * 2,
    "flat line",
    "new category",
)
SIGNALS = len(REASONS)

WARM_UP = 100
BLOCK = 100  # records; signals are judged against their peaks in earlier blocks
YOUTH = 4 * BLOCK  # records in which anything may be normal, and is learned in full
NO_HOUR = 255


def compiled(function: F) -> F:
    """Without fast-math, so that a restored series continues bit for bit on any machine."""
    return njit(cache=True, error_model="numpy")(function)  # type: ignore[no-any-return]


@compiled
def follow(mean: float, value: float, count: int, memory: int) -> float:
    """The plain mean of the first `memory` values, and a moving one from then on."""
    return mean + (value - mean) / min(count, memory)
