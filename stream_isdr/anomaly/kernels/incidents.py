"""The life of an incident: when it opens, when it gets clearly worse and when it ends."""

import numpy as np

from stream_isdr.anomaly.kernels.signals import FLAT, LONGEST_FAULT, NOISE, OUTLINE, SPIKE, TEXTURE
from stream_isdr.compiling import Array, Struct, inlined, kernel

# A key has at most one incident at a time. Opening and escalating are alerts.
NO_EVENT, OPENED, ESCALATED, RESOLVED = range(4)

# Of a key.
INCIDENT = np.dtype(
    [
        ("peak", "f8"),  # the strength at its latest alert
        ("held", "i2"),  # records for which a displacement has kept it open
        ("calm", "u1"),  # records still needed to end it, and so 0 if there is none
        ("joining", "u1"),  # records in which more fields may join the latest alert with no new one
    ],
    align=True,
)

# Of one series: its part in its key's incident.
TROUBLE = np.dtype(
    [
        ("sudden", "f8"),  # these two are the greatest so far
        ("novelty", "f8"),
        ("departure", "f8"),  # from what was expected, at its latest alert
        ("age", "u1"),  # of that alert, up to `_JOINING`
        ("calm", "u1"),
        ("quiet", "u1"),  # records since a sudden signal, up to `_LONG_QUIET`
        ("sides", "u1"),
        ("is_displaced", "?"),
        ("has_moved", "?"),  # since its latest alert, so that a flat line would be another fault
    ],
    align=True,
)

_ABOVE, _BELOW = 1, 2  # the bits of `sides`
CALM = 20  # records, as the next two are
_JOINING, _LONG_QUIET = 4, 100
_SUSTAIN = 0.7  # the strength that keeps an incident open
_INVOLVED = 0.6  # the strength from which a field is part of another's alert
_WORSE, _JOLT = 2.5, 1.5  # times what was last reported: by any path, and in one jump
_FADED = 0.7  # of its greatest novelty: a new shape is then only a memory, and keeps no incident open
_CLEAR, _SIDED = 3.0, 4.0  # standard deviations: the least departure to grow from, and to count as a change of side
_DISPLACED, _BACK, _FAR = 4.0, 2.0, 10.0  # standard deviations


@kernel
def follow_incident(incident: Struct, pool: Array, measures: Array) -> tuple[int, int, bool]:
    """The event, the index of the measure that an alert is about, and whether the record is known to be abnormal."""
    leader, is_troubled, is_displaced, is_strong = -1, False, False, False
    for number in range(len(measures)):
        measure = measures[number]
        trouble = pool[measure.place].trouble
        if not incident.calm:
            trouble.calm, trouble.is_displaced = trouble.calm * (_lingers(measure) or measure.strength <= 1), False
        trouble.is_displaced = abs(measure.displacement) > (_BACK if trouble.is_displaced else _DISPLACED)
        trouble.is_displaced &= incident.held < LONGEST_FAULT
        is_news = _follow_trouble(trouble, measure)
        is_joining = incident.joining and measure.strength < _WORSE * incident.peak
        if is_news and not is_joining and (leader < 0 or measure.strength > measures[leader].strength):
            leader = number
        is_fading = _lingers(measure) and measure.novelty < _FADED * trouble.novelty
        is_troubled |= trouble.calm == CALM and (is_news or (incident.calm > 0 and not is_fading))
        is_displaced |= trouble.is_displaced
        is_strong |= trouble.calm > 0 and measure.strength > 1 and not _lingers(measure)
    was_open, is_held = incident.calm > 0, is_displaced and (incident.calm > 0 or leader >= 0)
    incident.calm = CALM if is_troubled or is_held else max(incident.calm - 1, 0)
    incident.held = incident.held + is_held if incident.calm and leader < 0 else 0
    incident.joining = _JOINING if leader >= 0 else max(incident.joining - 1, 0)
    if leader >= 0:
        incident.peak = measures[leader].strength
        for measure in measures:
            _enlist(pool[measure.place].trouble, measure)
        return ESCALATED if was_open else OPENED, leader, True
    return RESOLVED if was_open and not incident.calm else NO_EVENT, -1, is_held or is_strong


@inlined
def _enlist(trouble: Struct, measure: Struct) -> None:
    """A field that is already on its way at an alert is no news when it arrives."""
    if not trouble.calm and measure.strength > _INVOLVED:
        trouble.calm, trouble.age, trouble.quiet, trouble.sides = CALM, 0, 0, _side_of(measure)
        trouble.departure = max(abs(measure.distance - measure.implied), _CLEAR * measure.spread)


@inlined
def _side_of(measure: Struct) -> int:
    return _ABOVE if measure.distance > measure.implied else _BELOW


@inlined
def _lingers(measure: Struct) -> bool:
    """Whether the strongest signal is one that builds up slowly and outlasts its cause."""
    return measure.cause in (NOISE, TEXTURE, OUTLINE)


@kernel
def _follow_trouble(trouble: Struct, measure: Struct) -> bool:
    """Whether the value is news: the start of the series' trouble, a far worse departure, a fresh jolt or a freeze.

    Strength alone cannot tell what is worse, since slow signals go on rising while a fault stays as it is.
    """
    departure, least = abs(measure.distance - measure.implied), _CLEAR * measure.spread
    side = _side_of(measure)
    is_clear = departure > _SIDED * measure.spread > 0
    if trouble.calm:
        growth = departure / trouble.departure if measure.spread and trouble.departure else 0.0
        is_fresh = trouble.quiet >= CALM or measure.sudden > _WORSE * trouble.sudden
        # A series that has left its usual level sets new records by mere noise for a while.
        is_distinct = growth > _JOLT or abs(measure.displacement) < _FAR or trouble.quiet == _LONG_QUIET
        is_jolt = (is_fresh and is_distinct) or (is_clear and side & ~trouble.sides > 0)
        is_jolt |= growth > _JOLT and abs(measure.ratios[SPIKE]) > _WORSE
        has_frozen = trouble.has_moved and measure.ratios[FLAT] > 1
        is_news: bool = measure.strength > 1 and (
            (growth > _WORSE and not _lingers(measure)) or (measure.sudden > 1 and is_jolt) or has_frozen
        )
        measure.cause = FLAT if has_frozen else measure.cause
    else:
        # A slow signal waits for a value that adds to it. Or else a caller who does not teach the records that alert
        # would find every later one alerting, for ever.
        is_news = measure.strength > 1 and (measure.is_growing[measure.cause] or not _lingers(measure))
        trouble.sudden, trouble.novelty, trouble.departure, trouble.sides = _JOLT, 0, 0, 0
    if is_news or trouble.calm:
        trouble.calm = CALM if measure.strength > _SUSTAIN or trouble.is_displaced else trouble.calm - 1
        trouble.quiet = 0 if is_news or measure.sudden > _SUSTAIN else min(trouble.quiet + 1, _LONG_QUIET)
        trouble.age = 0 if is_news else min(trouble.age + 1, _JOINING)
        trouble.has_moved = trouble.age == _JOINING and (trouble.has_moved or not measure.ratios[FLAT])
        if trouble.age < _JOINING:
            trouble.departure = max(trouble.departure, departure, least)
        trouble.sudden = max(trouble.sudden, measure.sudden)
        trouble.novelty = max(trouble.novelty, measure.novelty)
        trouble.sides |= side * (is_clear or is_news)
    return is_news
