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
from stream_isdr.learners.mixing import EXPERTS, LEAVES, LEAVES_AGAIN, LINEAR, NEAREST, OTHER, SIMPLE, Mixer
from stream_isdr.learners.reading import Reader
from stream_isdr.learners.tiles import QUICK, STEADY, Priors, Step, Tiles

CLASSIFIES = True
PRIORS = Priors(category=2.5, cross=0.15, lines=2.0)
FIRST_WEIGHTS, FIRST_VARIANCES = np.zeros((2, mixing.MIXTURES, EXPERTS))
FIRST_WEIGHTS[:SIMPLE, [STEADY, QUICK, LINEAR, LEAVES, NEAREST, OTHER]] = 0.07, 0.07, 0.4, 1.0, 1.0, 0.3
FIRST_WEIGHTS[[mixing.RETURNED, mixing.TAIL]] = np.arange(EXPERTS) == STEADY
FIRST_VARIANCES[:SIMPLE] = 0.05
FIRST_VARIANCES[:SIMPLE, [STEADY, QUICK, LINEAR, OTHER]] = 0.1, 0.1, 0.1, 1.0
FIRST_VARIANCES[:SIMPLE, [LEAVES, NEAREST, LEAVES_AGAIN]] = 0.4
FIRST_VARIANCES[mixing.TAIL] = 0.0
FIRST_WEIGHTS[SIMPLE, [LINEAR, OTHER]], FIRST_VARIANCES[SIMPLE, [LINEAR, OTHER]] = (0.7, 1.0), (0.3, 4.0)

_NEGLIGIBLE = 0.04  # an error in the odds that is not worth a step
_LEAD_MEMORY = 500  # records


@inlined
def predict(reader: Reader, forest: Forest, mixer: Mixer, voters: int, history: Struct) -> tuple[float, float]:
    """The likeliest class and its probability. All the probabilities are left in `work[0]`."""
    scores, odds, outputs = mixer.scores, mixer.work[0], mixer.totals[0].outputs
    profiles.add_scores(mixer.profiles, reader, outputs, scores[OTHER])
    votes, weights = mixing.weigh_voters(forest.voters, voters, 0.002)
    for voter in range(voters):
        label = int(forest.targets[int(forest.voters[voter, 0]), 0])
        scores[LEAVES_AGAIN, label] += forest.voters[voter, 1] / votes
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
    situation, simple, lead = int(scores[EXPERTS, 0]), mixer.work[1], mixer.totals[0].simple_lead
    _mix(mixer.weights[situation], scores, outputs, odds)
    _mix(mixer.weights[SIMPLE, : OTHER + 1], scores, outputs, simple)
    # The simple mixture has the more say, the smaller its errors have been beside the full one's.
    best, share = 0, (1 + lead / math.sqrt(3 + lead * lead)) / 2 if _is_familiar(situation) else 0.0
    for label in range(outputs):
        odds[label] += share * (simple[label] - odds[label])
        best = label if odds[label] > odds[best] else best
    return float(best), odds[best]


@inlined
def _is_familiar(situation: int) -> bool:
    return (situation == mixing.USUAL) | (situation == mixing.JUMPED)


@inlined
def _mix(weights: Array, scores: Array, outputs: int, odds: Array) -> None:
    for label in range(outputs):
        total = 0.0
        for expert in range(len(weights) if label < scores.shape[1] else 0):
            total += weights[expert] * scores[expert, label]
        odds[label] = total
    softmax(odds, outputs, odds)


@inlined
def learn(
    reader: Reader,
    tiles: Tiles,
    linear: Linear,
    mixer: Mixer,
    features: int,
    history: Struct,
    judged: Array,
    target: float,
) -> float:
    totals, work, label, situation = mixer.totals[0], mixer.work, int(target), int(judged[EXPERTS, 0])
    history.error = 1.0
    if label < min(totals.outputs, judged.shape[1]) and totals.outputs > 1:
        history.error = _judge(mixer, situation, judged, label)
        if _is_familiar(situation):
            lead = history.error**2 - _judge(mixer, int(SIMPLE), judged, label) ** 2
            totals.simple_lead += lead - totals.simple_lead / _LEAD_MEMORY
    totals.outputs = max(totals.outputs, label + 1)
    _correct_tiles(reader, tiles, mixer, features, label, 2.5)
    history.steady_error = 1 - work[STEADY, label]
    _correct_line(linear, mixer, label)
    profiles.correct(mixer.profiles, reader, label)
    return target


@inlined
def rehearse(reader: Reader, tiles: Tiles, mixer: Mixer, features: int, target: float) -> None:
    """Teach only the steady tiles."""
    _correct_tiles(reader, tiles, mixer, features, int(target), 0.0)


@inlined
def loss(mixer: Mixer, history: Struct, error: float) -> float:
    return float(history.error)


@kernel
def _correct_tiles(reader: Reader, tiles: Tiles, mixer: Mixer, features: int, label: int, quickness: float) -> None:
    steady, quick, outputs = mixer.work[STEADY], mixer.work[QUICK], mixer.totals[0].outputs
    softmax(mixer.scores[STEADY], outputs, steady)
    softmax(mixer.scores[QUICK], outputs, quick)
    for other in range(tiling.first_output(outputs), outputs):
        right = other == label
        if abs(right - steady[other]) + abs(right - quick[other]) > _NEGLIGIBLE:
            steps = _step(steady[other], right, 1.0, 0.001), _step(quick[other], right, quickness, 0.2)
            tiling.correct(tiles, reader, features, other, *steps)


@inlined
def _correct_line(linear: Linear, mixer: Mixer, label: int) -> None:
    """A Newton step of softmax regression, with one curvature for all classes."""
    odds, outputs = mixer.work[0], max(mixer.totals[0].outputs, 2)  # a lone class must be learned too
    softmax(mixer.scores[LINEAR], outputs, odds)
    wrong, impurity = 1 - odds[label], 1.0
    if wrong > _NEGLIGIBLE / 4:
        for other in range(outputs):
            impurity -= odds[other] ** 2
        curvature = 0.8 * max(impurity, wrong / 2) / (outputs - 1)
        for other in range(outputs):
            odds[other] = ((other == label) - odds[other]) / curvature
        lines.correct(linear, odds, outputs, 2 / curvature, 2e-5)


@inlined
def _judge(mixer: Mixer, mixture: int, judged: Array, label: int) -> float:
    """Teach a mixture a contest of two: the right class against the others, weighted by their odds. Returns those."""
    odds, contrast, outputs = mixer.work[0], mixer.work[1], mixer.totals[0].outputs
    _mix(mixer.weights[mixture, : mixing.experts_in(mixture)], judged, outputs, odds)
    right, rest = odds[label], 0.0
    odds[label] = 0.0
    for other in range(outputs):
        rest += odds[other]
    if rest < _NEGLIGIBLE / 2:
        return rest
    for expert in range(mixing.experts_in(mixture)):
        others = 0.0
        for other in range(min(outputs, judged.shape[1])):
            others += judged[expert, other] * odds[other]
        contrast[expert] = judged[expert, label] - others / rest
    curvature = rest * max(right, 0.5)
    mixing.correct(mixer, mixture, rest / curvature, 1 / curvature, 1e-4)
    return rest


@inlined
def _step(odds: float, right: bool, boldness: float, floor: float) -> Step:
    gradient = right - odds
    return Step(gradient * boldness, max(odds * (1 - odds), 0.1 * abs(gradient)) * boldness, floor)
