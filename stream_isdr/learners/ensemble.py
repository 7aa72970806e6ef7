"""The one kernel behind every prediction and every lesson: experts give opinions, and a mixer learns whom to trust."""

import math
from typing import NamedTuple

import numpy as np

from stream_isdr.learners import forest as trees
from stream_isdr.learners import linear as lines
from stream_isdr.learners import tiles as tiling
from stream_isdr.learners.compiled import Array, Struct, kalman_gain, kernel, softmax
from stream_isdr.learners.forest import Forest
from stream_isdr.learners.linear import Linear
from stream_isdr.learners.reading import Reader, read
from stream_isdr.learners.tiles import QUICK, STEADY, Tiles

# The rows of the opinions, after the two tile models'. The last holds the situation in which they were given.
LINEAR, LEAVES, NEAREST, LEAVES_ON_LINEAR, LAST, RECENT, LAST_ERROR, LINEAR_ERROR, STEADY_ERROR, EXPERTS = range(2, 12)
# Each situation has a mixer of its own.
USUAL, RETURNED, JUMPED, SITUATIONS = range(4)

TOTALS = np.dtype(
    [(name, np.int64) for name in ("learned", "outputs", "trees_grown", "next_growth")]
    + [
        (name, np.float64)
        for name in ("origin", "mean", "spread", "error", "largest_error", "step", "steady_error", "quick_error")
    ]
)
# What one key's targets have been of late.
HISTORY = np.dtype(
    [
        (name, np.float64)
        for name in (
            "count",
            "wait",
            "usual_wait",
            "last",
            "before",
            "earlier",
            "error",
            "linear_error",
            "steady_error",
        )
    ]
)
_ZONES = 32


class Mixer(NamedTuple):
    weights: Array  # by situation and expert
    covariance: Array  # by situation
    visits: Array  # by part and quarter of a range: how many records were learned there, and when the last was
    totals: Array  # one TOTALS
    scores: Array  # by expert and output, and one more row
    work: Array


def new_mixer(parts: int, outputs: int, classes: bool) -> Mixer:
    weights = np.zeros((SITUATIONS, EXPERTS))
    if classes:
        weights[:, [STEADY, QUICK, LINEAR, LEAVES, NEAREST]] = 0.3, 0.3, 1.0, 1.0, 1.0
        weights[RETURNED] = np.arange(EXPERTS) == STEADY
    else:
        weights[np.ix_([USUAL, JUMPED], [QUICK, LINEAR, NEAREST, LEAVES_ON_LINEAR])] = 0.2
    totals = np.zeros(1, TOTALS)
    covariance = np.tile(np.eye(EXPERTS) * 0.3, (SITUATIONS, 1, 1))
    scores, work = np.zeros((EXPERTS + 1, outputs)), np.zeros((2, max(EXPERTS, outputs)))
    return Mixer(weights, covariance, np.zeros((parts, _ZONES, 2), np.int64), totals, scores, work)


