"""What the parts of the compiled detector share."""

from stream_isdr.compiling import compiled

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


@compiled
def follow(mean: float, value: float, count: int, memory: int) -> float:
    """The plain mean of the first `memory` values, and a moving one from then on."""
    return mean + (value - mean) / min(count, memory)
