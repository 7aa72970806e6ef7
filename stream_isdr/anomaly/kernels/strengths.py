"""From a value's signals to one strength: the weight of each, and what a routine, a rule or a crowd takes off."""

import math

import numpy as np

from stream_isdr.anomaly.kernels import ranges, signals
from stream_isdr.anomaly.kernels.hours import NO_MINUTE
from stream_isdr.anomaly.kernels.routines import excuse_routine
from stream_isdr.anomaly.kernels.signals import DRIFT, MISMATCH, RANGE, SIGNALS, SMOOTH_RANGE, SPIKE
from stream_isdr.compiling import Struct, kernel

# What is true of a signal.
_TENTATIVE = 1  # it counts in full only if the shape is new too
_CROWDED = 2  # its chance peaks are long-tailed, so it takes much more of it among many fields
_NO_SIDE = 4  # it is neither up nor down, so a rule with a direction leaves it out
_ANY_SIDE = 8  # it is neither up nor down, and always counts
_ON_RETURN = 16  # the end of a departure sets it off too, the other way
_ON_FLAGS = 32  # it means something for a field that has only two values
_ON_CIRCLES = 64  # it means something for an angle that goes all the way round
_PATIENT = 128  # it has caution of its own for youth and for many fields
_ROUTINE = 256  # it is excused at an hour at which it usually comes

_TABLE = {
    signals.SPIKE: (1.0, _ROUTINE | _ON_RETURN | _ON_CIRCLES),
    signals.NOISE: (0.8, _ROUTINE | _TENTATIVE | _NO_SIDE | _ON_CIRCLES),
    signals.DAY: (0.85, _ROUTINE | _TENTATIVE | _CROWDED),
    signals.WEEK: (1.0, _ROUTINE | _TENTATIVE | _CROWDED),
    signals.MISSED: (1.0, _ON_FLAGS),
    signals.TEXTURE: (1.2, _ROUTINE | _NO_SIDE | _ON_CIRCLES),
    signals.OUTLINE: (1.15, _ROUTINE | _NO_SIDE),
    signals.RANGE: (1.35, _TENTATIVE | _CROWDED | _ON_FLAGS),
    signals.SMOOTH_RANGE: (1.0, _ROUTINE | _TENTATIVE | _CROWDED | _ON_FLAGS),
    signals.FLAT: (1.0, _ANY_SIDE | _ON_CIRCLES | _PATIENT),
    signals.CATEGORY: (1.0, _ANY_SIDE | _PATIENT),
    signals.SHIFT: (1.15, _ROUTINE | _ON_FLAGS),
    signals.MISMATCH: (1.0, _ROUTINE | _ON_FLAGS | _ON_RETURN),
    signals.RUNNING_LEVEL: (0.8, _ROUTINE),
    signals.DRIFT: (1.0, _PATIENT),
}
WEIGHTS = np.array([_TABLE[signal][0] for signal in range(SIGNALS)])
_TRAITS = np.array([_TABLE[signal][1] for signal in range(SIGNALS)])

_NEW_SHAPE, _FAMILIAR_SHARE = 4.5, 0.6  # standard deviations; and what a tentative signal counts for with no novelty
_CROWD, _LONG_TAILED_CROWD, _LARGEST_CROWD = 0.2, 2.4, 1.6  # thresholds rise by so much for each log of the fields
_YOUNG, _YOUNGEST_CAUTION = 200.0, 0.5  # records; thresholds are higher by the square of this over the age
_FLAG_NOVELTY = 0.1
_SUDDEN = 0.8  # of the threshold for a spike
_AWAY = 2.0  # standard deviations from what is expected, on the side that a rule watches
_STRONGEST = 1e30


@kernel
def crowd_of(fields: int) -> float:
    """For a record with so many fields that move, whose chance peaks must not add up."""
    return min(math.log(max(fields, 1)), _LARGEST_CROWD)


