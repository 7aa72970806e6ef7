"""The one kernel behind every prediction and every lesson: experts give opinions, and a mixer learns whom to trust."""

import math
from collections.abc import Callable
from types import ModuleType

from stream_isdr.compiling import Array, Struct
from stream_isdr.learners import forest as trees
from stream_isdr.learners import linear as lines
from stream_isdr.learners import mixing, profiles
from stream_isdr.learners import tiles as tiling
from stream_isdr.learners.compiled import entry, inlined, kernel, mix
from stream_isdr.learners.forest import Forest
from stream_isdr.learners.linear import Linear
from stream_isdr.learners.mixing import EXPERTS, LINEAR, Mixer
from stream_isdr.learners.reading import Reader, read
from stream_isdr.learners.tiles import Priors, Tiles

# The whole forest is renewed whenever the stream has grown by this share, or by this many lengths of its ring.
_GROWTH, _RINGS = 0.7, 2.0
_REHEARSALS = 2


def runner(kind: ModuleType) -> Callable[..., None]:
    """The kernel for `classification` or for `regression`, so that a job compiles only the one that it needs."""

    def run(
        reader: Reader,
        tiles: Tiles,
        linear: Linear,
        forest: Forest,
        mixer: Mixer,
        predicted: bool,
        bits: Array,
        targets: Array,
        histories: Array,
        owners: Array,
        earlier: Array,
        answers: Array,
    ) -> None:
        """Predict each row of `bits`, unless the last call `predicted` it, then learn its target unless that is NaN.

        Without `targets`, nothing changes. `owners` gives each row's history, inverted if it is to start afresh. For
        a late label, `earlier` holds the opinions from when the record arrived, by which the experts are judged.
        """
        totals, scores, latest = mixer.totals[0], mixer.scores, mixer.latest
        for row in range(len(bits)):
            owner = owners[row] if len(owners) else 0
            history = histories[max(owner, ~owner)]
            if owner < 0:
                history.count = history.wait = history.usual_wait = 0.0
            last = (totals.learned - 1) & len(forest.points) - 1
            if not predicted:
                features = _look(reader, tiles, forest, mixer, bits[row], kind.PRIORS)
                voters = trees.find_voters(forest, reader, totals.learned, _valid(totals))
                step = trees.distance(forest, reader, last)
                lines.add_scores(linear, reader, totals.outputs, not kind.CLASSIFIES, scores[LINEAR])
                scores[EXPERTS, 0] = mixing.situation(reader, mixer, forest.points[last], step)
                answer, odds = kind.predict(reader, forest, mixer, voters, history)
                answers[row, 0], answers[row, 1] = (answer, odds) if totals.learned else (math.nan, math.nan)
                latest[0], latest[1], latest[2] = features, step, answer

            target = targets[row] if len(targets) else math.nan
            if math.isnan(target):
                history.wait += len(targets) > 0
                continue
            judged = earlier if len(earlier) else scores
            target = kind.learn(reader, tiles, linear, mixer, int(latest[0]), history, judged, target)
            creeps = mixing.creeps(reader, mixer, forest.points[last])
            trees.remember(forest, reader, totals.learned, target, target - scores[LINEAR, 0])
            mixing.count_record(reader, mixer, history, target, latest[1])
            loss = kind.loss(mixer, history, target - (latest[2] - totals.origin))
            if totals.learned > 1 and mixing.notices_change(mixer, loss):
                lines.unsettle(linear)
                profiles.unsettle(mixer.profiles)
                totals.next_growth = 0
            if totals.learned >= totals.next_growth:
                _renew_a_tree(reader, forest, totals, kind.CLASSIFIES)
            if creeps:  # lessons that come in order would each undo a little of those before
                trees.keep(forest, bits[row], target, totals.crept)
                totals.crept += 1
                for turn in range(_REHEARSALS):
                    kept = mix(totals.learned, turn) % min(totals.crept, len(forest.kept_targets))
                    features = _look(reader, tiles, forest, mixer, forest.kept_bits[kept], kind.PRIORS)
                    kind.rehearse(reader, tiles, mixer, features, forest.kept_targets[kept])

    run.__qualname__ = kind.__name__.rpartition(".")[2]  # names its cache file
    return entry(run)


@kernel
def _look(reader: Reader, tiles: Tiles, forest: Forest, mixer: Mixer, bits: Array, priors: Priors) -> int:
    """Read a record, and start its opinions with the tiles'. Returns its number of features."""
    read(reader, bits)
    features = tiling.find_features(tiles, reader, bits, forest.relevance, priors)
    for expert in range(EXPERTS):
        for output in range(mixer.scores.shape[1]):
            mixer.scores[expert, output] = 0.0
    tiling.add_scores(tiles, reader, features, mixer.totals[0].outputs, mixer.scores)
    return features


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
