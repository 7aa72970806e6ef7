"""The evidence against a whole record, and its score, from the measures of its values."""

import math

from stream_isdr.compiling import Array, kernel

_ABNORMAL = 5.0  # standard deviations of novelty, at which the score passes 0.5
_JOINT = 1.5  # standard deviations of novelty that fields which are odd together are credited with
_MOST = 0.6  # of the fields; wild values can make a few of them look dependent
_LEADER_SHARE = 0.3  # of the most novel field, so that one fault among many fields is not averaged away
_STRENGTH_SHARE = 0.3  # of the signals' logarithm, which ranks records whose shapes are alike
_CORROBORATION = 0.6  # the most that a field's strength grows by when the whole record is abnormal
_HIGHEST_LIFT = 1.1  # enough for an alert, whose severity must still be the field's own


@kernel
def evidence_of(measures: Array, fields: int) -> float:
    """The novelty of the fields' shapes, times how odd they are together. Above 1 is abnormal."""
    squares, greatest, joint = 0.0, 0.0, 1.0
    for measure in measures:
        squares, greatest = squares + measure.novelty * measure.novelty, max(greatest, measure.novelty)
        joint = max(joint, measure.joint * measure.has_context)
    novelty = (1 - _LEADER_SHARE) * math.sqrt(squares / max(fields, 1)) + _LEADER_SHARE * greatest
    return ((novelty + _JOINT) * joint * joint - _JOINT) / _ABNORMAL


@kernel
def corroborate(measures: Array, evidence: float) -> None:
    """Many fields raise each one's threshold, against chance. When they are odd together, it is no chance."""
    strongest = measures[0]
    for measure in measures:
        strongest = measure if measure.strength > strongest.strength else strongest
    lifted = strongest.strength * (1 + _CORROBORATION * min(math.sqrt(evidence) - 1, 1.0))
    strongest.strength = max(strongest.strength, min(lifted, _HIGHEST_LIFT))


@kernel
def score_of(measures: Array, fields: int, evidence: float, is_abnormal: bool, is_alert: bool) -> float:
    """Up to 0.5 for a normal record, up to 0.75 for an abnormal one, and above that for an alert."""
    strength = 0.0
    for measure in measures:
        strength = max(strength, measure.strength)
    if is_alert:
        return 1 - 0.25 / math.log2(2 + evidence + strength)
    evidence += _STRENGTH_SHARE * math.log1p(strength)
    if fields > 1 and _is_shuffled(measures):
        return _score_alone(measures, fields)
    if is_abnormal:
        evidence = 1 + evidence * evidence / (1 + evidence)
    return _banded(evidence)


@kernel
def _is_shuffled(measures: Array) -> bool:
    """Whether the records are independent of each other and often wild, so that the recent past says nothing."""
    independent, has_outliers = 0, False
    for measure in measures:
        independent, has_outliers = independent + measure.is_independent, has_outliers or measure.has_outliers
    return has_outliers and independent > _MOST * len(measures)


@kernel
def _score_alone(measures: Array, fields: int) -> float:
    squares = 0.0
    for measure in measures:
        squares += measure.error * measure.error
    return _banded(math.sqrt(squares / fields) / _ABNORMAL)


@kernel
def _banded(evidence: float) -> float:
    return evidence / 2 if evidence <= 1 else 0.75 - 0.25 / math.log2(1 + evidence)
