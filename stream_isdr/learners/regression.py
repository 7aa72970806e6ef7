"""Opinions on a number, measured from the first target. Every step depends on ratios alone, so any scale will do."""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct
from stream_isdr.learners import linear as lines
from stream_isdr.learners import mixing
from stream_isdr.learners import tiles as tiling
from stream_isdr.learners.compiled import inlined, kernel
from stream_isdr.learners.forest import Forest
from stream_isdr.learners.linear import Linear
from stream_isdr.learners.mixing import EXPERTS, LEAVES, LEAVES_AGAIN, LINEAR, NEAREST, OTHER, Mixer
from stream_isdr.learners.reading import Reader
from stream_isdr.learners.tiles import QUICK, STEADY, Priors, Step, Tiles

CLASSIFIES = False
PRIORS = Priors(category=25.0, cross=0.375, lines=5.0)
# The steady tiles have whatever weight the others leave.
FIRST_WEIGHTS, FIRST_VARIANCES = np.zeros((2, mixing.MIXTURES, EXPERTS))
FIRST_WEIGHTS[mixing.USUAL, [QUICK, LINEAR, NEAREST, LEAVES_AGAIN]] = 0.2
FIRST_VARIANCES[[mixing.USUAL, mixing.JUMPED]], FIRST_VARIANCES[mixing.RETURNED] = 0.05, 0.003

_WILD = 8.0  # an error is cut to this multiple of the recent peak, so a spike does little harm and a step takes hold
_MEMORY, _LONG_MEMORY = 50, 1000  # records
_TINY = 1e-300


@inlined
def predict(reader: Reader, forest: Forest, mixer: Mixer, voters: int, history: Struct) -> tuple[float, float]:
    scores = mixer.scores
    steady, line = scores[STEADY, 0], scores[LINEAR, 0]
    shares, weights = mixing.weigh_voters(forest.voters, voters, 0.03)
    scores[LEAVES, 0] = scores[NEAREST, 0] = 0.0 if voters else line
    scores[QUICK, 0] += line  # these three add what they know of the linear model's errors
    scores[LEAVES_AGAIN, 0] = scores[OTHER, 0] = line
    for voter in range(voters):
        row, share = int(forest.voters[voter, 0]), forest.voters[voter, 1] / shares
        scores[LEAVES, 0] += forest.targets[row, 0] * share
        scores[LEAVES_AGAIN, 0] += forest.targets[row, 1] * share
        scores[NEAREST, 0] += forest.targets[row, 0] * (forest.voters[voter, 2] / weights)
    for expert in range(mixing.LAST, EXPERTS):
        scores[expert, 0] = steady
    if mixing.is_recent(history):
        scores[OTHER, 0] += history.line_error
        scores[mixing.LAST, 0] = history.last
        scores[mixing.RECENT, 0] += history.last - history.before
        scores[mixing.LAST_ERROR, 0] += history.error
        scores[mixing.STEADY_ERROR, 0] += history.steady_error
    return mixer.totals[0].origin + _mix(mixer, scores), 0.0


@inlined
def _mix(mixer: Mixer, scores: Array) -> float:
    weights, mixed = mixer.weights[int(scores[EXPERTS, 0])], float(scores[STEADY, 0])
    for expert in range(EXPERTS):
        mixed += weights[expert] * (scores[expert, 0] - scores[STEADY, 0])
    return mixed


@kernel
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
    """Returns the target as it was learned: measured from the first, and drawn in if it is wild."""
    totals, scores = mixer.totals[0], mixer.scores
    if not totals.learned:
        totals.origin, totals.outputs = target, 1
    mixed = _mix(mixer, judged)
    target -= totals.origin
    limit = _WILD * max(totals.peak_error, totals.error)
    if totals.learned >= 10 and limit > 0:
        target = min(max(target, mixed - limit), mixed + limit)
    error, steady, line = target - mixed, target - scores[STEADY, 0], target - scores[LINEAR, 0]
    rate, slow_rate = 1 / min(totals.learned + 1, _MEMORY), 1 / min(totals.learned + 1, _LONG_MEMORY)
    totals.peak_error = max(abs(error), totals.peak_error * 0.99)
    totals.error += (abs(error) - totals.error) * rate
    totals.line_error += (abs(line) - totals.line_error) * rate
    totals.mean += (target - totals.mean) * slow_rate
    totals.spread += (abs(target - totals.mean) - totals.spread) * slow_rate
    if totals.error > _TINY:
        doubt = math.sqrt(1 + (error / totals.error) ** 2 / 10)  # outliers count for less, as under Student's t
        # Small differences at the edge of an old range say nothing of whom to trust deep within it.
        situation = int(judged[EXPERTS, 0])
        unit = max(totals.error, totals.spread) if situation == mixing.RETURNED else totals.error
        for expert in range(EXPERTS):
            mixer.work[1, expert] = min(max((judged[expert, 0] - judged[STEADY, 0]) / unit, -1e6), 1e6)
        mixing.correct(mixer, situation, error / unit, 1 + (error / unit) ** 2 / 10, 8e-6)
        steady_step = _step(steady, totals.spread / totals.error, 0.12 / doubt, 0.0)
        quick_step = _step(target - scores[QUICK, 0], totals.line_error / totals.error, 0.75 / doubt, 0.01)
        tiling.correct(tiles, reader, features, 0, steady_step, quick_step)
        mixer.work[0, 0] = line
        lines.correct(linear, mixer.work[0], totals.outputs, doubt * 0.7, 6e-6)
    history.error = 0.2 * error + (0.8 * history.error if history.count else 0.0)
    history.line_error, history.steady_error = target - judged[LINEAR, 0], target - judged[STEADY, 0]
    return float(target)


@inlined
def rehearse(reader: Reader, tiles: Tiles, mixer: Mixer, features: int, target: float) -> None:
    """Teach only the steady tiles."""
    totals = mixer.totals[0]
    if totals.error > _TINY:
        step = _step(target - mixer.scores[STEADY, 0], totals.spread / totals.error, 0.4, 0.0)
        tiling.correct(tiles, reader, features, 0, step, Step(0.0, 0.0, 0.0))


@inlined
def _step(error: float, signal_to_noise: float, boldness: float, floor: float) -> Step:
    """The clearer the signal, the bolder the step."""
    curvature = boldness * min(signal_to_noise, 50.0) ** 2
    return Step(error * curvature, curvature, max(floor, 1e-4 / (curvature + 0.01)))


@inlined
def loss(mixer: Mixer, history: Struct, error: float) -> float:
    """From 0 to 1, where an error as large as the target's spread is a half."""
    return min(abs(error) / (2 * float(mixer.totals[0].spread) + _TINY), 1.0)
