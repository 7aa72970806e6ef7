import numpy as np
import pytest

from stream_isdr.pages import traces
from stream_isdr.pages.traces import SeriesBuffer, Trace, hashes_of


def feed(buffer, keys, values, followed):
    readings = {"field": 0, "value": values, "low": np.nan, "high": np.nan}
    buffer.add(hashes_of(keys), np.full(len(keys), np.nan), ["v"], np.arange(len(keys)), readings, followed)


@pytest.mark.parametrize("batches", [1, 7, 300])
def test_traces_miss_nothing_however_small_the_buffer(monkeypatch, batches):
    monkeypatch.setattr(traces, "_KEPT_VALUES", 500)
    values, keys = np.random.default_rng(0).random(30_000), np.array(["a", "b"] * 15_000)
    values[[12_346, 20_001]] = 4242, -17
    buffer, whole, close = SeriesBuffer(), Trace("a", "v"), Trace("b", "v", start=20_002)
    close.end = 20_010
    for rows in np.array_split(np.arange(len(values)), batches):
        feed(buffer, keys[rows].tolist(), values[rows], [whole, close])
    buffer.update([whole, close])
    assert 200 < len(whole.points) <= 1000 and whole.points["record"][[0, -1]].tolist() == [1, 29_999]
    assert whole.points["value"].max() == 4242 and whole.points["value"].min() >= 0
    assert close.complete and close.points["value"].tolist() == values[19_881:20_050:2].tolist()
