"""What scores must not depend on, and what state must preserve."""

import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import checks, datasets

from stream_isdr import AnomalyDetector, StateError
from stream_isdr.state.format import dumps, loads
from tests.anomaly.streams import alerts, detect, every, fleet, noise

RECORDS = fleet()


def rows(results):
    scores = [None if np.isnan(score) else score for score in results["anomaly_score"]]
    return list(zip(scores, *list(results.values())[1:], strict=True))


def whole(records=RECORDS, **settings):
    return rows(AnomalyDetector(key="sensor", **settings).detect_many(records))


def test_single_calls_agree_with_a_batch_and_scoring_changes_nothing():
    single, batched = AnomalyDetector(key="sensor"), AnomalyDetector(key="sensor")
    for record, expected in zip(RECORDS, rows(batched.detect_many(RECORDS)), strict=True):
        assert single.score_one(record) == (expected[0] or 0)
        assert single.detect_one(record) == expected
    assert dumps(single.state()) == dumps(batched.state())
    probes = [*RECORDS[:20], {"sensor": "new", "unheard of": 1}, {"sensor": "a", "state": "melted"}]
    assert single.score_many(probes).tolist() == [single.score_one(probe) for probe in probes]
    assert dumps(single.state()) == dumps(batched.state())


@pytest.mark.parametrize("limits", [{}, {"max_keys": 2}, {"idle_records": 12}])
def test_restored_state_continues_bit_for_bit_under_any_batching(limits):
    results, saved = [], None
    for start, end in pairwise([0, 0, 1, 57, 300, 301, 950, 2222, len(RECORDS)]):
        detector = AnomalyDetector(key="sensor", **limits)
        if saved:
            detector.restore(loads(saved))
        results += rows(detector.detect_many(RECORDS[start:end]))
        saved = dumps(detector.state())
    assert results == whole(**limits)


def test_state_saved_by_the_first_release_still_opens():
    detector = AnomalyDetector(key="sensor")
    detector.restore(loads(Path(__file__).with_name("version_1.state").read_bytes()))
    assert detector.detect_one({"sensor": "a", "t": 0.1}).anomaly_score < 0.5
    assert detector.detect_one({"sensor": "b", "t": -20}).anomaly
    with pytest.raises(StateError, match="later release"):
        detector.restore(detector.state() | {"version": 2})


def test_state_survives_a_change_of_the_watched_fields():
    columns = {"a": noise(1000), "b": 100 + noise(1000, 1)}
    before, after = AnomalyDetector(), AnomalyDetector(ignore=["a"])
    before.learn_many(columns)
    after.restore(before.state())
    assert after.score_one({"a": 1e9, "b": 101}) == before.score_one({"b": 101}) > 0


def test_frames_and_pickles():
    detector = AnomalyDetector(key="sensor")
    detector.learn_many(pd.json_normalize(RECORDS[:1500]))
    assert rows(pickle.loads(pickle.dumps(detector)).detect_many(RECORDS[1500:])) == whole()[1500:]


def test_keys_do_not_affect_each_other_whatever_their_times():
    others = [record if record["sensor"] == "a" else record | {"at": "2099-01-01", "t": 1e6} for record in RECORDS]
    own = [row for row, record in zip(whole(others), RECORDS, strict=True) if record["sensor"] == "a"]
    assert own == whole([record for record in RECORDS if record["sensor"] == "a"])


def test_gaps_and_stray_times_raise_no_alert():
    times = every(300, 6000)
    times[3000:] += 86400 * 9.3
    times[[2000, 2500, 4000, 4500]] = 4e9, times[2500] - 7200, np.nan, -1e300
    results = detect(noise(6000), times)
    assert not alerts(results)
    assert not np.isnan(results["anomaly_score"][100:]).any()


@pytest.mark.parametrize(("factor", "offset"), [(1.8, 32), (-1, 0), (1e-200, 0), (1e200, 0), (1, 1e6)])
@pytest.mark.parametrize("quiet_start", [0, 300])
def test_the_unit_does_not_matter(factor, offset, quiet_start):
    values = np.sin(np.arange(4000) / 9) + 0.2 * noise(4000)
    values[:quiet_start], values[3000] = 0, 5
    plain, scaled = (detect(series, every(300, 4000)) for series in (values, values * factor + offset))
    np.testing.assert_array_equal(plain["anomaly"], scaled["anomaly"])
    np.testing.assert_allclose(plain["anomaly_score"], scaled["anomaly_score"], atol=0.005)


@given(st.lists(st.floats(), min_size=1, max_size=30), st.lists(st.floats(), min_size=1, max_size=5))
def test_any_floats_get_a_score_between_zero_and_one(cycle, times):
    values = np.resize(np.repeat(cycle, 7), 5000)
    scores = detect(values, np.resize(times, 5000))["anomaly_score"]
    judged = scores[np.isfinite(values)][100:]
    assert ((judged >= 0) & (judged <= 1)).all()


def test_evicted_keys_free_their_memory_and_are_marked_on_return():
    detector, sizes = AnomalyDetector(key="k", max_keys=100), []
    detector.learn_many({"k": ["old"] * 500, "v": noise(500)})
    for start in (0, 5000):
        detector.learn_many([{"k": number, f"v{number % 7}": 1.0} for number in range(start, start + 5000)])
        sizes.append(len(detector.state()["series"]["mode"]))
    assert sizes[0] == sizes[1] <= 101
    results = detector.detect_many({"k": ["old"] * 101, "v": noise(101)})
    assert results["recalibrated"].tolist() == np.isnan(results["anomaly_score"]).tolist() == [True] * 100 + [False]


def test_saved_state_is_a_few_kilobytes_a_key():
    detector = AnomalyDetector(key="k")
    detector.learn_many({"k": np.arange(20).repeat(5000), "v": noise(100_000), "time": np.tile(every(300, 5000), 20)})
    assert len(dumps(detector.state())) < 20 * 3500


def test_it_passes_the_checks_of_river(monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", datasets.Shuttle)  # which needs no download
    checks.check_estimator(AnomalyDetector())
