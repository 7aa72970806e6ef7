"""Each class's mean and spread in every number, as in naive Bayes: a good guess from very few records."""

import math

import numpy as np

from stream_isdr.compiling import Array, inlined, pasted
from stream_isdr.learners.kernels.view import View

COUNT, MEAN, VARIANCE = range(3)
_PRIOR_RECORDS = 3  # the weight of the spread of all classes together
_LEAST_VARIANCE = 3e-4  # in squared ranges, so that a constant field is not decisive
_FARTHEST = 4.0  # standard deviations; one wild reading must not veto a class
_MEMORY = 2000  # records of a class
_SAFE_PRODUCT = 1e100  # of variances, which is renormalised long before it could overflow
_LOG_2 = 0.693
_WIDEST_GAP = 50.0  # between log-likelihoods; all classes beyond it are equally out of the question


def new_profiles(columns: int, classes: int) -> Array:
    """By class and column. The first row describes all classes together."""
    return np.zeros((1 + classes, columns, 3))


@pasted
def score(profiles: Array, view: View, outputs: int, scores: Array) -> None:
    best = -math.inf
    for label in range(outputs):
        squares, spread, doublings = 0.0, 1.0, 0
        for index in range(len(view.cells)):
            position, own, pooled = view.cells[index].position, profiles[1 + label, index], profiles[0, index]
            if not math.isnan(position):
                variance = (own[COUNT] * own[VARIANCE] + _PRIOR_RECORDS * pooled[VARIANCE]) / (
                    own[COUNT] + _PRIOR_RECORDS
                ) + _LEAST_VARIANCE
                squares += min((position - own[MEAN]) ** 2 / variance, _FARTHEST**2)
                spread *= variance
                if not 1 / _SAFE_PRODUCT < spread < _SAFE_PRODUCT:
                    spread, more = math.frexp(spread)
                    doublings += more
        spread, more = math.frexp(spread)
        scores[label] = -(squares + _LOG_2 * (doublings + more + 2 * spread)) / 2  # a piecewise-linear logarithm
        best = max(best, scores[label])
    for label in range(outputs):
        # Real fields are not independent, so large gaps are drawn in by a root that starts with slope 1/2.
        scores[label] = 2 - math.sqrt(4 + 2 * min(best - scores[label], _WIDEST_GAP))


@pasted
def update(profiles: Array, view: View, label: int, weight: float) -> None:
    for index in range(len(view.cells)):
        position = view.cells[index].position
        if not math.isnan(position):
            for row in (0, 1 + label):
                profile = profiles[row, index]
                profile[COUNT] = min(profile[COUNT] + weight, max(weight, _MEMORY))
                share, offset = weight / profile[COUNT], position - profile[MEAN]
                profile[MEAN] += share * offset
                profile[VARIANCE] = (1 - share) * (profile[VARIANCE] + share * offset * offset)


@inlined
def unsettle(profiles: Array) -> None:
    for label in range(len(profiles)):
        for index in range(profiles.shape[1]):
            profiles[label, index, COUNT] = min(profiles[label, index, COUNT], _PRIOR_RECORDS)
