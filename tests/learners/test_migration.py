"""Saved learners go on as well as they did. The samples are never regenerated."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from stream_isdr import Regressor
from tests.learners.streams import predictions, run

SAMPLES = Path(__file__).parents[1] / "released" / "learners_2"  # of x / 10 on 0 to 100, and -3 where x was missing
FIRST_RELEASE = SAMPLES.with_name("learners_1")  # of the first 600 steps of the streams below


def late_records(count):
    """Each label comes 30 records after its own."""
    for step in range(count):
        yield {"id": step, "x": step * 37 % 101 / 10}
        if step >= 30:
            yield {"id": step - 30, "y": (step - 30) * 37 % 101 / 5 + 0.5}


def angle_records(count):
    for step in range(count):
        x = step * 37 % 101 / 10
        yield {"x": x, "y": (300 + 12 * x) % 360}


def cycle_records(count):
    for step in range(count):
        yield {"x": step % 10, "y": "abcde"[step % 10 // 2]}


X = {"x": {"type": "scalar", "minimum": 0, "maximum": 10}}
RUNS = {
    "late": (late_records, {"id": "id"}),
    "angle": (angle_records, {"period": 360}),
    "horizon": (cycle_records, {"horizon": 3}),
}


def resumed(name, folder):
    """The predictions for 50 more steps, and the task."""
    records, learn = RUNS[name]
    rows, task = run(
        list(records(650)), fields=X, learn=learn, state=str(shutil.copytree(FIRST_RELEASE / name, folder))
    )
    return predictions(rows), task


def degrees_apart(predicted, actual):
    return abs((np.array(predicted) - actual + 180) % 360 - 180)


def test_records_that_waited_in_the_first_release_meet_their_labels(tmp_path):
    predicted, task = resumed("late", tmp_path / "state")
    assert task.status().counts == {"learned": 620, "waiting": 30}
    assert task.status().scores["mae"] == pytest.approx(0.144, rel=0.03)  # as that release went on
    assert predicted[::2] == pytest.approx([step * 37 % 101 / 5 + 0.5 for step in range(600, 650)], abs=0.1)
    recent = next(task._models.bank.built_in())[1].ensemble.last(50)
    assert recent.rows[:, 0] * 2 + 0.5 == pytest.approx(recent.examples["label"], abs=0.03)


def test_open_forecasts_of_the_first_release_meet_their_labels(tmp_path):
    predicted, task = resumed("horizon", tmp_path / "state")
    assert predicted == [record["y"] for record in cycle_records(653)][603:]
    assert task.status().counts == {"learned": 647, "waiting": 3}


def test_a_run_of_the_first_release_goes_on_with_an_angle(tmp_path):
    predicted, _ = resumed("angle", tmp_path / "state")
    assert degrees_apart(predicted, [record["y"] for record in angle_records(650)][600:]).max() < 0.3


@pytest.mark.parametrize(("name", "error_then"), [("angle", 0.0891), ("angle_in_warm_up", 0.322)])
def test_a_model_of_an_angle_from_the_first_release_opens(name, error_then):
    model = Regressor.load(FIRST_RELEASE / f"{name}.isdr")
    xs = np.random.default_rng(0).uniform(0, 10, 500)
    assert model.period == 360
    assert degrees_apart(model.predict_many({"x": xs}), 300 + 12 * xs).mean() < 1.03 * error_then


def test_a_model_of_the_first_release_still_knows_a_range_that_only_its_tiles_remembered():
    model = Regressor.load(SAMPLES / "outgrown_by_release_0.1.0.isdr")  # then it learned 30 - x / 10 on 100 to 200
    assert model.predict_many({"x": [20.0, 70.0, 150.0]}) == pytest.approx([2, 7, 15], abs=0.15)
    model.learn_many({"x": [100.0 + n % 100 for n in range(3000)]}, [20 - n % 100 / 10 for n in range(3000)])
    assert model.predict_many({"x": [20.0, 70.0]}) == pytest.approx([2, 7], abs=0.3)


def test_the_second_format_opens():
    model = Regressor.load(SAMPLES / "regressor.isdr")
    assert model.predict_many({"x": [20.0, 70.0, None]}) == pytest.approx([2, 7, -3], abs=0.5)
