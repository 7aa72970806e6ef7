"""The one kernel behind every prediction and every update: experts give scores, and a mixer learns whom to trust."""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from stream_isdr.compiling import Array, Struct, entry_kernel, inlined, pasted
from stream_isdr.learners.kernels import forest, growing, lateness, linear, memory, mixing, profiles, tiles
from stream_isdr.learners.kernels.experts import Experts
from stream_isdr.learners.kernels.forest import LEAF_VOTERS, Forest
from stream_isdr.learners.kernels.growing import Workspace
from stream_isdr.learners.kernels.mixing import RETURNED, USUAL_RECORDS
from stream_isdr.learners.kernels.tiles import Priors
from stream_isdr.learners.kernels.view import View, read

# What comes with each row. A target of NaN is no label, and an owner is its key's slot, inverted if the key is new.
LABEL = np.dtype([("target", np.float64), ("weight", np.float64), ("owner", np.int64)])
# PREDICT changes nothing. LEARN predicts each row and then learns it, and LEARN_PREDICTED is for one row that the last
# call predicted. INDEX links the rows that Python has put in a forest.
PREDICT, LEARN, LEARN_PREDICTED, INDEX = range(4)

_FEW_VOTERS = 4  # from each leaf of the memory, which says little while labels are prompt
_TRIALS = 10  # the most remembered records on which the steady tiles are tried
_WEIGHT_RECORDS = 1000  # over which the usual weight is measured
_MOST_WEIGHT, _LEAST_WEIGHT = 1e3, 1e-6  # beside the usual, so that the filters stay well conditioned


