import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from river import base

from stream_isdr import (
    ConfigError,
    DatetimeEncoder,
    DeltaEncoder,
    GeoEncoder,
    LogEncoder,
    PeriodicEncoder,
    QuantileEncoder,
    RecordEncoder,
    ScalarEncoder,
)
from stream_isdr.state.format import capture, dumps, loads

SKEWED = np.random.default_rng(0).lognormal(0, 2, 20_000)


def first_bits(encoder, values):
    return encoder.encode_many(values[(values >= encoder.minimum) & (values <= encoder.maximum)]).indices[:, 0]


def overlaps(batch, step=1):
    dense = batch.dense
    return (dense[step:] & dense[:-step]).sum(axis=1)


@pytest.mark.parametrize("kind", [ScalarEncoder, LogEncoder, QuantileEncoder])
@pytest.mark.parametrize(
    "sample",
    [SKEWED, -SKEWED, np.zeros(30), np.full(30, 7.0), np.arange(30) % 2, np.array([-1e308, 5e-324, 1e308, 0] * 8)],
)
def test_calibration_works_on_a_sample_of_any_size_and_extends_beyond_it(kind, sample):
    for count in range(31):
        encoder = kind().calibrate(sample[:count])
        assert encoder.minimum < encoder.maximum and math.isfinite(encoder.maximum - encoder.minimum)
        values = [-1e308, 0, 1e308]
        assert list(encoder.encode_many(values)) == list(map(encoder.encode, values))
        assert len(set(encoder.encode_many(values))) == 3


def test_log_gives_equal_ratios_equal_overlap_and_handles_zero_and_negatives():
    encoder = LogEncoder().calibrate(SKEWED)
    values = np.geomspace(1e-4, 1e8, 300)
    assert np.ptp(overlaps(encoder.encode_many(values))) <= 1
    assert len(set(encoder.encode_many([-100, -1, 0, 1, 100]))) == 5
    signed = LogEncoder().calibrate(np.concatenate([SKEWED, -SKEWED, [0]]))
    assert signed.encode(1e-6).overlap(signed.encode(-1e-6)) >= 19 and signed.number(-3) == -signed.number(3)


def test_quantile_uses_buckets_evenly_or_in_a_bell():
    even = np.histogram(first_bits(QuantileEncoder().calibrate(SKEWED[:5000]), SKEWED), bins=12)[0]
    assert even.max() < 1.25 * even.min()
    scores = QuantileEncoder(shape="normal").calibrate(SKEWED[:5000]).number_many(SKEWED)
    assert np.quantile(scores, [0.159, 0.5, 0.841]) == pytest.approx([-1, 0, 1], abs=0.06)


@pytest.mark.parametrize("kind", [LogEncoder, QuantileEncoder])
def test_trimming_narrows_the_range_and_outliers_still_get_codes(kind):
    whole, trimmed = kind().calibrate(SKEWED), kind(trim=0.1).calibrate(SKEWED)
    assert trimmed.maximum == pytest.approx(np.quantile(SKEWED, 0.9), rel=0.1) and trimmed.maximum < whole.maximum / 5
    assert overlaps(trimmed.encode_many([trimmed.maximum, 1e4, 1e6, 1e12])).max() < 6
    assert trimmed.encode(1e6).overlap(trimmed.encode(1.01e6)) >= 15


def test_a_period_is_declared_and_wraps_exactly():
    hours, angles = PeriodicEncoder(period=24), PeriodicEncoder(period=360)
    hours.update_many([0, 23])
    assert hours.encode(0) == hours.encode(24) != hours.encode(23)
    assert angles.encode(-10) == angles.encode(350) == angles.encode(710)
    assert set(overlaps(angles.encode_many(np.arange(-600, 600) * 0.72))) == {19}
    assert angles.encode(-1e-20) == angles.encode(0) == angles.encode_many([-1e-20])[0]


