"""A value's way through its series: into the warm-up's sample, or on as a measurement or a counter's rate."""

import numpy as np

from stream_isdr.anomaly.kernels import buckets, counters, hours, ranges
from stream_isdr.anomaly.kernels.ageing import age, start_again
from stream_isdr.anomaly.kernels.clocks import observe_clock
from stream_isdr.anomaly.kernels.measuring import LARGEST, measure_value
from stream_isdr.anomaly.kernels.series import (
    COUNTER,
    INFERRED,
    MEASUREMENT,
    NAMED_LIKE_A_ROW,
    NAMED_LIKE_A_TIME,
    NUMBERING,
    SETTLED,
    WARMING,
    unsettle,
)
from stream_isdr.anomaly.kernels.signals import WARM_UP, clip
from stream_isdr.anomaly.kernels.spikes import LAGS
from stream_isdr.compiling import Array, Struct, kernel, pasted
from stream_isdr.fields.values import Floats

_SKIPPED_ROWS = 16  # for each that is seen, as in one partition of many
_BEARING_MEMORY = 16


@kernel
def prepare(series: Struct, value: float, time: float, field: Struct) -> tuple[float, bool]:
    """The value within bounds and unwound, and whether it only repeats the record before."""
    value = clip(value, LARGEST)
    if field.period:
        is_first = series.stage == WARMING and not series.gathered
        value -= 0.0 if is_first else field.period * np.rint((value - series.bearing) / field.period)
        series.bearing = value if is_first else series.bearing + (value - series.bearing) / _BEARING_MEMORY
    is_same_time = time == series.clock.pace.last and series.clock.pace.count > 0
    series.clock.shares_times |= is_same_time and value != series.last
    is_repeat = is_same_time and not series.clock.shares_times and series.clock.pace.seconds > 0
    return value, is_repeat


@kernel
def recall(series: Struct, measure: Struct) -> bool:
    """Measure a repeated record as no news. Returns whether the series is judged at all."""
    calibration, last = series.scaled.calibration, series.ranges.last[ranges.RAW]
    measure.scale = calibration.scale or 1.0
    measure.distance = measure.forecast = (last - calibration.centre) / measure.scale
    return series.stage in (MEASUREMENT, COUNTER)


@kernel
def gather(series: Struct, value: float, time: float, record: int) -> bool:
    """Add a value to the warm-up's sample. Returns whether that is complete."""
    if not series.gathered:
        series.first_record, series.epoch_start = record, time
    observe_clock(series.clock, time)
    sample = series.shared.sample
    sample.values[series.gathered], sample.times[series.gathered] = value, time - series.epoch_start
    series.gathered = (series.gathered + 1) % WARM_UP
    return not series.gathered


@pasted
def end_warm_up(
    series: Struct, lags: Array, zone_offset: float, record: int, field: Struct, measure: Struct, work: Struct
) -> None:
    """Decide what the series is, calibrate it, and learn its sample."""
    work.sample = series.shared.sample
    for word in range(len(series.shared.words)):
        series.shared.words[word] = 0
    sample, times, counter = work.sample.values, work.sample.times, series.counter
    for place in range(1, WARM_UP):
        counters.count_moves(counter, sample[place - 1], sample[place])
    series.stage = COUNTER if counters.only_rises(counter) and not field.period else MEASUREMENT
    if series.stage == COUNTER:
        if _is_numbering(field.kind, sample[-1] - sample[0], record - series.first_record, counter.rises):
            series.stage = NUMBERING
            return
        counter.total, counter.unit, counter.rises, counter.was_reset = sample[0], series.clock.pace.seconds, 0, False
        for place in range(1, WARM_UP):
            sample[place] = counters.observe_counter(counter, sample[place], times[place] - times[place - 1], False)
        sample[0], counter.is_counter = sample[1], True
    buckets.calibrate(series.scaled.calibration, sample[:], work.sorted[:])
    series.settled = series.unbroken = SETTLED
    for place in range(WARM_UP):
        minute = hours.minute_of(series.epoch_start + times[place] + zone_offset)
        measure_value(series, lags, sample[place], minute, field, measure)


@kernel
def _is_numbering(kind: int, rise: float, records: int, rises: int) -> bool:
    if kind == NAMED_LIKE_A_ROW:
        return rise <= _SKIPPED_ROWS * records
    return kind == NAMED_LIKE_A_TIME or (kind == INFERRED and rise == records and rises == WARM_UP - 1)


@pasted
def observe(
    series: Struct, lags: Array, value: float, time: float, minute: int, field: Struct, measure: Struct, scratch: Floats
) -> bool:
    """Learn a value of a series that has warmed up. Returns whether it was judged."""
    elapsed, is_break = observe_clock(series.clock, time)
    if is_break:
        unsettle(series)
        series.unbroken = 0
    if series.stage == MEASUREMENT:
        counters.count_moves(series.counter, series.last, value)
        is_mistaken = counters.only_rises(series.counter) and not field.period
    elif series.stage == COUNTER:
        if not series.counter.unit and series.clock.pace.count > LAGS:
            series.counter.unit = series.clock.pace.seconds
        value = counters.observe_counter(series.counter, value, elapsed, is_break)
        is_mistaken = series.counter.falls > counters.MOST_FALLS
    else:
        is_mistaken = value < series.last
    if is_mistaken:
        start_again(series)
    if is_mistaken or series.stage == NUMBERING:
        return False
    measure_value(series, lags, value, minute, field, measure)
    age(series, value, time, scratch)
    return True