def runner(kind: ModuleType) -> Callable[..., int]:
    """The kernel for `classification` or for `regression`, so that a job compiles only the one that it needs."""

    def run(
        experts: Experts,
        mode: int,
        rows: Array,
        labels: Array,
        histories: Array,
        noted_rivals: Array,
        noted_scores: Array,
        answers: Array,
    ) -> int:
        """Returns how many rows it took, as it stops when a review is due.

        A late label comes with the rival weights and the scores from when its record arrived.
        """
        view, recent, remembered, mixer = experts.row_view, experts.recent, experts.memory, experts.mixer
        totals, latest, scores = mixer.totals[0], mixer.latest[0], mixer.scores
        if mode == INDEX:
            for each in (recent, remembered):
                _index(each, view, experts.workspace)
        for number in range(len(rows)):
            row, label = rows[number], labels[number if mode != PREDICT else 0]
            history = histories[max(label.owner, ~label.owner)]
            if label.owner < 0:
                history.count = history.wait = history.usual_wait = 0.0
            if mode != LEARN_PREDICTED:
                for expert in range(len(scores)):
                    for output in range(scores.shape[1]):
                        scores[expert, output] = 0.0
                read(view, row)
                forest.find_voters(recent, view, LEAF_VOTERS)
                forest.measure_voters(recent, view)
                forest.weigh_voters(recent, kind.SOFTENING)
                latest.step = forest.distance(recent, view, recent.points, forest.row_of(recent, 0))
                latest.prompt_odds = lateness.prompt_odds(experts.steps, recent, view)
                latest.lateness = lateness.probability(latest.prompt_odds, latest.step, totals)
                forest.find_voters(remembered, view, LEAF_VOTERS if latest.lateness else _FEW_VOTERS)
                kind.recall(experts)
                latest.situation = memory.situation(recent, remembered, view, totals, latest, kind.MARGINS)
                steady_share = 0.0
                if latest.situation == RETURNED:
                    steady_loss = first_loss = total = 0.0
                    voters = remembered.tally[0].voters
                    for trial in range(0, voters, 1 + voters // _TRIALS):
                        voter = remembered.voters[trial]
                        read(view, remembered.rows[voter.row])
                        _score_tiles(experts, remembered.rows[voter.row], kind.PRIORS, mixer.trial)
                        example, total = remembered.examples[voter.row], total + voter.closeness
                        steady_loss += voter.closeness * kind.trial_loss(mixer, example.target)
                        first_loss += voter.closeness * example.loss**2
                    read(view, row)
                    memory_loss = kind.recall_closely(experts)
                    steady_share = memory.steady_share(
                        steady_loss / total, first_loss / total, memory_loss, totals.spread
                    )
                latest.features = _score_tiles(experts, row, kind.PRIORS, scores)
                if steady_share:
                    kind.blend_with_steady(mixer, steady_share)
                mixing.choose_weights(mixer, kind.MOST_SAY)
                kind.predict(experts, history)
                answers[number, 0] = latest.answer if totals.outputs else math.nan
                answers[number, 1] = latest.probability if totals.outputs else math.nan
            if mode == PREDICT:
                continue
            if math.isnan(label.target) or not label.weight:
                history.wait += 1
            elif kind.accepts(mixer, label.target):
                example = recent.examples[forest.add(recent, view, row)]
                _describe(example, label, totals)
                loss, gain = kind.learn(experts, history, example), 0.0
                if len(noted_rivals):
                    gain = kind.learn_late(mixer, noted_rivals, noted_scores, example)
                totals.late_lead = mixing.next_lead(totals.late_lead, gain)
                lateness.calibrate(totals, latest.lateness, kind.DOUBT_FADING)
                _take_in(experts, history, row, example, loss)
                if totals.serial >= totals.review_at:
                    return number + 1
        return len(rows)

    run.__qualname__ = kind.__name__.rpartition(".")[2]  # names its cache file
    return entry_kernel(run)


@inlined
def _score_tiles(experts: Experts, row: Array, priors: Priors, scores: Array) -> int:
    """Returns the row's number of features."""
    count = tiles.find_features(experts.tiles, experts.row_view, row, experts.recent.relevance, priors)
    tiles.score(experts.tiles, experts.row_view, count, experts.mixer.totals[0].outputs, scores)
    return count


@inlined
def _describe(example: Struct, label: Struct, totals: Struct) -> None:
    """Weights count beside the usual one, so that their scale makes no difference."""
    totals.usual_weight += (label.weight - totals.usual_weight) / min(totals.learned + 1, _WEIGHT_RECORDS)
    example.weight = min(max(label.weight / totals.usual_weight, _LEAST_WEIGHT), _MOST_WEIGHT)
    example.label, example.serial, example.owner = label.target, totals.serial, max(label.owner, ~label.owner)


@pasted
def _take_in(experts: Experts, history: Struct, row: Array, example: Struct, loss: float) -> None:
    """What follows from a label for both kinds of target."""
    recent, remembered, totals = experts.recent, experts.memory, experts.mixer.totals[0]
    if totals.learned:
        rate = 1 / min(totals.learned, USUAL_RECORDS)
        totals.usual_step += (experts.mixer.latest[0].step - totals.usual_step) * rate
        totals.usual_nearest += (min(recent.tally[0].nearest, 1.0) - totals.usual_nearest) * rate
    lateness.update(experts.steps, recent, experts.row_view)
    memory.offer(remembered, experts.row_view, totals, row, example)
    mixing.note_target(history, example.target)
    totals.learned += 1
    totals.serial += 1
    if totals.learned > 1 and mixing.notices_change(totals, loss):
        linear.unsettle(experts.linear)
        profiles.unsettle(experts.profiles)
        tally = recent.tally[0]
        tally.valid_from, tally.next_growth = max(tally.added - mixing.CHANGE_RECORDS // 2, 0), 0
    if recent.tally[0].added >= recent.tally[0].next_growth:
        growing.regrow(recent, experts.workspace, totals.serial)
    if remembered.tally[0].added >= remembered.tally[0].next_growth:
        growing.regrow(remembered, experts.workspace, totals.serial)


@pasted
def _index(each: Forest, view: View, workspace: Workspace) -> None:
    """Trees that were grown before keep their splits, which is much quicker than growing them anew."""
    tally = each.tally[0]
    if tally.unindexed:
        for place in range(tally.unindexed):
            read(view, each.rows[place])
            forest.find_voters(each, view, 0)
            forest.add(each, view, each.rows[place])
        tally.unindexed = 0
        while tally.trees_grown < len(each.nodes):
            growing.regrow(each, workspace, ~tally.trees_grown)