@kernel
def run(reader, tiles, linear, forest, mixer, classes, bits, targets, histories, owners, earlier, answers) -> None:
    """Predict each row of `bits`, then learn from its target unless that is NaN.

    Without `targets`, nothing changes. `owners` gives each row's history, inverted if it is to start afresh. For a
    label that came late, `earlier` holds the opinions from when the record arrived, by which the experts are judged.
    """
    totals = mixer.totals[0]
    for row in range(len(bits)):
        owner = owners[row] if len(owners) else 0
        history = histories[max(owner, ~owner)]
        if owner < 0:
            history.count = history.wait = history.usual_wait = 0.0
        read(reader, bits[row])
        features = tiling.find_features(reader, bits[row], forest.relevance)
        voters = trees.find_voters(forest, reader, totals.learned)
        step = trees.distance(forest, reader, (totals.learned - 1) & len(forest.points) - 1)
        target = targets[row] if len(targets) else math.nan
        for expert in range(EXPERTS):
            for output in range(min(totals.outputs + 1, mixer.scores.shape[1])):
                mixer.scores[expert, output] = 0.0
        tiling.add_scores(tiles, reader, features, totals.outputs, mixer.scores)
        lines.add_scores(linear, reader, totals.outputs, not classes, mixer.scores[LINEAR])
        mixer.scores[EXPERTS, 0] = _situation(reader, mixer, history, step)
        if classes:
            _opine_on_classes(forest, mixer, voters, history)
            _mix_classes(mixer, mixer.scores, mixer.work[0])
            best = 0
            for label in range(totals.outputs):
                best = label if mixer.work[0, label] > mixer.work[0, best] else best
            answers[row, 0], answers[row, 1] = best, mixer.work[0, best]
        else:
            _opine_on_numbers(forest, mixer, voters, history)
            answers[row, 0] = totals.origin + _mix_numbers(mixer, mixer.scores)
        if not totals.learned:
            answers[row, 0] = answers[row, 1] = math.nan
        if math.isnan(target):
            history.wait += len(targets) > 0
            continue
        judged = earlier if len(earlier) else mixer.scores
        if classes:
            _learn_class(reader, tiles, linear, mixer, features, history, judged, int(target))
        else:
            target = _learn_number(reader, tiles, linear, mixer, features, history, judged, target)
        trees.remember(forest, reader, totals.learned, target, target - mixer.scores[LINEAR, 0])
        _note(reader, mixer, history, target, step)
        if totals.learned >= totals.next_growth:
            trees.regrow(forest, reader, totals.trees_grown % len(forest.nodes), totals.learned, classes)
            totals.trees_grown += 1
            totals.next_growth += 1 + int(min(totals.learned * 0.5, len(forest.points) * 1.0) / len(forest.nodes))


@kernel
def _zone(position: float) -> int:
    return min(max(math.floor(position * 3.999) + 8, 0), _ZONES - 1)


@kernel
def _situation(reader: Reader, mixer: Mixer, history: Struct, step: float) -> int:
    """Where the stream has long been away from, only the steady tiles still know the answer."""
    totals = mixer.totals[0]
    for number in range(len(reader.cells)):
        position = reader.cells[number].position
        if not math.isnan(position):
            count, last = mixer.visits[number, _zone(position), 0], mixer.visits[number, _zone(position), 1]
            if count >= 20 and totals.learned - last > 50 + 20 * last / count:
                return RETURNED
    return JUMPED if step > 4 * totals.step + 0.01 or history.wait > 4 * history.usual_wait + 4 else USUAL


@kernel
def _note(reader: Reader, mixer: Mixer, history: Struct, target: float, step: float) -> None:
    totals = mixer.totals[0]
    totals.learned += 1
    totals.step += (step - totals.step) / min(totals.learned, 50)
    for number in range(len(reader.cells)):
        position = reader.cells[number].position
        if not math.isnan(position):
            mixer.visits[number, _zone(position), 0] += 1
            mixer.visits[number, _zone(position), 1] = totals.learned
    if not history.count:
        history.last = history.before = target
    history.last, history.before, history.earlier = target, history.last, history.before
    history.count += 1
    history.usual_wait += (history.wait - history.usual_wait) / min(history.count, 50)
    history.wait = 0.0


@kernel
def _weigh_by_nearness(voters: Array, count: int) -> tuple[float, float]:
    """Turn distances into weights. Returns the sums of both kinds of weight."""
    nearest, shares, weights = math.inf, 0.0, 0.0
    for voter in range(count):
        nearest = min(nearest, voters[voter, 2])
    for voter in range(count):
        weight = (nearest + 0.002) / (voters[voter, 2] + 0.002)
        for _ in range(int(2.0)):
            weight *= weight
        voters[voter, 2] = weight
        shares, weights = shares + voters[voter, 1], weights + weight
    return shares, weights


