"""Scores for a number, measured from the first target. Every step depends on ratios alone, so any scale will do."""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, kernel, pasted
from stream_isdr.learners.kernels import linear, local, memory, mixing, tiles
from stream_isdr.learners.kernels.experts import Experts
from stream_isdr.learners.kernels.forest import Forest
from stream_isdr.learners.kernels.mixing import INFORMED, JUMPED, LATE, MIXTURES, NOTED, PLAIN, RETURNED, USUAL, Mixer
from stream_isdr.learners.kernels.tiles import QUICK, STEADY, Priors, Step

# The experts after the two tile models, of which the quick one corrects the linear model.
LINEAR = 2
LINEAR_CORRECTED = 3  # by its last error for the key
LEAVES = 4  # the recent voters' mean
NEAREST = 5  # the same, by closeness
LINEAR_BY_LEAVES = 6  # the linear model, corrected by its errors on those voters
LAST = 7  # the key's last target
TREND = 8  # the steady tiles, plus the last change in the key's target
OWN_CORRECTED = 9  # the steady tiles, plus the whole model's recent errors for the key
STEADY_CORRECTED = 10
MEMORY = 11
MEMORY_CORRECTED = 12
EXPERTS = 13

PRIORS = Priors(category=25.0, cross=0.375, lines=5.0)
SOFTENING = 0.03  # ranges: of noisy numbers, many neighbours say more than the nearest
MARGINS = 0.8, 0.8  # see `memory.situation`: the memory is only a sample, so about as close is close enough
MOST_SAY = 1.0  # of NOTED: even a little of a stale last target does harm
DOUBT_FADING = 0.9975  # see `lateness`: one record in a hundred may seem late, as the last target says so much
# The steady tiles have whatever weight the others leave.
FIRST_WEIGHTS, FIRST_VARIANCES = np.zeros((2, MIXTURES, EXPERTS))
FIRST_WEIGHTS[USUAL, [QUICK, LINEAR, NEAREST, LINEAR_BY_LEAVES]] = 0.2
FIRST_WEIGHTS[RETURNED, MEMORY] = 1.0
FIRST_WEIGHTS[LATE : NOTED + 1, [QUICK, NEAREST, LINEAR_BY_LEAVES, MEMORY]] = 0.12, 0.12, 0.45, 0.2
FIRST_VARIANCES[[USUAL, JUMPED]] = 0.05
FIRST_VARIANCES[NOTED] = 0.02  # late feedback makes a bold mixture chase the past

_STRAY, _ABSURD = 5.0, 30.0  # ranges outside all earlier labels; a stray that is not absurd is learned once, cut short
_KNOWN_LABELS = 64  # before which no label is a stray
_LASTING_STRAYS = 1.5  # so many make a new level, which is learned: two that differ, and come close together
_REPEATED_STRAY = 1 / 64  # what a stray counts if it equals the one before, as error codes do; 0 is no error code
_STRAYS_FORGOTTEN = 0.01  # with each ordinary label
_WILD = 8.0  # an error is cut to this multiple of the recent peak, so a spike does little harm and a step takes hold
_KNOWN_ERRORS, _PEAK_FADING = 10, 0.99  # records before which none is cut, and what is left of the peak after each
_LONG_MEMORY = 1000  # records, for the target's mean and spread
_DEGREES = 10  # of freedom: outliers count for less, as under Student's t
_LARGEST_INPUT = 1e6  # usual errors between two experts; more would wreck the mixture's covariance
_MIXTURE_DRIFT, _LINE_DRIFT, _LINE_NOISE = 1.6e-5, 6e-6, 0.7  # these follow a change within some hundred records
_STEADY_BOLDNESS, _QUICK_BOLDNESS = 0.12, 0.75  # the steady tiles average noise out, and the quick ones follow it
_QUICK_FLOOR = 0.01  # the share of its first variance that keeps a quick weight moving
_CLEAREST = 50.0  # signal to noise, beyond which steps get no bolder
_LEAST_GAIN, _LEAST_CURVATURE = 1e-4, 0.01  # even a steady weight never quite freezes
_ERROR_RATE = 0.2  # of a key's recent error
_LEEWAY = 1.25  # standard deviations of the neighbours round their line
_LEAD_RATE = 0.3  # successive late errors are much alike, so each says little about which mixture is better
_TINY = 1e-300  # against division by zero, below any real scale


@inlined
def vote(forest: Forest, by_closeness: bool) -> float:
    total = 0.0
    for index in range(forest.tally[0].voters):
        voter = forest.voters[index]
        total += forest.examples[np.uint64(voter.row)].target * (voter.closeness if by_closeness else voter.share)
    return total


