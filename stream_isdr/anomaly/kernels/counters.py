"""Counters: totals that only rise, until they wrap round or restart. Their rate is what is judged."""

import math

import numpy as np

from stream_isdr.compiling import Struct, inlined, kernel

COUNTER = np.dtype(
    [
        ("total", "f8"),
        ("increment", "f8"),  # the latest, for `unit` seconds
        ("unit", "f8"),  # the series' first pace, or 0 if it has none, and increments are by record
        ("rises", "u1"),
        ("falls", "u1"),  # other than resets; each is forgiven after `_FORGIVING_RISES`
        ("was_reset", "?"),
        ("is_counter", "?"),
    ],
    align=True,
)

ROUNDING = 1e-14  # of a number's size: what arithmetic alone may change
FEWEST_RISES = 10
MOST_FALLS = 2

_FORGIVING_RISES = 100
_MOST_COUNTED = 255


@kernel
def count_moves(counter: Struct, before: float, after: float) -> None:
    """For a series that may yet turn out to be a counter."""
    counter.rises = min(counter.rises + (after > before), _MOST_COUNTED)
    # Resets are rare, and an on/off signal or a noisy count is no counter.
    if after < before:
        is_reset = _is_reset(before, after) and not counter.was_reset
        counter.falls = min(counter.falls + (not is_reset), _MOST_COUNTED)
        counter.was_reset, counter.rises = True, counter.rises * (counter.rises >= FEWEST_RISES)
    counter.was_reset &= not (counter.rises >= FEWEST_RISES and after > before)


@inlined
def only_rises(counter: Struct) -> bool:
    return counter.rises >= FEWEST_RISES and not counter.falls


@inlined
def _is_reset(before: float, after: float) -> bool:
    return 0 <= after < before / 2 or -2 * before < after < -before / 2  # a signed one wraps to its negative


@kernel
def observe_counter(counter: Struct, total: float, elapsed: float, is_break: bool) -> float:
    """The increment. Where it cannot be known, the one before stands in for it."""
    change, is_reset = total - counter.total, _is_reset(counter.total, total)
    intervals = elapsed / counter.unit if counter.unit and math.isfinite(elapsed) else 1.0
    if not intervals:  # the next record that has a later time will include this change
        return counter.increment  # type: ignore[no-any-return]
    # A total that is back at once after a reset was only misread, so the next change is passed over too.
    if not (is_reset or counter.was_reset or is_break):
        increment = change / intervals
        if abs(increment - counter.increment) > ROUNDING * abs(total):
            counter.increment = increment
        counter.falls += increment < 0
        counter.rises = (counter.rises + (increment > 0)) % _FORGIVING_RISES
        counter.falls -= counter.falls and increment > 0 and not counter.rises
    counter.total, counter.was_reset = total, is_reset
    return counter.increment  # type: ignore[no-any-return]
