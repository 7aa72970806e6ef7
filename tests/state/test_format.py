import tracemalloc

import numpy as np
import pytest

from stream_isdr.state.directory import StateDirectory
from stream_isdr.state.format import capture, dumps, loads, seal


def test_arrays_of_any_shape_come_back_in_their_places():
    table = np.arange(12, dtype="f4").reshape(3, 4)
    arrays = [table, table.T, table[:, 1], np.zeros((0, 5), "u1"), np.array(True), np.arange(300_000)]
    state = {"first": arrays[0], "text": "é", "nested": [{"array": array} for array in arrays], "last": np.int8(3)}
    for saved in (dumps(state), seal(capture(state))):
        loaded = loads(saved)
        assert (loaded["text"], loaded["last"]) == ("é", 3)
        for array, each in zip(arrays, loaded["nested"], strict=True):
            np.testing.assert_array_equal(each["array"], array, strict=True)


def test_a_checkpoint_copies_no_array(tmp_path):
    directory, array = StateDirectory(tmp_path), np.random.default_rng(0).random(2_000_000)
    tracemalloc.start()
    try:
        directory.write({"array": array})
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 2
        loaded = directory.read()["array"]
        assert tracemalloc.get_traced_memory()[1] < array.nbytes * 1.5
    finally:
        tracemalloc.stop()
    assert np.array_equal(loaded, array)


def test_a_checkpoint_that_fails_leaves_the_last_one(tmp_path):
    directory = StateDirectory(tmp_path)
    directory.write({"count": 1})
    with pytest.raises(TypeError, match="plain data only"):
        directory.write({"count": object()})
    assert directory.read() == {"count": 1} and list(tmp_path.iterdir()) == [directory.file]
