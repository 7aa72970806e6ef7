import json

import numpy as np
import pandas as pd
import pytest
from river import datasets

from stream_isdr import Classifier, ConfigError, RecordEncoder, Regressor
from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.pipeline.tasks.learn import LearnTask
from stream_isdr.pipeline.tasks.learn.plan import guess_kind
from stream_isdr.state.format import dumps
from stream_isdr.table import Table
from tests.learners.streams import mixed_records, predictions, rmse, run

X = {"x": {"type": "scalar", "minimum": 0, "maximum": 10}}


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("y", [True, False], "classification"),
        ("y", ["-1", "1"], "classification"),
        ("y", [0.0, 1.0], "classification"),
        ("y", list(range(26)), "classification"),
        ("y", [200, 404, 500], "classification"),
        ("y", ["1", "2", "other"], "classification"),
        ("label", list(range(100, 200)), "classification"),
        ("y", [20, 21, 22, 23], "regression"),
        ("y", list(range(100)), "regression"),
        ("y", ["0.0"], "classification"),
        ("error_count", [0], "regression"),
        ("y", ["1.5", "2.5", "3.5", "ERR"], "regression"),
    ],
)
def test_the_kind_follows_the_target(name, cells, kind):
    assert guess_kind(name, cells * 5)[0] == kind


@pytest.mark.parametrize("step", [0.37, 1], ids=["fractions", "many whole numbers"])
def test_amounts_that_began_like_classes_become_amounts(tmp_path, step):
    records = [{"x": number % 50, "y": number % 50 * step if number >= 600 else 0} for number in range(1000)]
    rows, task = run(records)
    assert rmse(predictions(rows[-50:]), np.arange(50) * step) < 2 * step
    assert task.status().counts["learned"] == 1000 and isinstance(task.export(), Regressor)
    first, _ = run(records[:620], batch_size=7, state=str(tmp_path))
    rest, resumed = run(records, batch_size=50, state=str(tmp_path))
    assert predictions(first + rest) == predictions(rows) and dumps(resumed.state()) == dumps(task.state())


