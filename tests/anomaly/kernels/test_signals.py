"""Each signal's kernel against a plain NumPy version of what it computes."""

import numpy as np
import pytest
from numba import njit
from scipy.signal import lfilter

from stream_isdr.anomaly.kernels import (
    buckets,
    categories,
    counters,
    drifts,
    flats,
    hours,
    ranges,
    routines,
    shapes,
    shifts,
    spikes,
    thresholds,
)
from stream_isdr.anomaly.kernels.signals import BLOCK, RANGE, SIGNALS, WARM_UP
from tests.anomaly.streams import noise


def run(step, kind, values, *extra):
    """`step(state, value, count, *extra)` of each value, and the state afterwards."""
    state, compiled = np.zeros(1, kind).view(np.recarray), njit(step, error_model="numpy")
    return np.array([compiled(state[0], value, count, *extra) for count, value in enumerate(values, 1)]), state[0]


def moving_mean(values, memory):
    head = np.cumsum(values[:memory]) / np.arange(1, memory + 1)
    tail, _ = lfilter([1 / memory], [1, 1 / memory - 1], values[memory:], zi=[head[-1] * (1 - 1 / memory)])
    return np.r_[head, tail]


def test_a_threshold_is_a_margin_above_the_weighted_peaks_of_its_blocks():
    values = noise(20 * BLOCK)
    _, state = run(
        lambda own, value, _: thresholds.compare(own, value, 0.0, 1, (2.0, 3.0)), thresholds.THRESHOLD, values
    )
    peaks, weights = np.abs(values).reshape(-1, BLOCK).max(axis=1), np.arange(1, 21)
    mean = np.average(peaks, weights=weights)
    deviation = np.sqrt(np.average((peaks - mean) ** 2, weights=weights))
    assert state["height"] == pytest.approx((2 * mean + 3 * deviation) * (1 + 2 / 20**2), rel=1e-4)


def test_buckets_are_even_near_the_centre_and_logarithmic_beyond():
    distances = np.array([0, 0.5, -1.75, 2, 4, -8, 12, 2.0**40])
    found, _ = run(
        lambda _, value, __: (buckets.bucket_of(value), buckets.distance_of(buckets.bucket_of(value))),
        buckets.CALIBRATION,
        distances,
    )
    places = np.sign(distances) * np.interp(np.abs(distances), np.r_[0, 2.0 ** np.arange(1, 41)], np.r_[0, 2:42])
    np.testing.assert_array_equal(found[:, 0] - found[0, 0], places * buckets.PER_SCALE)
    np.testing.assert_array_equal(found[:, 1], distances)


def test_the_forecast_nears_that_of_least_squares():
    values = lfilter([1], [1, -0.9, 0.4], noise(6000)) / 10

    def step(own, value, count):
        expected = spikes.forecast(own)
        spikes.observe_spikes(own, value, count, 0.0, 9)
        return expected

    found, _ = run(step, spikes.SPIKES, values)
    lags = np.lib.stride_tricks.sliding_window_view(values[:-1], spikes.LAGS)
    best = lags @ np.linalg.lstsq(lags, values[spikes.LAGS :])[0]
    assert np.std((found - values)[3000:]) < 1.05 * np.std((best - values[spikes.LAGS :])[3000:])


def test_a_shift_is_a_fast_mean_against_a_slow_one():
    def step(own, value, _):
        shifts.observe_level(own.level, value, 10.0)
        return shifts.observe_noise(own.noise, value, 10.0, True), own.level.ratio

    values = 20 + noise(600)
    found, _ = run(step, np.dtype([("level", shifts.LEVEL), ("noise", shifts.MEANS)]), values)
    fast, slow = moving_mean(values, shifts.FAST), moving_mean(values, shifts.SLOW)
    plain = np.column_stack([np.maximum(slow / fast, 1) * (fast - slow), fast - slow]) / 10
    np.testing.assert_allclose(found[BLOCK:], plain[BLOCK:], atol=1e-12)


def test_a_range_is_left_by_what_passes_all_earlier_values():
    def step(own, value, _, ratios):
        ratios[RANGE] = ratios[RANGE + 1] = 0
        ranges.observe_ranges(own, value, 1e3, False, ratios)
        return ratios[RANGE], ratios[RANGE + 1]

    values = noise(500)
    found, _ = run(step, ranges.RANGES, values, np.zeros(SIGNALS))
    for track, series in enumerate((values, moving_mean(values, ranges.SMOOTHING))):
        inside = series[1:].clip(np.minimum.accumulate(series)[:-1], np.maximum.accumulate(series)[:-1])
        np.testing.assert_allclose(found[20:, track], (series[1:] - inside)[19:] / 1e3, atol=1e-12)


