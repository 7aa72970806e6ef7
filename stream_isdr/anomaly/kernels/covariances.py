"""How the fields of a record vary together, in each mode of the machine.

A value's departure from its mean in this mode has two parts: a moving mean, and the rest. The inverse of the covariance
of all parts gives each one's residual, given all the others. With both parts, a field that follows another with a lag,
as heat follows load, is explained too. Each series holds its own two rows of both matrices.
"""

import math

import numpy as np

from stream_isdr.anomaly.kernels.categories import MODES
from stream_isdr.anomaly.kernels.matrices import RIDGE, invert
from stream_isdr.anomaly.kernels.signals import WARM_UP, clip
from stream_isdr.compiling import Array, Struct, inlined, kernel
from stream_isdr.fields.values import Floats

GROUP = 20  # fields that are compared with each other
SLOW, FAST = range(2)
PARTS = 2 * GROUP
SMOOTHING = 12  # records

COVARIANCE = np.dtype(
    [
        ("count", "i8"),
        ("weight", "f8"),  # of all that was learned
        ("parts", "f8", 2),
        ("company", "i4"),  # a bit for each seat of the group that `precision` was computed with
        ("partners", "i4"),  # a bit for each seat that `rows` are learned with
        ("waited", "i4"),  # records in a row that lacked one of those
        ("seat", "i4"),  # among the key's series of numbers, in order of arrival
        ("reviewed", "f4"),  # the variance of its fast part when `count` last doubled
        ("mean", "f8", MODES),
        ("mode_weight", "f4", MODES),
        ("rows", "f4", (2, PARTS)),
        ("precision", "f4", (2, PARTS)),
    ],
    align=True,
)

# Room for the work on one group. `members` are indices of measures.
GROUP_WORK = np.dtype(
    [("matrix", "f8", (PARTS, PARTS)), ("parts", "f8", PARTS), ("diagonal", "f8", PARTS), ("members", "i8", GROUP)]
)

_FURTHEST = 1e6  # scales
_LEAST_GRAIN = 1e-4  # of its square, that every variance gets
_REFRESH = 32  # records between inversions
_SMOOTHEST = 10  # the slow variance over the fast one, at which the doubt is greatest
_LONGEST_WAIT = 1000  # records, after which a field that is absent is given up
_WANDERING = 1200  # records: a residual that wanders slowly has shown little of its spread in fewer
_FALLEN = 0.6  # what is left of a variance after as many records again that vary a fifth as much


@inlined
def column_of(own: Struct) -> int:
    return 2 * (own.seat % GROUP)  # type: ignore[no-any-return]


@inlined
def is_ready(own: Struct) -> bool:
    return own.count >= WARM_UP  # type: ignore[no-any-return]


@kernel
def is_complete(pool: Array, measures: Array, members: Array) -> bool:
    """Whether the record has all the fields that it may have, and so can be learned.

    All rows must be learned from the same records, or they make no covariance. So a new field starts them all afresh.
    """
    present, partners, waited = 0, 0, 0
    for member in members:
        own = pool[measures[member].place].covariance
        present, partners, waited = present | 1 << own.seat % GROUP, partners | own.partners, max(waited, own.waited)
    partners = present if waited > _LONGEST_WAIT else partners | present
    has_newcomer = False
    for member in members:
        has_newcomer |= partners & ~pool[measures[member].place].covariance.partners != 0
    for member in members:
        own = pool[measures[member].place].covariance
        if has_newcomer:
            forget(own)
        own.partners, own.waited = partners, (own.waited + 1) * (partners != present)
    return partners == present


@kernel
def split(own: Struct, distance: float, mode: int) -> None:
    if not own.mode_weight[mode]:
        own.mean[mode] = clip(distance, _FURTHEST)
    change = clip(distance, _FURTHEST) - own.mean[mode] - own.parts[SLOW]
    own.parts[SLOW] += change / SMOOTHING
    own.parts[FAST] = change - change / SMOOTHING


@kernel
def learn(own: Struct, parts: Floats, mode: int, weight: float, memory: float) -> None:
    own.count, own.weight = own.count + 1, min(own.weight + weight, memory)
    mode_weight = 1.0 if own.mode_weight[mode] < WARM_UP else weight  # its first records are all that is known of it
    own.mode_weight[mode] = min(own.mode_weight[mode] + mode_weight, memory)
    own.mean[mode] += (own.parts[SLOW] + own.parts[FAST]) * mode_weight / own.mode_weight[mode]
    rate = weight / own.weight
    for part in range(2):
        row, mine = own.rows[part], own.parts[part]
        for other in range(PARTS):
            row[other] += rate * (mine * parts[other] - row[other])


