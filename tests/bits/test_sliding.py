import subprocess
import sys

import numpy as np
import pytest

from stream_isdr.bits.lanes import Lanes
from stream_isdr.bits.sliding import Slider, load_kernel

BUCKETS = np.append(np.arange(-300, 1300), np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 700))


@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize(
    ("size", "set_bits"), [(500, 20), (41, 4), (3, 1), (70, 7), (1000, 33), (32767, 100), (3000, 2)]
)
def test_the_kernel_gives_the_codes_that_numpy_does(size, set_bits, anchored):
    load_kernel()
    lanes = Lanes(size, set_bits, seed=size)
    slider, expected = Slider(lanes, anchored), lanes.slide(BUCKETS, anchored)
    assert np.array_equal(slider.many(BUCKETS), expected) and np.array_equal(slider.many(BUCKETS[::3]), expected[::3])
    assert [slider.one(bucket).tolist() for bucket in BUCKETS[::7].tolist()] == expected[::7].tolist()
    assert (slider._compiled is None) == (lanes.deep or set_bits < 4)
    for close in BUCKETS[:1600], BUCKETS[1599::-2], BUCKETS[:999] + (2**63 - 2**20), BUCKETS[:999] - (2**63 - 2**20):
        assert np.array_equal(slider.many(close), lanes.slide(close, anchored))


def test_the_compiler_is_loaded_only_for_many_new_buckets():
    script = """
import sys, numpy as np, stream_isdr
encoder = stream_isdr.RecordEncoder({"x": {"type": "scalar", "minimum": 0, "maximum": 1}})
encoder.encode_many({"x": np.linspace(-1, 2, 100_000)}), encoder.transform_one({"x": 1e9})
assert "numba" not in sys.modules
encoder.encode_many({"x": np.linspace(0, 1e9, 100_000)})
assert "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
