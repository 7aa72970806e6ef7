"""What is an anomaly, and what is not."""

import numpy as np
import pytest
from river import datasets
from sklearn.metrics import roc_auc_score

from stream_isdr import AnomalyDetector
from tests.anomaly.streams import alerts, detect, during, every, noise


def test_each_spike_alerts_even_if_smaller_than_the_last():
    values = noise(6000)
    values[[1500, 2500, 3500, 4500]] = 12, 9, -9, 8
    assert list(alerts(detect(values))) == [1500, 2500, 3500, 4500]


def test_a_spike_inside_the_range():
    values = 10 * np.sin(np.arange(3000) / 8) + 0.3 * noise(3000)
    values[2000] *= -0.3
    assert alerts(detect(values)) == {2000: "spike"}


@pytest.mark.parametrize("size", [3, -8, 1e6])
def test_a_level_shift_alerts_once_and_becomes_normal(size):
    values = noise(12000)
    values[2000:] += size
    values[11000] += 10
    results = detect(values)
    assert 2000 <= min(alerts(results)) < 2020
    assert len([row for row in alerts(results) if row < 2500]) == 1
    assert results["anomaly_score"][2700:3200].mean() < 0.35
    assert results["anomaly"][11000]


@pytest.mark.parametrize(("before", "after"), [(7, 5), (50, 30), (400, 200)])
def test_a_changed_rhythm(before, after):
    periods = np.where(np.arange(5000) < 4000, before, after)
    found = alerts(detect(np.sin(2 * np.pi * np.cumsum(1 / periods)) + 0.1 * noise(5000)))
    assert len(found) == 1
    assert 4000 <= min(found) < 4000 + max(before, 50)


@pytest.mark.parametrize("period", [20, 50, 100])
def test_a_sine_that_stops_is_an_anomaly_and_a_stuck_sensor(period):
    detector = AnomalyDetector()
    detector.learn_many({"v": np.sin(2 * np.pi * np.arange(10 * period) / period)})
    assert detector.stuck() == []
    assert detector.detect_many({"v": np.zeros(100)})["anomaly"].sum() == 1
    assert detector.stuck() == [(None, "v")]
    detector.learn_one({"v": 0.1})
    assert detector.stuck() == []


def test_each_flat_line_alerts_and_does_not_hide_a_spike():
    values = noise(5000)
    values[2000:2100] = values[3000:] = 0
    values[4500] = 50
    found = alerts(detect(values))
    assert [row // 100 for row in found if row <= 4500] == [20, 30, 45]
    assert found[min(found)] == "flat line"


def test_a_constant_is_neither_odd_nor_stuck_until_it_moves():
    detector = AnomalyDetector()
    assert not detector.detect_many({"v": np.zeros(5000)})["anomaly_score"][100:].any()
    assert detector.stuck() == []
    assert detector.detect_one({"v": 1e-9}).anomaly


@pytest.mark.parametrize(
    "values",
    [
        (np.random.default_rng(0).random(5000) < 0.02) * 1.0,
        (np.arange(5000) % 701 % 433 == 150) * 1.0,
        (20 + np.sin(np.arange(5000) / 40) + noise(5000) / 9).round(),
    ],
    ids=["rare errors", "very rare errors", "a coarse sensor"],
)
def test_single_steps_of_a_coarse_series_are_usual(values):
    assert not alerts(detect(values, every(60, 5000)))


def test_an_angle_may_pass_through_north_but_not_turn_about():
    wind = (340 + np.arange(3000) / 80 + 4 * noise(3000) + 180 * during(2500, 3000, 3000)) % 360
    assert list(alerts(detect(wind, fields={"v": {"type": "periodic", "period": 360}}), after=0)) == [2500]


def test_a_beat_that_is_skipped():
    values = 10.0 * (np.arange(4000) % 40 < 3) * ~during(3000, 3010, 4000) + 0.2 * noise(4000)
    found = alerts(detect(values))
    assert list(found.values()) == ["changed rhythm"] and 3000 <= min(found) < 3030


@pytest.mark.parametrize("timed", [False, True])
def test_noise_alerts_less_than_once_in_ten_thousand(timed):
    times = every(300, 21_000) if timed else None
    assert sum(len(alerts(detect(noise(21_000, seed), times))) for seed in range(10)) < 10 * 2


def test_a_new_fleet_does_not_start_with_a_storm_of_alerts():
    columns = {"sensor": np.tile(np.arange(300), 500), "v": noise(150_000)}
    assert detect(columns, key="sensor")["anomaly"].sum() < 30


def test_nor_does_a_fleet_of_noisy_cycles():
    steps, sensors = np.divmod(np.arange(150_000), 300)
    columns = {"sensor": sensors, "v": np.sin(steps / 10 + sensors) + noise(150_000)}
    assert detect(columns, key="sensor")["anomaly"].sum() < 60


def test_a_slow_drift_is_not_an_incident_each_time_it_sets_a_record():
    assert len(alerts(detect(np.arange(20_000) / 300 + noise(20_000)))) <= 2


@pytest.mark.parametrize("row", [0, 50, 150, 1200])
@pytest.mark.parametrize("wild", [-127, 1e12, 1.7e308])
def test_one_wild_value_does_not_blind_it(row, wild):
    values = noise(4000)
    values[row], values[3000] = wild, 10
    assert detect(values)["anomaly"][3000]


def test_a_sensor_that_was_off_in_warm_up_is_recalibrated():
    values = np.concatenate([np.zeros(300), 230 + 0.01 * noise(12_000)])
    values[11_000] += 0.1
    results = detect(values)
    assert results["anomaly"][11_000]
    assert not np.isnan(results["anomaly_score"][100:]).any()


@pytest.mark.parametrize(("sensitivity", "found"), [(0.5, [2000]), (1, [2000, 4000]), (1.4, [2000, 4000, 6000])])
def test_a_higher_sensitivity_finds_smaller_spikes(sensitivity, found):
    values = noise(7000)
    values[[2000, 4000, 6000]] = 20, 8, 5
    assert [row for row in alerts(detect(values, sensitivity=sensitivity)) if row % 2000 == 0] == found


def test_it_ranks_the_shuttle_anomalies_above_half_space_trees():
    records, labels = zip(*datasets.Shuttle(), strict=True)
    scores = AnomalyDetector().detect_many(records)["anomaly_score"]
    assert roc_auc_score(labels, np.nan_to_num(scores)) > 0.97


def test_a_sensor_that_loses_its_noise():
    found = alerts(detect(noise(2000) * np.where(during(1500, 2000), 0.01, 1)))
    assert list(found.values()) == ["change in noise"] and 1500 < min(found) < 1600


def test_a_fault_in_the_warm_up_does_not_hide_the_next():
    values = noise(2000) - 40 * (during(90, 110) | during(200, 220) | during(1000, 1020))
    assert detect(values)["anomaly"][1000]
