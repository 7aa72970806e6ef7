"""The signals of one value that need no other field."""

import numpy as np

from stream_isdr.anomaly.kernels import buckets, counters, hours, ranges, seasons
from stream_isdr.anomaly.kernels.flats import observe_flats
from stream_isdr.anomaly.kernels.incidents import CALM
from stream_isdr.anomaly.kernels.series import SETTLED
from stream_isdr.anomaly.kernels.shapes import cut_stretch, observe_shapes
from stream_isdr.anomaly.kernels.shifts import observe_noise
from stream_isdr.anomaly.kernels.signals import FLAT, NOISE, SIGNALS, SPIKE, YOUTH, clip
from stream_isdr.anomaly.kernels.spikes import forecast, observe_spikes
from stream_isdr.compiling import Array, Struct, kernel

LARGEST = 1e300
_FINEST = 4.0  # buckets; no signal is unusual within so few
_GRAIN, _FINEST_GRAIN = 0.25, 1e-6  # of the least step, so that one such step is mild; and in scales
_NOTCH_SHARE = 0.6  # of the least step, which a coarse series takes too seldom for it to show in its jitter
_SPIKE_NOTCHES = 1.3  # least steps, so that one such step is no spike
_WILD_MISSES = 15  # plain noise has a threshold of about 7 usual errors
_NOISE_JITTER = 0.25  # a change in noise is of a mean, and so may be smaller than one step
_BOTTOM, _SHORTEST_REST = 0.02, 2  # of the range; and equal values there
_COARSEST_DIGIT = 0.05  # of the value; from 0 to 1 is no small step
_WHOLE = 1e-6  # this near to a whole number is one


@kernel
def measure_value(series: Struct, lags: Array, value: float, minute: int, field: Struct, measure: Struct) -> None:
    scaled, ratios, calibration = series.scaled, measure.ratios, series.scaled.calibration
    for signal in range(SIGNALS):
        ratios[signal] = 0
    resolution = max(field.resolution, counters.ROUNDING * max(abs(value), abs(series.counter.total)), 1 / LARGEST)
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
