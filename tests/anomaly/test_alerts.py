"""When an incident opens, gets worse and ends; and how its records are scored and explained."""

import numpy as np
import pytest
from river import anomaly

from stream_isdr import AnomalyDetector
from stream_isdr.anomaly.findings import ESCALATED, OPENED, RESOLVED
from tests.anomaly.streams import alerts, detect, during, noise


def events(values, **settings):
    verdicts = AnomalyDetector(**settings).judge(values if isinstance(values, dict) else {"v": values}).verdicts
    return {int(row): int(verdicts["event"][row]) for row in np.flatnonzero(verdicts["event"])}


@pytest.mark.parametrize("size", [12, 1e3, 1e9])
def test_a_spike_is_soon_over_and_does_not_hide_its_twin(size):
    found = events(noise(2000) + size * (during(1000, 1001) | during(1100, 1101)))
    assert list(found.values()) == [OPENED, RESOLVED] * 2
    assert list(found)[::2] == [1000, 1100] and list(found)[1] < 1060


@pytest.mark.parametrize(
    "fault",
    [
        10 * during(1000, 1001) + 300 * during(1010, 2000),
        10 * during(1000, 2000) + 300 * during(1010, 2000),
        25 * during(1000, 2000) + 25 * during(1010, 2000),
        15 * during(1000, 1010) - 15 * during(1010, 2000),
    ],
    ids=["after a blip", "on top of a shift", "twice as far", "the other way"],
)
def test_a_worse_fault_is_a_new_alert_at_once(fault):
    assert list(events(noise(2000) + fault).items())[:2] == [(1000, OPENED), (1010, ESCALATED)]


def test_a_fault_that_keeps_growing_keeps_escalating():
    found = events(noise(1400) + np.clip(np.arange(1400) - 1000, 0, None) / 2)
    assert 2 <= list(found.values()).count(ESCALATED) <= 5


def test_each_field_that_fails_later_is_a_new_alert():
    results = detect(
        {name: noise(2000, row) + 15 * during(row, 2000) for name, row in {"a": 1000, "b": 1050, "c": 1100}.items()}
    )
    assert {row: results["anomaly_fields"][row][0] for row in alerts(results)} == {1000: "a", 1050: "b", 1100: "c"}


def test_fields_that_jump_together_make_one_alert_that_names_them():
    columns = {name: noise(3000, seed) for seed, name in enumerate("abcd")}
    columns["c"][2000], columns["a"][2000], columns["d"][2003] = 40, 15, 15
    results = detect(columns)
    assert list(alerts(results)) == [2000]
    assert results["anomaly_fields"][2000] == ["c", "a"]
    assert results["anomaly_score"][2000] > 0.75 >= results["anomaly_score"][2003] > 0.5


def test_scores_and_severity_grow_with_the_departure_and_stay_up():
    shifts = [AnomalyDetector().judge({"v": noise(2000) + size * during(1000, 1300)}) for size in (10, 30, 1000)]
    for measured in ([each.verdicts["score"][row] for each in shifts] for row in (1000, 1250)):
        assert 0.5 < measured[0] < measured[1] < measured[2]
    assert 1 < shifts[0].reading(1000).severity < shifts[1].reading(1000).severity < shifts[2].reading(1000).severity
    assert all(each.verdicts["score"][1000:1300].min() > 0.5 > each.verdicts["score"][1400:].max() for each in shifts)


def test_every_judged_value_has_an_expectation_and_a_band():
    wave = 50 + 10 * np.sin(np.arange(3000) / 20)
    readings = AnomalyDetector().judge({"v": wave + 0.2 * noise(3000) + 5 * during(2500, 2501, 3000)}).readings
    assert np.isnan(readings["expected"][:100]).all() and np.isfinite(readings["expected"][100:]).all()
    usual, spike = readings[1000:2500], readings[2500]
    assert ((usual["low"] < usual["value"]) & (usual["value"] < usual["high"])).all()
    assert spike["value"] > spike["high"] > spike["expected"] == pytest.approx(wave[2500], abs=1)


def test_one_step_of_a_sensor_is_mild():
    def last_score(before, after):
        return detect(np.array([before] * 1000 + [after]))["anomaly_score"][-1]

    assert last_score(21.5, 21.6) < 0.5 and last_score(-18.0, -3.0) > 0.75 and last_score(0, 1) > 0.75


@pytest.mark.parametrize("size", [1.5, 2.5, 4, 20])
def test_a_filter_that_teaches_no_alert_recovers(size):
    model, flagged = anomaly.ThresholdFilter(AnomalyDetector(), 0.75), []
    for value in noise(2000) + size * during(1200, 1220):
        flagged.append(model.classify(model.score_one({"v": value})))
        model.learn_one({"v": value})
    assert sum(flagged[1220:]) < 20


@pytest.mark.parametrize(
    ("rules", "found"),
    [
        ({"v": {"direction": "up"}}, [2000]),
        ({"*": {"direction": "down"}}, [1000]),
        ({"*": {"direction": "down", "sensitivity": 0.01}, "v": {"direction": "up"}}, []),
        ({"other": {"sensitivity": 0.01}}, [1000, 2000]),
    ],
)
def test_rules_give_a_field_a_direction_and_a_sensitivity(rules, found):
    values = noise(3000) - 20 * during(1000, 1050, 3000) + 20 * during(2000, 2050, 3000)
    assert list(alerts(detect(values, rules=rules))) == found


def test_a_sensor_that_freezes_during_an_incident_is_a_new_alert():
    values = noise(2000) + 15 * during(1000, 2000)
    values[1100:] = values[1100]
    found = alerts(detect(values))
    assert [row // 50 for row in found] == [20, 22] and found[max(found)] == "flat line"
