"""The arrays of one set of experts: running the kernel on them, resizing them, and saving them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from stream_isdr.compiling import Array, unchecked
from stream_isdr.learners.kernels import classification, ensemble, regression
from stream_isdr.learners.kernels.ensemble import INDEX, LABEL, LEARN
from stream_isdr.learners.kernels.experts import Experts
from stream_isdr.learners.kernels.forest import NO_ROW, Forest, new_forest
from stream_isdr.learners.kernels.growing import new_workspace
from stream_isdr.learners.kernels.lateness import new_steps
from stream_isdr.learners.kernels.linear import new_linear
from stream_isdr.learners.kernels.mixing import HISTORY, new_mixer
from stream_isdr.learners.kernels.profiles import new_profiles
from stream_isdr.learners.kernels.tiles import new_tiles
from stream_isdr.learners.kernels.view import COLUMN, MISSING, TRIPLES, new_view, point_of

FULL_SLOTS, FEWEST_SLOTS = 1 << 18, 1 << 7  # of the tiles: 12 MB, and 6 kB for the last of very many keys
NO_SCORES = np.zeros((0, 0))

_SLOTS_PER_ROW, _FEWEST_ROWS, _MOST_ROWS = 8, 64, 2048  # of the recent ring, which shrinks with the tiles
_TREES, _FEWER_TREES, _FEW_ROWS = 8, 4, 256  # more trees would find the same few records again
_RECENT_RENEWAL, _MEMORY_RENEWAL = 0.7, 2.5  # growing trees is the largest cost, and the memory changes slowly
_MEMORY_RINGS = 2  # its size, for models that have all their trees
_FIRST_REVIEW, _REVIEWS_PER_RING = 32, 8  # so that the ring still holds the start of a symptom
_KEPT_SHARE, _NOVEL_SHARE = 0.6, 0.25  # of a full memory when it is thinned, and of that for unusual records
_FOREST_ARRAYS: tuple[str, ...] = ("rows", "points", "examples", "nodes", "older", "tally")
_FOREST_ARRAYS += ("gains", "tries", "relevance", "scales", "lowest", "highest")
_LEARNED = {  # all else is scratch space
    "row_view": ("columns",),
    "linear": ("weights", "covariance", "reach"),
    "recent": _FOREST_ARRAYS,
    "memory": _FOREST_ARRAYS,
    "mixer": ("weights", "covariance", "totals"),
}
_SCRATCH_FIELDS = ("voters", "nearest", "set_aside")


class Records(NamedTuple):
    rows: Array
    examples: Array

    def only(self, chosen: Any) -> "Records":
        return Records(self.rows[chosen], self.examples[chosen])


def labels_for(targets: Any, weights: Any = 1.0, owners: Any = 0) -> Array:
    """A target of NaN is no label. An owner is the slot of the row's key, inverted if the key is new."""
    labels = np.empty(len(targets), LABEL)
    labels["target"], labels["weight"], labels["owner"] = targets, weights, owners
    return labels


