import numpy as np

from stream_isdr import Config
from stream_isdr.pipeline.lateness import Lateness


def test_late_records_are_counted_by_key_under_any_batching_and_across_a_restart():
    random = np.random.default_rng(0)
    keys, times = random.integers(7, size=500).astype(str).tolist(), np.arange(500) + random.normal(0, 5, 500)
    latest, expected = {}, 0
    for key, time in zip(keys, times, strict=True):
        expected += time < latest.get(key, time)
        latest[key] = time
    for size in 1, 13, 500:
        state, late = Lateness(Config()).state(), 0
        for start in range(0, 500, size):
            lateness = Lateness(Config())
            lateness.restore(state)
            late += lateness.count(keys[start : start + size], times[start : start + size])
            state = lateness.state()
        assert late == expected > 50
