"""Relations: each field against what the others in its record, and the machine's mode, imply.

A field that has neither is judged against its usual level. Suspect records are hardly learned, so these signals stay up
for as long as a fault lasts.
"""

import math

import numpy as np

from stream_isdr.anomaly.kernels import covariances
from stream_isdr.anomaly.kernels.covariances import FAST, PARTS, SLOW, SMOOTHING, column_of, deviations_of, is_ready
from stream_isdr.anomaly.kernels.drifts import DRIFTS, STRETCHES, observe_drift
from stream_isdr.anomaly.kernels.shapes import cut_stretch
from stream_isdr.anomaly.kernels.signals import DRIFT, LONGEST_FAULT, SHIFT, WARM_UP, YOUTH, clip
from stream_isdr.anomaly.kernels.spikes import restart_forecast
from stream_isdr.anomaly.kernels.thresholds import THRESHOLD, compare
from stream_isdr.compiling import Array, Struct, inlined, kernel
from stream_isdr.fields.values import Floats

RELATIONS = np.dtype(
    [
        ("drifts", DRIFTS),
        ("thresholds", THRESHOLD, 2),
        ("episodes", "f4"),  # of suspect records, fading
        ("suspect_run", "i4"),
    ],
    align=True,
)

_DAY, _UNTIMED_DAY = 86400, 1440.0  # seconds; and records, where there are no times
_MEMORY_DAYS, _FEWEST_RECORDS, _MOST_RECORDS = 20, 5000, 200_000

# These are in standard deviations.
_LEAST_THRESHOLD, _MARGIN = 5.0, (1.25, 5.0)
_KNEE = 8.0  # thresholds learn the root of what is beyond it, or one wild day would blind them for weeks
_SUSPECT = 3.5
_RECOVERY_FROM, _RECOVERY_TO = 9.0, 3.0  # a fall from one to the other in one step ends a fault
_LONE_RECOVERY_FROM = 6.0  # with no partners, no move of theirs can feign such a fall
_CUT_FROM, _NEW_SHAPE = 30.0, 5.0  # so large and new a fault would linger in the shapes long after its end
_DRIFT_LIMIT, _LEAST_DRIFT_SPREAD = 9.0, 1 / 3  # a jump is no drift, and neither is a very small one

_SUSPECT_SHARE, _MATURE = 0.7, 1000  # after so many records, what is within this share of its threshold is not suspect
_MOST_CULPRITS = 4
_SUSPECT_WEIGHT = 0.02
_EPISODE, _FAMILIAR_EPISODES, _EPISODE_FADING = 2 * SMOOTHING, 2.5, 1 - 1 / 5000
_INDEPENDENT = 0.1  # the slow variance over the fast one; it is half of this for values in random order
_LAST_REVIEW = 1200  # records; a field that often holds outliers must not restart its group for ever
_RESTING = 8  # equal values
_SETTLING = 3 * SMOOTHING  # records after a break in time


@kernel
def observe_relations(pool: Array, measures: Array, count: int, mode: int, work: Struct) -> None:
    """Judge and learn the measures that the first `count` of `work.members` name, which are of one group."""
    parts, members = work.parts[:], work.members[:count]
    is_complete = covariances.is_complete(pool, measures, members)
    for part in range(PARTS):
        parts[part] = 0
    for member in members:
        own = pool[measures[member].place].covariance
        covariances.split(own, measures[member].distance, mode)
        _put(own, parts)
    covariances.refresh(pool, measures, members, work)
    worst, joint = _survey(pool, measures, members, parts)
    # A faulty field makes its partners look wrong too. So it is replaced by what they imply before they are judged.
    for _ in range(_MOST_CULPRITS * (worst > 1)):
        culprit = _find_culprit(pool, measures, members)
        if culprit < 0:
            break
        _replace(pool[measures[culprit].place], measures[culprit], parts)
        for member in members:
            if not measures[member].is_replaced:
                covariances.find_pulls(pool[measures[member].place].covariance, parts, measures[member].pulls[:])
    for member in members:
        if is_ready(pool[measures[member].place].covariance):
            measures[member].joint = joint
            _judge(pool[measures[member].place], mode, measures[member])
    if not is_complete:
        return
    weight = 1.0
    for member in members:
        series = pool[measures[member].place]
        weight = min(weight, _weigh(series.relations, series.covariance, worst))
        _put(series.covariance, parts)
    for member in members:
        series = pool[measures[member].place]
        memory = min(max(_MEMORY_DAYS * _records_a_day(series), _FEWEST_RECORDS), _MOST_RECORDS)
        covariances.learn(series.covariance, parts, mode, weight, memory)
        is_running = series.flats.run < _RESTING and not series.flats.is_off  # a machine that is off varies little too
        if series.ranges.count < _LAST_REVIEW and covariances.review(series.covariance) and is_running:
            covariances.forget(series.covariance)


@inlined
def _put(own: Struct, parts: Floats) -> None:
    parts[column_of(own) + SLOW], parts[column_of(own) + FAST] = own.parts[SLOW], own.parts[FAST]


@inlined
def _has_partners(own: Struct) -> bool:
    return own.company & (own.company - 1) > 0  # type: ignore[no-any-return]


@inlined
def _records_a_day(series: Struct) -> float:
    pace: float = series.clock.pace.seconds
    return max(_DAY / pace, STRETCHES) if pace else _UNTIMED_DAY