@pasted
def recall(experts: Experts) -> None:
    """The memory's score, from the voters that it has found."""
    experts.mixer.scores[MEMORY, 0] = vote(experts.memory, False)


@pasted
def recall_closely(experts: Experts) -> float:
    """The same for a record that has returned. Returns the squared error to expect of it."""
    residuals = experts.workspace.residuals
    experts.mixer.scores[MEMORY, 0], unexplained = local.fit(experts.memory, experts.row_view, residuals)
    return unexplained


@inlined
def trial_loss(mixer: Mixer, target: float) -> float:
    """The steady tiles' squared error on a remembered record."""
    return float((target - mixer.trial[STEADY, 0]) ** 2)


@inlined
def blend_with_steady(mixer: Mixer, share: float) -> None:
    mixer.scores[MEMORY, 0] += share * (mixer.scores[STEADY, 0] - mixer.scores[MEMORY, 0])


@pasted
def predict(experts: Experts, history: Struct) -> None:
    mixer, recent = experts.mixer, experts.recent
    scores, latest, voters = mixer.scores, mixer.latest[0], recent.tally[0].voters
    linear.score(experts.linear, experts.row_view, mixer.totals[0].outputs, voters >= 0, scores[LINEAR])
    steady, line = scores[STEADY, 0], scores[LINEAR, 0]
    scores[LEAVES, 0], scores[NEAREST, 0] = (vote(recent, False), vote(recent, True)) if voters else (line, line)
    scores[QUICK, 0] += line
    scores[LINEAR_BY_LEAVES, 0] = scores[LINEAR_CORRECTED, 0] = line
    for index in range(voters):
        voter = recent.voters[index]
        scores[LINEAR_BY_LEAVES, 0] += recent.examples[np.uint64(voter.row)].line_error * voter.share
    scores[LAST, 0] = scores[TREND, 0] = scores[OWN_CORRECTED, 0] = scores[STEADY_CORRECTED, 0] = steady
    scores[MEMORY_CORRECTED, 0] = scores[MEMORY, 0]
    if mixing.is_recent(history):
        scores[LAST, 0] = history.last
        scores[TREND, 0] += history.last - history.before
        scores[LINEAR_CORRECTED, 0] += history.line_error
        scores[OWN_CORRECTED, 0] += history.error
        scores[STEADY_CORRECTED, 0] += history.steady_error
        scores[MEMORY_CORRECTED, 0] += history.memory_error
    answer = mix(mixer.chosen, scores)
    is_informed = mixing.advantage(mixer.totals[0].late_lead) > 1 / 2
    if voters and latest.lateness > 1 / 2 and not (is_informed or latest.situation == RETURNED):
        # Fixed weights must not spoil what the neighbours agree on.
        fitted, variance = local.fit(recent, experts.row_view, experts.workspace.residuals)
        leeway = _LEEWAY * math.sqrt(variance)
        answer = min(max(answer, fitted - leeway), fitted + leeway)
    latest.answer, latest.probability = mixer.totals[0].origin + answer, math.nan


@inlined
def mix(weights: Array, scores: Array) -> float:
    mixed = float(scores[STEADY, 0])
    for expert in range(EXPERTS):
        mixed += weights[expert] * (scores[expert, 0] - scores[STEADY, 0])
    return mixed


@pasted
def accepts(mixer: Mixer, label: float) -> bool:
    """False for a label far outside all earlier ones and the prediction, until such labels have proved to last."""
    totals = mixer.totals[0]
    if not totals.outputs:
        totals.origin, totals.outputs = label, 1
    target, predicted = label - totals.origin, mixer.latest[0].answer - totals.origin
    outside = max(min(totals.lowest, predicted) - target, target - max(totals.highest, predicted))
    known = totals.highest - totals.lowest
    if outside <= _STRAY * known or not known or totals.learned < _KNOWN_LABELS:
        totals.strays = max(totals.strays - _STRAYS_FORGOTTEN, 0.0)
    else:
        is_repeated, totals.last_stray = label == totals.last_stray and label != 0, label
        totals.strays += _REPEATED_STRAY if is_repeated else 1.0
        if totals.strays < _LASTING_STRAYS:
            is_possible = not is_repeated and outside <= _ABSURD * known  # it may be the start of a step
            totals.set_aside += not is_possible
            return bool(is_possible)
        totals.strays = 0.0
    totals.lowest, totals.highest = min(totals.lowest, target), max(totals.highest, target)
    return True


