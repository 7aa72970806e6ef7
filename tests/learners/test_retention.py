import numpy as np
import pytest
from river import linear_model

from stream_isdr import SDR, Classifier, RecordEncoder, Regressor, SDRBatch
from tests.learners.streams import DECLARED, NEW, OLD, outgrowing, predictions, rmse, run, wave

SMOOTH = [wave, np.sqrt, lambda x: x / 10, lambda x: (x / 50) ** 2, lambda x: np.cos(x / 4), lambda x: np.exp(-x / 60)]


@pytest.mark.parametrize("fields", [None, DECLARED], ids=["calibrated", "declared"])
@pytest.mark.parametrize("function", SMOOTH)
def test_both_ranges_are_known_after_the_shift(function, fields):
    model, xs = Regressor(RecordEncoder(fields)), outgrowing()
    model.learn_many({"x": xs}, function(xs))
    for probes in (OLD, NEW):
        assert rmse(model.predict_many({"x": probes}), function(probes)) <= 0.05


@pytest.mark.parametrize("jitter", [0, 0.3, 2], ids=["sorted", "slight noise", "noise"])
@pytest.mark.parametrize("function", SMOOTH)
def test_both_ranges_are_known_after_one_slow_pass_through_the_new(function, jitter):
    model, random = Regressor(), np.random.default_rng(0)
    xs = np.concatenate([random.uniform(0, 100, 5000), random.normal(np.linspace(100, 200, 5000), jitter)])
    model.learn_many({"x": xs}, function(xs))
    for probes in (OLD, NEW):
        assert rmse(model.predict_many({"x": probes}), function(probes)) <= 0.05


def test_classes_are_known_after_one_slow_pass():
    model, xs = Classifier(), np.concatenate([outgrowing(3000)[:3000], np.linspace(100, 200, 3000)])
    model.learn_many({"x": xs}, xs // 15 % 3)
    for probes in (OLD, NEW):
        assert np.mean(model.predict_many({"x": probes}) == probes // 15 % 3) >= 0.95


def test_fields_that_stay_in_range_do_not_take_up_the_shift():
    xs, (others, probes) = outgrowing(), np.split(np.random.default_rng(1).uniform(0, 100, 40_200), [40_000])
    model = Regressor()
    model.learn_many({"x": xs, "z": others}, wave(xs) + np.sin(others / 20))
    for x in (OLD, NEW):
        assert rmse(model.predict_many({"x": x, "z": probes}), wave(x) + np.sin(probes / 20)) <= 0.05


def test_classes_of_the_old_range_are_kept():
    model, xs = Classifier(), outgrowing(10_000)
    model.learn_many({"x": xs}, xs // 25)
    assert np.mean(model.predict_many({"x": OLD}) == OLD // 25) >= 0.95


def test_the_task_knows_both_ranges():
    xs, probes = outgrowing(), np.random.default_rng(2).permutation(np.concatenate([OLD, NEW]))
    rows, _ = run([{"x": x, "y": float(wave(x))} for x in xs.tolist()] + [{"x": x} for x in probes.tolist()])
    predicted = np.array(predictions(rows[len(xs) :]))
    for chosen in (probes < 100, probes > 100):
        assert rmse(predicted[chosen], wave(probes[chosen])) <= 0.05


def test_bits_and_saved_settings_give_what_the_records_give(tmp_path):
    xs = outgrowing()
    producer = RecordEncoder().calibrate({"x": xs[:500]})
    producer.save(tmp_path / "encoder.json")
    consumer, direct = Regressor(RecordEncoder.load(tmp_path / "encoder.json")), Regressor(producer)
    bits = SDRBatch(np.array(producer.encode_many({"x": xs}).indices.tolist()), producer.size)
    assert np.array_equal(consumer.predict_learn_many(bits, wave(xs)), direct.predict_learn_many({"x": xs}, wave(xs)))
    patterns = [SDR.from_indices(producer.encode({"x": x}).indices.tolist(), producer.size) for x in OLD]
    assert rmse([consumer.predict_one(pattern) for pattern in patterns], wave(OLD)) <= 0.05


def test_a_river_model_keeps_five_times_more_than_with_plain_bits():
    errors = {}
    for features in ("auto", "bits"):
        model = RecordEncoder(DECLARED, features=features) | linear_model.LinearRegression()
        for x in outgrowing().tolist():
            model.learn_one({"x": x}, float(wave(x)))
        errors[features] = [rmse([model.predict_one({"x": x}) for x in xs], wave(xs)) for xs in (OLD, NEW)]
    assert errors["auto"][0] <= errors["bits"][0] / 5
    assert errors["auto"][1] <= 0.05


def test_a_freshly_calibrated_second_field_leaves_both_ranges_known():
    model, xs = Regressor(RecordEncoder(DECLARED)), outgrowing()
    model.learn_many({"x": xs}, wave(xs))
    longer = Regressor(RecordEncoder(DECLARED | {"x again": {"type": "scalar", "input": "x"}}))
    longer.encoder.calibrate({"x": np.linspace(190, 200, 100)})
    longer.restore(model.state())
    for probes in (OLD, NEW):
        assert rmse(longer.predict_many({"x": probes}), wave(probes)) <= 0.05
