"""Scores for classes. Their weighted sum gives the probabilities through a softmax."""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, kernel, pasted
from stream_isdr.learners.kernels import linear, mixing, profiles, tiles
from stream_isdr.learners.kernels.arithmetic import softmax
from stream_isdr.learners.kernels.experts import Experts
from stream_isdr.learners.kernels.mixing import INFORMED, JUMPED, LATE, MIXTURES, NOTED, PLAIN, RETURNED, USUAL, Mixer
from stream_isdr.learners.kernels.tiles import QUICK, STEADY, Priors, Step

# The experts after the two tile models. A root of a share serves as a logarithm that needs no floor.
LINEAR = 2
PROFILES = 3
LEAVES = 4  # the root of each class's share among the recent voters
NEAREST = 5  # the same, by closeness
LEAF_SHARES = 6  # the shares themselves
LAST = 7  # the key's last class
BEFORE = 8  # the two before that
LAST_IF_WRONG = 9  # the last class, as far as the whole model missed it
LAST_IF_STEADY_WRONG = 10
MEMORY = 11  # the root of each class's share among the memory's voters
EXPERTS = 12
# A further mixture has only the experts that need few records, and so has few weights to get wrong. It alone hears the
# profiles, which mislead the others once the stream drifts.
SIMPLE, _SIMPLE_EXPERTS = MIXTURES, PROFILES + 1

PRIORS = Priors(category=2.5, cross=0.15, lines=2.0)  # coarser than for numbers, as a class tells less
SOFTENING = 0.002  # ranges: near a boundary, the very nearest neighbours know best
MARGINS = 1.25, 2.0  # see `memory.situation`: among classes, the recent records do well even at some distance
MOST_SAY = 0.75  # of NOTED, as its lead is as late as the labels
DOUBT_FADING = 0.99  # see `lateness`: four records in a hundred may seem late, which costs classes little
FIRST_WEIGHTS, FIRST_VARIANCES = np.zeros((2, MIXTURES + 1, EXPERTS))
FIRST_VARIANCES[[USUAL, JUMPED]] = 0.05
for _expert, _weight, _variance, _late_weight in (
    (STEADY, 0.07, 0.1, 0.12),
    (QUICK, 0.07, 0.1, 0.08),
    (LINEAR, 0.4, 0.1, 0.7),
    (LEAVES, 1.0, 0.4, 0.5),
    (NEAREST, 1.0, 0.4, 0.4),
    (LEAF_SHARES, 0.0, 0.4, 0.0),
    (MEMORY, 0.0, 0.4, 0.8),
):
    FIRST_WEIGHTS[[USUAL, JUMPED], _expert], FIRST_WEIGHTS[[LATE, NOTED], _expert] = _weight, _late_weight
    FIRST_VARIANCES[[USUAL, JUMPED], _expert] = _variance
FIRST_WEIGHTS[RETURNED, [MEMORY, LINEAR]] = 3.0, 0.1  # a line can be far out in an old season
FIRST_VARIANCES[:, PROFILES] = 0.0
FIRST_VARIANCES[NOTED] = FIRST_VARIANCES[USUAL] / 20  # late feedback makes a bold mixture chase the past
FIRST_WEIGHTS[SIMPLE, [LINEAR, PROFILES]], FIRST_VARIANCES[SIMPLE, [LINEAR, PROFILES]] = (0.7, 1.0), (0.3, 4.0)

_NEGLIGIBLE = 0.04  # an error in the probabilities that is not worth a step of the tiles
_NEGLIGIBLE_FOR_LINE, _NEGLIGIBLE_FOR_MIXTURE = 0.01, 0.02  # their steps are cheaper
_BEFORE_SHARE = 0.6  # of BEFORE, for the newer of its two classes
_HOPELESS = -8.0  # a lead at which the simple mixture has 1% of the say; it rests until that has faded
# Floors are the share of its first variance that keeps a weight moving; the quick tiles are there to follow drift.
_STEADY_FLOOR, _QUICK_FLOOR, _QUICK_BOLDNESS = 0.001, 0.2, 2.5
_LEAST_CURVATURE = 0.1  # of the error, so that a sure mistake does not take a huge step
_LINE_CURVATURE, _LINE_NOISE = 0.8, 2.0  # one curvature stands for all classes, so its steps are cautious
_MIXTURE_DRIFT, _LINE_DRIFT = 1e-4, 2e-5  # these follow a change within some hundred records


@pasted
def recall(experts: Experts) -> None:
    """The memory's scores, from the voters that it has found."""
    memory, scores = experts.memory, experts.mixer.scores
    for index in range(memory.tally[0].voters):
        voter = memory.voters[index]
        scores[MEMORY, int(memory.examples[np.uint64(voter.row)].target)] += voter.share