class Ensemble:
    """Its size is set by `slots`, the columns and the classes, however long the stream."""

    def __init__(self, columns: Array, classifies: bool, slots: int) -> None:
        self.classifies, self.slots, self.histories = classifies, slots, np.zeros(1, HISTORY)
        self.ring = min(max(slots // _SLOTS_PER_ROW, _FEWEST_ROWS), _MOST_ROWS)
        self.review_interval = max(self.ring // _REVIEWS_PER_RING, _FIRST_REVIEW)
        self._allocate(columns, 2 if classifies else 1)
        self.totals["admission"], self.totals["review_at"] = 1.0, _FIRST_REVIEW

    def _allocate(self, columns: Array, outputs: int) -> None:
        kind, count = classification if self.classifies else regression, len(columns)
        width, trees = int((TRIPLES + columns["triples"]).sum()), _TREES if self.ring > _FEW_ROWS else _FEWER_TREES
        self.room, remembered = outputs, self.ring * (_MEMORY_RINGS if trees == _TREES else 1)
        self.experts = Experts(
            row_view=new_view(columns),
            tiles=new_tiles(columns, self.slots),
            linear=new_linear(count, outputs),
            recent=new_forest(columns, width, self.ring, trees, _RECENT_RENEWAL),
            memory=new_forest(columns, width, remembered, trees, _MEMORY_RENEWAL),
            profiles=new_profiles(count * self.classifies, outputs),
            steps=new_steps(count),
            mixer=new_mixer(outputs, kind.FIRST_WEIGHTS, kind.FIRST_VARIANCES),
            workspace=new_workspace(remembered, outputs * self.classifies),
        )
        self.columns, self.totals = self.experts.row_view.columns, self.experts.mixer.totals[0]

    def call(
        self,
        mode: int,
        rows: Array,
        labels: Array,
        answers: Array,
        rivals: Array = NO_SCORES,
        scores: Array = NO_SCORES,
    ) -> int:
        """The kernel, which checks nothing: arrays must be contiguous, and `make_room` must have seen the labels."""
        return _kernel(self.classifies)(self.experts, mode, rows, labels, self.histories, rivals, scores, answers)

    def make_room(self, highest_class: float, highest_owner: int) -> None:
        if self.classifies and highest_class >= self.room:
            self._resize(self.columns, 1 << int(highest_class).bit_length())
        if highest_owner >= len(self.histories):
            self.histories = overlaid(np.zeros(2 * highest_owner, HISTORY), self.histories)

    def append_columns(self, columns: Array) -> None:
        """Remembered records lack them, so they count in no distance until the next tree has judged them."""
        count, width = len(self.columns), self.experts.recent.rows.shape[1]
        self._resize(np.concatenate([self.columns, columns]), self.room)
        for forest in (self.experts.recent, self.experts.memory):
            forest.rows[:, width:], forest.points[:, count:] = MISSING, point_of.py_func(0)  # type: ignore[attr-defined]
            forest.scales[count:] = 0

    def _resize(self, columns: Array, outputs: int) -> None:
        learned, tiles, totals = dict(self._learned()), self.experts.tiles, self.totals
        self._allocate(columns, outputs)
        self.totals["set_aside"] = totals["set_aside"]
        self.experts = self.experts._replace(tiles=tiles._replace(features=self.experts.tiles.features))
        for name, fresh in self._learned():
            overlaid(fresh, learned[name])

    def last(self, count: int) -> Records:
        """The last records learned, in order, as far as the ring still holds them."""
        recent = self.experts.recent
        added = int(recent.tally["added"][0])
        places = np.arange(added - min(count, added, self.ring), added) % self.ring
        return Records(recent.rows.take(places, axis=0), recent.examples.take(places))

    def since(self, serial: int) -> Records:
        return self.last(int(self.totals["serial"]) - serial)

    def remembered(self) -> Records:
        forest = self.experts.memory
        return Records(forest.rows, forest.examples).only(slice(forest.tally["added"][0]))

    def remember(self, records: Records) -> None:
        """Replace the long-term memory, by the records' labels."""
        examples = records.examples.copy()
        examples["target"] = examples["label"] - self.totals["origin"]
        self.experts.memory.tally["trees_grown"] = 0
        self.fill(self.experts.memory, Records(records.rows, examples))

    def teach(self, records: Records, targets: Array) -> None:
        """Learn earlier records again, with no inquiry."""
        labels = labels_for(targets, records.examples["weight"], records.examples["owner"])
        self.make_room(np.fmax.reduce(targets, initial=0), labels["owner"].max(initial=0))
        answers, done = np.zeros((len(labels), 2)), 0
        while done < len(labels):
            if self.totals["serial"] >= self.totals["review_at"]:
                self.schedule_review()
            done += self.call(LEARN, records.rows[done:], labels[done:], answers)

    def fill(self, forest: Forest, records: Records) -> None:
        """Replace a forest's records, which come oldest first."""
        rows, examples = records
        forest.rows[: len(rows)], forest.examples[: len(rows)] = rows, examples
        tally, forest.nodes["newest"] = forest.tally[0], NO_ROW
        tally["next_growth"] += len(rows) - tally["added"]
        tally["added"], tally["valid_from"], tally["unindexed"] = 0, 0, len(rows)
        self.call(INDEX, NO_SCORES, np.zeros(0, LABEL), NO_SCORES)

    def schedule_review(self) -> None:
        """Young models are reviewed sooner. The memory is thinned if it might fill up before then."""
        self.totals["review_at"] += min(max(self.totals["review_at"], _FIRST_REVIEW), self.review_interval)
        rows, examples = self.remembered()
        limit = len(self.experts.memory.rows) - self.review_interval
        if len(rows) > limit:
            draws, room, kept = examples["draw"], int(_KEPT_SHARE * limit), np.zeros(len(rows), bool)
            novel = np.flatnonzero(examples["novelty"])
            # The more unusual a record was, the likelier it stays.
            order = np.argsort(draws[novel] / examples["novelty"][novel], kind="stable")
            kept[novel[order[: int(_NOVEL_SHARE * room)]]] = True
            others = np.sort(draws[~kept])
            self.totals["admission"] = min(self.totals["admission"], others[room - kept.sum()])
            kept |= draws < self.totals["admission"]
            self.fill(self.experts.memory, Records(rows[kept], examples[kept]))

    def _learned(self) -> Iterator[tuple[str, Array]]:
        """Plain arrays, as views. Fields of a structured array come one by one, so that more can be added."""
        yield "profiles", self.experts.profiles
        yield "steps", self.experts.steps
        for part, names in _LEARNED.items():
            for name in names:
                array = getattr(getattr(self.experts, part), name)
                if not array.dtype.names:
                    yield f"{part}.{name}", array
                for field in array.dtype.names or ():
                    if field not in _SCRATCH_FIELDS:
                        yield f"{part}.{name}.{field}", array[field]

    def state(self) -> dict[str, Any]:
        # Room that was made ahead of need depends on the batches, so it is left out.
        outputs, tiles = max(int(self.totals["outputs"]), 1 + self.classifies), self.experts.tiles
        lengths = {"linear.weights": outputs, "profiles": 1 + outputs}
        for name in ("recent", "memory"):
            held = int(getattr(self.experts, name).tally["added"][0])
            lengths |= {f"{name}.rows": held, f"{name}.points": held}
        histories = self.histories.view(np.float64).reshape(len(self.histories), -1)
        return {name: array[: lengths.get(name)].copy() for name, array in self._learned()} | {
            "tiles.table": _sparse(tiles.table),
            "tiles.regions": _sparse(tiles.regions),
            "histories": histories[: 1 + np.flatnonzero(histories.any(axis=1)).max(initial=0)].copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Takes the columns that were saved. What `state` lacks starts afresh."""
        columns = np.zeros(len(state["row_view.columns.span"]), COLUMN)
        for field in COLUMN.names or ():
            columns[field] = state[f"row_view.columns.{field}"]
        self._allocate(columns, len(state["linear.weights"]))
        for name, fresh in self._learned():
            if name in state:
                overlaid(fresh, state[name])
        for table, name in ((self.experts.tiles.table, "tiles.table"), (self.experts.tiles.regions, "tiles.regions")):
            used, rows = state[name]
            table[np.unpackbits(used).view(bool)] = rows
        self.histories = np.zeros(len(state["histories"]), HISTORY)
        overlaid(self.histories.view(np.float64).reshape(len(self.histories), -1), state["histories"])


def slots_in(state: dict[str, Any]) -> int:
    return 8 * len(state["tiles.table"][0])


@cache
def _kernel(classifies: bool) -> Callable[..., int]:
    empty = Ensemble(np.zeros(0, COLUMN), classifies, FEWEST_SLOTS)
    arguments = (empty.experts, INDEX, NO_SCORES, np.zeros(0, LABEL), empty.histories, NO_SCORES, NO_SCORES, NO_SCORES)
    return unchecked(ensemble.runner(classification if classifies else regression), *arguments)


def _sparse(table: Array) -> list[Array]:
    """Which rows are not all zeros, and those rows."""
    used = (table != 0).view(f"u{table.shape[1]}")[:, 0] != 0
    return [np.packbits(used), table[used]]


def overlaid(large: Array, small: Array) -> Array:
    large[tuple(map(slice, small.shape))] = small
    return large
