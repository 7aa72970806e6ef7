import json

import numpy as np
import pytest

from stream_isdr import (
    CategoryEncoder,
    CrossEncoder,
    DataError,
    GeoEncoder,
    LogEncoder,
    Match,
    PeriodicEncoder,
    QuantileEncoder,
    RecordEncoder,
    ScalarEncoder,
)


def moved(code, count, random):
    """The code with `count` of its bits moved to places that were not set."""
    kept = random.permutation(code.indices)[count:]
    return [*kept, *random.choice(np.flatnonzero(code.dense == 0), count, replace=False)]


@pytest.mark.parametrize(
    ("settings", "low", "high"),
    [
        ({"minimum": 0, "maximum": 100}, 0, 100),
        ({"minimum": 0, "maximum": 100}, -900, 900),
        ({"resolution": 0.5}, -99, 99),
    ],
)
def test_a_scalar_decodes_to_within_two_buckets_with_a_quarter_of_its_bits_moved(settings, low, high):
    encoder, random = ScalarEncoder(**settings), np.random.default_rng(0)
    values = random.uniform(low, high, 1000)
    clean = np.array(encoder.decode_many(encoder.encode_many(values)))
    noisy = np.array([encoder.decode(moved(code, 5, random)) for code in encoder.encode_many(values)], float)
    assert abs(clean - values).max() <= encoder.resolution / 2
    assert (abs(noisy - values) <= 2 * encoder.resolution).mean() >= 0.99


def test_decoding_searches_the_range_seen_and_otherwise_reports_no_match():
    encoder = ScalarEncoder(resolution=0.1)
    assert [encoder.decode(encoder.encode(x)) for x in (0.3, -999.9, 5e4)] == [0.3, -999.9, None]
    assert encoder.match(encoder.encode(None)) == Match(None, 1.0) and encoder.match([]) == Match(None, 0.0)
    encoder.update_many([3e4, 9e4])
    assert encoder.decode(encoder.encode(5e4)) == 5e4
    encoder.update_many([-1e300, 1e9, 1e15])
    assert [encoder.decode(encoder.encode(x)) for x in (-1e300, 1e9 + 1, 1e15, 7e8)] == [-1e300, 1e9 + 1, 1e15, None]
    far = encoder.encode_many(np.random.default_rng(0).uniform(1e10, 1e12, 300))
    assert {encoder.decode(code) for code in far} == {None}


@pytest.mark.filterwarnings("ignore::stream_isdr.encoders.base.CollisionWarning")
def test_of_values_that_share_a_code_the_one_in_the_range_seen_wins_and_is_called_ambiguous():
    encoder = ScalarEncoder(resolution=1, set_bits=4, size=20)
    encoder.update_many([5000, 5005])
    assert encoder.match(encoder.encode(5003)) == Match(5003, 1.0, ambiguous=True)


@pytest.mark.parametrize("kind", [ScalarEncoder, LogEncoder, QuantileEncoder])
@pytest.mark.parametrize("sample", [np.linspace(1, 50, 99), np.zeros(9)])
def test_a_calibrated_encoder_decodes_far_beyond_its_range(kind, sample):
    encoder = kind().calibrate(sample)
    for value in (20, 300, -4e4, 1e12):
        assert encoder.decode(encoder.encode(value)) == pytest.approx(value, rel=0.1 if kind is LogEncoder else 0.01)


def test_a_ring_decodes_across_its_join():
    encoder, random = PeriodicEncoder(period=360), np.random.default_rng(0)
    for angle in np.linspace(-12, 12, 100):
        assert abs((encoder.decode(moved(encoder.encode(angle), 4, random)) - angle + 180) % 360 - 180) < 2


def test_a_category_decodes_only_if_it_is_known():
    encoder = CategoryEncoder()
    encoder.update_many([f"name {number}" for number in range(1000)])
    assert encoder.match(encoder.encode("name 77").indices[::2]) == Match("name 77", 0.5)
    assert encoder.decode(encoder.encode("stranger")) is None