@pasted
def recall_closely(experts: Experts) -> float:
    """The same for a record that has returned, where half goes by closeness. Returns the squared error to expect."""
    memory, shares, loss = experts.memory, experts.mixer.scores[MEMORY], 0.0
    for label in range(experts.mixer.totals[0].outputs):
        loss += shares[label] * (1 - shares[label]) ** 2
        shares[label] /= 2
    for index in range(memory.tally[0].voters):
        voter = memory.voters[index]
        shares[int(memory.examples[voter.row].target)] += voter.closeness / 2
    return loss


@pasted
def trial_loss(mixer: Mixer, target: float) -> float:
    """The steady tiles' squared error on a remembered record."""
    softmax(mixer.trial[STEADY], mixer.totals[0].outputs, mixer.probabilities)
    return float((1 - mixer.probabilities[int(target)]) ** 2)


@pasted
def blend_with_steady(mixer: Mixer, share: float) -> None:
    softmax(mixer.scores[STEADY], mixer.totals[0].outputs, mixer.probabilities)
    for label in range(mixer.totals[0].outputs):
        mixer.scores[MEMORY, label] += share * (mixer.probabilities[label] - mixer.scores[MEMORY, label])


@pasted
def predict(experts: Experts, history: Struct) -> None:
    """The answer is the likeliest class. All the probabilities are left in the mixer."""
    mixer, recent = experts.mixer, experts.recent
    scores, probabilities, latest, outputs = mixer.scores, mixer.probabilities, mixer.latest[0], mixer.totals[0].outputs
    linear.score(experts.linear, experts.row_view, outputs, outputs < 0, scores[LINEAR])
    for index in range(recent.tally[0].voters):
        voter = recent.voters[index]
        label = np.uint64(int(recent.examples[np.uint64(voter.row)].target))
        scores[LEAF_SHARES, label] += voter.share
        scores[NEAREST, label] += voter.closeness
    for output in range(outputs):
        scores[LEAVES, output] = math.sqrt(scores[LEAF_SHARES, output])
        scores[NEAREST, output] = math.sqrt(scores[NEAREST, output])
        scores[MEMORY, output] = math.sqrt(scores[MEMORY, output])
    if mixing.is_recent(history):
        scores[LAST, int(history.last)] = 1.0
        scores[LAST_IF_WRONG, int(history.last)] = history.error
        scores[LAST_IF_STEADY_WRONG, int(history.last)] = history.steady_error
        scores[BEFORE, int(history.before)] += _BEFORE_SHARE
        scores[BEFORE, int(history.earlier)] += 1 - _BEFORE_SHARE
    mix(mixer.chosen, scores, outputs, probabilities)
    if _hears_simple(mixer):  # it has the more say, the smaller its errors have been beside the full mixture's
        simple, share = mixer.errors, (1 + mixing.advantage(mixer.totals[0].simple_lead)) / 2
        profiles.score(experts.profiles, experts.row_view, outputs, scores[PROFILES])
        mix(mixer.weights[SIMPLE, :_SIMPLE_EXPERTS], scores, outputs, simple)
        for output in range(outputs):
            probabilities[output] += share * (simple[output] - probabilities[output])
    best = 0
    for output in range(outputs):
        best = output if probabilities[output] > probabilities[best] else best
    latest.answer, latest.probability = best, probabilities[best]


@inlined
def _hears_simple(mixer: Mixer) -> bool:
    return bool(mixer.latest[0].situation != RETURNED and mixer.totals[0].simple_lead > _HOPELESS)


@kernel
def mix(weights: Array, scores: Array, outputs: int, probabilities: Array) -> None:
    """`scores` may be from before the last classes appeared."""
    for label in range(outputs):
        total = 0.0
        for expert in range(len(weights) if label < scores.shape[1] else 0):
            total += weights[expert] * scores[expert, label]
        probabilities[label] = total
    softmax(probabilities, outputs, probabilities)


@inlined
def accepts(mixer: Mixer, label: float) -> bool:
    return True


