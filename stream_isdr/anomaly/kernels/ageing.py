"""What a series forgets: old extremes, a stale calibration, and all that it learned as the wrong kind of series."""

from stream_isdr.anomaly.kernels import buckets, counters, covariances, ranges
from stream_isdr.anomaly.kernels.series import BLANK, MEASUREMENT, WARMING
from stream_isdr.anomaly.kernels.signals import WARM_UP
from stream_isdr.compiling import Struct, kernel
from stream_isdr.fields.values import Floats

# An epoch lasts this many records and, where there are times, a day. A generation is several epochs.
_EPOCH, _LONGEST_EPOCH, _GENERATION, _DAY = 2048, 1 << 17, 8, 86400
_ALIKE = 4.0  # scales that differ by less do equally well


@kernel
def age(series: Struct, value: float, time: float, scratch: Floats) -> None:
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


@kernel
def _recalibrate(series: Struct, scratch: Floats) -> None:
    """If only the centre has moved, the scale stays, and with it all that is known of its relations to other fields."""
    calibration = series.scaled.calibration
    centre, scale = calibration.centre, calibration.scale
    series.scaled, series.gather_every = BLANK[0].scaled, 0
    buckets.calibrate(calibration, series.resample[:], scratch)
    if scale / _ALIKE < calibration.scale < scale * _ALIKE:
        calibration.scale = scale
        covariances.move(series.covariance, (centre - calibration.centre) / scale)
    else:
        _forget_relations(series)


@kernel
def start_again(series: Struct) -> None:
    """A total that stood still in its warm-up has turned out to be a counter, or a long rise has not."""
    blank, has_fallen = BLANK[0], series.stage != MEASUREMENT
    _forget_relations(series)
    series.scaled, series.ranges, series.flats = blank.scaled, blank.ranges, blank.flats
    series.counter, series.trouble = blank.counter, blank.trouble
    series.stage, series.gathered, series.gather_every, series.counter.falls = WARMING, 0, 0, has_fallen
    series.counter.rises = 0 if has_fallen else counters.FEWEST_RISES


@kernel
def _forget_relations(series: Struct) -> None:
    series.relations = BLANK[0].relations
    covariances.forget(series.covariance)
