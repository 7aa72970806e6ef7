"""Opinions on classes. Each is a score, and their weighted sum gives the odds through a softmax."""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct
from stream_isdr.learners import linear as lines
from stream_isdr.learners import mixing, profiles
from stream_isdr.learners import tiles as tiling
from stream_isdr.learners.compiled import inlined, kernel, softmax
from stream_isdr.learners.forest import Forest
from stream_isdr.learners.linear import Linear
from stream_isdr.learners.mixing import EXPERTS, LEAVES, LEAVES_AGAIN, LINEAR, NEAREST, OTHER, Mixer
from stream_isdr.learners.reading import Reader
from stream_isdr.learners.tiles import QUICK, STEADY, Priors, Step, Tiles

PRIORS = Priors(category=2.5, cross=0.15, lines=2.0)
FIRST_WEIGHTS = np.zeros((mixing.SITUATIONS, EXPERTS))
FIRST_WEIGHTS[:, [STEADY, QUICK, LINEAR, LEAVES, NEAREST, OTHER]] = 0.15, 0.15, 2.5, 1.0, 1.0, 0.3
FIRST_WEIGHTS[[mixing.RETURNED, mixing.TAIL]] = np.arange(EXPERTS) == STEADY
FIRST_VARIANCES = np.full(EXPERTS, 0.1)
FIRST_VARIANCES[[LINEAR, OTHER]], FIRST_VARIANCES[[LEAVES, NEAREST, LEAVES_AGAIN]] = 1.0, 0.4

_NEGLIGIBLE = 0.02  # an error in the odds that is not worth a step


@inlined
def predict(reader: Reader, forest: Forest, mixer: Mixer, voters: int, history: Struct) -> tuple[float, float]:
    """The likeliest class and its probability. All the probabilities are left in `work[0]`."""
    scores, odds, outputs = mixer.scores, mixer.work[0], mixer.totals[0].outputs
    profiles.add_scores(mixer.profiles, reader, outputs, scores[OTHER])
    shares, weights = mixing.weigh_voters(forest.voters, voters, 0.002)
    for voter in range(voters):
        label = int(forest.targets[int(forest.voters[voter, 0]), 0])
        scores[LEAVES_AGAIN, label] += forest.voters[voter, 1] / shares
        scores[NEAREST, label] += forest.voters[voter, 2] / weights
    for label in range(outputs):  # a root serves as a logarithm that needs no floor
        scores[LEAVES, label] = math.sqrt(scores[LEAVES_AGAIN, label])
        scores[NEAREST, label] = math.sqrt(scores[NEAREST, label])
    if mixing.is_recent(history):
        scores[mixing.LAST, int(history.last)] = 1.0
        scores[mixing.LAST_ERROR, int(history.last)] = history.error
        scores[mixing.STEADY_ERROR, int(history.last)] = history.steady_error
        scores[mixing.RECENT, int(history.before)] += 0.6
        scores[mixing.RECENT, int(history.earlier)] += 0.4
    _mix(mixer, scores)
    best = 0
    for label in range(outputs):
        best = label if odds[label] > odds[best] else best
    return float(best), odds[best]


@inlined
def _mix(mixer: Mixer, scores: Array) -> None:
    weights, odds, outputs = mixer.weights[int(scores[EXPERTS, 0])], mixer.work[0], mixer.totals[0].outputs
    for label in range(outputs):
        odds[label] = 0.0
    for expert in range(EXPERTS):
        for label in range(min(outputs, scores.shape[1])):
            odds[label] += weights[expert] * scores[expert, label]
    softmax(odds, outputs)


@kernel
def learn(
    reader: Reader,
    tiles: Tiles,
    linear: Linear,
    mixer: Mixer,
    features: int,
    history: Struct,
    judged: Array,
    label: int,
) -> None:
    totals, work = mixer.totals[0], mixer.work
    known = label < min(totals.outputs, judged.shape[1]) and totals.outputs > 1
    history.error = _judge(mixer, judged, label) if known else 1.0
    outputs = totals.outputs = max(totals.outputs, label + 1)
    for model in (STEADY, QUICK):
        for other in range(outputs):
            work[model, other] = mixer.scores[model, other]
        softmax(work[model], outputs)
    history.steady_error = 1 - work[STEADY, label]
    for other in range(tiling.first_output(outputs), outputs):
        right = other == label
        if abs(right - work[STEADY, other]) + abs(right - work[QUICK, other]) > _NEGLIGIBLE:
            steady, quick = _step(work[STEADY, other], right, 1.0, 0.001), _step(work[QUICK, other], right, 2.5, 0.2)
            tiling.correct(tiles, reader, features, other, steady, quick)
    for other in range(outputs):
        work[0, other] = (other == label) - mixer.scores[LINEAR, other]
    lines.correct(linear, work[0], outputs, 1.0)
    profiles.correct(mixer.profiles, reader, label)


@inlined
def _judge(mixer: Mixer, judged: Array, label: int) -> float:
    """Teach the mixer a contest of two: the right class against the others, weighted by their odds. Returns those."""
    odds, contrast, outputs = mixer.work[0], mixer.work[1], mixer.totals[0].outputs
    _mix(mixer, judged)
    right, rest = odds[label], 0.0
    odds[label] = 0.0
    for other in range(outputs):
        rest += odds[other]
    for expert in range(EXPERTS):
        others = 0.0
        for other in range(min(outputs, judged.shape[1])):
            others += judged[expert, other] * odds[other]
        contrast[expert] = judged[expert, label] - others / rest
    curvature = rest * max(right, 0.25)
    mixing.correct(mixer, int(judged[EXPERTS, 0]), rest / curvature, 1 / curvature, 1e-4)
    return rest


@inlined
def _step(odds: float, right: bool, boldness: float, floor: float) -> Step:
    gradient = right - odds
    return Step(gradient * boldness, max(odds * (1 - odds), 0.1 * abs(gradient)) * boldness, floor)
