"""Keeping some forecasts until their truth is known, and learning from them then."""

import math

from stream_isdr.compiling import Array, Struct, inlined, kernel
from stream_isdr.forecast.kernels import layout, mixture
from stream_isdr.forecast.kernels.arithmetic import TINY, WIDTH, dot, from_bfloat16, to_bfloat16
from stream_isdr.forecast.kernels.covariates import LAGS, PAST_INPUTS, SEAT_INPUTS, SEATS, as_input, value_at
from stream_isdr.forecast.kernels.forecasting import phase_of
from stream_isdr.forecast.kernels.intervals import LOWER, observe_end, observe_error, position, quick_reach, unit_of
from stream_isdr.forecast.kernels.layout import FORECAST, HIGH, LOW, WARM_UP, SeriesArrays
from stream_isdr.forecast.kernels.regression import INPUTS, add_sample, fit_first, solve

_GOLDEN = 40503  # 2**16 over the golden ratio: its multiples spread evenly, and keep step with no season
_GAIN_MEMORY = 500
_RECENT = 1000  # records that the recent totals are of


@kernel
def keep_probes(memory: SeriesArrays, row: int, ends: Array, work: Struct, out: Array) -> None:
    """Straight after the forecast from the first step on."""
    series, start, before = memory.series[row], 0, 0
    tick = series.history.ticks
    for end in ends:
        index, place = before + (((tick * _GOLDEN & 0xFFFF) * (end - before)) >> 16), start + tick % end
        probe = memory.probes[row, place]
        probe.origin, probe.unit = series.levels.latest, unit_of(series.volatility)
        probe.step, probe.due = index + 1, tick + index + 1
        for item in range(WIDTH):
            probe.features[item] = work.features[index, item]
        for rival in range(mixture.RIVALS):
            probe.rivals[rival] = work.rivals[index, rival]
        for part in (FORECAST, LOW, HIGH):
            probe.given[part] = out[part, index]
        if memory.field_probes.shape[1]:
            for item in range(SEAT_INPUTS):
                given = work.field_inputs[index, 1 + item]
                memory.field_probes[row, place, item] = to_bfloat16(given) if series.seating[0] else 0
        start, before = start + end, end


@kernel
def judge_probes(memory: SeriesArrays, row: int, ends: Array, totals: Array, work: Struct) -> None:
    """Learn from the probes whose places the next ones will take."""
    series, start, before, horizon = memory.series[row], 0, 0, ends[-1]
    tick = series.history.ticks
    for number, end in enumerate(ends):
        place, steps = start + tick % end, end - before
        probe, band = memory.probes[row, place], memory.bands[row, number]
        along, start, before = position(probe.step, before, end), start + end, end
        due, probe.due = probe.due, 0
        actual = memory.actuals[row, due % horizon] if due and tick - due < horizon else math.nan
        if math.isnan(actual):
            continue
        change, error = actual - probe.origin, abs(actual - probe.given[FORECAST])
        _calibrate(band.calibration, probe, actual, along, phase_of(series, due), work)
        mixture.judge(band.mixture, probe.rivals, change, end)
        if series.levels.count - end >= WARM_UP:
            _count(totals, probe, actual, steps / horizon)
        if series.burst.ticks:
            continue
        probe.features[INPUTS] = change
        if add_sample(band.regression, probe.features, work.regression):
            solve(band.regression, end, work.regression)
        if series.seating[0]:
            sample, field_band = work.sample, memory.field_bands[row, number]
            for item in range(SEAT_INPUTS):
                sample[1 + item] = from_bfloat16(memory.field_probes[row, place, item])
            sample[0], sample[INPUTS] = probe.rivals[mixture.OWN], change - probe.rivals[mixture.OWN]
            _add_future(series, memory.covariates[row], due, sample)
            told = abs(sample[INPUTS] - dot(field_band.regression.weights, sample, 0))
            field_band.gain += ((error - told) / (band.mixture.scale + told + TINY) - field_band.gain) / _GAIN_MEMORY
            if add_sample(field_band.regression, sample, work.regression):
                solve(field_band.regression, end, work.regression)
                fit_first(PAST_INPUTS, field_band.past_weights, work.regression)


@inlined
def _calibrate(calibration: Struct, probe: Struct, actual: float, along: float, phase: int, work: Struct) -> None:
    miss = (actual - probe.given[FORECAST]) / probe.unit
    for end in range(2):
        sign, missed = (-1, actual < probe.given[LOW]) if end == LOWER else (1, actual > probe.given[HIGH])
        would_miss = sign * miss > work.normal_reach * quick_reach(calibration, probe.step, phase, end)
        observe_end(calibration, along, end, would_miss - work.tail, missed - work.tail)
    observe_error(calibration, abs(miss), probe.step, phase)


@inlined
def _add_future(series: Struct, covariates: Array, due: int, sample: Array) -> None:
    for seat in range(SEATS):
        field, sample[PAST_INPUTS + seat] = series.seating[seat] - 1, 0
        if field >= 0 and series.history.ticks - due < LAGS:
            value = value_at(covariates[field], due)
            sample[PAST_INPUTS + seat] = as_input(covariates[field], value, series.levels.usual_change)


@inlined
def _count(totals: Array, probe: Struct, actual: float, weight: float) -> None:
    change = actual - probe.origin
    for row in range(2):
        for column in range(totals.shape[1]):
            totals[row, column] *= 1 - row * weight / _RECENT
        totals[row, layout.COUNT] += weight
        totals[row, layout.ERROR] += weight * abs(actual - probe.given[FORECAST])
        totals[row, layout.NAIVE_ERROR] += weight * abs(change)
        totals[row, layout.SEASONAL_ERROR] += weight * abs(change - probe.rivals[mixture.SHORT_NAIVE])
        totals[row, layout.COVERED] += weight * (probe.given[LOW] <= actual <= probe.given[HIGH])
