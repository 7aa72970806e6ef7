"""Recursive least squares on the numbers themselves: quick to learn, and able to follow a trend beyond the range."""

from typing import NamedTuple

import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.learners.compiled import inlined, kalman_gain, kernel
from stream_isdr.learners.reading import Reader

_BLOCK = 64  # inputs whose covariance is kept together; blocks keep the cost linear in the fields
_FIRST_VARIANCE = 4.0  # of a weight
_REACH = 3.0  # how far a trend is followed, in multiples of the largest input so far


class Linear(NamedTuple):
    weights: Array  # by output and input. Input 0 is the constant
    covariance: Array  # by block
    reach: Array  # each input's largest magnitude so far
    inputs: Array
    gain: Array


def new_linear(parts: int, outputs: int) -> Linear:
    count = parts + 1
    block = min(count, _BLOCK)
    covariance = np.tile(np.eye(block) * _FIRST_VARIANCE, (-(-count // block), 1, 1))
    covariance[0, 0, 0] = 100
    return Linear(np.zeros((outputs, count)), covariance, np.ones(count), np.ones(count), np.zeros(count))


@inlined
def add_scores(linear: Linear, reader: Reader, outputs: int, by_value: bool, scores: Array) -> None:
    for number in range(len(reader.cells)):
        cell, limit = reader.cells[number], _REACH * linear.reach[number + 1]
        value = cell.value if by_value or cell.value == 0 else 2 * cell.position - 1
        linear.inputs[number + 1] = min(max(value, -limit), limit)  # a wild reading must not give a wild answer
    for output in range(outputs):
        score = 0.0
        for index in range(len(linear.inputs)):
            score += linear.weights[output, index] * linear.inputs[index]
        scores[output] += score


@inlined
def unsettle(linear: Linear) -> None:
    """Keep the weights, but let the next records overrule them."""
    block = linear.covariance.shape[1]
    for index in range(len(linear.inputs)):
        linear.covariance[index // block, index % block, index % block] += 2 / linear.reach[index] ** 2


@kernel
def correct(linear: Linear, errors: Array, outputs: int, noise: float, drift: float) -> None:
    """All outputs share one covariance, so each costs only its weights. Each weight's variance grows by `drift`."""
    inputs, block, blocks = linear.inputs, linear.covariance.shape[1], len(linear.covariance)
    odds = 0.0
    for number in range(blocks):
        start, covariance = number * block, linear.covariance[number]
        count = min(block, len(inputs) - start)
        kalman_gain(covariance, inputs[start:], count, noise, linear.gain[start:])
        taken = 0.0
        for index in range(start, start + count):
            taken += linear.gain[index] * inputs[index]
            linear.reach[index] = max(linear.reach[index], abs(inputs[index]))
            if covariance[index - start, index - start] < _FIRST_VARIANCE:
                covariance[index - start, index - start] += drift / linear.reach[index] ** 2
        # Blocks share one error, each in proportion to its own uncertainty.
        rest = max(1 - taken, 1e-12)
        odds += taken / rest
        for index in range(start, start + count):
            linear.gain[index] /= rest
    for output in range(outputs):
        step = errors[output] / (1 + odds)
        for index in range(len(inputs)):
            linear.weights[output, index] += linear.gain[index] * step
