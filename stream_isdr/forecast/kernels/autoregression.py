"""The next change as a linear function of the last ones, applied step after step. It follows rhythms of any length."""

from stream_isdr.compiling import Array, Struct, kernel
from stream_isdr.forecast.kernels.arithmetic import WIDTH, dot, limited
from stream_isdr.forecast.kernels.history import place
from stream_isdr.forecast.kernels.regression import INPUTS, add_sample, solve


@kernel
def learn_autoregression(regression: Struct, history: Struct, sample: Array, space: Struct) -> None:
    """The inputs are the earlier values less the one before the latest, oldest first."""
    if history.ticks <= WIDTH:
        return
    values = history.values
    start, before = place(history, WIDTH), values[place(history, 1)]
    for index in range(INPUTS):
        sample[index] = values[start + index] - before
    sample[INPUTS] = values[place(history, 0)] - before
    if add_sample(regression, sample, space):
        solve(regression, 1, space)


@kernel
def extrapolate(regression: Struct, history: Struct, steps: int, limit: float, path: Array) -> None:
    """Fill `path[INPUTS + step]` with the value at each step, less the latest. `limit` bounds a change."""
    values, weights = history.values, regression.weights
    start, latest, total = place(history, INPUTS), values[place(history, 0)], 0.0
    for index in range(WIDTH):
        path[index] = values[start + index] - latest
    for index in range(INPUTS):
        total += weights[index]
    for step in range(steps):
        last = path[step + INPUTS]
        path[step + WIDTH] = last + limited(dot(weights, path, step) - total * last, limit)
