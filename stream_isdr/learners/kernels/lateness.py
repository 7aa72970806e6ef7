"""Telling from a record's own fields whether it follows on from the last one learned, or the labels are behind.

Each column counts how far its successive values lie apart, and how far any two recent ones do. The ratio of the two
counts for a record's own steps is the evidence, as in naive Bayes.
"""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, pasted
from stream_isdr.learners.kernels.arithmetic import hash_pair
from stream_isdr.learners.kernels.forest import Forest, row_of
from stream_isdr.learners.kernels.view import View

SUCCESSIVE, ANY_TWO = range(2)
FOLLOWS_ON = 30.0  # odds from which a record is taken for the next one, however far it has moved

_BINS = 24  # by the root of a step in ranges, which tells one hour from two
_PRIOR_COUNT = 3.0  # in every bin, so that a rare step says nothing
_BROKEN = 0.01  # the share of successive records that are like any two, which bounds what one column can say
_TELLING = 2.0  # a ratio nearer to 1 is taken for chance, which would add up over many columns
_PROMPT_ODDS = 2.5  # before any evidence
_LEAP, _LEAST_LEAP = 10.0, 0.003  # usual steps, and ranges more, that say enough even before the counts have caught up
# Columns that move together overstate the evidence. Records that are learned come in order, so the doubt rises with
# each that seems late and fades otherwise, until only a few in a hundred do.
_DOUBT_RISE, MOST_DOUBT = 1.3, 1e9
_SURE = 1e100  # odds that no further column can turn
_ENOUGH_RECORDS, _COUNTED = 2048, 4  # after so many, one record in this many is counted, which bounds the cost
_FADING_RECORDS = 4096  # after which the counts are halved


def new_steps(columns: int) -> Array:
    """By column and bin: counts of SUCCESSIVE records, and of ANY_TWO."""
    return np.zeros((columns, _BINS + 1, 2))


@inlined
def _bin(recent: Forest, view: View, row: int, column: int) -> int:
    step = min(abs(recent.points[np.uint64(row), column] - view.point[column]), recent.spans[column])
    return np.uint64(int(_BINS * math.sqrt(step / recent.spans[column])))  # type: ignore[return-value]


@inlined
def prompt_odds(steps: Array, recent: Forest, view: View) -> float:
    """How much likelier the record's steps are if it is the next after the last one learned, than if it is not."""
    odds, last = 1.0, row_of(recent, 0)
    for column in range(len(view.point)):
        counts = steps[column, _bin(recent, view, last, column)]
        prompt, late = counts[SUCCESSIVE] + _BROKEN * counts[ANY_TWO] + _PRIOR_COUNT, counts[ANY_TWO] + _PRIOR_COUNT
        if max(prompt, late) > _TELLING * min(prompt, late):
            odds = min(odds * prompt / late, _SURE)
    return odds


@inlined
def probability(odds: float, step: float, totals: Struct) -> float:
    """That the record is not the next after the last one learned. 0 if there is no sign of that."""
    if odds >= FOLLOWS_ON:
        return 0.0
    odds *= 1 + totals.late_doubt
    by_columns, leap = 1 / (1 + _PROMPT_ODDS * odds) if odds < 1 else 0.0, _LEAP * totals.usual_step + _LEAST_LEAP
    return max(by_columns, 1 - (leap / step) ** 4 if step > leap else 0.0)


@inlined
def calibrate(totals: Struct, lateness: float, fading: float) -> None:
    """By the `lateness` that a record had which was then learned."""
    factor = _DOUBT_RISE if lateness > 1 / 2 else fading
    totals.late_doubt = min(max((1 + totals.late_doubt) * factor - 1, 0.0), MOST_DOUBT)


@pasted
def update(steps: Array, recent: Forest, view: View) -> None:
    """For a record that was just added to `recent`."""
    added = recent.tally[0].added
    if added > 1 and (added < _ENOUGH_RECORDS or hash_pair(added, 1) % _COUNTED == 0):
        last, other = row_of(recent, 1), row_of(recent, 1 + hash_pair(added, 0) % (min(added, len(recent.points)) - 1))
        for column in range(len(view.point)):
            steps[column, _bin(recent, view, last, column), SUCCESSIVE] += 1
            steps[column, _bin(recent, view, other, column), ANY_TWO] += 1
    for column in range(len(steps) if added % _FADING_RECORDS == 0 else 0):
        for number in range(_BINS + 1):
            steps[column, number, SUCCESSIVE] /= 2
            steps[column, number, ANY_TWO] /= 2