@kernel
def caution_of(series: Struct, crowd: float) -> float:
    """How many times its own threshold a signal must reach."""
    youth = _YOUNG / max(series.ranges.count, 1)
    return (1 + _CROWD * crowd) * (1 + min(youth * youth, _YOUNGEST_CAUTION))


@kernel
def combine(series: Struct, field: Struct, minute: int, crowd: float, measure: Struct) -> None:
    """Set the measure's strength and cause. Signals add as fourth powers, so several weak ones can make an alert."""
    ratios, caution, needed = measure.ratios, caution_of(series, crowd), 0
    if measure.is_learned:
        lowest, highest = ranges.extremes(series.ranges, ranges.RAW)
        if crowd and measure.is_flag:
            needed, measure.novelty = _ON_FLAGS, measure.novelty * _FLAG_NOVELTY
        if 0 < field.period <= highest - lowest:
            needed |= _ON_CIRCLES
        if minute != NO_MINUTE:
            _excuse(series, minute, measure)
    belief = _FAMILIAR_SHARE + (1 - _FAMILIAR_SHARE) * min(measure.novelty / _NEW_SHAPE, 1.0)
    is_away = field.direction * (measure.distance - measure.implied) > _AWAY * measure.spread
    ratios[DRIFT] *= ratios[DRIFT] * (measure.distance - measure.implied) > 0  # or the value shown would belie it
    total, strongest, measure.sudden, measure.cause = 0.0, 0.0, 0.0, 0
    for signal in range(SIGNALS):
        ratio, traits = ratios[signal], _TRAITS[signal]
        if not ratio or traits & needed != needed:
            continue
        is_wrong_way = traits & _NO_SIDE or ratio * field.direction < 0 or (traits & _ON_RETURN and not is_away)
        if field.direction and is_wrong_way and not traits & _ANY_SIDE:
            continue
        size = min(abs(ratio) * WEIGHTS[signal] * field.sensitivity, _STRONGEST)
        size *= (belief if traits & _TENTATIVE else 1.0) / (1.0 if traits & _PATIENT else caution)
        size /= 1 + _LONG_TAILED_CROWD * crowd if traits & _CROWDED else 1.0
        total += size * size * size * size
        if size > strongest:
            strongest, measure.cause = size, signal
        if signal in (RANGE, SMOOTH_RANGE) or (signal in (SPIKE, MISMATCH) and ratio * measure.displacement > 0):
            measure.sudden = max(measure.sudden, size)
    # One wild value also moves the mean of several, and it makes a new shape, as a missed routine does.
    if measure.cause == SMOOTH_RANGE and abs(ratios[RANGE]) > 1 and ratios[RANGE] * ratios[SMOOTH_RANGE] > 0:
        measure.cause = RANGE
    elif measure.cause in (signals.TEXTURE, signals.OUTLINE):
        if abs(ratios[signals.MISSED]) > 1:
            measure.cause = signals.MISSED
        elif measure.forecast_holds and abs(ratios[SPIKE]) > _SUDDEN:
            measure.cause = SPIKE
    measure.strength = math.sqrt(math.sqrt(total))
    if field.direction and not is_away:
        measure.novelty = measure.joint = measure.displacement = 0
    measure.novelty *= field.sensitivity


@kernel
def _excuse(series: Struct, minute: int, measure: Struct) -> None:
    surprise = 0.0
    for signal in range(SIGNALS):
        surprise = max(surprise, abs(measure.ratios[signal]) if _TRAITS[signal] & _ROUTINE else 0.0)
    excuse = excuse_routine(series.scaled.seasons.week, surprise, minute, series.scaled.calibration.step)
    for signal in range(SIGNALS):
        measure.ratios[signal] /= excuse if _TRAITS[signal] & _ROUTINE else 1.0
    measure.novelty, measure.joint = measure.novelty / excuse, measure.joint / math.sqrt(excuse)