@kernel
def _opine_on_classes(forest: Forest, mixer: Mixer, voters: int, history: Struct) -> None:
    scores = mixer.scores
    shares, weights = _weigh_by_nearness(forest.voters, voters)
    for voter in range(voters):
        label = int(forest.targets[int(forest.voters[voter, 0]), 0])
        scores[LEAVES, label] += forest.voters[voter, 1] / shares
        scores[NEAREST, label] += forest.voters[voter, 2] / weights
    for label in range(mixer.totals[0].outputs):
        scores[LEAVES_ON_LINEAR, label] = scores[LEAVES, label]
        scores[LEAVES, label] = math.sqrt(scores[LEAVES, label])
        scores[NEAREST, label] = math.sqrt(scores[NEAREST, label])
    if history.count:
        scores[LAST, int(history.last)] = 1.0
        scores[LAST_ERROR, int(history.last)] = history.error
        scores[STEADY_ERROR, int(history.last)] = history.steady_error
        scores[RECENT, int(history.before)] += 0.6
        scores[RECENT, int(history.earlier)] += 0.4


@kernel
def _mix_classes(mixer: Mixer, scores: Array, odds: Array) -> None:
    weights, outputs = mixer.weights[int(scores[EXPERTS, 0])], mixer.totals[0].outputs
    for label in range(outputs):
        odds[label] = 0.0
    for expert in range(EXPERTS):
        for label in range(min(outputs, scores.shape[1])):
            odds[label] += weights[expert] * scores[expert, label]
    softmax(odds, outputs)


@kernel
def _learn_class(reader, tiles, linear, mixer, features, history, judged, label) -> None:
    totals, odds = mixer.totals[0], mixer.work[0]
    history.error = history.steady_error = 1.0
    if label < min(totals.outputs, judged.shape[1]) and totals.outputs > 1:
        _mix_classes(mixer, judged, odds)
        # The mixer sees a contest of two: the right class against the others, weighted by their odds.
        right, rest, contrast = odds[label], 0.0, mixer.work[1]
        odds[label] = 0.0
        for other in range(totals.outputs):
            rest += odds[other]
        for expert in range(EXPERTS):
            contrast[expert] = judged[expert, label]
            for other in range(min(totals.outputs, judged.shape[1])):
                contrast[expert] -= judged[expert, other] * odds[other] / rest
        curvature = rest * max(right, 0.1)
        _correct_mixer(mixer, int(judged[EXPERTS, 0]), rest / curvature, 1 / curvature)
        history.error = rest
    outputs = totals.outputs = max(totals.outputs, label + 1)
    for model in (STEADY, QUICK):
        for other in range(outputs):
            odds[other] = mixer.scores[model, other]
        softmax(odds, outputs)
        if model == STEADY:
            history.steady_error = 1 - odds[label]
        for other in range(outputs):
            gradient = (other == label) - odds[other]
            if abs(gradient) > 0.005:
                boldness = 1.0 if model == STEADY else 1.0
                curvature = max(odds[other] * (1 - odds[other]), 0.1 * abs(gradient))
                tiling.correct(
                    tiles,
                    reader,
                    features,
                    model,
                    other,
                    gradient * boldness,
                    curvature * boldness,
                    0.001 if model == STEADY else 0.1,
                )
    for other in range(outputs):
        odds[other] = (other == label) - mixer.scores[LINEAR, other]
    lines.correct(linear, odds, outputs, 1.0, 1e-05)


@kernel
def _correct_mixer(mixer: Mixer, situation: int, error: float, noise: float) -> None:
    covariance, gain = mixer.covariance[situation], mixer.work[0]
    kalman_gain(covariance, mixer.work[1], EXPERTS, noise, gain)
    for expert in range(EXPERTS):
        mixer.weights[situation, expert] += gain[expert] * error
        if covariance[expert, expert] < 0.3:
            covariance[expert, expert] += 0.0001


