"""Fields together: what they imply of each other, and the machine's state."""

import numpy as np
import pytest

from stream_isdr import AnomalyDetector
from tests.anomaly.streams import alerts, detect, during, every, noise, pump, spells

COUNT, FAULT = 288 * 32, 288 * 28
DUTIES = {"steady": 1.0, "on and off": np.maximum(spells(COUNT), during(FAULT - 50, FAULT + 200, COUNT))}
CREEP = np.clip(np.arange(COUNT) - FAULT, 0, None) / 288


@pytest.fixture(params=DUTIES.values(), ids=DUTIES)
def on(request):
    return request.param


def first_alert(columns):
    results = detect(columns)
    row = min(alerts(results, after=288 * 14), default=None)
    return row and (row, results["anomaly_fields"][row][0], results["anomaly_reason"][row])


def test_a_healthy_pump_raises_nothing(on):
    assert first_alert(pump(COUNT, on)) is None


def test_a_slow_leak_shows_against_the_flow(on):
    columns = pump(COUNT, on)
    columns["pressure"] -= on * 0.5 * CREEP
    row, field, reason = first_alert(columns)
    assert FAULT < row < FAULT + 200 and (field, reason) == ("pressure", "out of line with other fields")


def test_a_small_step_in_a_field_that_only_says_whether_the_machine_runs(on):
    shaking = on * (3 + 0.1 * noise(COUNT, 9) + 0.5 * (CREEP > 0))
    row, field, _ = first_alert(pump(COUNT, on) | {"shaking": shaking})
    assert FAULT < row < FAULT + 30 and field == "shaking"


def test_heat_that_creeps_up_over_days(on):
    columns = pump(COUNT, on)
    columns["heat"] += 3 * CREEP
    row, field, _ = first_alert(columns)
    assert FAULT < row < FAULT + 3 * 288 and field == "heat"


def test_the_expected_value_is_what_the_others_imply_for_as_long_as_the_fault_lasts():
    columns, rows = pump(3000), range(2005, 2300)
    healthy = columns["pressure"].copy()
    columns["pressure"] -= 0.5 * during(2000, 2300, 3000)
    findings = AnomalyDetector().judge(columns)
    expected = [findings.reading_of(row, "pressure").expected for row in rows]
    assert np.abs(expected - healthy[rows]).max() < 0.25
    assert findings.verdicts["score"][rows].min() > 0.5 > findings.verdicts["score"][2400:].max()


def test_dropouts_and_a_late_field_do_not_upset_the_relations():
    columns = pump(5000)
    columns["heat"][:1500] = columns["flow"][::37] = np.nan
    columns["pressure"] -= 0.3 * during(4000, 5000, 5000)
    found = alerts(detect(columns), after=1000)
    assert 4000 <= min(found) < 4020


def test_a_mode_explains_its_level_and_a_level_of_another_mode_is_wrong():
    mode = spells(6000, 3) * ~during(4900, 5200, 6000)
    power = 10 + 40 * mode + 40 * during(5000, 5100, 6000) + noise(6000)
    results = detect({"mode": np.array(["idle", "low", "high"])[mode], "power": power}, every(60, 6000))
    assert list(alerts(results, after=1500)) == [5000]


def test_off_is_not_stuck_but_a_frozen_sensor_is():
    switched_off, frozen = AnomalyDetector(), AnomalyDetector()
    columns = pump(1500, 1.0 * ~during(1000, 1500, 1500))
    results = switched_off.detect_many(columns | {"heat": columns["heat"].round(-1)})
    assert switched_off.stuck() == [] and "flat line" not in alerts(results).values()
    columns = pump(1500)
    columns["heat"][1000:] = columns["heat"][1000]
    frozen.learn_many(columns)
    assert frozen.stuck() == [(None, "heat")]


def test_false_alerts_do_not_add_up_with_the_fields():
    columns = {f"f{number}": noise(4000, number) for number in range(50)}
    columns["f33"][3000] = 12
    results = detect(columns, every(60, 4000))
    assert list(alerts(results, after=0)) == [3000] and results["anomaly_fields"][3000] == ["f33"]


def test_a_lone_field_that_is_switched_has_a_running_level():
    on = np.maximum(spells(4000, mean=40), during(2980, 3060, 4000))
    found = alerts(detect(on * (900 - 400 * during(3000, 3060, 4000) + 20 * noise(4000)), every(60, 4000)), after=2000)
    assert list(found.values()) == ["level shift"] and 3000 <= min(found) < 3010


def test_a_machine_that_always_pauses_and_no_longer_does():
    on = np.maximum(spells(4000, mean=8), during(3000, 4000, 4000))
    found = alerts(detect(on * (900 + 20 * noise(4000)), every(60, 4000)))
    assert list(found.values()) == ["missed its routine"] and 3000 < min(found) < 3200


def test_many_fields_that_all_shift_a_little_raise_no_alert_each():
    columns = {f"f{number}": noise(3000, number) + 1.3 * during(2500, 2600, 3000) for number in range(12)}
    found = alerts(detect(columns, every(60, 3000)))
    assert len(found) <= 2 and 2500 <= min(found) < 2540
