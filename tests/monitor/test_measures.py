import itertools

import numpy as np
import pytest
from river import datasets

from stream_isdr.encoders.registry import BUILT_IN
from stream_isdr.monitor.events import StandingWarnings
from stream_isdr.monitor.host import Host
from stream_isdr.monitor.memory import MemoryNeed
from stream_isdr.monitor.sensors import LiveSilence, named
from stream_isdr.monitor.snapshot import LimitWarning, SensorNames
from stream_isdr.monitor.trends import Throttle
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.pipeline.memory import MemorySource
from stream_isdr.state.format import dumps
from stream_isdr.table import Table
from tests.monitor.running import RANGE, Discard

MIB = 1 << 20


def test_an_ordinary_stream_raises_no_warning(start):
    run = start(key="id")
    for step in range(120):
        clock = step * 500 + np.arange(500)
        columns = {
            "id": [f"s{number}" for number in run.random.integers(40, size=500)],
            "normal": run.random.normal(size=500),
            "skewed": run.random.lognormal(0, 1.5, 500),
            "rhythm": np.sin(clock / 3000) + run.random.normal(0, 0.3, 500),
            "day_and_night": run.random.uniform(0, 0.01 if step % 12 > 7 else 100, 500),
            "sparse": np.where(run.random.random(500) < 0.9, np.nan, run.random.random(500)),
            "flag": run.random.random(500) < 0.02,
            "constant": np.full(500, 7.0),
            "state": run.random.choice(["on", "off"], 500).tolist(),
        }
        run.send(columns, seconds=10)
    assert "Healthy" in run.get().text and run.events() == []


def test_real_measurements_raise_no_warning(start):
    run, table = start(), Table.from_records([record for record, _ in datasets.ImageSegments()])
    for rows in np.array_split(np.arange(len(table)), 30):
        part = table.take(rows)
        run.send({name: part[name] for name in part.names}, seconds=30)
    assert len(run.snapshot.encoding.fields) == 18 and run.events() == []


def test_field_health_is_that_of_recent_records(start):
    run = start(fields={"t": RANGE | {"missing": [-127]}})
    for _ in range(20):
        run.send({"t": run.random.uniform(0, 100, 2000)}, seconds=60)
    for _ in range(5):
        run.send({"t": np.r_[run.random.uniform(75, 125, 1800), [-127] * 200]}, seconds=60)
    metric = run.metric
    assert metric("field_missing_ratio", field="t") == pytest.approx(0.1, abs=0.01)
    assert metric("field_beyond_range_ratio", field="t") == pytest.approx(0.5, abs=0.03)
    assert metric("field_drift_ranges", field="t") == pytest.approx(0.5, abs=0.05)
    assert metric("field_buckets_per_bit", field="t") == pytest.approx(0.47, abs=0.02)
    assert 0.35 < metric("field_bit_usage_ratio", field="t") < 0.55
    assert (metric("field_missing_total", field="t"), metric("field_buckets_added", field="t")) == (1000, 120)
    assert metric("field_false_match_ratio", field="t") < 1e-6


@pytest.mark.filterwarnings("error")
def test_extreme_values_are_measured(start):
    run = start(fields={"t": RANGE, "u": {"type": "scalar", "resolution": 1e-300}})
    for _ in range(5):
        run.send(dict.fromkeys("tu", [1.7e308, -1.7e308, 5e-324, np.inf, None, 1.7e308] * 100))
    assert run.metric("field_beyond_range_total", field="t") == 1500 and run.get().status == 200