@kernel
def _survey(pool: Array, measures: Array, members: Array, parts: Floats) -> tuple[float, float]:
    """The greatest residual as a multiple of a suspect one, and the joint distance."""
    worst, squares, judged = 0.0, 0.0, 0
    for member in members:
        pulls, series = measures[member].pulls[:], pool[measures[member].place]
        own = series.covariance
        if not is_ready(own):
            continue
        covariances.find_pulls(own, parts, pulls)
        judged += 1
        for part in range(2):
            size, usual = abs(deviations_of(own, part, pulls)), _height(series.relations.thresholds[part])
            worst = max(worst, size / max(_SUSPECT, _SUSPECT_SHARE * usual * (own.count > _MATURE)))
            squares += pulls[part] * own.parts[part]
    # The fewer the fields, the further chance alone takes their mean square.
    joint = math.sqrt(max(squares, 0.0) / (2 * judged)) / (1 + 1 / math.sqrt(judged)) if judged else 0.0
    return worst, joint


@kernel
def _find_culprit(pool: Array, measures: Array, members: Array) -> int:
    """The member with the greatest suspect residual, or -1. Of two that disagree, one in trouble is to blame."""
    culprit, blame = -1, 0.0
    for member in members:
        measure, series = measures[member], pool[measures[member].place]
        for part in range(2 * (is_ready(series.covariance) and not measure.is_replaced)):
            size = abs(deviations_of(series.covariance, part, measure.pulls[:]))
            if size > _SUSPECT and size * (2 if series.trouble.calm else 1) > blame:
                culprit, blame = member, size * (2 if series.trouble.calm else 1)
    return culprit


@kernel
def _replace(series: Struct, measure: Struct, parts: Floats) -> None:
    """Put what the others imply in the place of a field's parts. If a large fault is over, forget it at once."""
    own = series.covariance
    slow, fast, spread = covariances.residuals(own, measure.pulls[:])
    measure.is_replaced = True
    parts[column_of(own) + SLOW] -= slow
    parts[column_of(own) + FAST] -= fast
    least = _RECOVERY_FROM if _has_partners(own) else _LONE_RECOVERY_FROM
    if abs(slow) > least * spread and abs(slow + fast) < _RECOVERY_TO * spread:
        own.parts[SLOW], own.parts[FAST] = own.parts[SLOW] - slow, own.parts[FAST] - fast
        measure.pulls[SLOW] = measure.pulls[FAST] = 0
        measure.has_recovered = True
        restart_forecast(series.scaled.spikes, measure.distance)
        if series.relations.suspect_run > _EPISODE and abs(slow) > _CUT_FROM * spread and measure.novelty > _NEW_SHAPE:
            cut_stretch(series.scaled.shapes)


@kernel
def _judge(series: Struct, mode: int, measure: Struct) -> None:
    own, pulls = series.covariance, measure.pulls[:]
    slow, fast, measure.spread = covariances.residuals(own, pulls)
    measure.implied, measure.displacement = measure.distance - slow - fast, deviations_of(own, SLOW, pulls)
    measure.has_context = _has_partners(own) or own.mode_weight[0] * own.mode_weight[1] > 0
    column = column_of(own)
    measure.is_independent = own.rows[SLOW, column + SLOW] < _INDEPENDENT * own.rows[FAST, column + FAST]
    if series.unbroken < _SETTLING or own.mode_weight[mode] < SMOOTHING:
        return
    for part in range(2 if measure.has_context else 1):  # with no context, the fast part is only a poorer spike
        threshold, deviations = series.relations.thresholds[part], deviations_of(own, part, pulls)
        measure.ratios[SHIFT + part] = deviations / _height(threshold) if threshold.blocks else 0.0
        size = abs(deviations)
        if series.relations.suspect_run > _EPISODE and series.relations.episodes < _FAMILIAR_EPISODES:
            continue  # a lasting fault must not hide the next
        compare(
            threshold, size if size < _KNEE else math.sqrt(_KNEE * (2 * size - _KNEE)), _LEAST_THRESHOLD, 1, _MARGIN
        )
    spread = 1 / math.sqrt(own.precision[SLOW, column_of(own)])
    residual, day = clip(pulls[SLOW] * spread, _DRIFT_LIMIT) * spread, _records_a_day(series)
    measure.ratios[DRIFT] = observe_drift(series.relations.drifts, residual, day, _LEAST_DRIFT_SPREAD * spread)


@inlined
def _height(threshold: Struct) -> float:
    height: float = max(threshold.height, _LEAST_THRESHOLD)
    return height if height < _KNEE else (height * height / _KNEE + _KNEE) / 2


@kernel
def _weigh(relations: Struct, own: Struct, worst: float) -> float:
    """How much to learn of the record. A fault must not pass for normal, but what lasts or keeps returning is none."""
    run = relations.suspect_run = relations.suspect_run + 1 if worst > 1 and own.count > YOUTH - WARM_UP else 0
    relations.episodes = relations.episodes * _EPISODE_FADING + (run == _EPISODE)
    if run == LONGEST_FAULT:
        covariances.move(own, own.parts[SLOW])
        own.parts[SLOW] = 0
    is_familiar = relations.episodes > _FAMILIAR_EPISODES and run >= _EPISODE
    return 1.0 if not run or is_familiar or run > LONGEST_FAULT + _EPISODE else _SUSPECT_WEIGHT / (worst * worst)
