"""Incidents from their first event to their last."""

import pytest

from stream_isdr import ConfigError
from stream_isdr.contracts import Batch
from stream_isdr.pipeline.intake import find_keys_and_times
from stream_isdr.pipeline.tasks.detect import DetectTask
from stream_isdr.state.format import dumps, loads
from stream_isdr.table import Table
from tests.incidents.plant import START, config, readings, run, step_of, with_heat, without

LIMIT = {"detect.rules.heat.above": 90}


def outline(events):
    return [(event.state, event.key, step_of(event)) for event in events]


def task_with(settings=()):
    return DetectTask(config(dict(settings)), None, {})


def feed(task, records):
    batch = Batch(Table.from_records(list(records)), {})
    find_keys_and_times(batch, task.config, task.config.time)
    task.process(batch)
    return [event for _, event in task.events]


def saved(task):
    return loads(dumps(task.state()))


def test_an_anomaly_says_what_was_seen_and_expected_and_when_it_ends():
    (opened, resolved), task = run(with_heat(readings(900), 2, 700, 701, 75.5))
    assert opened[:6] == ("pump-2/heat/2802", "opened", "pump-2", "2027-01-01T11:40:00Z", "heat", 75.5)
    assert 60 < opened.low < opened.expected < opened.high < 64
    assert opened.severity > 3 and opened.reason and opened.fields == ["heat"]
    assert (resolved.incident, resolved.state, resolved.severity) == (opened.incident, "resolved", opened.severity)
    assert 700 < step_of(resolved) < 800 and resolved.low < resolved.value < resolved.high
    assert task.open_incidents() == []


def test_a_disaster_during_a_mild_incident_escalates_it():
    events, _ = run(with_heat(with_heat(readings(1100), 2, 700, 703, 65), 2, 703, 704, 500))
    assert [event.state for event in events] == ["opened", "escalated", "resolved"]
    assert len({event.incident for event in events}) == 1
    assert events[1].value == 500 and events[2].severity == events[1].severity > 10 * events[0].severity


def test_a_fault_in_another_field_is_an_incident_of_its_own():
    records = [
        each | {"flow": other["heat"]} for each, other in zip(readings(900), readings(range(3001, 3901)), strict=True)
    ]
    records[4 * 700]["heat"], records[4 * 703]["flow"] = 70, 5
    events, _ = run(records)
    assert [(event.state, event.field) for event in events] == [
        (state, field) for state in ("opened", "resolved") for field in ("heat", "flow")
    ]


def test_a_new_category_is_given_as_text():
    records = [each | {"mode": "RUN"} for each in readings(700)]
    records[-1]["mode"] = "TRIP"
    (event,), _ = run(records)
    assert (event.field, event.value, event.low) == ("mode", "TRIP", None)


def test_a_limit_holds_from_the_first_record_and_hovering_is_one_incident():
    heats = [91, 89, 90.5, None, "n/a", 89, 91, 200, *[90] * 12]
    events, _ = run([each | {"heat": heat} for each, heat in zip(readings(20, 1), heats, strict=True)], LIMIT)
    assert outline(events) == [("opened", "pump-0", 0), ("escalated", "pump-0", 7), ("resolved", "pump-0", 17)]
    assert [event.value for event in events] == [91, 200, 90]
    assert (events[0].reason, events[0].expected) == ("above its limit of 90", None)


def test_a_limit_and_the_detector_that_agree_make_one_incident_which_lasts_as_long_as_the_breach():
    (opened, *_, resolved), _ = run(with_heat(readings(3800, 2), 1, 700, 3000, 95), LIMIT)
    assert (step_of(opened), opened.reason, opened.value) == (700, "above its limit of 90", 95)
    assert opened.low < 61 < opened.high and step_of(resolved) >= 3009 and resolved.incident == opened.incident


def test_a_breach_escalates_an_open_anomaly():
    events, _ = run(with_heat(with_heat(readings(720), 2, 700, 702, 89), 2, 702, 703, 90.1), LIMIT)
    assert [(event.state, "limit" in event.reason) for event in events[:2]] == [("opened", False), ("escalated", True)]


def test_a_worse_fault_within_the_limit_is_not_called_a_breach():
    records = with_heat(with_heat(readings(720), 2, 700, 701, 66), 2, 703, 704, -500)
    opened, escalated = run(records, {"detect.rules.heat.above": 65})[0][:2]
    assert opened.reason == "above its limit of 65"
    assert escalated.value == -500 and escalated.reason.endswith(", after passing its limit")


def test_which_fields_a_limit_holds_for():
    record = {"time": START, "pump": "7", "motor": {"heat": 95}, "oil": -1, "spare": 95, "tank": 95, "fan": -999}
    rules = {"*": {"above": 90, "below": 0}, "motor": {"heat": {"above": 100}}, "Tank": {"above": 1}}
    fields = {"fields.fan": {"type": "scalar", "missing": [-999]}, "calibration.infer": True}
    events, _ = run([record], {"detect.rules": rules, "calibration.ignore": ["spare", "tank"], **fields})
    assert [(event.field, event.reason) for event in events] == [
        ("oil", "below its limit of 0"),
        ("tank", "above its limit of 1"),
    ]


def test_a_limit_on_a_counter_is_about_its_value_and_not_its_rate():
    records = [each | {"litres": 1000 * step + step % 7} for step, each in enumerate(readings(400, 1))]
    (event,), _ = run(records, {"detect.rules.litres.above": 398_500})
    assert (event.value, event.expected) == (399_000, None)


