"""`isdr forecast`."""

import json
from pathlib import Path

import numpy as np
import pytest

from stream_isdr import Config, ConfigError, Forecaster, Pipeline, StateError
from stream_isdr.pipeline.memory import MemorySink, MemorySource
from stream_isdr.state.format import dumps, loads
from tests.forecast.streams import coverage, error, fleet, weekly

PARTS = ("forecast", "lower", "upper")
RECORDS = fleet()


def run(records, batch_size=333, **settings):
    sink, config = MemorySink(), Config.from_dict({"task": "forecast", "target": "load"} | settings)
    pipeline = Pipeline(config, MemorySource(records, batch_size), sink)
    pipeline.run()
    return sink.rows, pipeline.partitions.held[0].task


def table(rows, horizon=24):
    return np.array([[row[part] or [None] * horizon for row in rows] for part in PARTS], float)


def test_the_command_forecasts_each_key_as_the_library_does(isdr, tmp_path):
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    rows = isdr("forecast", "in.jsonl", "--target", "load", "--key", "pump", "--horizon", 6).rows
    assert [rows[0][part] for part in PARTS] == [None] * 3
    for key in "abc":
        own = [record for record in RECORDS if record["pump"] == key]
        expected = Forecaster(6, ignore=["pump", "load"]).forecast_many([record["load"] for record in own], own)
        np.testing.assert_array_equal(table([row for row in rows if row["key"] == key], 6), expected)


@pytest.mark.parametrize("keys", [{}, {"limit": 2}, {"idle_records": 6}])
def test_resumed_and_unbroken_runs_agree_exactly(tmp_path, keys):
    rows, task = run(RECORDS, key="pump", keys=keys)
    parts = [run(RECORDS[:end], 7, key="pump", keys=keys, state=str(tmp_path)) for end in (100, 590, len(RECORDS))]
    np.testing.assert_array_equal(table([row for part, _ in parts for row in part]), table(rows))
    assert dumps(parts[-1][1].state()) == dumps(task.state())


def test_series_are_saved_and_loaded_without_a_copy_and_never_shared():
    _, task = run(RECORDS, key="pump")
    views, loaded = task.state(), loads(dumps(task.state()))
    adopter, copier = (type(task)(task.config, None, {}) for _ in range(2))
    adopter.restore(loaded)
    copier.restore(views)
    largest = [each.state()["series"]["pool"]["arrays"][0] for each in (task, adopter, copier)]
    assert np.shares_memory(largest[0], views["series"]["pool"]["arrays"][0])
    assert np.shares_memory(largest[1], loaded["series"]["pool"]["arrays"][0])
    assert not np.shares_memory(largest[2], largest[0])
    task._series.pool.make_room(1000, 0)  # must not free what the views refer to
    assert dumps(views) == dumps(copier.state())


def test_a_key_inherits_nothing_from_the_one_that_it_evicts():
    first, second = ([record for record in RECORDS if record["pump"] == key] for key in "ab")
    rows, _ = run([*first, {"pump": "x"}, *second], key="pump", keys={"limit": 2, "idle_records": 1})
    np.testing.assert_array_equal(table(rows[len(first) + 1 :]), table(run(second, key="pump")[0]))


def test_the_keys_that_fit_are_forecast_and_the_rest_are_counted():
    rows, task = run([{"pump": f"p{row % 5}", "load": row} for row in range(200)], key="pump", keys={"limit": 4})
    assert np.isnan(table(rows[-5:])[0, :, 0]).sum() == 1
    assert task.status().counts["records of keys beyond keys.limit"] > 30


def test_a_run_starts_from_all_partitions_of_another():
    rows, unbroken = run(RECORDS, key="pump")
    history = [record for record in RECORDS[:900] if record["pump"] != "c"], RECORDS[:900]
    _, task = run(RECORDS[:1], key="pump")
    fresh = type(task)(task.config, None, {})
    only_c = [{"noise": None} | record for record in history[1] if record["pump"] == "c"]
    only_c[0]["noise"] = 1.0  # so that this partition numbers its inputs differently
    fresh.start_from([run(records, key="pump")[1].state() for records in (history[0], only_c)], False)
    for key, forecaster in fresh.export().items():
        later = [record for record in RECORDS[900:] if record["pump"] == key]
        forecaster.learn_many([record["load"] for record in later], later)
        assert forecaster.forecast() == pytest.approx(unbroken.export()[key].forecast(), rel=1e-4)
        assert forecaster.forecast() == pytest.approx(
            [row for row in rows if row["key"] == key][-1]["forecast"], rel=1e-4
        )


def test_the_status_compares_with_the_naive_rule():
    values = weekly(3000)
    rows, task = run([{"load": value} for value in values.tolist()] + [{"load": "broken"}])
    status, forecasts = task.status(), Forecaster().forecast_many(values)
    steps = range(1, 25)
    assert status.counts == {"forecasts": len(rows) - 11, "missing values": 1}
    assert status.scores["mae"] == pytest.approx(np.mean([error(forecasts, values, n, 11) for n in steps]), rel=0.05)
    assert status.scores["coverage"] == pytest.approx(
        np.mean([coverage(forecasts, values, n, 11) for n in steps]), abs=0.01
    )
    assert status.baseline == "the value a season before"
    assert status.baselines["recent_mae"] == pytest.approx(abs(values[24:] - values[:-24]).mean(), rel=0.1)


def test_declared_markers_and_fields_are_heeded():
    values = weekly(300).tolist()
    marked = [{"load": -1 if hour % 9 == 8 else value, "other": hour % 5} for hour, value in enumerate(values)]
    rows, _ = run(marked, fields={"load": {"type": "scalar", "missing": [-1]}}, calibration={"ignore": ["other"]})
    plain = Forecaster().forecast_many([None if record["load"] == -1 else record["load"] for record in marked])
    np.testing.assert_array_equal(table(rows), plain)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": None}, "name the field to forecast"),
        ({"target": "lod"}, "did you mean 'load'"),
        ({"target": "mode"}, "holds no numbers"),
        ({"key": "load"}, "cannot also be the key"),
        ({"forecast": {"horizon": 1001}}, "forecast.horizon"),
        ({"forecast": {"coverage": 90}}, "forecast.coverage"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        run(RECORDS, **settings)


def test_state_of_another_horizon_is_refused(tmp_path):
    run(RECORDS[:50], key="pump", state=str(tmp_path))
    with pytest.raises(StateError, match="saved with 24, not 3"):
        run(RECORDS, key="pump", state=str(tmp_path), forecast={"horizon": 3})


def test_state_of_the_first_version_opens():
    forecaster = Forecaster(3)
    state = loads((Path(__file__).parents[2] / "released/forecast_1/forecaster.isdr").read_bytes())
    forecaster.restore(state)
    assert dumps(forecaster.state()) == dumps(state)  # or the layout has changed, and needs a migration
    assert forecaster.forecast() == pytest.approx([10, 12, 15], abs=0.1)