@pytest.mark.filterwarnings("ignore:the record is")
def test_every_kind_of_encoder_is_measured_and_its_state_left_alone(start):
    fields = {kind: {"type": kind, "input": "x"} for kind in ("scalar", "log", "quantile", "delta", "mixed")}
    fields |= {kind: {"type": kind, "input": "word"} for kind in ("category", "one_hot", "frequency")}
    fields |= {
        "label": {"type": "label", "input": "word", "grow": True},
        "ordinal": {"type": "ordinal", "input": "word", "categories": ["a", "b"]},
        "periodic": {"type": "periodic", "input": "x", "period": 24},
        "datetime": {"type": "datetime", "input": "at"},
        "geo": {"type": "geo", "radius_metres": 500, "latitude": "x", "longitude": "x"},
        "cross": {"type": "cross", "inputs": ["x", "word"]},
    }
    assert set(fields) == {kind.type for kind in BUILT_IN}
    run, sent = start(fields=fields), []
    for step in range(8):
        x, words = run.random.uniform(1, 80, 500), run.random.choice(["a", "b", "c"], 500).tolist()
        sent.append(
            Table({"x": np.r_[x[1:], np.nan], "word": words, "at": 1.7e9 + 600 * (step * 500 + np.arange(500))})
        )
        run.send({name: sent[-1][name] for name in sent[-1].names}, seconds=30)
    health = {field.name: field for field in run.snapshot.encoding.fields}
    assert [name for name, field in health.items() if not field.bit_usage] == ["delta", "frequency", "label"]
    assert health["geo"].missing == health["log"].missing == 8 and health["log"].buckets_per_bit > 0.5
    assert list(run.warned) == ["width_budget"] and run.get().status == 200

    unwatched = Pipeline(run.pipeline.config, MemorySource(Table.concatenate(sent).records()), Discard())
    unwatched.run()
    assert dumps(run.pipeline.partitions.state(0)) == dumps(unwatched.partitions.state(0))


def test_counters_neither_fall_nor_jump_when_partitions_come_and_go(start):
    run = start(fields={"t": RANGE}, checkpoint_seconds=1000)
    columns, seen = {"t": [1, None, 500]}, []

    def note():
        metric = run.metric
        names = ("field_missing_total", "field_beyond_range_total")
        seen.append((metric("records_total", outcome="out"), *(metric(name, field="t") for name in names)))

    for partition in (0, 0, 1):
        run.send(columns, partition=partition)
    note()
    partitions = run.pipeline.partitions
    state = partitions.state(0)
    partitions.drop(0)  # and with it six records that were not committed
    run.send()
    note()
    partitions.restore(0, state)
    run.send(columns, replay=True)
    note()
    for _ in range(3):
        run.send(columns)
    note()
    assert seen == [(9, 3, 3), (9, 3, 3), (9, 3, 3), (12, 6, 6)]


def test_no_metric_has_a_label_for_a_key(start):
    run = start(task="detect", key="id")
    run.send({"id": [f"sensor-{number}" for number in range(500)], "t": np.arange(500) / 7})
    assert run.metric("keys") == 500 and "sensor-" not in run.get("/metrics").text


def test_a_measurement_that_hovers_at_a_limit_gives_one_event():
    warnings, past = StandingWarnings(), LimitWarning("lag", "", "behind", "hurry")
    near = past._replace(crossed=False)
    steps = [[near], [past], [near], [], [past], *[[near]] * 30, *[[]] * 30, [near]]
    events = [(now, event.state) for now, found in enumerate(steps) for event in warnings.update(found, now)]
    assert events == [(1, "crossed"), (44, "cleared")]


def test_many_sensors_at_once_take_few_lines_and_keep_their_names(start, caplog):
    run = start(fields={"t": RANGE}, key="id")
    for _ in range(8):
        run.send({"id": [f"s{number}" for number in range(300)], "t": np.arange(300) / 3})
    run.send(seconds=100)
    assert run.metric("silent_sensors") == 300 and "and 250 more" in run.get().text
    assert sum("stopped reporting" in line for line in caplog.messages) == 3
    assert named([f"n{number}" for number in range(99)] + ["old"], SensorNames(2, ("gone", "old"))).shown[0] == "old"


def test_more_keys_than_the_cap_are_not_taken_for_silent():
    silence = LiveSilence(limit=100, least_seconds=1)
    for now in range(40):
        silence.hear([f"{now}-{number}" for number in range(200 * (now > 10))])
        silence.hear(["regular"])
        assert silence.sweep(seconds=1) == []


