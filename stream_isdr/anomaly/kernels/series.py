"""One field of one key: its warm-up, the signals that need no other field, and the ageing of what it has learned."""

import numpy as np

from stream_isdr.anomaly.kernels import buckets, counters, covariances, hours, ranges, seasons
from stream_isdr.anomaly.kernels.categories import CATEGORIES
from stream_isdr.anomaly.kernels.clocks import CLOCK, observe_clock
from stream_isdr.anomaly.kernels.flats import FLATS, observe_flats
from stream_isdr.anomaly.kernels.incidents import CALM, TROUBLE
from stream_isdr.anomaly.kernels.relations import RELATIONS
from stream_isdr.anomaly.kernels.shapes import FEW_LAGS, LAG_ROWS, SHAPES, cut_stretch, observe_shapes
from stream_isdr.anomaly.kernels.shifts import LEVEL, MEANS, observe_noise
from stream_isdr.anomaly.kernels.signals import FLAT, NOISE, SIGNALS, SPIKE, WARM_UP, YOUTH, clip
from stream_isdr.anomaly.kernels.spikes import LAGS, SPIKES, forecast, observe_spikes
from stream_isdr.compiling import Array, Struct, kernel, pasted
from stream_isdr.fields.values import Floats

# All that is counted in scales or buckets, and so starts afresh with a new calibration.
SCALED = np.dtype(
    [
        ("calibration", buckets.CALIBRATION),
        ("spikes", SPIKES),
        ("noise", MEANS),
        ("running", LEVEL),  # its level while a machine that is switched on and off is on
        ("shapes", SHAPES),
        ("seasons", seasons.SEASONS),
    ],
    align=True,
)

SAMPLE = np.dtype([("values", "f8", WARM_UP), ("times", "f4", WARM_UP)])  # in seconds after `epoch_start`

