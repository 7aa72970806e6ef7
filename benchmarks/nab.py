"""The Numenta Anomaly Benchmark's corpus and its standard profile, for alerts."""

import csv
import json
import math
from typing import NamedTuple

import numpy as np

FALSE_ALARM = 0.11


class Series(NamedTuple):
    folder: str
    times: np.ndarray
    values: np.ndarray
    windows: list[tuple[int, int]]  # first and last row


def load(root):
    for name, limits in json.loads((root / "windows.json").read_text()).items():
        stamps, values = zip(*list(csv.reader((root / name).read_text().splitlines()))[1:], strict=True)
        windows = [(stamps.index(first[:19]), stamps.index(last[:19])) for first, last in limits]
        times = np.array(stamps, "datetime64[s]").astype(float)
        yield Series(name.partition("/")[0], times, np.array(values, float), windows)


def _worth(lateness):
    """Near 1 a window's width before its end, 0 at its end, and near -1 a width after it."""
    return -math.tanh(2.5 * lateness) if lateness <= 3 else -1.0


def points(series, alerts):
    """What the alerts earn over raising none. A window is worth 2 if found at its first row."""
    probation = min(int(0.15 * len(alerts)), 750)
    total, found = 0.0, set()
    for row in probation + np.flatnonzero(alerts[probation:]):
        first, last = max((window for window in series.windows if window[0] <= row), default=(-2, -1))
        if row > last:
            total += FALSE_ALARM * (_worth((row - last) / (last - first)) if first >= 0 else -1)
        elif first not in found:
            found.add(first)
            total += 1 + _worth((row - last - 1) / (last - first + 1)) / _worth(-1)
    return total


def score(corpus, earned):
    return 100 * sum(earned) / sum(2 * len(series.windows) for series in corpus)