def test_periodic_statistics_are_circular():
    encoder = PeriodicEncoder(period=360)
    encoder.update_many(np.random.default_rng(0).normal(-2, 10, 10_000) % 360)
    encoder.update(None)
    assert (encoder.stats.mean, encoder.stats.std) == pytest.approx((358, 10), abs=0.3)
    assert (encoder.stats.count, encoder.stats.missing) == (10_000, 1)


@pytest.mark.parametrize(
    ("zone", "boundary"),
    [
        ("UTC", "2024-03-11T00:00Z"),  # Sunday to Monday
        ("UTC", "2024-03-09T00:00Z"),
        ("Asia/Kolkata", "2024-12-31T18:30Z"),
        ("UTC", "2024-02-29T00:00Z"),
        ("UTC", "2024-03-01T00:00Z"),
        ("Europe/Berlin", "2024-03-31T01:00Z"),  # the clocks change
        ("Europe/Berlin", "2024-10-27T01:00Z"),
        ("America/New_York", "2024-11-03T06:00Z"),
    ],
)
def test_time_crosses_every_boundary_like_any_other_small_step(zone, boundary):
    clock, moment = DatetimeEncoder(zone), datetime.fromisoformat(boundary)
    minutes = overlaps(clock.encode_many(moment.timestamp() + 60 * np.arange(-1440, 1440)))
    ordinary = overlaps(clock.encode_many(1.72e9 + 60 * np.arange(20_000)))
    assert minutes.min() >= ordinary.min() >= clock.set_bits - 4
    assert clock.encode(moment - timedelta(seconds=1)).overlap(clock.encode(moment)) >= clock.set_bits - 1


