"""The signals, and what the files that compute them share."""

import numpy as np

from stream_isdr.compiling import inlined

# A signal is a ratio to its own threshold, and is negative for a departure downwards.
SPIKE, NOISE, DAY, WEEK, MISSED, TEXTURE, OUTLINE = range(7)
RANGE, SMOOTH_RANGE, FLAT, CATEGORY, SHIFT, MISMATCH, DRIFT, RUNNING_LEVEL = range(7, 15)

_UP_AND_DOWN = (
    ("spike",) * 2,
    ("change in noise",) * 2,
    ("unusual for the time of day",) * 2,
    ("unusual for the time of week",) * 2,
    ("missed its routine",) * 2,
    ("changed rhythm",) * 2,
    ("changed rhythm",) * 2,
    ("above its range", "below its range"),
    ("unusually high for several records", "unusually low for several records"),
    ("flat line",) * 2,
    ("new category",) * 2,
    ("level shift",) * 2,
    ("out of line with other fields",) * 2,
    ("drifting up", "drifting down"),
    ("level shift",) * 2,
)
SIGNALS = len(_UP_AND_DOWN)
REASONS = tuple(reason for pair in _UP_AND_DOWN for reason in pair)

WARM_UP = 100  # values
BLOCK = 100  # records; signals are judged against their peaks in earlier blocks
LONGEST_FAULT = 500  # records, after which a change is the new normal
YOUTH = 4 * BLOCK  # records in which anything may be normal, and is learned in full

# All that is known about one value of the record in hand.
MEASURE = np.dtype(
    [
        ("ratios", "f8", SIGNALS),
        ("distance", "f8"),  # of the value from its series' centre, in scales, as the next five are
        ("grain", "f8"),  # the least change that means anything
        ("forecast", "f8"),
        ("seasonal", "f8"),
        ("implied", "f8"),  # by the other fields, or by the usual level if there are none
        ("spread", "f8"),  # the standard deviation about `implied`, or 0 while that is unknown
        ("scale", "f8"),
        ("usual_step", "f8"),  # before this value, whose own step does not count if it is a switch of mode
        ("pulls", "f8", 2),
        ("error", "f8"),  # of the forecast, in usual errors
        ("novelty", "f8"),  # of the latest shape, in standard deviations
        ("displacement", "f8"),  # of the latest values from `implied`, in standard deviations
        ("joint", "f8"),  # the Mahalanobis distance of the fields together, about 1 as a rule
        ("strength", "f8"),  # of all signals together; an alert takes more than 1
        ("sudden", "f8"),  # of those that this very value set off
        ("reading", "i4"),  # its index in the record
        ("place", "i4"),  # of the series in its pool
        ("cause", "i4"),  # the strongest signal
        ("is_learned", "?"),  # not so for a category, or a repeat of the record before
        ("forecast_holds", "?"),  # no recent jolt has thrown it
        ("has_changed", "?"),  # of a category
        ("is_independent", "?"),  # of its earlier values
        ("has_outliers", "?"),
        ("is_flag", "?"),  # the field has had just two values
        ("has_context", "?"),  # other fields, or a mode
        ("is_replaced", "?"),  # by what the others imply, while they are judged
        ("has_recovered", "?"),  # a large displacement has just ended
        ("is_growing", "u1", SIGNALS),  # whether this value added to a signal that outlasts its cause
    ],
    align=True,
)


@inlined
def follow(mean: float, value: float, count: float, memory: float) -> float:
    """The plain mean of the first `memory` values, and a moving one from then on."""
    return mean + (value - mean) / min(count, memory)


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