def test_direction_and_sensitivity_reach_the_detector():
    records = with_heat(with_heat(readings(900), 1, 700, 701, 50), 2, 700, 701, 70)
    assert {event.key for event in run(records, {"detect.rules.heat.direction": "up"})[0]} == {"pump-2"}
    assert run(records, {"detect.rules.h*.sensitivity": 0.01})[0] == []


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"heat": {"abve": 1}}, r"detect\.rules\.heat\.abve: unknown setting; did you mean 'above'"),
        ({"heat": {"above": 1, "below": 2}}, "no greater than"),
        ({"heat": {"above": float("nan")}}, "expected numbers"),
        ({"heat": {"direction": "left"}}, "'up', 'down'"),
        ({"above": 90}, "expected a field's name"),
    ],
)
def test_a_wrong_rule_is_refused(rule, message):
    with pytest.raises(ConfigError, match=message):
        DetectTask.check(config({"detect.rules": rule}))


def test_a_rule_for_no_field_is_named(caplog):
    run(readings(5), {"detect.rules.haet.above": 90, **LIMIT})
    assert "detect.rules.haet: no field" in caplog.text and "rules.heat" not in caplog.text


def test_a_silent_device_is_remembered_across_restarts(tmp_path):
    settings = {"state": str(tmp_path / "state")}
    assert run(without(readings(50), 1, 48), settings)[0] == []
    (opened,), _ = run(without(readings(range(50, 90)), 1, 0), settings)
    assert opened[2:] == ("pump-1", "2027-01-01T00:52:00Z", None, None, None, None, None, "silent", 1, [])
    events, task = run(without(readings(range(90, 95)), 1, 0), settings)
    assert (events, task.open_incidents(), task.opened_at(opened.incident)) == ([], [opened], START + 52 * 60)
    assert run(readings(range(95, 99)), settings)[0] == [opened._replace(state="resolved", time="2027-01-01T01:35:00Z")]


def test_silence_can_be_turned_off():
    assert run(without(readings(90), 1, 48), {"detect.silent_seconds": float("inf")})[0] == []


def test_the_incidents_of_a_forgotten_key_end():
    records = without(with_heat(readings(90), 1, 20, 30, 95), 1, 30)
    events, task = run(records, {"keys.idle_records": 100, **LIMIT})
    assert [(event.state, event.field) for event in events] == [
        (state, field) for state in ("opened", "resolved") for field in ("heat", None)
    ]
    assert task.open_incidents() == []


def eventful():
    records = with_heat(with_heat(readings(800, 6), 0, 30, 45, 95), 2, 600, 603, 70)
    return without(without(with_heat(records, 2, 603, 606, 300), 3, 200, 260), 4, 700)


@pytest.mark.parametrize("settings", [LIMIT, {"keys.limit": 5, **LIMIT}, {"keys.idle_records": 150, **LIMIT}])
def test_batching_and_restarts_change_no_event(settings):
    records, task, events = eventful(), task_with(settings), []
    for start in range(0, len(records), 97):
        events += feed(task, records[start : start + 97])
        state, task = saved(task), task_with(settings)
        task.restore(state)
    whole = task_with(settings)
    assert events == feed(whole, records) != []
    assert dumps(task.state()["incidents"]) == dumps(whole.state()["incidents"])


def test_state_from_before_incidents_were_kept_goes_on():
    old, task = task_with(), task_with()
    feed(old, readings(50))
    task.restore({"detector": old.state()["detector"], "counts": {"scored": 0, "alerts": 0}})
    assert [event.key for event in feed(task, without(readings(range(50, 90)), 1, 70))] == ["pump-1"]


def split(records, partitions):
    return [[each for each in records if int(each["pump"][5:]) % partitions == part] for part in range(partitions)]


@pytest.mark.parametrize(("before", "after"), [(1, 1), (1, 4), (3, 1), (3, 2)])
def test_starting_from_history_tells_each_incident_once_whatever_the_partitions(before, after):
    history = without(with_heat(readings(300, 12), 5, 295, 300, 95), 6, 250)
    live = without(with_heat(readings(range(2000, 2100), 12), 3, 2001, 2002, 80), 7, 2002)
    olds = [task_with(LIMIT) for _ in range(before)]
    earlier = [event for old, part in zip(olds, split(history, before), strict=True) for event in feed(old, part)]
    events, still_open = [], []
    for part in split(live, after):
        task = task_with(LIMIT)
        task.start_from([saved(old) for old in olds], shared=after > 1)
        assert len(task.open_incidents()) == (0 if after > 1 else 2)
        state, task = saved(task), task_with(LIMIT)
        task.restore(state)
        events += feed(task, part)
        still_open += task.open_incidents()
    assert sorted(event.key for event in events if event.state == "opened") == ["pump-3", "pump-7"]
    assert {event.incident for event in earlier} <= {event.incident for event in events if event.state == "resolved"}
    assert [(event.key, event.reason) for event in still_open] == [("pump-7", "silent")]


def test_a_device_that_died_at_the_switch_to_live_is_found():
    old, task = task_with(), task_with()
    feed(old, readings(50))
    task.start_from([saved(old)], shared=False)
    assert [event.key for event in feed(task, without(readings(range(5000, 5020)), 1, 0))] == ["pump-1"]


def test_keyless_partitions_that_fail_at_once_have_incidents_of_their_own():
    ids = []
    for partition in range(3):
        task = task_with(LIMIT)
        task.process(Batch(Table({"heat": [95.0]}), {}, partition=partition))
        ids += [event.incident for event in task.incidents]
    assert ids == ["heat/0", "partition-1/heat/0", "partition-2/heat/0"]
