"""What the parts of the compiled detector share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from numba import njit
from xxhash import xxh3_64_hexdigest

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
    "above its range",
    "unusually high for several records",
    "below its range",
    "unusually low for several records",
    "flat line",
    "new category",
)
SIGNALS = len(REASONS)

WARM_UP = 100
BLOCK = 100  # records; signals are judged against their peaks in earlier blocks
YOUTH = 4 * BLOCK  # records in which anything may be normal, and is learned in full
NO_HOUR = 255

_SOURCES = xxh3_64_hexdigest(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def compiled(function: F) -> F:
    """Without fast-math, so that a restored series continues bit for bit on any machine."""
    # numba notices a change to a function's own file, but not to those that it calls. The name picks the cache file.
    function.__qualname__ += f"_{_SOURCES}"
    return njit(cache=True, error_model="numpy")(function)  # type: ignore[no-any-return]


@compiled
def follow(mean: float, value: float, count: int, memory: int) -> float:
    """The plain mean of the first `memory` values, and a moving one from then on."""
    return mean + (value - mean) / min(count, memory)
