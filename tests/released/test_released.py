"""What each released format stored must open whole for ever. Never regenerate a sample: add one for the new version."""

import json
import math
import shutil
from pathlib import Path

import pytest

from stream_isdr import Classifier, RecordEncoder, Regressor
from stream_isdr.config import Config
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.pipeline.memory import MemorySink, MemorySource
from stream_isdr_connectors.formats import read_bits

VERSIONS = sorted(Path(__file__).parent.glob("version_*"))
SAVED, MORE = 600, 50  # records before the samples were taken, and after

EVERY_TYPE = {
    "x": {"type": "scalar"},
    "x_in_range": {"type": "scalar", "input": "x", "minimum": 0, "maximum": 5},
    "x_log": {"type": "log", "input": "x"},
    "x_quantile": {"type": "quantile", "input": "x"},
    "x_periodic": {"type": "periodic", "input": "x", "period": 3},
    "x_delta": {"type": "delta", "input": "x"},
    "x_mixed": {"type": "mixed", "input": "x"},
    "mode": {"type": "category"},
    "mode_label": {"type": "label", "input": "mode"},
    "mode_one_hot": {"type": "one_hot", "input": "mode"},
    "mode_ordinal": {"type": "ordinal", "input": "mode", "categories": ["low", "high"]},
    "mode_frequency": {"type": "frequency", "input": "mode"},
    "both": {"type": "cross", "inputs": ["x", "mode"]},
    "time": {"type": "datetime", "zone": "Europe/Berlin"},
    "place": {"type": "geo", "radius_metres": 1e5, "latitude": "x", "longitude": "y"},
}
X = {"x": {"type": "scalar"}}
RUNS = {
    "encode": {"key": "sensor", "fields": EVERY_TYPE, "hardware": {"budget_bits": 7900}},
    "regress": {"task": "learn", "target": "y", "fields": X},
    "classify": {"task": "learn", "target": "mode", "fields": X, "key": "sensor", "learn": {"per_key": True}},
    "river": {"task": "learn", "target": "y", "fields": X, "learn": {"model": "linear_model.LinearRegression"}},
    "detect": {"task": "detect", "key": "sensor", "time": "time"},
}


def records(count):
    for number in range(count):
        x = number * 37 % 101 / 10
        mode = "high" if x > 5 else "low"
        yield {"sensor": "ab"[number % 2], "time": 1_800_000_000 + 600 * number, "x": x, "y": 2 * x, "mode": mode}


def run(name, state, count):
    sink = MemorySink()
    Pipeline(Config.from_dict(RUNS[name] | {"state": str(state)}), MemorySource(records(count)), sink).run()
    return sink.rows


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def samples(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "samples")


def test_an_encoder_of_every_type_goes_on_with_the_same_codes(samples):
    expected = json.loads((samples / "codes.json").read_text())
    assert [row["bits"] for row in run("encode", samples / "encode", SAVED + 3)] == expected
    encoder = RecordEncoder.load(samples / "encoder.json", hardware=Config.from_dict(RUNS["encode"]).hardware)
    assert encoder.feed_many(list(records(SAVED + 3))).indices[SAVED:].tolist() == expected
    assert encoder.decode(expected[0])["mode"] == list(records(SAVED + 1))[-1]["mode"]


@pytest.mark.parametrize("name", ["regress", "river"])
def test_a_saved_regression_has_forgotten_nothing(samples, name):
    rows, later = run(name, samples / name, SAVED + MORE), list(records(SAVED + MORE))[SAVED:]
    assert max(abs(row["prediction"] - record["y"]) for row, record in zip(rows, later, strict=True)) < 1


def test_saved_classifiers_have_forgotten_nothing(samples):
    rows, later = run("classify", samples / "classify", SAVED + MORE), list(records(SAVED + MORE))[SAVED:]
    assert [row["prediction"] for row in rows] == [record["mode"] for record in later]


def test_a_saved_detector_needs_no_new_warm_up(samples):
    rows = run("detect", samples / "detect", SAVED + MORE)
    assert len(rows) == MORE and not any(math.isnan(row["anomaly_score"]) or row["anomaly"] for row in rows)


def test_saved_models_and_bits_open_from_python(samples):
    assert Regressor.load(samples / "regressor.isdr").predict_one({"x": 4}) == pytest.approx(8, abs=0.2)
    assert Classifier.load(samples / "classifier.isdr").predict_one({"x": 9}) == "high"
    assert read_bits(samples / "codes.bits")[:].indices.tolist() == [[20, 21, 22, 23], [96, 97, 98, 99]]
