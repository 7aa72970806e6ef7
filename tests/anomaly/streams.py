"""Seeded streams, and what the detector makes of them."""

import numpy as np

from stream_isdr import AnomalyDetector

MONDAY = 1704067200.0


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def every(seconds, count):
    return MONDAY + seconds * np.arange(count)


def detect(values, times=None, **settings):
    """For one field's values, or a dict of columns."""
    columns = values if isinstance(values, dict) else {"v": values}
    return AnomalyDetector(**settings).detect_many(columns, times=times)


def alerts(results, after=1000):
    """The reason of each alert, by row."""
    return {int(row): results["anomaly_reason"][row] for row in np.flatnonzero(results["anomaly"]) if row >= after}


def fleet(count=3000):
    """Records of three sensors with times, gaps, text and incidents; one gains a field late."""
    random = np.random.default_rng(1)
    records = []
    for row in range(count):
        sensor = "abc"[random.integers(3)]
        record = {"sensor": sensor, "at": MONDAY + 600 * row, "state": "fault" if row % 997 == 996 else "ok"}
        record["t"] = None if row % 50 == 7 else float(random.normal() + 30 * (row % 701 == 700))
        records.append(record | ({"deep": {"p": float(random.normal())}} if sensor == "c" and row > 900 else {}))
    return records
