import math
import pickle
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_isdr import ConfigError, ScalarEncoder
from stream_isdr.encoders.base import CollisionWarning

FINITE = st.floats(allow_nan=False, allow_infinity=False)
MODES = {
    "range": lambda: ScalarEncoder(minimum=-3, maximum=100),
    "tiny range": lambda: ScalarEncoder(minimum=0, maximum=1e-200, set_bits=8, size=101),
    "resolution": lambda: ScalarEncoder(resolution=0.1, set_bits=7, sparsity=0.08),
    "clipped": lambda: ScalarEncoder(minimum=0, maximum=10, set_bits=10, size=15, clip=True),
    "one bit": lambda: ScalarEncoder(resolution=1, set_bits=1, size=50),
    "calibrated": lambda: ScalarEncoder().calibrate(np.linspace(10, 30, 50)),
    "calibrated on zero": lambda: ScalarEncoder().calibrate([0.0]),
    "calibrated on extremes": lambda: ScalarEncoder().calibrate([-sys.float_info.max, sys.float_info.max]),
}


@pytest.mark.parametrize("mode", MODES)
@given(values=st.lists(FINITE | st.floats(-500, 500), min_size=1, max_size=20))
def test_every_float_gets_exactly_set_bits_singly_and_in_batch(mode, values):
    encoder = MODES[mode]()
    batch = MODES[mode]().encode_many(values).indices
    assert batch.shape == (len(values), encoder.set_bits)
    assert (np.diff(batch) > 0).all() and batch.min() >= 0 and batch.max() < encoder.size
    for value, row in reversed(list(zip(values, batch, strict=True))):
        assert encoder.encode(value).indices.tolist() == row.tolist()
        assert encoder.encode(value) != encoder.encode(None)


@pytest.mark.filterwarnings("ignore::stream_isdr.encoders.base.CollisionWarning")
@pytest.mark.parametrize(("size", "w"), [(12, 4), (13, 2), (75, 6), (101, 8), (500, 20), (2000, 40)])
@pytest.mark.parametrize("anchored", [True, False])
def test_buckets_d_apart_share_exactly_w_minus_d_bits_across_both_edges(size, w, anchored):
    mode = {"minimum": 0, "maximum": size - w} if anchored else {"resolution": 1}
    dense = ScalarEncoder(**mode, set_bits=w, size=size).encode_many(np.arange(-1500, size + 1500)).dense
    for d in range(1, w + 1):
        assert ((dense[d:] & dense[:-d]).sum(axis=1) == w - d).all()


@given(bucket=st.integers(-(2**53), 2**53 - 20), d=st.integers(0, 20), seed=st.integers(0, 2**63 - 1))
def test_overlap_is_exact_up_to_the_last_whole_float(bucket, d, seed):
    encoder = ScalarEncoder(resolution=1, seed=seed)
    assert encoder.encode(float(bucket)).overlap(encoder.encode(float(bucket + d))) == 20 - d


def test_distant_buckets_overlap_as_by_chance_and_use_bits_evenly():
    encoder = ScalarEncoder(resolution=1)
    dense = encoder.encode_many(np.arange(20_000) * 101).dense
    shared = (dense[1:] & dense[:-1]).sum(axis=1)
    assert shared.mean() == pytest.approx(20 * 20 / 500, rel=0.03)
    assert (shared >= 3).mean() == pytest.approx(encoder.lanes.false_match_odds(3), rel=0.1)
    assert abs(dense.mean(axis=0) / 0.04 - 1).max() < 0.15


def test_a_declared_range_is_a_sliding_run():
    encoder = ScalarEncoder(minimum=0, maximum=100, set_bits=20, sparsity=0.04)
    assert encoder.encode(0).indices.tolist() == list(range(20))
    assert encoder.encode(50).indices.tolist() == list(range(240, 260))
    assert encoder.encode(100).indices.tolist() == list(range(480, 500))


def test_values_round_to_the_nearest_bucket():
    encoder = ScalarEncoder(resolution=0.1)
    assert encoder.encode(0.2).overlap(encoder.encode(0.3)) == 19
    assert encoder.encode(0.26) == encoder.encode(0.3) == encoder.encode(np.float32(0.3))
    assert len(set(ScalarEncoder(resolution=1).encode_many([-1.5, -0.5, 0.5, 1.5, 2.5]))) == 5