@pytest.mark.parametrize("regular", [False, True], ids=["irregular", "regular, and then mostly passed over"])
def test_only_the_sensor_that_stops_is_called_silent(regular):
    random, silence, found = np.random.default_rng(0), LiveSilence(limit=1000, least_seconds=60), set()
    keys = np.array([f"s{number}" for number in range(1000)])
    for step in range(1500):
        reporting = (np.arange(1000) + step) % 5 == 0 if regular else random.random(1000) < 0.1
        reporting[7] &= step < 500
        heard = reporting & (random.random(1000) < 0.2) if regular and step > 100 else reporting
        silence.hear(keys[heard].tolist())
        found.update(silence.sweep(seconds=30, heard_share=heard.sum() / reporting.sum()))
    assert found == {"s7"}


def test_silence_is_found_when_most_batches_are_passed_over(start, monkeypatch):
    run, spent = start(fields={"t": RANGE}, key="id"), itertools.count(step=0.012)
    monkeypatch.setattr("time.thread_time", lambda: next(spent))  # so each hearing is followed by a pause of 3 s

    def report(*keys):
        run.send({"id": [str(run.random.choice(keys))] * 2, "t": run.random.uniform(0, 100, 2)}, seconds=1)

    for _ in range(400):
        report("pump", "fan")
    run.until(lambda: run.warned, lambda: report("fan"), most=2000)
    assert [event["subject"] for event in run.events()] == ["pump"]


def test_costly_work_is_done_less_often(monkeypatch):
    now, spent = [0], [0.0]
    monkeypatch.setattr("time.thread_time", lambda: spent[0])
    pace = Throttle(lambda: now[0])
    for now[0] in range(10_000):
        if now[0] >= pace.due_at:
            with pace:
                spent[0] += 0.05 if now[0] else 60  # the first turn compiles something
    assert (spent[0] - 60) / now[0] == pytest.approx(0.0015, rel=0.1)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/pods/one",
            {
                "pods/one/memory.max": "max",
                "pods/one/cpu.max": "max 100000",
                "pods/memory.max": 512 * MIB,
                "pods/memory.current": 500 * MIB,
                "pods/memory.stat": f"anon 1\nactive_file {100 * MIB}\ninactive_file {200 * MIB}",
                "pods/cpu.max": "50000 100000",
            },
        ),
        (
            "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/",
            {
                "memory/memory.limit_in_bytes": 512 * MIB,
                "memory/memory.usage_in_bytes": 500 * MIB,
                "memory/memory.stat": f"active_file 1\ntotal_active_file {100 * MIB}\ntotal_inactive_file {200 * MIB}",
                "cpu,cpuacct/cpu.cfs_quota_us": 50000,
                "cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
        ),
    ],
    ids=["v2", "v1"],
)
def test_a_containers_limits_are_found_and_its_page_cache_is_free(machine, groups, files):
    assert Host(None).read().memory_limited_by == "the machine's memory"
    machine({"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": content for name, content in files.items()})
    found = Host(4096).read()
    assert (found.memory_limit, found.memory_available, found.cpu_limit) == (512 * MIB, 312 * MIB, 0.5)
    assert Host(100).read().memory_limited_by == "monitor.memory_limit_mib"


def test_room_is_kept_for_steady_growth_and_for_saving_state(machine):
    machine({"proc/self/status": "VmHWM:\t204800 kB\nVmRSS:\t153600 kB"})
    steps = ((50, False), (300, False), (300, True), (310, False), (330, False), (330, True))
    sizes = iter([50, *(held for held, _ in steps)])
    need = MemoryNeed(lambda: next(sizes) * MIB, copies=3)
    needs = [need.step(saved) / MIB for _, saved in steps]
    assert needs == [50, 300 + 3 * 250, 300 + 50, 310 + 50 + 3 * 10, 340 + 50 + 3 * 40, 330 + 50]