# A series needs only one of these at a time, so they lie over each other. `words` is all of them, as they are saved.
_USES = {"sample": SAMPLE, "categories": CATEGORIES, "few_lags": np.dtype(("f4", (LAG_ROWS, FEW_LAGS)))}
_USES["words"] = np.dtype(("u4", max(kind.itemsize for kind in _USES.values()) // 4))
SHARED = np.dtype({"names": list(_USES), "formats": list(_USES.values()), "offsets": [0] * len(_USES)}, align=True)

_RESAMPLED = 20  # values for a new calibration

SERIES = np.dtype(
    [
        ("next_free", "i4"),
        ("many_lags", "i4"),  # the place of its long memory of shapes, if it has one
        ("stage", "u1"),
        ("settled", "u1"),  # records since a break, up to `SETTLED`
        ("unbroken", "u1"),  # the same, but a change of mode does not count
        ("gathered", "u1"),
        ("epochs", "u1"),
        ("gather_every", "i4"),  # records, while a new calibration is due
        ("epoch_records", "i8"),
        ("epoch_start", "f8"),
        ("first_record", "i8"),
        ("last", "f8"),
        ("bearing", "f8"),  # the recent mean of a periodic field, unwound
        ("clock", CLOCK),
        ("counter", counters.COUNTER),
        ("trouble", TROUBLE),
        ("ranges", ranges.RANGES),
        ("flats", FLATS),
        ("scaled", SCALED),
        ("covariance", covariances.COVARIANCE),
        ("relations", RELATIONS),
        ("resample", "f8", _RESAMPLED),
        ("shared", SHARED),
    ],
    align=True,
)
_RESTARTED = ("ranges", "flats", "counter", "trouble", "scaled", "relations")
_BLANK = np.zeros(1, [(name, SERIES[name]) for name in _RESTARTED])

# When a series that only rises is mere numbering: never, if it counts the records, if it nearly does, or always.
DECLARED, INFERRED, NAMED_LIKE_A_ROW, NAMED_LIKE_A_TIME = range(4)
FIELD = np.dtype([("resolution", "f8"), ("period", "f8"), ("sensitivity", "f8"), ("direction", "i4"), ("kind", "i4")])

WARMING, MEASUREMENT, COUNTER, NUMBERING, CATEGORICAL = range(5)
SETTLED = 100  # records after a break in which slow signals still remember what came before it

# An epoch lasts this many records and, where there are times, a day. A generation is several epochs.
_EPOCH, _LONGEST_EPOCH, _GENERATION, _DAY = 2048, 1 << 17, 8, 86400
_SKIPPED_ROWS = 16  # for each that is seen, as in one partition of many
_LARGEST = 1e300
_FINEST = 4.0  # buckets; no signal is unusual within so few
_GRAIN, _FINEST_GRAIN = 0.25, 1e-6  # of the least step, so that one such step is mild; and in scales
_NOTCH_SHARE = 0.6  # of the least step, which a coarse series takes too seldom for it to show in its jitter
_SPIKE_NOTCHES = 1.3  # least steps, so that one such step is no spike
_WILD_MISSES = 15  # plain noise has a threshold of about 7 usual errors
_NOISE_JITTER = 0.25  # a change in noise is of a mean, and so may be smaller than one step
_BOTTOM, _SHORTEST_REST = 0.02, 2  # of the range; and equal values there
_BEARING_MEMORY = 16
_ALIKE = 4.0  # scales that differ by less do equally well
_COARSEST_DIGIT = 0.05  # of the value; from 0 to 1 is no small step
_WHOLE = 1e-6  # this near to a whole number is one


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


@kernel
def prepare(series: Struct, value: float, time: float, field: Struct) -> tuple[float, bool]:
    """The value within bounds and unwound, and whether it only repeats the record before."""
    value = clip(value, _LARGEST)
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
        _observe_signals(series, lags, sample[place], minute, field, measure)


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
        _start_again(series)
    if is_mistaken or series.stage == NUMBERING:
        return False
    _observe_signals(series, lags, value, minute, field, measure)
    _age(series, value, time, scratch)
    return True


@kernel
def unsettle(series: Struct) -> None:
    """After a break in time or a change of mode, the recent past says nothing about what comes."""
    series.settled = 0
    cut_stretch(series.scaled.shapes)


@kernel
def _start_again(series: Struct) -> None:
    """A total that stood still in its warm-up has turned out to be a counter, or a long rise has not."""
    blank, has_fallen = _BLANK[0], series.stage != MEASUREMENT
    _forget_relations(series)
    series.scaled, series.ranges, series.flats = blank.scaled, blank.ranges, blank.flats
    series.counter, series.trouble = blank.counter, blank.trouble
    series.stage, series.gathered, series.gather_every, series.counter.falls = WARMING, 0, 0, has_fallen
    series.counter.rises = 0 if has_fallen else counters.FEWEST_RISES


@kernel
def _forget_relations(series: Struct) -> None:
    series.relations = _BLANK[0].relations
    covariances.forget(series.covariance)


@kernel
def _observe_signals(series: Struct, lags: Array, value: float, minute: int, field: Struct, measure: Struct) -> None:
    scaled, ratios, calibration = series.scaled, measure.ratios, series.scaled.calibration
    for signal in range(SIGNALS):
        ratios[signal] = 0
    resolution = max(field.resolution, counters.ROUNDING * max(abs(value), abs(series.counter.total)), 1 / _LARGEST)
    if not calibration.scale and abs(value - calibration.centre) > resolution:
        resolution = max(resolution, ranges.NOTCH * _last_digit(value, calibration.centre))
        calibration.scale = abs(value - calibration.centre) / 2
    scale = max(calibration.scale, resolution)
    distance = clip((value - calibration.centre) / scale, buckets.FURTHEST)
    bucket = buckets.bucket_of(distance)
    # No signal is unusual while it is within the series' ordinary jitter, or within rounding.
    least = max(resolution / scale * buckets.PER_SCALE, _FINEST)
    notch = series.ranges.least_step / scale * buckets.PER_SCALE
    jitter = max(calibration.step / 2, least, _NOTCH_SHARE * notch)
    buckets.observe_bucket(calibration, bucket)
    count, is_settled = calibration.count, series.settled >= SETTLED

    measure.scale, measure.distance, measure.forecast = scale, distance, forecast(scaled.spikes)
    measure.forecast_holds = not series.trouble.calm or series.trouble.quiet >= CALM
    measure.grain = max(max(resolution, _GRAIN * series.ranges.least_step) / scale, _FINEST_GRAIN)
    measure.error = abs(distance - measure.forecast) / max(scaled.spikes.miss, measure.grain)
    measure.has_outliers = scaled.spikes.threshold.height > _WILD_MISSES * scaled.spikes.miss
    step = buckets.width_of(distance - scaled.spikes.lags[0]) if count > 1 else 0
    least_spike = max(least, _SPIKE_NOTCHES * notch) / buckets.PER_SCALE
    ratios[SPIKE] = observe_spikes(scaled.spikes, distance, count, least_spike, series.settled)
    ratios[NOISE] = observe_noise(scaled.noise, step, max(_NOISE_JITTER * jitter, least), is_settled)
    measure.is_growing[NOISE] = (step - scaled.noise.fast) * ratios[NOISE] > 0
    if not is_settled and series.trouble.calm:  # or a fault within the pause would be reported again at its end
        cut_stretch(scaled.shapes)
    observe_shapes(scaled.shapes, lags, distance, jitter / buckets.PER_SCALE, is_settled, measure)
    if minute != hours.NO_MINUTE:
        usual = seasons.observe_seasons(
            scaled.seasons, bucket, minute, jitter, series.clock.pace.seconds, not series.unbroken, ratios
        )
        measure.seasonal = buckets.distance_of(usual)
    series.settled, series.unbroken = min(series.settled + 1, SETTLED), min(series.unbroken + 1, SETTLED)

    is_repeated = value == series.ranges.last[ranges.RAW] or not series.ranges.count
    measure.usual_step = series.ranges.step
    is_resting = is_repeated and series.flats.is_at_bottom and series.flats.run > _SHORTEST_REST
    ranges.observe_ranges(series.ranges, value, resolution, is_resting, ratios)
    measure.is_flag = ranges.is_flag(series.ranges)
    lowest, highest = ranges.extremes(series.ranges, ranges.RAW)
    is_at_bottom = value - lowest <= _BOTTOM * (highest - lowest)
    ratios[FLAT] = observe_flats(series.flats, is_repeated, is_at_bottom, series.ranges.count > YOUTH)


@kernel
def _last_digit(value: float, other: float) -> float:
    """The resolution that two values show in how they are written. It is all there is to go by at a first move."""
    digit, step = 1.0, abs(value - other)
    while digit > counters.ROUNDING:
        for unit in (digit, digit / 2):
            if abs(step / unit - np.rint(step / unit)) < _WHOLE and step > unit / 2:
                return min(unit, _COARSEST_DIGIT * max(abs(value), abs(other)))
        digit /= 10
    return 0.0


@kernel
def _recalibrate(series: Struct, scratch: Floats) -> None:
    """If only the centre has moved, the scale stays, and with it all that is known of its relations to other fields."""
    calibration = series.scaled.calibration
    centre, scale = calibration.centre, calibration.scale
    series.scaled, series.gather_every = _BLANK[0].scaled, 0
    buckets.calibrate(calibration, series.resample[:], scratch)
    if scale / _ALIKE < calibration.scale < scale * _ALIKE:
        calibration.scale = scale
        covariances.move(series.covariance, (centre - calibration.centre) / scale)
    else:
        _forget_relations(series)


@kernel
def _age(series: Struct, value: float, time: float, scratch: Floats) -> None:
    """End epochs and generations. A stale calibration is replaced by one on values from all over the next epoch."""
    records = series.epoch_records = series.epoch_records + 1
    if series.gather_every and records % series.gather_every == 0:
        series.resample[series.gathered] = value
        series.gathered = (series.gathered + 1) % len(series.resample)
        if not series.gathered:
            _recalibrate(series, scratch)
    if records < _EPOCH or (abs(time - series.epoch_start) < _DAY and records < _LONGEST_EPOCH):
        return
    # A series that stands still has nothing to calibrate on.
    if buckets.end_epoch(series.scaled.calibration) and series.flats.run < WARM_UP:
        series.gather_every = records // len(series.resample)
    series.epoch_records, series.epoch_start = 0, time
    series.epochs = (series.epochs + 1) % _GENERATION
    if not series.epochs:
        ranges.start_generation(series.ranges)
        series.flats.longest[1], series.flats.longest[0] = series.flats.longest[0], 0
