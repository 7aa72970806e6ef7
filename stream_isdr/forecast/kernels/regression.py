"""Linear regression for the least absolute error, by reweighted least squares on sums that slowly fade.

A sample only adds to the sums, and the weights are solved for now and then. That costs a tenth of recursive least
squares, and nothing winds up while an input stands still.
"""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct, kernel
from stream_isdr.forecast.kernels.arithmetic import TINY, WIDTH, add_products, dot, limited

INPUTS = WIDTH - 1  # a sample is its inputs, then its target
_DIAGONALS = WIDTH // 2 + 1

REGRESSION = np.dtype(
    [
        # [d, i] sums the products of a sample's items i and (i + d) % WIDTH: each pair, in rows of equal length.
        ("sums", "f4", (_DIAGONALS, WIDTH)),
        ("weights", "f4", WIDTH),  # the last is 0
        ("error", "f8"),  # the mean absolute error
        ("size", "f8"),  # the mean magnitude of a sample's items
        ("count", "f8"),  # the samples that the sums are worth
        ("unsolved", "i8"),  # samples since the weights were solved for
    ],
    align=True,
)
WORKSPACE = np.dtype(
    [("twice", "f4", 2 * WIDTH), ("factor", "f8", (WIDTH, WIDTH)), ("solution", "f8", WIDTH)], align=True
)

_MEMORY = 8000  # samples
_YOUNG_MEMORY = 0.45  # as a share of its age: early samples lack the seasons, and must fade sooner
_AVERAGE_MEMORY = 200
_SMALL_ERROR = 0.75  # of the mean error; smaller errors count by their squares
_EXACT = 0.003  # of a sample's size; bounds the weight of a sample that is fitted perfectly
_RIDGE, _YOUNG_RIDGE = 1e-4, 6.0  # as shares of each input's sum of squares; the second is divided by the samples
_HEAVIEST = 1e4  # inputs are in the target's units, so no true weight is larger, and no sum overflows
_FIRST_SOLVE, _LONGEST_UNSOLVED, _UNSOLVED_SHARE = 8, 256, 1 / 8


@kernel
def add_sample(regression: Struct, sample: Array, space: Struct) -> bool:
    """Returns whether it is time to `solve`. A sample counts relative to its size, so a wild one has little pull."""
    size = 0.0
    for index in range(WIDTH):
        size += abs(sample[index]) / WIDTH
    if size < WIDTH * TINY:
        return False
    error = abs(sample[INPUTS] - dot(regression.weights, sample, 0))
    regression.count += 1
    regression.unsolved += 1
    rate = 1 / min(regression.count, _AVERAGE_MEMORY)
    regression.error += rate * (error - regression.error)
    regression.size += rate * (size - regression.size)
    size = max(size, regression.size)
    scale = 1 / math.sqrt(size * max(error, _SMALL_ERROR * regression.error, _EXACT * size))
    twice = space.twice
    for index in range(WIDTH):
        twice[index] = twice[WIDTH + index] = scale * sample[index]
    for diagonal in range(_DIAGONALS):
        add_products(regression.sums, diagonal * WIDTH, twice, diagonal, twice)
    return regression.unsolved >= min(_FIRST_SOLVE + _UNSOLVED_SHARE * regression.count, _LONGEST_UNSOLVED)  # type: ignore[no-any-return]


@kernel
def solve(regression: Struct, overlap: int, space: Struct) -> None:
    """Renew the weights from all the inputs. `overlap` neighbouring samples have much the same error."""
    sums, factor = regression.sums, space.factor
    ridge = 1 + _RIDGE + _YOUNG_RIDGE * math.sqrt(overlap) / min(regression.count, _MEMORY)
    for column in range(INPUTS):  # Cholesky's method; the target's row comes out solved forwards
        for row in range(column, WIDTH):
            apart = row - column
            rest = np.float64(sums[apart, column] if apart < _DIAGONALS else sums[WIDTH - apart, row])
            rest *= 1 if apart else ridge
            for earlier in range(column):
                rest -= factor[row, earlier] * factor[column, earlier]
            if apart:
                factor[row, column] = rest * factor[column, column]
            else:
                factor[row, column] = 1 / math.sqrt(rest) if rest > TINY else 0.0  # kept inverted
    fit_first(INPUTS, regression.weights, space)
    fading = 1 - regression.unsolved / min(2 * WIDTH + _YOUNG_MEMORY * regression.count, _MEMORY)
    for diagonal in range(_DIAGONALS):
        for index in range(WIDTH):
            sums[diagonal, index] *= fading
    regression.unsolved = 0


@kernel
def fit_first(inputs: int, weights: Array, space: Struct) -> None:
    """Straight after `solve`: the best weights for the first `inputs` alone."""
    factor, solution = space.factor, space.solution
    for column in range(inputs - 1, -1, -1):
        rest = factor[INPUTS, column]
        for later in range(column + 1, inputs):
            rest -= factor[later, column] * solution[later]
        weights[column] = solution[column] = limited(rest * factor[column, column], _HEAVIEST)


@kernel
def doubt(regression: Struct) -> None:
    """Some inputs have a new meaning, so let the next samples overrule the old ones."""
    share = min(1.0, 2 * WIDTH / max(regression.count, 1))
    regression.count *= share
    regression.unsolved = 0
    for diagonal in range(_DIAGONALS):
        for index in range(WIDTH):
            regression.sums[diagonal, index] *= share
