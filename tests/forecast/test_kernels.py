"""The kernels' arithmetic, against NumPy's."""

import numpy as np
from numba import njit

from stream_isdr.forecast.kernels.arithmetic import WIDTH, add_products, dot
from stream_isdr.forecast.kernels.history import HISTORY, bridge, past, push
from stream_isdr.forecast.kernels.regression import INPUTS, REGRESSION, WORKSPACE, add_sample, solve
from stream_isdr.forecast.kernels.seasons import median_of_five

RNG = np.random.default_rng(0)


def test_row_arithmetic():
    @njit
    def run(total, source):
        add_products(total, 1, source, 3, 2.0)
        add_products(total, 1, source, 0, source)
        return dot(source, total, 1)

    source, total = RNG.normal(size=40).astype("f4"), np.ones(WIDTH + 2, "f4")
    product = run(total, source)
    assert np.array_equal(total, np.pad(1 + 2 * source[3:35] + source[:32] ** 2, 1, constant_values=1))
    assert np.isclose(product, source[:32] @ total[1:33], 1e-5)


def test_median_of_five():
    rows = RNG.integers(6, size=(300, 5))
    assert [median_of_five.py_func(*row) for row in rows] == np.median(rows, axis=1).tolist()


def test_the_regression_finds_its_weights_despite_outliers():
    @njit
    def fit(regression, space, samples):
        for row in range(len(samples)):
            if add_sample(regression[0], samples[row], space[0]):
                solve(regression[0], 1, space[0])

    inputs, weights = RNG.normal(size=(5000, INPUTS)), RNG.normal(size=INPUTS)
    inputs[:, 3] = weights[3] = 0
    targets = inputs @ weights + 0.1 * RNG.normal(size=5000) + 100 * (RNG.random(5000) < 0.02)
    regression = np.zeros(1, REGRESSION)
    fit(regression, np.zeros(1, WORKSPACE), np.column_stack([inputs, targets]).astype("f4"))
    assert abs(regression["weights"][0, :INPUTS] - weights).max() < 0.05


def test_a_gap_is_bridged_by_the_season_and_the_trend():
    @njit
    def refill(history, values):
        for value in values:
            push(history[0], value)
        bridge(history[0], 2, 5, 7)
        for lag in range(len(values)):
            values[-1 - lag] = past(history[0], lag)

    whole = RNG.normal(size=7)[np.arange(40) % 7] + np.arange(40)
    values = whole.copy()
    values[-8:-3] = 99
    refill(np.zeros(1, HISTORY), values)
    assert np.allclose(values, whole, atol=1e-4)