@pytest.mark.parametrize("zeros", [600, 30_000], ids=["in the first batch", "after many"])
def test_a_parquet_file_takes_the_amounts_that_follow_classes(isdr, tmp_path, zeros):
    lines = [f"{number % 50},{number % 50 * 0.37 if number >= zeros else 0}" for number in range(zeros + 1000)]
    (tmp_path / "in.csv").write_text("\n".join(["x,y", *lines]))
    isdr("learn", "in.csv", "--target", "y", "-o", "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    assert len(written) == len(lines) and written["prediction"][zeros - 1] == 0
    assert rmse(written["prediction"][-50:], np.arange(50) * 0.37) < 0.2 and written["prediction"].dtype == float
    assert written["probability"][zeros - 1] > 0.9 and written["probability"][-50:].isna().all()


def test_a_rare_class_or_a_stray_fraction_does_not_stop_the_run():
    _, task = run([{"x": 1, "y": y} for y in [0] * 600 + [1, 0.5, 0, 1]])
    assert task.export().classes == [0, 1, 0.5]


def test_classes_that_look_alike_are_pointed_out():
    assert "'up' and 'UP' count as two" in guess_kind("y", ["up", "down", "UP"])[1]


def test_csv_labels_come_back_as_json_values_and_the_choice_is_said(isdr, tmp_path):
    (tmp_path / "in.csv").write_text("x,y\n" + "".join(f"{n % 10},{int(n % 10 > 4)}\n" for n in range(200)) + "9,\n")
    done = isdr("learn", "in.csv", "--target", "y")
    assert "classification" in done.stderr
    assert done.rows[0]["prediction"] is None
    assert done.rows[-1]["prediction"] == 1
    assert 0.9 < done.rows[-1]["probability"] <= 1


@pytest.mark.parametrize("encoded", ["bits.jsonl", "bits.csv", "bits.parquet"])
def test_learning_from_encoded_records_equals_learning_from_the_records(isdr, tmp_path, encoded):
    records = [{name: record[name] for name in ("a", "b", "site", "kind")} for record in mixed_records(600)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    isdr("encode", "in.jsonl", "--target", "kind", "--keep", "kind", "--encoder", "e.json", "-o", encoded)
    from_bits = isdr("learn", encoded, "--target", "kind", "--encoder", "e.json").rows
    assert predictions(from_bits) == predictions(run(records, target="kind")[0])


def test_bits_that_the_encoder_cannot_have_made_teach_nothing(tmp_path):
    encoder = RecordEncoder(X)
    encoder.save(tmp_path / "e.json")
    good = encoder.encode({"x": 3}).indices.tolist()
    rows = [good, good[1:], [*good, 499], [*good[:-1], 500], good[::-1], good]
    output, task = run([{"bits": bits, "y": 1.5} for bits in rows], encoder=str(tmp_path / "e.json"))
    assert predictions(output) == [None] * 5 + [1.5]
    assert task.status().counts == {"learned": 2, "unusable_bits": 4}
    with pytest.raises(ConfigError, match="--encoder FILE"):
        run([{"bits": good, "y": 1.5}])


@pytest.mark.parametrize(("kind", "target", "other"), [(Regressor, "y", "kind"), (Classifier, "kind", "y")])
def test_the_task_equals_the_estimator_and_exports_it(kind, target, other):
    records = mixed_records(700)
    rows, task = run(records, target=target, calibration={"ignore": [other]})
    model = kind(RecordEncoder(ignore=["y", "kind"]).calibrate(records[:500]))
    targets = [record[target] for record in records]
    expected = model.predict_learn_many(records, targets)
    assert predictions(rows)[1:] == expected[1:].tolist()
    assert task.export().predict_many(records).tolist() == model.predict_many(records).tolist()
    name, score = ("rmse", rmse) if kind is Regressor else ("accuracy", lambda a, b: np.mean(a == b))
    assert task.status().scores[name] == pytest.approx(score(expected[1:], targets[1:]))


def test_unusable_targets_are_counted_and_absent_ones_are_not():
    _, task = run([{"x": 1, "y": y} for y in (1.5, None, "", "ERR", 2.5, 3.5)])
    assert task.status().counts == {"learned": 3, "unusable_targets": 1}


def test_late_labels_meet_their_records_across_a_restart(tmp_path):
    records = [{"id": "a", "x": 1}, {"id": "b", "x": 9}, {"id": "b", "y": "high"}]
    later = [{"id": "a", "y": "low"}, {"id": "unknown", "y": "low"}, {"x": 1}, {"x": 9}]
    settings = {"state": str(tmp_path), "fields": X, "learn": {"id": "id"}}
    assert run(records, **settings)[1].status().counts == {"learned": 1, "waiting": 1}
    rows, task = run(records + later, **settings)
    assert predictions(rows) == [None, None, "low", "high"]
    assert task.status().counts == {"learned": 2, "orphan_labels": 1, "waiting": 0}
    assert task.encoder.stats["x"].missing == 0


def test_the_wait_is_capped():
    records = [{"id": number, "x": 1} for number in range(100)] + [{"id": 0, "y": 1.5}, {"id": 99, "y": 1.5}]
    _, task = run(records, fields=X, learn={"id": "id", "wait_records": 10})
    assert task.status().counts == {"learned": 1, "orphan_labels": 1, "unlabelled": 91, "waiting": 8}


def test_late_labels_do_not_make_the_model_trust_the_last_one():
    random, records = np.random.default_rng(0), []
    xs = np.repeat(random.uniform(0, 10, 100), 20)
    ys = xs + np.repeat(random.normal(0, 0.3, 100), 20)
    for step, x in enumerate(xs.tolist()):
        records += [{"id": step, "x": x}] + [{"id": step - 50, "y": ys[step - 50]}] * (step >= 50)
    assert run(records, fields=X, learn={"id": "id"})[1].status().scores["recent_mae"] < 0.4


@pytest.mark.parametrize("per_key", [False, True])
def test_forecasts_look_ahead_within_each_key(per_key):
    def level(key, step):
        return float(np.sin(step / 5 + key) + 10 * key)

    records = [{"sensor": f"s{key}", "y": level(key, step)} for step in range(800) for key in range(3)]
    rows, _ = run(records, key="sensor", learn={"horizon": 5, "per_key": per_key})
    ahead = [level(key, step + 5) for step in range(700, 800) for key in range(3)]
    assert rmse(predictions(rows[-300:]), ahead) < 0.05


@pytest.mark.parametrize("per_key", [False, True])
def test_keys_may_disagree(per_key):
    random = np.random.default_rng(0)
    pairs = zip(random.choice(["up", "down"], 2000).tolist(), random.uniform(size=2000).tolist(), strict=True)
    records = [{"sensor": key, "x": x, "y": x if key == "up" else -x} for key, x in pairs]
    _, task = run(records, key="sensor", learn={"per_key": per_key})
    assert task.status().scores["recent_mae"] < 0.02
    assert ("sensor" in task.encoder.fields) != per_key
    model = task.export()["down"] if per_key else task.export()
    assert model.predict_one({"sensor": "down", "x": 0.5}) == pytest.approx(-0.5, abs=0.03)


def test_evicted_keys_take_their_models_with_them():
    def state_size(count):
        records = [{"sensor": f"s{number}", "x": 1, "y": 1.5} for number in [*range(count), 0]]
        rows, task = run(records, key="sensor", fields=X, keys={"limit": 50}, learn={"per_key": True})
        assert predictions(rows) == [None] * len(records)
        return len(dumps(task.state()["bank"]))

    assert state_size(300) < 1.1 * state_size(100)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": None}, "--target FIELD"),
        ({"target": "yy"}, "did you mean 'y'"),
        ({"learn": {"id": "idd"}}, "learn.id"),
        ({"learn": {"per_key": True}}, "--key FIELD"),
        ({"learn": {"id": "x", "horizon": 2}}, "leave out learn.id"),
        ({"learn": {"kind": "classification", "period": 24}}, "but learn.period means regression"),
        ({"learn": {"model": "os.system"}}, "no river estimator 'system'"),
        ({"learn": {"model": "nothing"}}, "cannot import"),
        ({"learn": {"model": "linear_model.LinearRegresion"}}, "did you mean 'LinearRegression'"),
        ({"learn": {"model": "preprocessing.StandardScaler"}}, "neither a classifier nor a regressor"),
        ({"learn": {"model": "linear_model.LinearRegression", "arguments": {"l3": 1}}}, "l3"),
        ({"learn": {"model": "linear_model.LogisticRegression"}}, "SoftmaxRegression"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        run([{"x": number, "y": number + 0.5} for number in range(5)], **settings)


def test_labels_that_begin_with_a_run_of_zeros_are_classes():
    records = [{"x": str(n % 10), "y": "1.0" if n > 600 and n % 10 > 4 else "0.0"} for n in range(1000)]
    assert predictions(run(records)[0][-10:]) == [0] * 5 + [1] * 5


@pytest.mark.parametrize(("noise", "kind"), [(0, Classifier), (3, Regressor)], ids=["ids", "counts"])
def test_forty_whole_numbers_are_classes_if_they_act_like_ids(noise, kind):
    random = np.random.default_rng(0)
    ids = random.integers(40, size=600)
    places = (ids if noise else random.permutation(40)[ids]) + random.normal(0, 0.1 + noise, 600)
    records = [{"x": x, "y": y} for x, y in zip(places.tolist(), ids.tolist(), strict=True)]
    assert isinstance(run(records)[1].export(), kind)


def task_for(plan_from, **settings):
    config = Config.from_dict({"task": "learn", "target": "y"} | settings)
    sample = Table.from_records(plan_from)
    plan = LearnTask.plan(Config.from_dict({"task": "learn", "target": "y"}), sample)
    return LearnTask(config, RecordEncoder(ignore=["y"]).calibrate(sample), plan)


def test_a_kind_that_is_set_later_holds_against_the_saved_guess():
    assert isinstance(task_for([{"x": 1, "y": 0}], learn={"kind": "regression"}).export(), Regressor)


def test_a_start_on_one_thin_message_ends_as_well_as_a_later_one_and_says_what_it_did():
    xs = np.random.default_rng(0).uniform(10, 50, (2500, 2)).tolist()
    records, task = [{"a": a, "b": b, "y": a + 2 * b} for a, b in xs], task_for([{"a": 0, "y": 0}])
    task.process(Batch(Table.from_records(records), {}))
    assert task.status().scores["recent_mae"] < 1.15 * run(records)[1].status().scores["recent_mae"]
    assert all(said in " ".join(task.notices) for said in ("an amount", "the new field 'b'", "a fresh view"))


def test_devices_of_very_different_sizes_are_each_learned():
    xs = np.random.default_rng(0).uniform(1, 2, 3000)
    sizes = np.where(np.arange(3000) % 2, 1000.0, 1.0)
    records = [{"device": f"d{size}", "x": x * size, "y": x * x * size} for x, size in zip(xs, sizes, strict=True)]
    errors = abs(np.array(predictions(run(records, key="device")[0][-1000:])) / sizes[-1000:] - xs[-1000:] ** 2)
    assert errors[::2].mean() < 0.03 and errors[1::2].mean() < 0.03


def with_a_late_device(first, late, count=4000):
    """Three devices of size `first`, and from record 1,000 on every other record is of one of size `late`."""
    xs = np.random.default_rng(0).uniform(1, 2, count).tolist()
    names = ["late" if step > 1000 and step % 2 else f"d{step % 3}" for step in range(count)]
    sizes = [late if name == "late" else first for name in names]
    return [{"device": name, "x": x * size, "y": x * x * size} for name, x, size in zip(names, xs, sizes, strict=True)]


@pytest.mark.parametrize("sizes", [(1000, 1), (1, 1000)], ids=["small", "large"])
def test_a_device_of_another_size_that_comes_late_is_learned_and_harms_no_other(tmp_path, sizes):
    records = with_a_late_device(*sizes)
    rows, task = run(records, key="device")
    errors = abs(np.array(predictions(rows[1:])) / [record["y"] for record in records[1:]] - 1)
    assert errors[-1000::2].mean() < 0.005 and errors[-999::2].mean() < 0.005
    models = task.export()
    assert models["d0"] is models["d1"]
    assert models["late"].predict_one(records[-1]) == pytest.approx(records[-1]["y"], rel=0.01)
    first, _ = run(records[:1010], batch_size=7, key="device", state=str(tmp_path))
    second, _ = run(records[:1500], batch_size=1, key="device", state=str(tmp_path))
    rest, resumed = run(records, batch_size=300, key="device", state=str(tmp_path))
    assert predictions(first + second + rest) == predictions(rows) and dumps(resumed.state()) == dumps(task.state())


def test_a_device_that_is_set_apart_is_reported_and_goes_along_to_a_new_run():
    records = with_a_late_device(1000, 1)
    plain = run(records[:1000], key="device")[1]
    task, started = (LearnTask(plain.config, plain.encoder, plain._plan) for _ in range(2))
    batch = Batch(Table.from_records(records), {})
    batch.keys = [record["device"] for record in records]
    task.process(batch)
    assert "the learner for 'late' took a model of its own" in " ".join(task.notices)
    started.start_from([plain.state(), task.state()], shared=True)
    assert started.export()["late"].predict_one(records[-1]) == pytest.approx(records[-1]["y"], rel=0.01)


def test_keys_share_a_model_if_they_are_alike_or_told_to_and_evicted_ones_leave_none():
    skewed = np.random.default_rng(0).lognormal(0, 1, 3000).tolist()
    alike = [{"device": f"d{step // 10}", "x": 1, "y": y} for step, y in enumerate(skewed)]
    assert isinstance(run(alike, key="device", fields=X)[1].export(), Regressor)
    told = run(with_a_late_device(1000, 1, 1200), key="device", learn={"per_key": False})[1]
    assert isinstance(told.export(), Regressor)
    huge = [{"device": f"huge{step}", "x": 1, "y": 1e6} for step in range(50)]
    task = run(alike + huge, key="device", fields=X, keys={"limit": 5})[1]
    assert len(task._models.bank.models) == 1 + 5


def test_very_late_labels_teach_as_well_by_id_as_when_they_are_held_back():
    X, y = map(list, zip(*datasets.ImageSegments().take(900), strict=True))
    model, held_back, records = Classifier(RecordEncoder().calibrate(X[:500])), [], []
    for step, record in enumerate(X):
        held_back.append(model.predict_one(record) == y[step])
        records.append(record | {"id": step})
        if step >= 500:
            model.learn_one(X[step - 500], y[step - 500])
            records.append({"id": step - 500, "y": y[step - 500]})
    rows, _ = run(records, learn={"id": "id", "kind": "classification"})
    by_id = [row["prediction"] for row, record in zip(rows, records, strict=True) if "y" not in record]
    assert np.sum(np.array(by_id) == y) >= sum(held_back) > 250


def test_the_status_has_the_better_baseline_the_fields_that_matter_and_the_strays():
    random = np.random.default_rng(0)
    xs, ys = random.uniform(size=(1000, 2)), np.arange(1000) // 100 % 2
    noisy = [{"signal": a, "noise": b, "y": a} for a, b in xs.tolist()]
    status = run(noisy)[1].status()
    means = np.cumsum(xs[:-1, 0]) / np.arange(1, 1000)
    assert status.baseline == "the mean" and status.baselines["mae"] == pytest.approx(abs(means - xs[1:, 0]).mean())
    assert status.importances["signal"] > 0.8 and sum(status.importances.values()) == pytest.approx(1)
    status = run([record | {"y": bool(y)} for record, y in zip(noisy, ys, strict=True)])[1].status()
    assert status.baseline == "the last label" and status.baselines["accuracy"] == pytest.approx(990 / 999)
    assert run(noisy + [noisy[0] | {"y": -9999}] * 5)[1].status().counts["stray_targets"] == 5


@pytest.mark.parametrize("per_key", [False, True])
@pytest.mark.parametrize("labels", [(1.5, 2.5, 10.5, 20.5), "abcd"], ids=["numbers", "classes"])
def test_a_run_starts_from_all_partitions_of_another(per_key, labels):
    def records(key, pair):
        return [{"site": key, "x": n % 10, "y": pair[n % 10 > 4]} for n in range(300)]

    settings = {"key": "site", "fields": X | {"site": {"type": "category"}}, "learn": {"per_key": per_key}}
    history = [records("north", labels[:2]), records("south", labels[2:])]
    states = [run(own, **settings)[1].state() for own in history]
    task = run(history[0][:10], **settings)[1]
    task = LearnTask(task.config, task.encoder, task._plan)
    task.start_from(states, shared=True)
    batch = Batch(Table.from_records([{"site": key, "x": x} for key in ("north", "south") for x in (1, 8)]), {})
    batch.keys = ["north", "north", "south", "south"]
    expected = list(labels) if labels == "abcd" else pytest.approx(labels, abs=1)
    assert list(task.process(batch)["prediction"]) == expected and task.status().counts["learned"] == 0
