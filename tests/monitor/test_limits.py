"""Each limit is passed by a running pipeline, and shows as an event, a metric and on the page."""

import subprocess
import time
from contextlib import suppress
from html import escape

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_isdr.contracts import Reject, SourceStatus
from stream_isdr.errors import IsdrError
from stream_isdr.monitor.host import Host
from tests.conftest import ISDR
from tests.monitor.running import RANGE


@pytest.fixture
def cross(caplog):
    def cross(run, limit, healthy, unhealthy, *words):
        """Drive the run past a limit and back."""
        for _ in range(12):
            healthy()
        assert limit not in run.warned and run.metric("limit_crossed", limit=limit) == 0

        run.until(lambda: limit in run.warned, unhealthy)
        finding = run.warned[limit]
        assert all(word in str(finding) for word in words), finding
        assert run.metric("limit_crossed", limit=limit) == 1
        assert escape(finding.subject or finding.problem) in run.get().text and "Healthy" not in run.get().text
        assert str(finding) in caplog.messages

        unhealthy()
        run.until(lambda: limit not in run.warned, healthy)
        assert run.metric("limit_crossed", limit=limit) == 0 and ">cleared<" in run.get().text
        events = [(event["state"], event["subject"]) for event in run.events() if event["limit"] == limit]
        assert events == [("crossed", finding.subject or None), ("cleared", finding.subject or None)]

    return cross


def values(run, low=0, high=100, count=300):
    return lambda: run.send({"t": run.random.uniform(low, high, count)})


@pytest.mark.parametrize(
    ("limit", "field", "healthy", "unhealthy", "words"),
    [
        ("beyond_range", RANGE, (0, 100), (300, 400), "beyond its range of 0 to 100"),
        ("beyond_range", RANGE | {"clip": True}, (0, 100), (0, 120), "are clipped"),
        ("too_coarse", RANGE, (0, 100), (50, 50.2), "too coarse"),
        ("too_fine", {"type": "scalar", "resolution": 0.5}, (0, 100), (0, 1e5), "too fine"),
    ],
)
def test_a_calibration_goes_stale(start, cross, limit, field, healthy, unhealthy, words):
    run = start(fields={"t": field})
    cross(run, limit, values(run, *healthy), values(run, *unhealthy), words, 'input = "t"')


def test_a_field_goes_missing(start, cross):
    run = start(fields={"t": RANGE})
    cross(run, "missing", values(run), lambda: run.send({"t": ["broken"] * 300}), "t is missing", "up from 0%")


def test_records_are_rejected(start, cross):
    run = start(fields={"t": RANGE})
    rejects = [Reject({"row": 0}, b"{", "cut short")] * 100
    cross(run, "rejects", values(run), lambda: run.send({"t": np.arange(100)}, rejects=rejects), "are rejected")


@pytest.mark.filterwarnings("ignore:the record is")
@pytest.mark.parametrize(("size", "limit"), [(2000, None), (2001, "width_budget"), (8000, "width_limit")])
def test_the_width_passes_the_accelerators_limits(start, size, limit):
    run = start(fields={"t": RANGE | {"size": size}})
    values(run)()
    assert list(run.warned) == [limit] * bool(limit)
    assert [run.metric(f"width_{name}bits") for name in ("", "budget_", "limit_")] == [size, 2000, 8000]
    assert f"Accelerator: {run.pipeline.config.hardware.status(size)}" in run.get().text
    assert [event["limit"] for event in run.events()] == [limit] * bool(limit)


def test_new_fields_are_priced_but_those_left_out_on_purpose_are_not(start):
    run = start(fields={"t": RANGE | {"size": 900}})
    run.send({"t": [1], "unit": ["C"]})
    assert not run.warned
    run.send({"t": [1], "unit": ["C"], "wind": [2], "rain": [3]})
    assert "wind, rain; append them under [fields], which takes about 2,700 bits in all (over budget)" in str(
        run.warned["new_fields"]
    )
    assert (run.metric("new_fields"), run.metric("new_fields_bits")) == (2, 1800) and "wind, rain" in run.get().text
    assert [event["limit"] for event in run.events()] == ["new_fields"]


@pytest.mark.parametrize("end", ["source", "sink"])
def test_the_source_or_a_sink_has_a_problem(start, cross, end):
    run = start(fields={"t": RANGE})

    def report(problem):
        (run.source.reported if end == "source" else run.pipeline.sink).problem = problem
        run.send()
        assert (run.get("/healthz").status, run.metric("healthy")) == ((503, 0) if problem else (200, 1))

    cross(run, end, lambda: report(None), lambda: report("no broker answers"), "no broker answers")


def test_a_blocked_loop_is_unhealthy(start):
    run = start(fields={"t": RANGE})
    run.now += 60
    assert (run.get("/healthz").status, run.metric("healthy")) == (503, 0)
    assert "Unhealthy: the pipeline has been blocked for 60 s" in run.get().text
    run.send()
    assert run.get("/healthz").text == "ok\n"


