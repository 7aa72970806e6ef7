"""The one kernel behind every prediction and every lesson: experts give opinions, and a mixer learns whom to trust."""

import math

from stream_isdr.compiling import Array, Struct
from stream_isdr.learners import classification, mixing, profiles, regression
from stream_isdr.learners import forest as trees
from stream_isdr.learners import linear as lines
from stream_isdr.learners import tiles as tiling
from stream_isdr.learners.compiled import entry, inlined
from stream_isdr.learners.forest import Forest
from stream_isdr.learners.linear import Linear
from stream_isdr.learners.mixing import EXPERTS, LINEAR, Mixer
from stream_isdr.learners.reading import Reader, read
from stream_isdr.learners.tiles import Tiles

# The whole forest is renewed whenever the stream has grown by this share, or by this many lengths of its ring.
_GROWTH, _RINGS = 0.7, 2.0


@entry
def run(
    reader: Reader,
    tiles: Tiles,
    linear: Linear,
    forest: Forest,
    mixer: Mixer,
    classifies: bool,
    bits: Array,
    targets: Array,
    histories: Array,
    owners: Array,
    earlier: Array,
    answers: Array,
) -> None:
    """Predict each row of `bits`, then learn from its target unless that is NaN.

    Without `targets`, nothing changes. `owners` gives each row's history, inverted if it is to start afresh. For a
    label that came late, `earlier` holds the opinions from when the record arrived, by which the experts are judged.
    """
    totals, scores = mixer.totals[0], mixer.scores
    priors = classification.PRIORS if classifies else regression.PRIORS
    for row in range(len(bits)):
        owner = owners[row] if len(owners) else 0
        history = histories[max(owner, ~owner)]
        if owner < 0:
            history.count = history.wait = history.usual_wait = 0.0
        read(reader, bits[row])
        features = tiling.find_features(tiles, reader, bits[row], forest.relevance, priors)
        voters = trees.find_voters(forest, reader, totals.learned, _valid(totals))
        last = (totals.learned - 1) & len(forest.points) - 1
        step = trees.distance(forest, reader, last)
        for expert in range(EXPERTS):
            for output in range(scores.shape[1]):
                scores[expert, output] = 0.0
        tiling.add_scores(tiles, reader, features, totals.outputs, scores)
        lines.add_scores(linear, reader, totals.outputs, not classifies, scores[LINEAR])
        scores[EXPERTS, 0] = mixing.situation(reader, mixer, forest.points[last], step)
        if classifies:
            answers[row, 0], answers[row, 1] = classification.predict(reader, forest, mixer, voters, history)
        else:
            answers[row, 0] = regression.predict(forest, mixer, voters, history)
        if not totals.learned:
            answers[row, 0] = answers[row, 1] = math.nan

        target = targets[row] if len(targets) else math.nan
        if math.isnan(target):
            history.wait += len(targets) > 0
            continue
        judged = earlier if len(earlier) else scores
        if classifies:
            classification.learn(reader, tiles, linear, mixer, features, history, judged, int(target))
        else:
            target = regression.learn(reader, tiles, linear, mixer, features, history, judged, target)
        trees.remember(forest, reader, totals.learned, target, target - scores[LINEAR, 0])
        mixing.count_record(reader, mixer, history, target, step)
        loss = history.error if classifies else regression.loss(mixer, target - (answers[row, 0] - totals.origin))
        if totals.learned > 1 and mixing.notices_change(mixer, loss):
            lines.unsettle(linear)
            profiles.unsettle(mixer.profiles)
            totals.next_growth = 0
        if totals.learned >= totals.next_growth:
            _renew_a_tree(reader, forest, totals, classifies)


@inlined
def _valid(totals: Struct) -> int:
    """How many of the last records come from the present concept."""
    return min(totals.learned, totals.learned - totals.changed_at + mixing.CHANGE_RECORDS // 2)  # type: ignore[no-any-return]


@inlined
def _renew_a_tree(reader: Reader, forest: Forest, totals: Struct, classifies: bool) -> None:
    valid, count = _valid(totals), len(forest.nodes)
    trees.regrow(forest, reader, totals.trees_grown % count, totals.learned, valid, classifies)
    totals.trees_grown += 1
    totals.next_growth = totals.learned + 1 + int(min(valid * _GROWTH, len(forest.points) * _RINGS)) // count
