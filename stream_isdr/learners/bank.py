"""The models behind an estimator or a partition: one for all keys or one for each, and two of them for an angle."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.encoders.targets import PeriodicTarget
from stream_isdr.learners.ensemble import FEWEST_SLOTS, FULL_SLOTS, labels_for
from stream_isdr.learners.model import BuiltInModel, Model
from stream_isdr.learners.reading import RowReader
from stream_isdr.learners.sizes import SHARED, KeySizes

_FULL_MODELS = 4  # each later doubling of the keys then adds only two such models to the memory


def built_in(reader: RowReader, classifies: bool) -> Callable[[int], Model]:
    """A few keys get the best there is, and many still fit in memory: the size halves as the keys double."""
    return lambda number: BuiltInModel(
        reader, classifies, max(FULL_SLOTS >> (number // _FULL_MODELS).bit_length(), FEWEST_SLOTS)
    )


class ModelBank:
    """Takes targets and gives predictions as numbers, where a class is its number.

    Models are numbered: by their key's slot if `per_key`, and otherwise `SHARED`, or as `sizes` says.
    """

    def __init__(
        self,
        new_model: Callable[[int], Model],
        period: float | None = None,
        per_key: bool = False,
        sizes: KeySizes | None = None,
    ) -> None:
        self._new_model, self.per_key, self.sizes = new_model, per_key, sizes
        self._angles = PeriodicTarget(period) if period else None
        self.models: dict[int, list[Model]] = {}  # by number, one for each output
        # `run` adds to these, and the caller takes them.
        self.notices: list[tuple[int, str]] = []  # by number
        self.strays = 0  # labels that were set aside

    def number_of(self, slot: int) -> int:
        return slot if self.per_key else self.sizes.model_of(slot) if self.sizes else SHARED

    def is_own(self, number: int) -> bool:
        """Whether the model serves a single key."""
        return self.per_key or number != SHARED

    def at(self, number: int) -> list[Model]:
        if number not in self.models:
            self.models[number] = self.new_models(number)
        return self.models[number]

    def new_models(self, number: int) -> list[Model]:
        return [self._new_model(number) for _ in range(2 if self._angles else 1)]

    def built_in(self) -> Iterator[tuple[int, BuiltInModel]]:
        for number, models in self.models.items():
            yield from ((number, model) for model in models if isinstance(model, BuiltInModel))

    def run(self, rows: Array, labels: Array | None, note: bytes = b"") -> Array:
        """As `Model.run`."""
        if labels is None or not (self.per_key or self.sizes):
            return self._run(SHARED, rows, labels, note)
        if self.sizes:
            return self._run_by_size(self.sizes, rows, labels, note)
        return self._run_each(labels["owner"], rows, labels, note)

    def _run_each(self, owners: Array, rows: Array, labels: Array, note: bytes) -> Array:
        """An owner is a model's number, inverted if the model is to start afresh."""
        numbers, answers = np.maximum(owners, ~owners), np.empty((len(rows), 2))
        order = np.argsort(numbers, kind="stable")
        starts = np.flatnonzero((np.diff(numbers[order], prepend=-1) != 0) | (owners[order] < 0)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
            own = order[start:stop]
            number = int(numbers[own[0]])
            if owners[own[0]] < 0:
                self.models.pop(number, None)
            answers[own] = self._run(number, rows[own], labels_for(labels["target"][own], labels["weight"][own]), note)
        return answers

    def _run_by_size(self, sizes: KeySizes, rows: Array, labels: Array, note: bytes) -> Array:
        """The row that moves its key is answered by the shared model, and learned by the new one."""
        numbers, moved, has_left = sizes.route(labels)
        if not numbers.any():
            answers = self._run(SHARED, rows, labels, note)
        else:
            own, answers = numbers != SHARED, np.empty((len(rows), 2))
            notice = "took a model of its own, as its targets differ widely in size from the other keys'"
            self.notices += [(number, notice) for number in numbers[moved].tolist()]
            answers[own] = self._run_each(numbers[own], rows[own], labels[own], note)
            shared, labels = ~own | moved, labels.copy()
            labels["target"][moved] = math.nan
            answers[shared] = self._run(SHARED, rows[shared], labels[shared], note)
        for number in self.models.keys() - sizes.models() if has_left else ():
            del self.models[number]
        return answers

    def _run(self, number: int, rows: Array, labels: Array | None, note: bytes) -> Array:
        models = self.at(number)
        answers = (
            self._run_angle(self._angles, models, rows, labels, note)
            if self._angles
            else models[0].run(rows, labels, note)
        )
        self.collect(number)
        return answers

    def collect(self, number: int) -> None:
        """Take what the models of that number have to report."""
        for model in self.models[number]:
            if isinstance(model, BuiltInModel):
                self.notices += [(number, notice) for notice in model.notices]
                self.strays += model.take_strays()
                model.notices.clear()

    @staticmethod
    def _run_angle(
        angles: PeriodicTarget, models: list[Model], rows: Array, labels: Array | None, note: bytes
    ) -> Array:
        each: list[Any] = [None, None]
        if labels is not None:
            outputs = angles.encode_many(labels["target"]).T
            each = [labels_for(targets, labels["weight"], labels["owner"]) for targets in outputs]
        halves = note[: len(note) // 2], note[len(note) // 2 :]
        sine, cosine = (model.run(rows, own, half) for model, own, half in zip(models, each, halves, strict=True))
        sine[:, 0], sine[:, 1] = angles.decode_many(np.stack([sine[:, 0], cosine[:, 0]], axis=1)), math.nan
        return sine

    def note(self, slot: int) -> bytes:
        notes = [model.note() for model in self.models[self.number_of(slot)]]
        return b"".join(notes) if all(notes) else b""

    def state(self, slots: Iterable[int]) -> dict[str, Any]:
        """Of the models that serve `slots`: an evicted key's model is of no more use."""
        numbers = sorted(self.models.keys() & {*map(self.number_of, slots), *([] if self.per_key else [SHARED])})
        state = {"slots": numbers, "models": [[model.state() for model in self.models[each]] for each in numbers]}
        return state | {"sizes": self.sizes.state()} if self.sizes else state

    def restore(self, state: dict[str, Any]) -> None:
        if "sizes" in state:
            self.sizes = KeySizes()
            self.sizes.restore(state["sizes"])
        for number, saved in zip(state["slots"], state["models"], strict=True):
            for model, model_state in zip(self.at(number), saved, strict=True):
                model.restore(model_state)


def importances(reader: RowReader, models: Iterable[BuiltInModel]) -> dict[str, float]:
    """Each field's share of what the models' trees have gained, the largest first."""
    totals = dict.fromkeys(reader.names, 0.0)
    for name, gain in zip(reader.names, np.sum([model.importances() for model in models], axis=0).flat, strict=False):
        totals[name] += float(gain)
    whole = sum(totals.values())
    return {name: gain / whole for name, gain in sorted(totals.items(), key=lambda item: -item[1])} if whole else {}
