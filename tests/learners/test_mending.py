"""Seasons are remembered, and mishaps do no lasting harm."""

import logging
from functools import cache

import numpy as np
import pytest

from stream_isdr import Classifier, RecordEncoder, Regressor
from stream_isdr.state.format import dumps
from tests.learners.streams import learner, mae, weather

X, Y = weather(6500)
ROW = np.arange(len(Y))
UNSEEN = (ROW < 1400) & (ROW // 24 % 5 == 2)
FIRST, LATER, SETTLED = ROW < 600, ROW >= 3500, ROW >= 5500


def burst(count, values):
    labels = Y.copy()
    labels[3500 : 3500 + count] = values
    return labels


def scaled(rows, factor):
    return X.mul(np.where(rows, factor, 1.0), axis=0)


MISHAPS = {
    "error codes": (X, burst(20, -9999), 1),
    "a long run of error codes": (X, burst(400, -9999), 1),
    "junk": (X, burst(60, np.random.default_rng(0).normal(0, 1e6, 60)), 1),
    "an early spike": (X, np.where(ROW == 3, 65535, Y), 1),
    "a smaller unit": (X, np.where(LATER, Y / 100, Y), 0.01),
    "a larger unit": (X, np.where(LATER, Y * 1000, Y), 1000),
    "smaller inputs": (scaled(LATER, 0.01), Y, 1),
    "larger inputs": (scaled(LATER, 100), Y, 1),
    "off at first": (scaled(FIRST, 0), np.where(FIRST, 0, Y), 1),
    "empty at first": (scaled(FIRST, np.nan), Y, 1),
    "wild at first": (scaled(FIRST, ROW + 1), Y, 1),
}


@cache
def after(mishap):
    """The model, and its error once things have settled."""
    inputs, labels, unit = MISHAPS.get(mishap, (X, Y, 1))
    model = learner(Regressor, inputs)
    predicted = model.predict_learn_many(inputs[~UNSEEN], labels[~UNSEEN])[-SETTLED.sum() :]
    return model, mae(predicted, labels[SETTLED]) / unit


@cache
def error_in_march():
    model, taught = learner(Regressor, X), (ROW < 1400) & ~UNSEEN
    model.learn_many(X[taught], Y[taught])
    return mae(model.predict_many(X[UNSEEN]), Y[UNSEEN])


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_does_no_lasting_harm(mishap):
    assert after(mishap)[1] < 1.15 * after(None)[1]


@pytest.mark.parametrize("mishap", [None, *list(MISHAPS)[:8]])
def test_winter_is_known_in_autumn_and_in_the_present_unit(mishap):
    unit = MISHAPS[mishap][2] if mishap else 1
    assert mae(after(mishap)[0].predict_many(X[UNSEEN]) / unit, Y[UNSEEN]) < 2 * error_in_march() < 1.5


def test_classes_of_an_old_season_are_known():
    model, classes = learner(Classifier, X), (X["hour"] < 12) == (X["dew"] > 0)
    model.learn_many(X[~UNSEEN], classes[~UNSEEN])
    assert np.mean(model.predict_many(X[UNSEEN]) == classes[UNSEEN]) > 0.95


def test_a_change_of_load_is_not_taken_for_an_old_season():
    random, count = np.random.default_rng(0), 12_000
    loads = np.repeat(random.uniform(size=count // 6), 6)[:, None] + random.normal(0, 0.01, (count, 3))
    weather = np.cumsum(random.normal(0, 0.01, (count, 2)), axis=0)
    wear = np.cumsum(random.normal(0, 0.01, count))  # which no field shows, so that only the last labels know it
    inputs, labels = np.c_[loads, np.sin(3 * weather)], loads[:, 0] + wear
    errors = abs(learner(Regressor, inputs).predict_learn_many(inputs, labels) - labels)
    assert errors[6000:].mean() < 0.017


def test_a_short_regime_outlasts_a_long_stream():
    inputs = np.random.default_rng(0).uniform(size=(60_000, 2))
    inputs[30_000:30_400, 0] += 1.5
    labels = np.where(inputs[:, 0] > 1, 3 - 2 * inputs[:, 1], inputs[:, 1])
    model = learner(Regressor, inputs)
    model.learn_many(inputs, labels)
    assert mae(model.predict_many(inputs[30_000:30_400]), labels[30_000:30_400]) < 0.2 < labels[30_000:30_400].std()


def test_idling_is_no_change_of_unit():
    random = np.random.default_rng(0)
    load = np.concatenate([random.uniform(50, 100, 3000), random.uniform(0.4, 0.6, 3000)])
    model = learner(Regressor, load[:, None])
    model.learn_many(load[:, None], 2 * load)
    assert mae(model.predict_many(load[:200, None]), 2 * load[:200]) < 1


def test_a_fresh_view_is_reported_moves_no_code_and_resumes_exactly(caplog):
    inputs, labels, _ = MISHAPS["smaller inputs"]
    model = learner(Regressor, inputs)
    fingerprint = model.encoder.fingerprint
    with caplog.at_level(logging.INFO):
        expected = model.predict_learn_many(inputs[:4500], labels[:4500]).tolist()
    assert "took a fresh view" in caplog.text and "'pressure'" in caplog.text
    assert model.encoder.fingerprint == fingerprint
    pieces, predicted = learner(Regressor, inputs), []
    for start in range(0, 4500, 450):
        predicted += pieces.predict_learn_many(inputs[start : start + 450], labels[start : start + 450]).tolist()
        pieces = Regressor._loads(pieces._dumps())
    assert predicted == expected and dumps(pieces.state()) == dumps(model.state())


def test_memory_stays_bounded_however_often_the_scale_changes():
    random, model, sizes = np.random.default_rng(0), Regressor(), []
    for turn in range(16):
        inputs = random.uniform(1, 2, (1000, 2))
        model.learn_many(inputs * 0.001**turn, inputs.sum(axis=1) * 1000.0 ** (turn % 3))
        sizes.append(len(dumps(model.state())))
    assert max(sizes[8:]) < 1.3 * max(sizes[:8])
    assert mae(model.predict_many(inputs * 0.001**turn), inputs.sum(axis=1)) < 0.02


@pytest.mark.parametrize("before", [{}, {"late": None}], ids=["absent", "empty"])
@pytest.mark.parametrize("values", [np.linspace(990, 1010, 97).tolist(), ["a", "b", "c"]], ids=["number", "category"])
def test_a_field_that_comes_late_is_learned(before, values):
    random = np.random.default_rng(0)
    picks = random.integers(len(values), size=1500)
    records = [{"x": x} | before for x in random.uniform(size=600).tolist()]
    records += [{"x": random.uniform(), "late": values[pick]} for pick in picks]
    labels = [*random.uniform(size=600), *picks / len(values)]
    batched, single = (Regressor(RecordEncoder().calibrate(records[:500])) for _ in range(2))
    assert mae(batched.predict_learn_many(records, labels)[-300:], labels[-300:]) < 0.015
    for record, label in zip(records, labels, strict=True):
        single.learn_one(record, label)
    assert dumps(single.state()) == dumps(batched.state())
    assert next(iter(batched.importances)) == "late"


def test_late_fields_are_bounded_and_leave_out_ids_and_what_was_not_asked_for():
    records = [{"x": n % 7, "secret": n, "order_id": n} | {f"f{k}": n * k % 5 for k in range(80)} for n in range(60)]
    inferring = Regressor(RecordEncoder(ignore=["secret"]).calibrate([{"x": 0}, {"x": 6}]))
    declared = Regressor(RecordEncoder({"x": {"type": "scalar", "minimum": 0, "maximum": 6}}))
    for model in (inferring, declared):
        model.learn_many(records, [record["x"] for record in records])
    assert len(inferring.importances) == 65 and not {"secret", "order_id"} & inferring.importances.keys()
    assert list(declared.importances) == ["x"]


def test_a_resolution_far_from_zero_is_as_good_as_near_it():
    def error(offset, from_bits):
        x = np.random.default_rng(0).uniform(0, 4, 3000)
        encoder = RecordEncoder({"x": {"type": "scalar", "resolution": 0.01}}).calibrate({"x": x + offset})
        records = encoder.encode_many({"x": x + offset}) if from_bits else {"x": x + offset}
        return mae(Regressor(encoder).predict_learn_many(records, np.sin(2 * x))[-1000:], np.sin(2 * x[-1000:]))

    assert max(error(1000, False), error(1000, True), error(1e7, False)) < 1.5 * error(0, False)


def test_labels_that_are_behind_do_not_make_the_last_one_trusted():
    wander = np.convolve(np.random.default_rng(1).normal(size=len(Y) + 23), np.ones(24), "valid")
    labels, records, model, late = Y + wander / 2, X.to_dict("records"), learner(Regressor, X), []
    for start in range(0, 4000, 10):
        model.learn_many(X[start : start + 10], labels[start : start + 10])
        late.append(abs(model.predict_one(records[start + 110]) - labels[start + 110]))
    assert np.mean(late[100:]) < 1.4 * np.mean(abs(wander / 2))
