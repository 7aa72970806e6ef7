"""Each class's mean and spread in every number, as in naive Bayes: a good guess from very few records."""

import math

from stream_isdr.compiling import Array
from stream_isdr.learners.compiled import inlined
from stream_isdr.learners.reading import Reader

COUNT, MEAN, VARIANCE = range(3)
_PRIOR_RECORDS = 3  # the weight of the spread of all classes together
_LEAST_VARIANCE = 3e-4
_FARTHEST = 4.0  # standard deviations
_MEMORY = 2000  # records of a class


@inlined
def add_scores(profiles: Array, reader: Reader, outputs: int, scores: Array) -> None:
    """`profiles` is by class and part, and its first row describes all classes together."""
    best = -math.inf
    for label in range(outputs):
        squares, spread, doublings = 0.0, 1.0, 0
        for number in range(len(reader.cells)):
            position, own, pooled = reader.cells[number].position, profiles[1 + label, number], profiles[0, number]
            if not math.isnan(position):
                variance = (own[COUNT] * own[VARIANCE] + _PRIOR_RECORDS * pooled[VARIANCE]) / (
                    own[COUNT] + _PRIOR_RECORDS
                ) + _LEAST_VARIANCE
                squares += min((position - own[MEAN]) ** 2 / variance, _FARTHEST**2)
                spread *= variance
                if not 1e-100 < spread < 1e100:
                    spread, more = math.frexp(spread)
                    doublings += more
        spread, more = math.frexp(spread)
        scores[label] = -(squares + 0.693 * (doublings + more + 2 * spread)) / 2  # a piecewise-linear logarithm
        best = max(best, scores[label])
    for label in range(outputs):
        # Real fields are not independent, so the plain odds would be far too sure.
        scores[label] = 2 - math.sqrt(4 + 2 * min(best - scores[label], 50.0))


@inlined
def correct(profiles: Array, reader: Reader, label: int) -> None:
    for number in range(len(reader.cells)):
        position = reader.cells[number].position
        if not math.isnan(position):
            for row in (0, 1 + label):
                profile = profiles[row, number]
                profile[COUNT] = min(profile[COUNT] + 1, _MEMORY)
                share, offset = 1 / profile[COUNT], position - profile[MEAN]
                profile[MEAN] += share * offset
                profile[VARIANCE] = (1 - share) * (profile[VARIANCE] + share * offset * offset)


@inlined
def unsettle(profiles: Array) -> None:
    for label in range(len(profiles)):
        for number in range(profiles.shape[1]):
            profiles[label, number, COUNT] = min(profiles[label, number, COUNT], _PRIOR_RECORDS)