@inlined
def review(own: Struct) -> bool:
    """Whether the variance rests on early records, unlike any since: a fault that was learned in full."""
    if own.count & (own.count - 1):  # it has not just doubled
        return False
    earlier, own.reviewed = own.reviewed, own.rows[FAST, column_of(own) + FAST]
    return own.count > 2 * WARM_UP and own.reviewed < _FALLEN * earlier  # type: ignore[no-any-return]


@inlined
def move(own: Struct, shift: float) -> None:
    for mode in range(MODES):
        own.mean[mode] += shift


@kernel
def forget(own: Struct) -> None:
    """Its partners take it for a newcomer, and start afresh too."""
    own.count = own.weight = own.company = own.partners = own.parts[SLOW] = own.parts[FAST] = 0
    for mode in range(MODES):
        own.mode_weight[mode] = 0


@kernel
def refresh(pool: Array, measures: Array, members: Array, work: Struct) -> None:
    """Invert the covariance of the fields that are ready: now and then, and whenever they are other ones."""
    company, size, is_due = 0, 0, False
    for member in members:
        own = pool[measures[member].place].covariance
        if is_ready(own):
            is_due |= not size and own.count % _REFRESH == 0
            company, size = company | 1 << own.seat % GROUP, size + 2
    for member in members:
        own = pool[measures[member].place].covariance
        is_due |= is_ready(own) and own.company != company
    if not is_due:
        return
    for member in members:
        _copy_rows(pool[measures[member].place].covariance, company, measures[member], work, False)
    invert(work.matrix[:], size, work.diagonal[:])
    for member in members:
        _copy_rows(pool[measures[member].place].covariance, company, measures[member], work, True)


@kernel
def _copy_rows(own: Struct, company: int, measure: Struct, work: Struct, is_inverted: bool) -> None:
    """Its covariance into the matrix, which has no room for absent fields, or else its precision out of that."""
    if not is_ready(own):
        return
    own.company, first = company, 0
    for seat in range(own.seat % GROUP):
        first += 2 * (company >> seat & 1)
    # One step of a coarse field must be mild. But a flag that is often set is exact, and may explain the others.
    variance = own.rows[SLOW, column_of(own) + SLOW] + own.rows[FAST, column_of(own) + FAST]
    least = measure.grain * measure.grain
    least = max(least - variance * measure.is_flag, _LEAST_GRAIN * least)
    for part in range(2):
        row, column = work.matrix[first + part], 0
        for other in range(PARTS):
            is_present = company >> other // 2 & 1
            if is_inverted:
                own.precision[part, other] = row[column] if is_present else 0.0
            elif is_present:
                row[column] = own.rows[part, other]
            column += is_present
        work.diagonal[first + part] = row[first + part] = row[first + part] + least


@kernel
def find_pulls(own: Struct, parts: Floats, pulls: Floats) -> None:
    """Its two items of the precision times the parts: each part's residual, divided by that residual's variance."""
    pulls[SLOW] = pulls[FAST] = 0
    for other in range(2 * math.frexp(own.company)[1]):
        pulls[SLOW] += own.precision[SLOW, other] * parts[other]
        pulls[FAST] += own.precision[FAST, other] * parts[other]


@inlined
def deviations_of(own: Struct, part: int, pulls: Floats) -> float:
    """A part's residual, in standard deviations."""
    precision, doubt = own.precision[part, column_of(own) + part], _WANDERING / own.weight
    if part == SLOW:
        precision += min(own.precision[FAST, column_of(own) + FAST], _SMOOTHEST * precision) * doubt * doubt
    return pulls[part] / math.sqrt(precision)  # type: ignore[no-any-return]


@kernel
def residuals(own: Struct, pulls: Floats) -> tuple[float, float, float]:
    """Of both parts at once, given the other fields alone; and the standard deviation of their sum."""
    column = column_of(own)
    slow, fast = np.float64(own.precision[SLOW, column]), np.float64(own.precision[FAST, column + FAST])
    both = np.float64(own.precision[SLOW, column + FAST])
    determinant = max(slow * fast - both * both, RIDGE * slow * fast)
    return (
        (fast * pulls[SLOW] - both * pulls[FAST]) / determinant,
        (slow * pulls[FAST] - both * pulls[SLOW]) / determinant,
        math.sqrt(max(slow + fast - 2 * both, 0.0) / determinant),
    )
