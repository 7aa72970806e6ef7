"""A model of one output, on bits: the contract, and the built-in one with its memory and saved state."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Protocol

import numpy as np
from numba import typeof

from stream_isdr.compiling import Array
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.learners import classification, ensemble, mixing, regression
from stream_isdr.learners.forest import new_forest
from stream_isdr.learners.linear import new_linear
from stream_isdr.learners.reading import Reader, reader_for
from stream_isdr.learners.tiles import Tiles

FULL_SLOTS, FEWEST_SLOTS = 1 << 18, 1 << 7
NO_TARGETS, NO_OWNERS = np.zeros(0), np.zeros(0, np.int64)

_NO_OPINIONS = np.zeros((0, 0))
_MOST_CLASSES_NOTED = 32  # beyond, a note would take more room than is sensible for each waiting record
# What is not scratch space, by expert.
_LEARNED = {
    "linear": ("weights", "covariance", "reach"),
    "forest": ("points", "targets", "kept_bits", "kept_targets", "nodes", "older", "gains", "relevance", "scales"),
    "mixer": ("weights", "covariance", "visits", "paces", "profiles", "totals"),
}


class Model(Protocol):
    """Predicts one number, or the number of a class."""

    def run(self, bits: Array, targets: Array, owners: Array = NO_OWNERS, note: bytes = b"") -> Array:
        """Predict each row, then learn from its target unless that is NaN. With `NO_TARGETS`, nothing changes.

        Returns rows of the answer (NaN if there is none yet) and a class's probability. `owners` numbers each row's
        key, inverted for a new one. A late label comes with the `note()` that was taken when its record arrived.
        """

    def note(self) -> bytes:
        """What to keep of the last prediction until its label comes."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None:
        """The encoder may have fields appended since."""


