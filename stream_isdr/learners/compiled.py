"""Arithmetic that the kernels share. All of it is exactly rounded, so a replay agrees on any processor."""

import numpy as np

from stream_isdr import compiling
from stream_isdr.compiling import Array, Function


def entry(function: Function) -> Function:
    """The learners allocate nothing, so their arrays need no reference counts."""
    return compiling.entry(function, _nrt=False)


def kernel(function: Function) -> Function:
    return compiling.compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """For a function that costs less than passing its arguments."""
    return compiling.compiled(function, _nrt=False, forceinline=True)


@inlined
def mix(first: int, second: int) -> int:
    """A hash of two integers, from 0 to 2**48."""
    mixed = (np.uint64(first) * np.uint64(0x9E3779B97F4A7C15)) ^ np.uint64(second)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(32)
    return np.int64(mixed * np.uint64(0x94D049BB133111EB) >> np.uint64(16))  # type: ignore[return-value]


@kernel
def softmax(scores: Array, count: int, odds: Array) -> None:
    """Turn the first `count` scores into probabilities."""
    highest, total = scores[0], 0.0
    for index in range(count):
        highest = max(highest, scores[index])
    for index in range(count):
        small = max(scores[index] - highest, -30.0) / 64
        power = 1 + small * (1 + small * (1 / 2 + small / 6))  # exp(small), as libm's differs between machines
        for _ in range(6):
            power *= power
        odds[index] = power
        total += power
    for index in range(count):
        odds[index] /= total


@kernel
def kalman_gain(covariance: Array, inputs: Array, count: int, noise: float, gain: Array) -> None:
    """Fill `gain` with each weight's step per unit of error, and narrow `covariance` by the observation."""
    for column in range(count):
        gain[column] = 0.0
    for row in range(count):
        value = inputs[row]
        for column in range(count):
            gain[column] += covariance[row, column] * value
    variance = 0.0
    for column in range(count):
        variance += gain[column] * inputs[column]
    share = 1 / (max(variance, 0.0) + noise)
    for row in range(count):
        value = gain[row]
        for column in range(count):
            covariance[row, column] -= value * gain[column] * share
    for column in range(count):
        gain[column] *= share
