"""The forecaster's calls, and its promises about state."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks, datasets, evaluate, metrics, time_series

from stream_isdr import ConfigError, DataError, Forecaster, StateError
from stream_isdr.forecast.kernels.layout import WARM_UP
from stream_isdr.forecast.pool import bytes_per_series
from stream_isdr.series.columns import plain_columns
from stream_isdr.state.format import dumps, loads
from tests.forecast.streams import fleet, hours, noise, weekly

RECORDS = [record for record in fleet() if record["pump"] == "a"]
VALUES = [record.pop("load") for record in RECORDS]


def test_single_and_batch_calls_agree_exactly():
    batch, single = Forecaster(), Forecaster()
    forecasts = np.array(batch.forecast_many(VALUES, pd.DataFrame(RECORDS)))
    assert np.isnan(forecasts[:, : WARM_UP - 1]).all()
    for row, (value, record) in enumerate(zip(VALUES, RECORDS, strict=True)):
        single.learn_one(value, record)
        if row > WARM_UP:
            assert np.array_equal(single.forecast_interval(), forecasts[:, row]), row
    assert dumps(single.state()) == dumps(batch.state())


def test_later_records_change_no_earlier_forecast():
    forecasts = np.array(Forecaster().forecast_many(VALUES, RECORDS))
    later = [record | {"heat": 1e5, "new": 1, "mode": "off"} for record in RECORDS[150:]]
    changed = np.array(Forecaster().forecast_many([*VALUES[:150], *noise(len(later))], RECORDS[:150] + later))
    np.testing.assert_array_equal(changed[:, :150], forecasts[:, :150])
    assert (changed[:, 151:] != forecasts[:, 151:]).mean() > 0.9


def test_state_is_a_copy_from_which_the_forecaster_continues_exactly():
    first, second = Forecaster(), Forecaster()
    first.learn_many(VALUES[:202], RECORDS[:202])
    state, pickled = first.state(), pickle.dumps(first)
    expected = first.forecast_many(VALUES[202:], RECORDS[202:])
    second.restore(loads(dumps(state)))
    for forecaster in (second, pickle.loads(pickled)):
        assert np.array_equal(forecaster.forecast_many(VALUES[202:], RECORDS[202:]), expected)
    with pytest.raises(StateError, match="saved with 24, not 3"):
        Forecaster(3).restore(state)
    state["pool"]["version"] += 1
    with pytest.raises(StateError, match="upgrade"):
        second.restore(state)


def test_threads_share_a_forecaster():
    forecaster, alone, values = Forecaster(), Forecaster(), weekly(600)
    possible = {(0.0,) * 24}
    for value in values:
        alone.learn_one(value)
        possible.add(tuple(alone.forecast()))
    with ThreadPoolExecutor(3) as pool:
        learned = pool.submit(lambda: [forecaster.learn_one(value) for value in values])
        assert set(pool.map(lambda _: tuple(forecaster.forecast()), range(600))) <= possible
        learned.result()
    assert dumps(forecaster.state()) == dumps(alone.state())


def test_it_is_a_river_forecaster():
    checks.check_estimator(Forecaster())
    months = list(datasets.AirlinePassengers())
    peer = time_series.SNARIMAX(p=12, d=1, q=12, m=12, sd=1)
    ours, theirs = (
        evaluate.evaluate(data, model, metrics.MAE(), horizon=12).get()
        for model, data in ((Forecaster(12), months), (peer, [(None, y) for _, y in months]))
    )
    assert np.mean(ours) < np.mean(theirs)


def test_other_horizons_and_later_starts_can_be_asked_for():
    values, times, forecaster = weekly(3100), hours(3100), Forecaster(12)
    forecaster.learn_many(values[:3000], {"time": times[:3000]})
    assert forecaster.forecast(5) == forecaster.forecast()[:5]
    assert abs(forecaster.forecast(48) - values[3000:3048]).mean() < 2
    assert forecaster.forecast(4, {"time": times[3003:3007]}) == forecaster.forecast()[3:7]


def test_before_any_value():
    assert Forecaster(2).forecast() == [0, 0]
    assert np.isnan(Forecaster(2).forecast_interval()).all()
    assert Forecaster(2).forecast_many([]).forecast.shape == (0, 2)


@pytest.mark.parametrize(
    "settings", [{"horizon": 0}, {"horizon": 1001}, {"coverage": 90}, {"zone": "Mars"}, {"ignore": "x"}, {"time": 1}]
)
def test_wrong_settings_are_refused_by_name(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        Forecaster(**settings)


def test_fields_must_match_the_values():
    with pytest.raises(DataError, match="x: expected 2 records, got 1"):
        Forecaster().learn_many([1, 2], [{"a": 1}])
    with pytest.raises(DataError, match="xs: expected 24 records, got 1"):
        Forecaster().forecast(xs=[{"a": 1}])


ODD = st.sampled_from([0.0, 1.0, -1.0, 1e-300, 1e-25, 1e12, -1e24, 1e24, 1e300, np.inf, np.nan])
STRETCH = st.tuples(st.integers(1, 120), ODD, ODD, ODD, st.sampled_from([0, 1e-3, 60, 3600, -3600, 1e9, 1e300, np.nan]))


@given(st.lists(STRETCH, max_size=8), st.sampled_from([1, 5, 70]))
def test_no_input_breaks_a_forecaster(stretches, horizon):
    forecaster, now = Forecaster(horizon, time="time"), 1.7e9
    forecaster.learn_many(noise(WARM_UP))
    with np.errstate(all="ignore"):
        for count, level, spread, field, pace in [*stretches, (50, 5, 1, 1, 60)]:
            times = now + pace * np.arange(1, count + 1)
            values, fields = level + spread * noise(count), {"time": times, "x": field * noise(count, 1)}
            middle, lower, upper = forecasts = forecaster.forecast_many(values, fields)
            assert np.isfinite(forecasts).all() and (lower <= middle).all() and (middle <= upper).all()
            now = times[-1] if abs(times[-1]) < 1e11 else now
    assert all(
        np.isfinite(column).all()
        for part, array in forecaster._pool.memory._asdict().items()
        for name, column in plain_columns(array, part)
        if name not in ("actuals", "series.clock.time")
    )


def test_ten_thousand_series_leave_room_in_a_gigabyte():
    assert 10_000 * bytes_per_series(24, 0) < 0.49e9 and 10_000 * bytes_per_series(24, 6) < 0.68e9
