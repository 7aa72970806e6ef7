"""A line through the remembered records round a new one, which says more than their mean where the truth is smooth."""

import numpy as np

from stream_isdr.compiling import Array, inlined, kernel
from stream_isdr.learners.kernels.forest import Forest
from stream_isdr.learners.kernels.view import View, is_number

_ROUNDS = 3  # each fits the one column that explains most of what is left
_CHANCE = 0.25  # the share of the variance that the best column would explain among so few records anyway
_REACH = 4.0  # squared standard deviations of the voters, beyond which their line is not followed
_LEAST_SHARE = 1e-9  # of the squares; a smaller variance is only rounding


@kernel
def fit(forest: Forest, view: View, residuals: Array) -> tuple[float, float]:
    """The target at the row that `view` has read, by the voters' closeness, and the variance left among them."""
    voters, answer = forest.tally[0].voters, 0.0
    for index in range(voters):
        answer += forest.examples[forest.voters[index].row].target * forest.voters[index].closeness
    for index in range(voters):
        residuals[index] = forest.examples[forest.voters[index].row].target - answer
    for _ in range(_ROUNDS):
        unexplained = best = best_slope = best_mean = best_variance = 0.0
        chosen = 0
        for index in range(voters):
            unexplained += forest.voters[index].closeness * residuals[index] ** 2
        for column in range(len(view.point)):
            mean = squares = products = 0.0
            for index in range(voters if forest.spans[column] > 1 else 0):
                offset, weight = _offset(forest, view, index, column), forest.voters[index].closeness
                mean, squares = mean + weight * offset, squares + weight * offset * offset
                products += weight * offset * residuals[index]
            variance = squares - mean * mean
            if variance > _LEAST_SHARE * squares and products * products > best * variance:
                best, chosen, best_slope = products * products / variance, column, products / variance
                best_mean, best_variance = mean, variance
        if best <= _CHANCE * unexplained:
            break
        slope = best_slope * (1 - _CHANCE * unexplained / best) / (1 - _CHANCE)
        for index in range(voters):
            residuals[index] -= slope * (_offset(forest, view, index, chosen) - best_mean)
        reach = np.sqrt(_REACH * best_variance)
        answer -= slope * min(max(best_mean, -reach), reach)
    unexplained = 0.0
    for index in range(voters):
        unexplained += forest.voters[index].closeness * residuals[index] ** 2
    return answer, unexplained


@inlined
def _offset(forest: Forest, view: View, voter: int, column: int) -> float:
    """A missing number lies where the record does."""
    own, other = view.point[column], forest.points[np.uint64(forest.voters[voter].row), column]
    return float(other) - own if is_number(own) and is_number(other) else 0.0