@pytest.mark.parametrize(("limit", "words"), [("lag", "add workers"), ("cpu", "container's 1e-05 CPU cores")])
def test_the_run_falls_behind(start, cross, machine, limit, words):
    machine({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "1 100000"})
    run = start(fields={"t": RANGE})

    def step(lag):
        run.source.reported = SourceStatus(lag=lag)
        values(run)()
        assert run.snapshot.lag == lag

    cross(run, limit, lambda: step(3), lambda: step(run.source.reported.lag + 1000), words)


def test_a_backlog_that_shrinks_raises_no_warning(start):
    run = start(fields={"t": RANGE})
    for left in range(60, 0, -1):
        run.source.reported = SourceStatus(lag=left * 10_000)
        values(run)()
    assert run.metric("lag_records") == 10_000 and run.events() == []


def test_work_waits_too_long_to_be_saved(start, cross, tmp_path):
    run = start(fields={"t": RANGE}, state=str(tmp_path / "state"), checkpoint_seconds=300)
    run.send({"t": [1]})
    run.pipeline.ledger.commit(final=True)
    for _ in range(2):
        run.send(seconds=1000)
    assert run.metric("checkpoint_age_seconds") == 0  # there has been nothing to save

    def saved():
        run.pipeline.ledger.commit(final=True)
        run.send(seconds=50)

    cross(run, "checkpoint", saved, lambda: run.send({"t": [1]}, seconds=50), "has waited")


def test_keys_near_their_cap(start, cross):
    run = start(task="detect", key="id", keys={"limit": 100, "idle_records": 200})

    def keys(count):
        run.send({"id": [f"s{number % count}" for number in range(200)], "t": run.random.normal(size=200)})
        assert run.snapshot.keys == pytest.approx(min(count, 100), abs=1)

    cross(run, "keys", lambda: keys(10), lambda: keys(150), "100 of at most 100 keys", "keys.limit")
    assert run.snapshot.counts["evictions"] >= 90


def test_forecast_keys_are_judged_by_the_limit_that_memory_sets(start, monkeypatch):
    monkeypatch.setattr("stream_isdr.pipeline.tasks.forecast.series._USUAL_BYTES", 1 << 20)
    run = start(task="forecast", target="t", key="id", calibration={"records": 1})
    run.send({"id": [f"s{number}" for number in range(30)] * 2, "t": np.arange(60)})
    run.send()
    assert "15 of at most 15 keys" in run.warned["keys"].problem and run.metric("keys_limit_ratio") == 1


def test_the_time_until_the_key_cap_follows_the_growth(start):
    run = start(task="detect", key="id", keys={"limit": 1000})
    for number in range(100):
        run.send({"id": [f"s{number}"], "t": [1.5]}, seconds=2)
    assert run.metric("time_left_seconds", until="keys") == 1800 and "limit on keys is 30 min away" in run.get().text


def test_a_sensor_goes_silent(start, cross):
    run = start(fields={"t": RANGE}, key="id")

    def report(*keys):
        once = f"visitor {run.now}"
        hourly = ["hourly"] * (run.now % 600 == 0)
        names = [*keys, once, *hourly]
        run.send({"id": names, "t": run.random.uniform(0, 100, len(names))}, seconds=30)

    cross(run, "silent", lambda: report("pump", "fan"), lambda: report("fan"), "pump has stopped reporting")


def test_a_device_that_is_alone_in_its_partition_is_found_silent(start):
    run = start(task="detect", key="id", time="at")
    for minute in range(30):
        for partition, key in enumerate(["fan", "pump"][: 2 if minute < 15 else 1]):
            run.send({"id": [key], "at": [1.8e9 + 60 * minute], "t": [minute]}, seconds=30, partition=partition)
    assert run.metric("silent_sensors") == 1 and run.metric("open_incidents") == 0
    assert [(event["limit"], event["subject"]) for event in run.events()] == [("silent", "pump")]


def test_an_outage_of_the_source_is_not_blamed_on_its_sensors(start):
    run = start(fields={"t": RANGE}, key="id")
    for _ in range(10):
        run.send({"id": ["pump"], "t": [1]})
    run.source.reported = SourceStatus(problem="down")
    run.send(seconds=1000)
    run.source.reported = SourceStatus()
    run.send()
    assert run.metric("silent_sensors") == 0


def test_a_sensor_gets_stuck(start, cross):
    run = start(fields={"t": RANGE, "mode": RANGE}, key="id")

    def report(stuck):
        readings = run.random.uniform(0, 100, 40)
        readings[::2] = 42 if stuck else readings[::2]
        run.send({"id": ["pump", "fan"] * 20, "t": readings, "mode": [1] * 40})

    cross(run, "stuck", lambda: report(False), lambda: report(True), "pump/t has stopped changing")