def test_bits_do_not_depend_on_order_batching_or_process():
    values = np.random.default_rng(0).standard_cauchy(50_000) * 300
    whole = ScalarEncoder(resolution=0.01).encode_many(values).indices
    order, encoder = np.random.default_rng(1).permutation(len(values)), ScalarEncoder(resolution=0.01)
    for rows in np.array_split(order, 37):
        assert (encoder.encode_many(values[rows]).indices == whole[rows]).all()
    script = (
        "import sys, numpy, stream_isdr; x = numpy.frombuffer(sys.stdin.buffer.read());"
        "sys.stdout.buffer.write(stream_isdr.ScalarEncoder(resolution=0.01).encode_many(x).indices.tobytes())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=values.tobytes()) == whole.tobytes()


NOISE = np.random.default_rng(0).normal(size=500)
WARM_UPS = {
    "zero": np.zeros(500),
    "constant": np.full(500, 21.5),
    "quiet": 5 + 1e-9 * NOISE,
    "spike": np.append(NOISE[1:], 1e12),
    "constant with a spike": np.append(np.ones(499), 1e12),
}


@pytest.mark.parametrize("warm_up", WARM_UPS)
@pytest.mark.parametrize(("set_bits", "size"), [(20, 500), (8, 200)])
def test_similarity_holds_at_any_later_scale(warm_up, set_bits, size):
    encoder = ScalarEncoder(set_bits=set_bits, size=size)
    encoder.update_many(WARM_UPS[warm_up])
    values = np.concatenate([np.geomspace(1e3, 1e290, 2000), -np.geomspace(1e3, 1e9, 500)])
    dense, near, far = (encoder.encode_many(values * factor).dense for factor in (1, 1.01, 10))
    assert (dense & near).sum(axis=1).min() >= set_bits / 2
    assert (dense & far).sum(axis=1).mean() < set_bits / 16


def test_widening_buckets_have_no_gaps_and_centres_inside_them():
    buckets = ScalarEncoder().calibrate([10, 30]).buckets
    found, _ = buckets.of_many(np.arange(-3000, 3000, 0.01))
    assert set(np.diff(found)) == {0, 1}
    every = np.arange(-30_000, 30_000)
    assert (buckets.of_many(buckets.centres(every))[0] == every).all()


def test_warm_up_gives_the_missing_code_then_freezes():
    encoder = ScalarEncoder(warm_up=100)
    encoder.update_many(range(99))
    assert not encoder.ready and encoder.encode(5) == encoder.encode(None) == encoder.encode_many([5])[0]
    encoder.update_many([99, 1e6])
    assert encoder.ready and (encoder.minimum, encoder.maximum, encoder.stats.count) == (0, 99, 101)


def test_huge_values_get_distinct_codes_and_leave_earlier_ones():
    encoder = ScalarEncoder(resolution=0.1)
    codes = [encoder.encode(value) for value in (0, 97, 99, -99, 1e9, 1e15, 1e300, -1e300, 1e308, 1.7e308)]
    assert all(a.overlap(b) < 10 for a, b in combinations(codes, 2))
    assert encoder.encode(0) == codes[0]


def test_a_small_code_warns_with_its_odds_and_a_remedy():
    with pytest.warns(CollisionWarning, match=r"16% of unrelated values.*raise set_bits"):
        ScalarEncoder(resolution=1, size=24, set_bits=2)


def test_values_beyond_the_range_are_counted_and_do_not_look_like_the_limit():
    encoder = ScalarEncoder(minimum=80, maximum=250)
    encoder.update_many([80, 250, 400, 0])
    assert encoder.encode(400).overlap(encoder.encode(250)) < 5
    assert encoder.encode(0).overlap(encoder.encode(80)) < 5
    assert (encoder.stats.beyond_range, encoder.buckets_added) == (2, round(150 / 170 * 480) + round(80 / 170 * 480))


def test_clipping_is_on_request():
    encoder = ScalarEncoder(minimum=80, maximum=250, clip=True)
    assert list(encoder.encode_many([400, 0])) == [encoder.encode(250), encoder.encode(80)]


@pytest.mark.parametrize("mode", MODES)
def test_updates_never_move_a_code_and_encoding_changes_no_state(mode):
    encoder = MODES[mode]()
    before = encoder.encode(5)
    encoder.update_many([0, 10, 1000] * 300)
    saved = pickle.dumps(encoder)
    encoder.encode(200_000)
    assert pickle.dumps(encoder) == saved
    assert encoder.encode(5) == before == pickle.loads(saved).encode(5)


@pytest.mark.parametrize("batch", [True, False])
def test_unusable_values_get_the_missing_code_and_are_counted(batch):
    encoder = ScalarEncoder(minimum=-200, maximum=10, missing=[-127])
    values = [1, 2, math.nan, None, math.inf, 3, "not available", -127, 10**400]
    encoder.update_many(values) if batch else [encoder.update(value) for value in values]
    neighbour = encoder.encode(-127.01)
    codes = list(encoder.encode_many(values)) if batch else [encoder.encode(value) for value in values]
    assert (encoder.stats.count, encoder.stats.mean, encoder.stats.missing) == (3, 2, 6)
    assert [code == encoder.encode(None) for code in codes] == [False] * 2 + [True] * 3 + [False] + [True] * 3
    assert len(encoder.encode(None)) == 20 and neighbour.overlap(encoder.encode(None)) <= 1


def test_shared_codes_cannot_be_written_to():
    with pytest.raises(ValueError, match="read-only"):
        ScalarEncoder(resolution=1).encode(1).indices[0] = 0


def test_all_forms_of_a_batch_agree():
    batch = ScalarEncoder(resolution=1, size=301).encode_many([1, None, 1e9])
    assert (batch.csr.toarray() == batch.dense).all()
    assert (np.unpackbits(batch.packed, axis=1, count=301) == batch.dense).all()
    assert (batch[2].packed == batch.packed[2]).all()
    assert ScalarEncoder(resolution=1).encode_many([]).indices.shape == (0, 20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"minimum": 1}, "minimum: give both"),
        ({"minimum": 1, "maximum": 1}, "maximum: expected"),
        ({"minimum": 0, "maximum": 1, "resolution": 1}, "resolution: give either"),
        ({"resolution": 0}, "resolution: expected"),
        ({"resolution": math.nan}, "resolution: expected"),
        ({"sparsity": 0.5}, "at most 1/3"),
        ({"sparsity": 4}, "sparsity: expected"),
        ({"size": 100, "sparsity": 0.1}, "size: give either"),
        ({"size": 10**12}, "size: expected"),
        ({"set_bits": "20"}, "set_bits: expected `int`"),
        ({"setbits": 20}, "did you mean 'set_bits'"),
    ],
)
def test_wrong_settings_are_named(arguments, message):
    with pytest.raises(ConfigError, match=message):
        ScalarEncoder(**arguments)