@pasted
def learn(experts: Experts, history: Struct, example: Struct) -> float:
    """Learn `example.label`, and fill in what became of it. Returns a loss from 0 to 1, a half at the spread."""
    mixer = experts.mixer
    totals, scores, weight = mixer.totals[0], mixer.scores, example.weight
    situation = mixer.latest[0].situation
    mixed, target = mix(mixer.weights[situation], scores), example.label - totals.origin
    limit = _WILD * max(totals.peak_error, totals.error)
    if totals.learned >= _KNOWN_ERRORS and limit > 0:
        target = min(max(target, mixed - limit), mixed + limit)
    error, line_error = target - mixed, target - scores[LINEAR, 0]
    rate, slow_rate = 1 / min(totals.learned + 1, mixing.USUAL_RECORDS), 1 / min(totals.learned + 1, _LONG_MEMORY)
    totals.peak_error = max(abs(error), totals.peak_error * _PEAK_FADING)
    totals.error += (abs(error) - totals.error) * rate
    totals.line_error += (abs(line_error) - totals.line_error) * rate
    totals.mean += (target - totals.mean) * slow_rate
    totals.spread += (abs(target - totals.mean) - totals.spread) * slow_rate
    if totals.error > _TINY:
        excess = 0.0
        if situation == RETURNED:
            otherwise = mix(mixer.weights[mixer.latest[0].otherwise], scores)
            excess = abs(target - mix(mixer.chosen, scores)) - abs(target - otherwise)
        else:
            _update_mixture(mixer, situation, scores, error, totals.error, weight)
        memory.judge(totals, excess / totals.error)
        trust = weight / math.sqrt(_doubt(error / totals.error))
        steady = _step(target - scores[STEADY, 0], totals.spread / totals.error, _STEADY_BOLDNESS * trust, 0.0)
        quick = _step(
            target - scores[QUICK, 0], totals.line_error / totals.error, _QUICK_BOLDNESS * trust, _QUICK_FLOOR
        )
        tiles.update(experts.tiles, experts.row_view, mixer.latest[0].features, totals.outputs - 1, steady, quick)
        mixer.errors[0] = line_error
        linear.update(experts.linear, mixer.errors, totals.outputs, _LINE_NOISE / trust, _LINE_DRIFT)
    history.error = _ERROR_RATE * error + (1 - _ERROR_RATE) * (history.error if history.count else 0.0)
    history.line_error, history.steady_error = line_error, target - scores[STEADY, 0]
    history.memory_error = target - scores[MEMORY, 0]
    answer = mixer.latest[0].answer if totals.serial else example.label
    example.target, example.line_error, example.loss = target, line_error, abs(example.label - answer)
    return float(min(abs(target - (answer - totals.origin)) / (2 * totals.spread + _TINY), 1.0))


@pasted
def learn_late(mixer: Mixer, rivals: Array, scores: Array, example: Struct) -> float:
    """Learn from what was noted when the example arrived. Returns by how much the INFORMED weights were better."""
    totals, error = mixer.totals[0], example.target - mix(mixer.weights[NOTED], scores)
    totals.late_error += (abs(error) - totals.late_error) / (mixing.USUAL_RECORDS if totals.late_error else 1)
    if totals.late_error <= _TINY:
        return 0.0
    _update_mixture(mixer, np.int64(NOTED), scores, error, totals.late_error, example.weight)  # type: ignore[arg-type]
    plain, informed = (
        abs(example.target - mix(rivals[PLAIN], scores)),
        abs(example.target - mix(rivals[INFORMED], scores)),
    )
    return float(_LEAD_RATE * (plain - informed) / (plain + informed + totals.late_error))


@kernel
def _update_mixture(mixer: Mixer, mixture: int, scores: Array, error: float, usual: float, weight: float) -> None:
    """All is measured in `usual` errors."""
    for expert in range(EXPERTS):
        apart = (scores[expert, 0] - scores[STEADY, 0]) / usual
        mixer.inputs[expert] = min(max(apart, -_LARGEST_INPUT), _LARGEST_INPUT)
    mixing.update(mixer, mixture, EXPERTS, error / usual, _doubt(error / usual) / weight, _MIXTURE_DRIFT)


@inlined
def _doubt(error: float) -> float:
    return 1 + error * error / _DEGREES


@inlined
def _step(error: float, signal_to_noise: float, boldness: float, floor: float) -> Step:
    """The clearer the signal, the bolder the step."""
    curvature = boldness * min(signal_to_noise, _CLEAREST) ** 2
    return Step(error * curvature, curvature, max(floor, _LEAST_GAIN / (curvature + _LEAST_CURVATURE)))