@pytest.mark.parametrize("task", ["encode", "detect"])
def test_a_sensor_that_stands_still_is_stuck_unless_it_is_switched_off(start, task):
    run = start(task=task)
    for _ in range(8):
        run.send(dict.fromkeys(["jammed", "off"], run.random.normal(50, 1, 100)))
    assert run.metric("stuck_sensors") == 0
    for _ in range(3):
        run.send({"jammed": np.full(100, 50.0), "off": np.zeros(100)})
    assert run.warned["stuck"].subject == "jammed" and run.metric("stuck_sensors") == 1
    run.finish()
    assert "  stuck: jammed" in run.monitor.summary


def test_a_feed_stops(start, cross):
    run = start(fields={"t": RANGE})
    cross(run, "quiet", values(run), run.send, "no record has arrived for")


def test_a_feed_that_always_pauses_is_not_called_quiet_for_long(start):
    run = start(fields={"t": RANGE})
    values(run, count=500)()
    for minute in range(60):
        run.send({"t": [1]} if minute % 10 == 9 else None, seconds=60)
        assert ("Nothing has arrived" in run.get().text) == (minute < 19 and minute != 9)


def test_lag_that_is_unknown_is_not_shown_as_zero(start, caplog):
    run = start(fields={"t": RANGE})
    run.source.partitioned = True
    run.send({"t": [1]}, seconds=10)
    assert run.metric("lag_records") is None and "<span>Lag</span><b>unknown</b>" in run.get().text
    assert "lag unknown" in caplog.text


@pytest.mark.filterwarnings("ignore:the record is")
def test_the_remedy_for_a_stale_range_states_its_cost_and_ends_the_warning(start, tmp_path):
    fields, state = {"t": RANGE | {"size": 1200}}, str(tmp_path / "state")
    run = start(fields=fields, state=state)
    run.until(lambda: run.warned, values(run, 300, 400))
    assert "takes 1,200 more bits, 2,400 in all (over budget)" in run.warned["beyond_range"].remedy
    run.finish()
    run = start(fields=fields | {"t_2": {"type": "scalar", "input": "t", "size": 1200}}, state=state)
    for _ in range(10):
        values(run, 300, 400)()
    assert list(run.warned) == ["width_budget"] and "over budget, by 400 bits" in run.get().text


@pytest.mark.parametrize("own", [{}, {"model": "linear_model.LinearRegression"}], ids=["built-in", "river"])
def test_a_learner_is_not_told_to_mend_what_it_mends_itself(start, own):
    run = start(task="learn", target="y", learn=own)
    for step in range(12):
        readings = run.random.uniform(0, 100, 300) + 1000 * (step > 2)
        run.send({"t": readings, "y": readings * 2, **({"late": readings} if step > 2 else {})})
    assert list(run.warned) == ["new_fields", "beyond_range"] * bool(own)
    assert any(event["state"] == "noticed" for event in run.events()) != bool(own)


@pytest.fixture
def container(machine):
    """Sets the container's limit, and what other processes use of it, in multiples of this process's memory."""

    def resize(limit, others=0):
        own = Host(None).memory()
        files = {"memory.max": int(own * limit), "memory.current": int(own * (1 + others))}
        machine({"proc/self/cgroup": "0::/", **{f"sys/fs/cgroup/{name}": value for name, value in files.items()}})

    resize(3)
    return resize


@pytest.mark.parametrize(("limit", "tight"), [("memory", (1.18,)), ("memory_shared", (3, 1.99))])
def test_memory_runs_short_but_not_enough_to_stop(start, cross, container, limit, tight):
    run = start(fields={"t": RANGE})

    def step(*room):
        container(*room)
        values(run)()

    cross(run, limit, lambda: step(3), lambda: step(*tight), "of memory")


def test_near_the_memory_limit_the_run_saves_its_state_and_stops(start, container, tmp_path):
    settings = {"fields": {"t": RANGE}, "state": str(tmp_path / "state"), "checkpoint_seconds": 1000}
    run = start(**settings)
    values(run)()
    container(1.05)
    with pytest.raises(
        IsdrError, match=r"stopped before running out of memory, with its state saved: .* by the container's limit"
    ):
        values(run)()
    container(3)
    again = start(**settings)
    assert again.pipeline.partitions.held[0].counts["out"] == 600
    assert [event["limit"] for event in again.events()] == ["memory"]


def test_wide_records_of_many_keys_stop_below_the_limit(tmp_path):
    random = np.random.default_rng(0)
    columns = {f"x{number}": random.integers(99, size=10_000, dtype="i1") for number in range(100)}
    pq.write_table(pa.table(columns | {"id": [f"s{number}" for number in range(10_000)]}), tmp_path / "in.parquet")
    limit = ("--set", "monitor.memory_limit_mib=700")
    command = [*ISDR, "detect", "in.parquet", "--key", "id", "-o", "out.jsonl", *limit]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        peak = 0
        with suppress(psutil.NoSuchProcess):
            while process.poll() is None:
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
                time.sleep(0.01)
        assert "stopped before running out of memory" in process.stderr.read()
    assert process.returncode == 1 and 350 < peak >> 20 < 700
