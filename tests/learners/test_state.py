import pickle

import pytest

from stream_isdr import ConfigError, StateError
from stream_isdr.learners.river_model import SECRET_VARIABLE
from stream_isdr.state.format import dumps
from tests.learners.streams import mixed_records, predictions, run

FIELDS = {"a": {"type": "scalar"}, "b": {"type": "scalar"}, "site": {"type": "category"}}
RECORDS = [record | {"big": record["y"] > 1.5, "id": number} for number, record in enumerate(mixed_records(400))]
FOREST = {"model": "forest.ARFRegressor", "arguments": {"n_models": 2}}
ADAM = {"optimizer": {"type": "optim.Adam", "lr": 0.01}}


def with_late_labels(target):
    pairs = [({**record, target: None}, {"id": record["id"] - 9, target: record[target]}) for record in RECORDS[:200]]
    return [record for pair in pairs for record in pair]


def check_replay(tmp_path, records, **settings):
    """A run that is stopped and resumed, in other batches, ends as an undisturbed one."""
    settings |= {"fields": FIELDS, "calibration": {"records": 100}}
    expected, whole = run(records, **settings)
    first, _ = run(records[:250], batch_size=7, state=str(tmp_path), **settings)
    rest, resumed = run(records, batch_size=1, state=str(tmp_path), **settings)
    assert predictions(first + rest) == predictions(expected)
    assert resumed.status() == whole.status()
    assert whole.status().counts["learned"] > 150
    return whole, resumed


@pytest.mark.parametrize("target", ["y", "kind"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"key": "site", "keys": {"limit": 3}},
        {"key": "site", "keys": {"limit": 3}, "learn": {"per_key": True}},
        {"key": "site", "keys": {"idle_records": 12}, "learn": {"horizon": 2, "per_key": True}},
        {"learn": {"id": "id"}},
    ],
    ids=["plain", "keys", "per key", "forecast", "late labels"],
)
def test_state_is_exact_under_restarts_and_any_batches(tmp_path, target, settings):
    records = with_late_labels(target) if "id" in settings.get("learn", {}) else RECORDS
    whole, resumed = check_replay(tmp_path, records, target=target, **settings)
    assert dumps(whole.state()) == dumps(resumed.state())


@pytest.mark.parametrize("target", ["y", "kind"])
def test_a_creeping_field_resumes(tmp_path, target):
    records = [record | {"b": number / 100} for number, record in enumerate(RECORDS)]
    whole, resumed = check_replay(tmp_path, records, target=target)
    assert dumps(whole.state()) == dumps(resumed.state())


def test_a_lone_class_resumes(tmp_path):
    records = [record | {"big": number > 300 and record["big"]} for number, record in enumerate(RECORDS)]
    whole, resumed = check_replay(tmp_path, records, target="big")
    assert dumps(whole.state()) == dumps(resumed.state())


def test_a_periodic_forecast_resumes(tmp_path):
    check_replay(tmp_path, RECORDS, learn={"period": 2, "horizon": 3})


@pytest.mark.parametrize(
    ("target", "model", "arguments"),
    [
        ("y", "LinearRegression", {"l1": 0.001}),
        ("y", "LinearRegression", ADAM),
        ("y", "PARegressor", {}),
        ("y", "BayesianLinearRegression", {}),
        ("big", "LogisticRegression", {"optimizer": {"type": "optim.FTRLProximal"}}),
        ("big", "PAClassifier", {}),
        ("big", "Perceptron", {}),
        ("big", "ALMAClassifier", {}),
        ("kind", "SoftmaxRegression", ADAM),
    ],
)
def test_rivers_linear_models_resume_from_plain_data(tmp_path, monkeypatch, target, model, arguments):
    monkeypatch.delenv(SECRET_VARIABLE, raising=False)
    check_replay(tmp_path, RECORDS, target=target, learn={"model": f"linear_model.{model}", "arguments": arguments})


def test_other_models_are_seeded_and_signed(tmp_path, monkeypatch):
    monkeypatch.delenv(SECRET_VARIABLE, raising=False)
    with pytest.raises(ConfigError, match=SECRET_VARIABLE):
        run([], state=str(tmp_path), learn=FOREST)
    monkeypatch.setenv(SECRET_VARIABLE, "a secret of some length")
    task, _ = check_replay(tmp_path, RECORDS, learn=FOREST)

    altered = task.state()
    altered["bank"]["models"][0][0]["pickle"] = pickle.dumps("something else")
    with pytest.raises(StateError, match="altered"):
        task.restore(altered)
    monkeypatch.setenv(SECRET_VARIABLE, "another secret of some length")
    with pytest.raises(StateError, match="signed with another"):
        check_replay(tmp_path, RECORDS, learn=FOREST)


@pytest.mark.parametrize("learn", [{}, {"model": "linear_model.LinearRegression"}], ids=["built in", "river"])
def test_learning_survives_an_appended_field(tmp_path, learn):
    probes = [record | {"y": None} for record in RECORDS[:40]]
    before, _ = run(RECORDS + probes + probes, state=str(tmp_path), fields=FIELDS, learn=learn)
    longer = FIELDS | {"a again": {"type": "scalar", "input": "a"}}
    after, task = run(RECORDS + probes * 3, state=str(tmp_path), fields=longer, learn=learn)
    assert predictions(after) == pytest.approx(predictions(before[-40:]), abs=0.1)
    exported = pickle.loads(pickle.dumps(task.export()))
    assert exported.predict_one(probes[-1]) == pytest.approx(after[-1]["prediction"])


def test_state_of_other_settings_is_refused(tmp_path):
    run(RECORDS[:50], state=str(tmp_path), fields=FIELDS)
    with pytest.raises(StateError, match=r"learn\.horizon: the state was saved with None, not 2"):
        run(RECORDS, state=str(tmp_path), fields=FIELDS, learn={"horizon": 2})