def test_a_flat_line_is_a_run_against_twice_the_longest_before_it():
    lengths = np.array([3, 12, 1, 20, 5, 30])
    runs = np.concatenate([np.arange(1, length + 1) for length in lengths])
    found, _ = run(
        lambda own, is_equal, _: flats.observe_flats(own, is_equal, False, False),
        flats.FLATS,
        np.r_[True, runs[1:] > 1],
    )
    tolerated = np.repeat(np.maximum(2 * np.r_[0, np.maximum.accumulate(lengths)[:-1]], 16), lengths)
    np.testing.assert_allclose(found[3:], (runs * (runs > 1) / tolerated)[3:])


def test_each_hour_of_the_last_week_is_kept():
    values = np.random.default_rng(0).integers(1000, 2000, 7 * 24 * 6 + 1)

    def step(own, bucket, count):
        return hours.record_hour(own, bucket, (count - 1) * 10 % (7 * 24 * 60), 1.0, False)

    _, state = run(step, hours.WEEK, values)
    by_hour = values[:-1].reshape(7, 24, 6).transpose(1, 0, 2)
    np.testing.assert_array_equal(state["hours"]["low"], by_hour.min(axis=2))
    np.testing.assert_array_equal(state["hours"]["high"], by_hour.max(axis=2))
    np.testing.assert_allclose(state["mean"], by_hour.mean(axis=2), atol=0.5)


def test_a_shape_is_as_far_as_the_nearest_lag():
    values, lags = noise(700), np.zeros((shapes.LAG_ROWS, shapes.FEW_LAGS), np.float32)
    found, _ = run(
        lambda _, value, count, lags: shapes.nearest_stretches(lags, value, count), shapes.SHAPES, values, lags
    )
    gaps = np.array([values - np.roll(values, lag) for lag in range(shapes.NEAREST_LAG, shapes.FEW_LAGS - 2)])
    before = np.roll(gaps, 1, axis=1)
    for view, parts in enumerate((gaps - shapes.STEP_SHARE * before, (gaps + before) / 2)):
        rate = 1 / shapes.WINDOWS[view]
        plain = np.sqrt(lfilter([rate], [1, rate - 1], parts**2).min(axis=0))
        np.testing.assert_allclose(found[500:, view], plain[500:], rtol=1e-4)


def test_drift_is_the_last_day_against_a_longer_mean_whatever_the_daily_cycle():
    day, values = 48, noise(48 * 30)
    cycle = 10 * np.sin(2 * np.pi * np.arange(len(values)) / day)
    _, state = run(lambda own, value, _: drifts.observe_drift(own, value, 48.0, 10.0), drifts.DRIFTS, values + cycle)
    daily = np.convolve(values, np.ones(day) / day, "valid")[:: day // drifts.STRETCHES]
    drift = daily - moving_mean(daily, drifts.SLOW)
    assert state["variance"] == pytest.approx(np.mean(drift**2), rel=1e-3)
    assert state["ratio"] == pytest.approx(drift[-1] / 10 / 4.5 / (1 + (80 / len(daily)) ** 2), rel=1e-3)


def test_a_counter_gives_its_differences_and_passes_over_a_reset():
    totals = np.array([10.0, 21, 33, 46, 3, 17, 32, 48])
    found, _ = run(lambda own, total, _: counters.observe_counter(own, total, np.nan, False), counters.COUNTER, totals)
    assert found.tolist() == [10, 11, 12, 13, 13, 13, 15, 16]


def test_a_shortfall_is_how_far_an_hour_stays_below_the_least_of_its_daily_peaks():
    days = np.random.default_rng(0).integers(1000, 1050, (8, 24, 6))
    days[:7, 3, 2] += 900
    values = days.ravel()[: (7 * 24 + 4) * 6]

    def step(own, bucket, count):
        minute = (count - 1) * 10 % (7 * 24 * 60)
        hours.record_hour(own, bucket, minute, 100.0, False)
        return routines.shortfall_of(own, minute // 1440, minute // 60 % 24, minute % 60, 10.0, 100.0)

    found, _ = run(step, hours.WEEK, values)
    least = days[:7, 3].max(axis=1).min()
    assert found[-1].tolist() == [days[7, 2:4].max() - least, least]
    assert np.flatnonzero(found[:, 0]).tolist() == [len(values) - 2, len(values) - 1]


def test_a_category_is_unusual_if_it_is_the_first_newcomer_for_long():
    codes = np.repeat([1, 2, 3, 1, 4, 2, 5], [150, 20, 30, 200, 60, 50, 5])
    found, _ = run(lambda own, code, _: categories.observe_category(own, code)[0], categories.CATEGORIES, codes)
    firsts = np.unique(codes, return_index=True)[1]
    assert np.flatnonzero(found).tolist() == firsts[1:][np.diff(firsts) > WARM_UP].tolist()