def test_a_smooth_cross_and_a_place_decode_near_what_was_seen():
    random = np.random.default_rng(0)
    rows = [(*random.uniform(0, 60, 2), "ab"[number % 2]) for number in range(100)]
    cross = CrossEncoder(["x", "y", "kind"]).calibrate(rows)
    for x, y, kind in rows:
        expected = {"x": pytest.approx(x, abs=2.5), "y": pytest.approx(y, abs=2.5), "kind": kind}
        assert cross.decode(moved(cross.encode((x, y, kind)), 2, random)) == expected
    places = GeoEncoder(radius_metres=200)
    places.update_many([(-16.8, 179.99), (-16.8, 179.99), (60, 5)])
    for north, east in [*random.uniform([-16.83, 179.97], [-16.77, 180.03], (50, 2)), (60.0002, 5)]:
        found = places.decode(places.encode((north, east)))
        assert (found[0], found[1] % 360) == pytest.approx((north, east), abs=3e-4)
    assert places.decode(places.encode((10, 10))) is None


FIELDS = {
    "t": {"type": "scalar", "resolution": 0.01},
    "door": {"type": "category"},
    "size": {"type": "one_hot", "set_bits": 8, "capacity": 4},
    "grade": {"type": "ordinal", "categories": ["low", "high"], "size": 100},
    "city": {"type": "frequency", "size": 400},
    "side": {"type": "cross", "inputs": ["t", "door"], "cuts": {"t": [0]}, "size": 200},
}
RECORD = {"t": 1013.25, "door": "open", "size": "L", "grade": "high", "city": "Oslo"}


def test_a_record_decodes_from_its_saved_settings_with_a_confidence():
    encoder = RecordEncoder.from_settings(RecordEncoder(FIELDS).calibrate([RECORD]).settings())
    code, expected = encoder.encode(RECORD), RECORD | {"side": {"t": (0, None), "door": "open"}}
    assert encoder.match(code) == {name: Match(value, 1.0) for name, value in expected.items()}
    assert encoder.decode_many([code, code.dense, code.indices.tolist()]) == [expected] * 3
    noisy = encoder.match(moved(code, 10, np.random.default_rng(0)))
    assert {name: match.value for name, match in noisy.items()} == expected | {"t": pytest.approx(1013.25, abs=0.03)}
    assert 0.7 < np.mean([match.confidence for match in noisy.values()]) < 0.95
    assert encoder.decode(code.indices[20:40]) == dict.fromkeys(FIELDS) | {"door": "open"}
    assert encoder.decode(encoder.encode({})) == dict.fromkeys(FIELDS)
    with pytest.raises(DataError, match="whole numbers from 0 to"):
        encoder.decode([1.5, 10**9])


def test_the_command_decodes_what_it_encoded_and_bad_bits_do_not_stop_it(isdr, tmp_path):
    (tmp_path / "in.csv").write_text("t,door,confidence\n20,open,1\n26,shut,2\n,open,3\n")
    encoded = isdr("encode", "in.csv", "--encoder", "e.json").stdout
    bad = [{"bits": [-1]}, {"bits": ["x"]}, {"other": 1}, {"bits": json.loads(encoded.splitlines()[0])["bits"][:20]}]
    rows = isdr("decode", "-", "--encoder", "e.json", input=encoded + "\n".join(map(json.dumps, bad))).rows
    assert [(row["t"], row["door"], row["field.confidence"], row["confidence"]) for row in rows[:3]] == [
        (20, "open", 1, 1),
        (26, "shut", 2, 1),
        (None, "open", 3, 1),
    ]
    assert [bool(row["error"]) for row in rows[3:]] == [True, True, True, False] and rows[6]["unmatched"] == [
        "door",
        "t",
    ]
    assert "--encoder FILE" in isdr("decode", "in.csv", expect=2).stderr