@kernel
def _opine_on_numbers(forest: Forest, mixer: Mixer, voters: int, history: Struct) -> None:
    scores = mixer.scores
    steady, line = scores[STEADY, 0], scores[LINEAR, 0]
    shares, weights = _weigh_by_nearness(forest.voters, voters)
    scores[QUICK, 0] += line
    scores[LEAVES_ON_LINEAR, 0] = line
    for voter in range(voters):
        row = int(forest.voters[voter, 0])
        scores[LEAVES, 0] += forest.targets[row, 0] * forest.voters[voter, 1] / shares
        scores[NEAREST, 0] += forest.targets[row, 0] * forest.voters[voter, 2] / weights
        scores[LEAVES_ON_LINEAR, 0] += forest.targets[row, 1] * forest.voters[voter, 1] / shares
    for expert in range(LAST, EXPERTS):
        scores[expert, 0] = steady
    if history.count:
        scores[LAST, 0] = history.last
        scores[RECENT, 0] += history.last - history.before
        scores[LAST_ERROR, 0] += history.error
        scores[LINEAR_ERROR, 0] = line + history.linear_error
        scores[STEADY_ERROR, 0] += history.steady_error


@kernel
def _mix_numbers(mixer: Mixer, scores: Array) -> float:
    weights, mixed = mixer.weights[int(scores[EXPERTS, 0])], scores[STEADY, 0]
    for expert in range(EXPERTS):
        mixed += weights[expert] * (scores[expert, 0] - scores[STEADY, 0])
    return mixed


@kernel
def _learn_number(reader, tiles, linear, mixer, features, history, judged, target) -> float:
    """Returns the target as it was learned: measured from the first, and drawn in if it is wild."""
    totals, scores = mixer.totals[0], mixer.scores
    if not totals.learned:
        totals.origin, totals.outputs = target, 1
    mixed = _mix_numbers(mixer, judged)
    error = target - totals.origin - mixed
    if totals.learned >= 10 and totals.largest_error > 0:
        limit = 4.0 * max(totals.largest_error, totals.error)
        error = min(max(error, -limit), limit)
    target = mixed + error
    rate = 1 / min(totals.learned + 1, 50.0)
    totals.largest_error = max(abs(error), totals.largest_error * 0.99)
    totals.error += (abs(error) - totals.error) * rate
    totals.mean += (target - totals.mean) / min(totals.learned + 1, 1000)
    totals.spread += (abs(target - totals.mean) - totals.spread) / min(totals.learned + 1, 1000)
    steady, quick, line = target - scores[STEADY, 0], target - scores[QUICK, 0], target - scores[LINEAR, 0]
    totals.quick_error += (abs(line) - totals.quick_error) * rate
    totals.steady_error += (abs(steady) - totals.steady_error) * rate
    if totals.error > 1e-300:
        doubt = 1 + (error / totals.error) ** 2 / 6.0  # outliers count for less, as under Student's t
        for expert in range(EXPERTS):
            mixer.work[1, expert] = (judged[expert, 0] - judged[STEADY, 0]) / totals.error
        _correct_mixer(mixer, int(judged[EXPERTS, 0]), error / totals.error, doubt)
        doubt = math.sqrt(doubt)
        # The clearer the signal, the bolder the steps.
        boldness = 0.3 * min((totals.spread / (totals.steady_error + 1e-300)) ** 2.0, 1000.0) / doubt
        tiling.correct(tiles, reader, features, STEADY, 0, steady * boldness, boldness, 0.001)
        boldness = 0.3 * min((totals.quick_error / totals.error) ** 2.0, 1000.0) / doubt
        tiling.correct(tiles, reader, features, QUICK, 0, quick * boldness, boldness, 0.05)
        mixer.work[0, 0] = line
        lines.correct(
            linear,
            mixer.work[0],
            1,
            doubt / min((totals.spread / (totals.quick_error + 1e-300)) ** 0.0 + 1e-3, 100),
            1e-05,
        )
    history.error = history.error * 0.8 * (history.count > 0) + error * (1 - 0.8)
    history.linear_error, history.steady_error = target - judged[LINEAR, 0], target - judged[STEADY, 0]
    return target
