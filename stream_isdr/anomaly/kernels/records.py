"""One record of one key, from its values to its verdict."""

import numpy as np

from stream_isdr.anomaly.kernels import stages
from stream_isdr.anomaly.kernels.categories import observe_category, start_categories
from stream_isdr.anomaly.kernels.covariances import GROUP, GROUP_WORK
from stream_isdr.anomaly.kernels.hours import minute_of
from stream_isdr.anomaly.kernels.incidents import follow_incident
from stream_isdr.anomaly.kernels.machines import observe_machine
from stream_isdr.anomaly.kernels.memory import MOST_FIELDS, Pools, find_link, lengthen_memory, new_series
from stream_isdr.anomaly.kernels.readings import report
from stream_isdr.anomaly.kernels.relations import observe_relations
from stream_isdr.anomaly.kernels.scores import corroborate, evidence_of, score_of
from stream_isdr.anomaly.kernels.series import CATEGORICAL, NUMBERING, SAMPLE, WARMING
from stream_isdr.anomaly.kernels.signals import CATEGORY, MEASURE, WARM_UP
from stream_isdr.anomaly.kernels.strengths import combine, crowd_of
from stream_isdr.compiling import Array, Struct, kernel, pasted

# The caller gives the first five.
VERDICT = np.dtype(
    [
        ("time", "f8"),  # in epoch seconds, or NaN
        ("local_time", "f8"),
        ("slot", "i4"),  # the key's, in the detector's table of keys, or -1 if it did not fit
        ("is_new", "?"),  # the slot starts afresh with this record
        ("recalibrated", "?"),
        ("event", "i1"),
        ("is_open", "?"),  # the key has an incident after this record
        ("score", "f8"),  # NaN in warm-up
        ("leader", "i8"),  # of an alert: the index of the reading that it is about
    ],
    align=True,
)

WORK = np.dtype([("group", GROUP_WORK), ("sample", SAMPLE), ("sorted", "f8", WARM_UP)], align=True)

_BLANK_MEASURE = np.zeros(1, MEASURE)


def new_work() -> tuple[Array, Array]:
    """Room for judging any one record: for its measures, and for all else."""
    return np.zeros(MOST_FIELDS + 1, MEASURE), np.zeros(1, WORK)


@pasted
def judge_record(
    memory: Pools, key: Struct, fields: Array, number: int, verdict: Struct, readings: Array, room: Array, work: Struct
) -> None:
    """Judge and learn the `number`th record of the stream. Its leader is counted from its own first reading."""
    minute, count, place, moving, is_scored = minute_of(verdict.local_time), 0, 0, 0, False
    for index in range(len(readings)):
        reading, measure = readings[index], room[count]
        found = find_link(memory, key, reading.field, place)
        if not found:
            continue
        place, link, room[count] = found, memory.links[found], _BLANK_MEASURE[0]
        if reading.category:
            is_judged = _measure_category(memory, link, reading.category, measure)
            is_scored |= link.values > WARM_UP and not key.seats
        else:
            series, field = _series_of_numbers(memory, key, link), fields[reading.field]
            is_judged = _measure_number(memory, series, reading.value, verdict, minute, number, field, measure, work)
            is_scored, moving = is_scored or is_judged, moving + (is_judged and series.flats.has_moved)
        measure.reading, measure.place, count = index, link.place, count + is_judged
    measures = room[:count]
    observe_machine(key.machine, memory.series, measures)
    _relate(memory.series, key, measures, work.group)
    crowd = crowd_of(moving)
    for measure in measures:
        combine(memory.series[measure.place], fields[readings[measure.reading].field], minute, crowd, measure)
    evidence = evidence_of(measures, moving)
    if moving > 1 and evidence > 1:
        corroborate(measures, evidence)
    verdict.event, leader, is_abnormal = follow_incident(key.incident, memory.series, measures)
    verdict.leader, verdict.is_open = measures[leader].reading if leader >= 0 else -1, key.incident.calm > 0
    if is_scored or leader >= 0:
        verdict.score = score_of(measures, moving, evidence, is_abnormal, leader >= 0)
    for measure in measures:
        reading = readings[measure.reading]
        report(memory.series[measure.place], fields[reading.field], crowd, measure, reading)
    key.records, key.is_scored = key.records + 1, key.is_scored or is_scored


@kernel
def _measure_category(memory: Pools, link: Struct, category: int, measure: Struct) -> bool:
    """Whether it was judged."""
    if link.values and not link.category:  # among numbers, text only says that one is missing
        return False
    link.category, link.values = link.category or category, link.values + 1
    if not link.place:
        if category == link.category:
            return False
        new_series(memory, link)
        memory.series[link.place].stage = CATEGORICAL
        start_categories(memory.series[link.place].shared.categories, link.category, link.values - 1)
    categories = memory.series[link.place].shared.categories
    measure.ratios[CATEGORY], measure.has_changed = observe_category(categories, category)
    return True


@kernel
def _series_of_numbers(memory: Pools, key: Struct, link: Struct) -> Struct:
    if link.category or not link.place:  # text that came before the first number only said that there was none
        new_series(memory, link)
        memory.series[link.place].covariance.seat, key.seats = key.seats, key.seats + 1
        link.category, link.values, link.first_record = 0, 0, key.records
    link.values += 1
    return memory.series[link.place]


@pasted
def _measure_number(
    memory: Pools,
    series: Struct,
    raw: float,
    verdict: Struct,
    minute: int,
    number: int,
    field: Struct,
    measure: Struct,
    work: Struct,
) -> bool:
    """Whether it was judged."""
    value, is_repeat = stages.prepare(series, raw, verdict.time, field)
    if is_repeat:
        return stages.recall(series, measure)
    if series.stage == WARMING and not stages.gather(series, value, verdict.time, number):
        series.last = value
        return False
    if not series.scaled.shapes.count and series.stage != NUMBERING:
        lengthen_memory(memory, series)
    lags = memory.long_memories[series.many_lags].lags[:] if series.many_lags else series.shared.few_lags[:]
    if series.stage == WARMING:
        stages.end_warm_up(series, lags, verdict.local_time - verdict.time, number, field, measure, work)
    else:
        measure.is_learned = stages.observe(series, lags, value, verdict.time, minute, field, measure, work.sorted[:])
    series.last = value
    return measure.is_learned  # type: ignore[no-any-return]


@pasted
def _relate(pool: Array, key: Struct, measures: Array, work: Struct) -> None:
    for group in range((key.seats + GROUP - 1) // GROUP):
        count = 0
        for index in range(len(measures)):
            if measures[index].is_learned and pool[measures[index].place].covariance.seat // GROUP == group:
                work.members[count], count = index, count + 1
        if count:
            observe_relations(pool, measures, count, key.machine.mode, work)