@pasted
def learn(experts: Experts, history: Struct, example: Struct) -> float:
    """Learn `example.label`, and fill in what became of it. Returns the probability that the other classes had."""
    mixer, label, weight = experts.mixer, int(example.label), example.weight
    totals, history.error = mixer.totals[0], 1.0
    example.target, example.line_error = label, 0.0
    example.loss = 1 - mixer.probabilities[label] if label < totals.outputs else 1.0
    if label < totals.outputs and totals.outputs > 1:
        situation, gain = mixer.latest[0].situation, 0.0
        history.error = _update_mixture(mixer, situation, mixer.scores, label, weight)
        if _hears_simple(mixer):
            gain = history.error**2 - _update_mixture(mixer, np.int64(SIMPLE), mixer.scores, label, weight) ** 2  # type: ignore[arg-type]
        totals.simple_lead = mixing.next_lead(totals.simple_lead, gain)
    totals.outputs = max(totals.outputs, label + 1)
    history.steady_error = _update_tiles(experts, label, weight)
    _update_line(experts, label, weight)
    profiles.update(experts.profiles, experts.row_view, label, weight)
    return float(history.error)


@pasted
def learn_late(mixer: Mixer, rivals: Array, scores: Array, example: Struct) -> float:
    """Learn from what was noted when the example arrived. Returns by how much the INFORMED weights were better."""
    label, probabilities, outputs = int(example.label), mixer.probabilities, scores.shape[1]
    if label >= outputs or outputs == 1:
        return 0.0
    _update_mixture(mixer, np.int64(NOTED), scores, label, example.weight)  # type: ignore[arg-type]
    mix(rivals[PLAIN], scores, outputs, probabilities)
    plain = 1 - probabilities[label]
    mix(rivals[INFORMED], scores, outputs, probabilities)
    return float(plain**2 - (1 - probabilities[label]) ** 2)


@pasted
def _update_tiles(experts: Experts, label: int, weight: float) -> float:
    """Returns the probability that the steady tiles gave to the other classes."""
    mixer = experts.mixer
    steady, quick, outputs = mixer.trial[STEADY], mixer.trial[QUICK], mixer.totals[0].outputs
    softmax(mixer.scores[STEADY], outputs, steady)
    softmax(mixer.scores[QUICK], outputs, quick)
    for output in range(tiles.first_output(outputs), outputs):
        right = output == label
        if abs(right - steady[output]) + abs(right - quick[output]) > _NEGLIGIBLE:
            steady_step = _step(steady[output], right, weight, _STEADY_FLOOR)
            quick_step = _step(quick[output], right, weight * _QUICK_BOLDNESS, _QUICK_FLOOR)
            tiles.update(experts.tiles, experts.row_view, mixer.latest[0].features, output, steady_step, quick_step)
    return float(1 - steady[label])


@pasted
def _update_line(experts: Experts, label: int, weight: float) -> None:
    """A Newton step of softmax regression, with one curvature for all classes."""
    mixer = experts.mixer
    probabilities, outputs = mixer.probabilities, max(mixer.totals[0].outputs, 2)  # a lone class must be learned too
    softmax(mixer.scores[LINEAR], outputs, probabilities)
    wrong, impurity = 1 - probabilities[label], 1.0
    if wrong > _NEGLIGIBLE_FOR_LINE:
        for output in range(outputs):
            impurity -= probabilities[output] ** 2
        curvature = _LINE_CURVATURE * max(impurity, wrong / 2) / (outputs - 1)
        for output in range(outputs):
            mixer.errors[output] = ((output == label) - probabilities[output]) / curvature
        linear.update(experts.linear, mixer.errors, outputs, _LINE_NOISE / (curvature * weight), _LINE_DRIFT)


@kernel
def _update_mixture(mixer: Mixer, mixture: int, judged: Array, label: int, weight: float) -> float:
    """Teach a contest of two: the right class against the others, by their probabilities. Returns the sum of those."""
    probabilities, outputs = mixer.probabilities, mixer.totals[0].outputs
    count = _SIMPLE_EXPERTS if mixture == SIMPLE else EXPERTS
    mix(mixer.weights[mixture, :count], judged, outputs, probabilities)
    right, rest = probabilities[label], 0.0
    probabilities[label] = 0.0
    for output in range(outputs):
        rest += probabilities[output]
    if rest < _NEGLIGIBLE_FOR_MIXTURE:
        return rest
    for expert in range(count):
        others = 0.0
        for output in range(min(outputs, judged.shape[1])):
            others += judged[expert, output] * probabilities[output]
        mixer.inputs[expert] = judged[expert, label] - others / rest
    curvature = rest * max(right, 1 / 2)  # as at the boundary, for a mistake
    mixing.update(mixer, mixture, count, rest / curvature, 1 / (curvature * weight), _MIXTURE_DRIFT)
    return rest


@inlined
def _step(probability: float, right: bool, boldness: float, floor: float) -> Step:
    gradient = right - probability
    curvature = max(probability * (1 - probability), _LEAST_CURVATURE * abs(gradient))
    return Step(gradient * boldness, curvature * boldness, floor)