class BuiltInModel:
    """The ensemble's arrays. Their size is set by `slots`, the parts and the classes, however long the stream."""

    def __init__(self, reader: Reader, classifies: bool, slots: int = FULL_SLOTS) -> None:
        self.reader, self.classifies = reader, classifies
        self.tiles = Tiles(np.zeros((slots, 4)), np.zeros((slots, 2)), np.zeros(len(reader.parts), np.int64))
        self._histories, self._answer = np.zeros(1, mixing.HISTORY), np.zeros((1, 2))
        self._allocate(2 if classifies else 1)

    def _allocate(self, outputs: int) -> None:
        parts, rows = len(self.reader.parts), min(max(len(self.tiles.table) // 8, 64), 2048)
        self._room = outputs
        self.linear = new_linear(parts, outputs)
        self.forest = new_forest(self.reader, outputs, trees=8 if rows > 256 else 4, rows=rows)
        kind = classification if self.classifies else regression
        self.mixer = mixing.new_mixer(parts, outputs, kind.FIRST_WEIGHTS, kind.FIRST_VARIANCES)
        self._arguments = (self.reader, self.tiles, self.linear, self.forest, self.mixer)
        self._latest: Array | None = None  # the bits that the scratch space describes

    def run(self, bits: Array, targets: Array, owners: Array = NO_OWNERS, note: bytes = b"") -> Array:
        if self.classifies and len(targets):
            highest = targets[0] if len(targets) == 1 else np.fmax.reduce(targets)
            if highest >= self._room:
                self._adopt(dict(self._learned()), 1 << int(highest).bit_length())
        if len(owners):
            owners = np.ascontiguousarray(owners, np.int64)
            highest = np.maximum(owners, ~owners).max()
            if highest >= len(self._histories):
                self._histories = _overlaid(np.zeros(2 * highest, mixing.HISTORY), self._histories)
        answers = np.zeros((len(bits), 2))
        earlier = np.frombuffer(note).reshape(mixing.EXPERTS + 1, -1) if note else _NO_OPINIONS
        bits, targets = np.ascontiguousarray(bits, np.int32), np.ascontiguousarray(targets, np.float64)
        _compiled(self.classifies)(*self._arguments, False, bits, targets, self._histories, owners, earlier, answers)
        self._latest = None
        return answers

    def predict_one(self, bits: Array) -> float:
        """`run` for one row of int32, in fewer steps."""
        kernel, self._latest = _compiled(self.classifies), bits
        kernel(*self._arguments, False, bits, NO_TARGETS, self._histories, NO_OWNERS, _NO_OPINIONS, self._answer)
        return self._answer.item(0)

    def learn_one(self, bits: Array, target: Array) -> None:
        """Given the very array that `predict_one` just had, it takes up where that left off."""
        if bits is not self._latest or (self.classifies and target[0] >= self._room):
            self.run(bits, target)
        else:
            kernel, self._latest = _compiled(self.classifies), None
            kernel(*self._arguments, True, bits, target, self._histories, NO_OWNERS, _NO_OPINIONS, self._answer)

    def note(self) -> bytes:
        outputs = self.mixer.totals["outputs"][0]
        return self.mixer.scores[:, : max(outputs, 1)].tobytes() if outputs <= _MOST_CLASSES_NOTED else b""

    def probabilities(self, bits: Array) -> list[float]:
        """Of each class, for one row of int32."""
        self.predict_one(bits)
        return self.mixer.work[0, : self.mixer.totals["outputs"][0]].tolist()  # type: ignore[no-any-return]

    def _learned(self) -> Iterator[tuple[str, Array]]:
        for expert, names in _LEARNED.items():
            for name in names:
                yield f"{expert}.{name}", getattr(getattr(self, expert), name)

    def _adopt(self, arrays: dict[str, Array], outputs: int) -> None:
        """Start afresh with room for `outputs` and today's parts, and lay what was learned over the corner."""
        self._allocate(outputs)
        for name, fresh in self._learned():
            _overlaid(fresh, arrays[name].view(fresh.dtype).reshape(-1) if fresh.dtype.names else arrays[name])

    def state(self) -> dict[str, Any]:
        outputs = int(self.mixer.totals["outputs"][0])
        histories = self._histories.view(np.float64).reshape(len(self._histories), -1)
        return dict(self._learned()) | {
            "mixer.totals": self.mixer.totals.view(np.int64),
            "tiles.generations": self.tiles.generations,
            "tiles.table": _sparse(self.tiles.table),
            "tiles.regions": _sparse(self.tiles.regions),
            # Room that was made ahead of need depends on the batches, so it is left out.
            "linear.weights": self.linear.weights[: max(outputs, 1 + self.classifies)],
            "mixer.profiles": self.mixer.profiles[: 1 + outputs],
            "histories": histories[: 1 + np.flatnonzero(histories.any(axis=1)).max(initial=0)],
        }

    def restore(self, state: dict[str, Any]) -> None:
        known = state["tiles.generations"]
        generations = _overlaid(np.full(len(self.reader.parts), known.max(initial=0) + 1), known)
        self.tiles = Tiles(_dense(*state["tiles.table"]), _dense(*state["tiles.regions"]), generations)
        self._histories = state["histories"].copy().view(mixing.HISTORY).reshape(-1)
        self._adopt(state, len(state["linear.weights"]))
        if len(known) < len(generations):  # the remembered records do not have the appended fields
            self.forest.scales[1, len(known) :] = self.mixer.totals["crept"] = 0


@cache
def _compiled(classifies: bool) -> Callable[..., None]:
    """The kernel without numba's check of its arguments' types, which would cost more than the work on one record."""
    model = BuiltInModel(reader_for(RecordEncoder()), classifies, FEWEST_SLOTS)
    rest = (False, np.zeros((0, 0), np.int32), NO_TARGETS, model._histories, NO_OWNERS, _NO_OPINIONS, _NO_OPINIONS)
    run = ensemble.runner(classification if classifies else regression)
    return run.compile(tuple(map(typeof, (*model._arguments, *rest))))  # type: ignore[attr-defined, no-any-return]


def _sparse(table: Array) -> list[Array]:
    """Which rows are not all zeros, and those rows."""
    used = (table != 0).view(f"u{table.shape[1]}")[:, 0] != 0
    return [np.packbits(used), table[used]]


def _dense(used: Array, rows: Array) -> Array:
    table = np.zeros((8 * len(used), rows.shape[1]))
    table[np.unpackbits(used).view(bool)] = rows
    return table


def _overlaid(large: Array, small: Array) -> Array:
    large[tuple(map(slice, small.shape))] = small
    return large
