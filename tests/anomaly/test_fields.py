"""Which fields are watched."""

import numpy as np
import pytest

from stream_isdr import AnomalyDetector, ConfigError
from stream_isdr.anomaly.fields import MOST_FIELDS
from tests.anomaly.streams import alerts, detect, every, noise


def jumping(count=3000):
    values = noise(count)
    values[2000] = 50
    return values


@pytest.mark.parametrize("name", ["row", "n", "seq", "t", "device_id"])
def test_numbering_is_not_a_measurement_even_with_a_gap(name):
    numbers = np.arange(3000) + 500 * (np.arange(3000) > 2000)
    sensors = np.random.default_rng(0).integers(3, size=3000)
    assert np.isnan(detect({name: numbers, "sensor": sensors}, key="sensor")["anomaly_score"]).all()


def test_a_measurement_may_be_named_like_numbering():
    assert detect({"uv_index": jumping()})["anomaly"][2000]


@pytest.mark.parametrize(
    "written", [lambda times: times * 1000, lambda times: times.astype("datetime64[s]").astype(str).tolist()]
)
def test_a_time_field_is_recognised(written):
    times, values = every(3600, 3000), jumping()
    found = detect({"timestamp": written(times), "v": values})["anomaly_score"]
    np.testing.assert_array_equal(found, detect(values, times)["anomaly_score"])
    assert not np.array_equal(found[100:], detect(values)["anomaly_score"][100:])


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({}, ["a", "b1"]),
        ({"ignore": ["b*"]}, ["a"]),
        ({"fields": {"b*": {"type": "scalar"}}}, ["b1"]),
        ({"fields": {"renamed": {"type": "scalar", "input": "a"}}}, ["a"]),
        ({"fields": {"a": {"type": "scalar", "missing": [50]}}, "infer": True}, ["b1"]),
        ({"fields": {"a": {"type": "scalar", "resolution": 100}}, "infer": True}, ["b1"]),
    ],
)
def test_settings_choose_and_configure_fields(settings, named):
    assert detect({"a": jumping(), "b1": jumping()}, **settings)["anomaly_fields"][2000] == named


def test_what_is_not_a_number_is_passed_over():
    values = jumping().tolist()
    holed = ["not available", *values[:1500], None, "ERR", float("inf"), float("nan"), *values[1500:]]
    scores = detect(holed)["anomaly_score"]
    assert np.isnan(scores[1501:1505]).all()
    np.testing.assert_array_equal(scores[1505:], detect(values)["anomaly_score"][1500:])


def test_a_new_category_alerts_once_but_free_text_never():
    states = ["on", "off"] * 1000 + ["fault"] + ["on"] * 500 + ["fault"]
    assert alerts(detect(states), after=0) == {2000: "new category"}
    assert not detect([f"message {row // 2 if row < 200 else row // 150}!" for row in range(40_000)])["anomaly"].any()


def test_numbers_may_be_declared_as_categories():
    codes = [200, 404] * 1000 + [302]
    assert alerts(detect(codes, fields={"v": {"type": "category"}})) == {2000: "new category"}


def test_a_late_field_has_a_warm_up_of_its_own():
    late = np.where(np.arange(3000) < 1200, np.nan, 1e6 + jumping())
    results = detect({"early": noise(3000, 1), "late": late})
    assert results["anomaly_fields"][2000] == ["late"]
    assert not results["anomaly"][1200:1300].any()


def test_endless_new_names_are_capped_with_a_warning(caplog):
    detector = AnomalyDetector()
    for start in (0, 1500):
        detector.learn_many([{f"f{number}": 1} for number in range(start, start + 1500)])
    assert len(detector.reader.watched) == MOST_FIELDS
    assert caplog.text.count("only the first 1,000 fields") == 1


@pytest.mark.parametrize(
    "settings", [{"sensitivity": 0}, {"max_keys": 0}, {"zone": "Mars"}, {"ignore": "a"}, {"fields": {"a": {}}}]
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(ConfigError, match=next(iter(settings))):
        AnomalyDetector(**settings)