def test_time_of_day_is_that_of_the_zone_and_not_the_host(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    berlin, utc = (DatetimeEncoder(zone, include=["time_of_day"]) for zone in ("Europe/Berlin", "UTC"))
    eight = ["2024-01-10T07:00Z", "2024-03-31T06:00Z", "2024-07-10 08:00", datetime(2024, 10, 27, 7, tzinfo=UTC)]
    assert set(berlin.encode_many(eight)) == {utc.encode("2024-01-10 08:00")}
    with pytest.raises(ConfigError, match="Europe/Berlin"):
        DatetimeEncoder("Europe/Berln")


def test_timestamps_are_inferred_and_fit_the_budget():
    columns = {"at": pd.date_range("2024-01-01", periods=9, freq="h"), **{f"x{n}": np.ones(9) for n in range(48)}}
    for frame in (pd.DataFrame(columns), pd.DataFrame(columns)[["at", "x0"]]):
        encoder = RecordEncoder(zone="Asia/Tokyo").calibrate(frame)
        assert encoder.fields["at"].zone == "Asia/Tokyo" and encoder.hardware_status == "fits"
        assert encoder.encode_many(frame)[4] == encoder.encode(frame.iloc[4])


def test_deltas_carry_on_after_a_restart_and_the_first_is_missing():
    before, after = DeltaEncoder(resolution=0.1), DeltaEncoder(resolution=0.1)
    first, second, third = before.feed_many([10, 11, 1000])
    after.restore(loads(dumps(before.state())))
    assert after.feed(1001) == second != third
    assert first == before.missing_code != after.feed(1001)


def test_a_rate_is_per_key_and_skips_unusable_readings():
    encoder = RecordEncoder({"v": DeltaEncoder(resolution=0.5, rate=True, key="k", time="t")})
    rows = {"v": [0, 50, None, 20, 40, 20], "k": list("abaaba"), "t": [0, 0, 1, 4, 2, 4]}
    assert [encoder.decode(code)["v"] for code in encoder.feed_many(rows)] == [None, None, None, 5, -5, None]


@pytest.mark.parametrize("batch", [1, 7, 20, 50, 2000])
def test_keys_are_forgotten_alike_under_any_batching(batch):
    random = np.random.default_rng(0)
    rows = list(zip(random.normal(size=2000).tolist(), (random.zipf(1.6, 2000) % 90).tolist(), strict=True))
    singly, together = (DeltaEncoder(resolution=0.1, key="k", limit=20) for _ in range(2))
    codes = [code for start in range(0, 2000, batch) for code in together.feed_many(rows[start : start + batch])]
    assert codes == list(map(singly.feed, rows)) and capture(singly.state()) == capture(together.state())
    assert len(together.history) == 20 < together.history.evictions


def test_updating_before_encoding_a_delta_is_pointed_out():
    encoder = DeltaEncoder(resolution=1)
    with pytest.warns(UserWarning, match=r"call encode\(x\) before update"):
        for value in (10, 11, 1000, 1001):
            encoder.update(value)
            encoder.encode(value)


@pytest.mark.filterwarnings("error")
def test_a_steady_value_after_a_step_is_not_taken_for_the_wrong_order():
    encoder = DeltaEncoder(resolution=1)
    for value in (1, 5):
        encoder.update(value)
    assert [encoder.decode(encoder.feed(value)) for value in (5, 5, 5, 7, 7, 9, 9)] == [0, 0, 0, 2, 0, 2, 0]


def test_a_batch_of_very_many_keys_continues_from_the_one_before():
    keys, encoder = np.random.default_rng(0).permutation(70_000), DeltaEncoder(resolution=1, key="k")
    encoder.update_many({"value": keys * 3.0, "k": keys})
    codes = encoder.feed_many({"value": [*keys * 3.0 + 1, *keys * 3.0 + 3], "k": list(map(str, keys)) * 2})
    assert [np.unique(half.indices, axis=0).tolist() for half in (codes[:70_000], codes[70_000:])] == [
        [ScalarEncoder(resolution=1).encode(change).indices.tolist()] for change in (1, 2)
    ]


class Recorder(base.Regressor):
    def __init__(self):
        self.predicted, self.learned = [], []

    def predict_one(self, x):
        self.predicted.append(x)

    def learn_one(self, x, y):
        self.learned.append(x)


@pytest.mark.parametrize("encoder", [DeltaEncoder(resolution=1), RecordEncoder({"v": DeltaEncoder(resolution=1)})])
def test_a_river_model_learns_from_the_delta_that_it_predicted_from(encoder):
    recorder = Recorder()
    model = encoder | recorder
    for value in (10, 11, 11, 50, 51):
        model.predict_one({"v": value})
        model.learn_one({"v": value}, 0)
    assert recorder.predicted[1:] == recorder.learned[1:] and recorder.learned[1] == recorder.learned[4]
    assert recorder.learned[1] != recorder.learned[2]


@pytest.mark.parametrize("place", [(0, 0), (48.1, 11.6), (-17, 179.9999), (89.9999, 40), (-90, 0)])
def test_overlap_follows_distance_everywhere_on_earth(place):
    encoder, bearings = GeoEncoder(radius_metres=1000), np.linspace(0, 2 * np.pi, 72)
    north, east = np.radians(place)
    up = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    right = np.array([-np.sin(east), np.cos(east), 0])
    outward = np.outer(np.cos(bearings), right) + np.outer(np.sin(bearings), np.cross(up, right))
    for metres, least, most in [(50, 17, 20), (400, 8, 13), (2000, 0, 2)]:
        x, y, z = (up + outward * metres / 6_371_000).T
        around = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T
        assert least <= (encoder.encode_many(around).dense & encoder.encode(place).dense).sum(axis=1).mean() <= most


def test_one_place_has_one_code_and_no_place_has_none():
    encoder = GeoEncoder(radius_metres=10, latitude="lat", longitude="lon")
    assert encoder.encode((90, 0)) == encoder.encode((90, 123)) and encoder.encode((5, 180)) == encoder.encode(
        (5, -180)
    )
    assert encoder.encode({"lon": 350, "lat": 5}) == encoder.encode([5, -10])
    assert set(encoder.feed_many([(91, 0), (0, 999), (None, 3)])) == {encoder.missing_code}
    assert encoder.stats.missing == 3
