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

_FULL_MODELS = 4


def built_in(reader: RowReader, classifies: bool) -> Callable[[int], Model]:
    """A few keys get the best there is, and many still fit in memory: the size halves as the keys double."""
    return lambda slot: BuiltInModel(
        reader, classifies, max(FULL_SLOTS >> (slot // _FULL_MODELS).bit_length(), FEWEST_SLOTS)
    )


class ModelBank:
    """Takes targets and gives predictions as numbers, where a class is its number. `new_model` takes a key's slot."""

    def __init__(self, new_model: Callable[[int], Model], period: float | None = None, per_key: bool = False) -> None:
        self._new_model, self.per_key = new_model, per_key
        self._angles = PeriodicTarget(period) if period else None
        self.models: dict[int, list[Model]] = {}  # by slot, one for each output
        # `run` adds to these, and the caller takes them.
        self.notices: list[tuple[int, str]] = []  # by slot
        self.strays = 0  # labels that were set aside

    def at(self, slot: int) -> list[Model]:
        if slot not in self.models:
            self.models[slot] = self.new_models(slot)
        return self.models[slot]

    def new_models(self, slot: int) -> list[Model]:
        return [self._new_model(slot) for _ in range(2 if self._angles else 1)]

    def built_in(self) -> Iterator[tuple[int, BuiltInModel]]:
        for slot, models in self.models.items():
            yield from ((slot, model) for model in models if isinstance(model, BuiltInModel))

    def run(self, rows: Array, labels: Array | None, note: bytes = b"") -> Array:
        """As `Model.run`."""
        if not self.per_key or labels is None:
            return self._run(0, rows, labels, note)
        owners, answers = labels["owner"], np.empty((len(rows), 2))
        slots = np.maximum(owners, ~owners)
        order = np.argsort(slots, kind="stable")
        starts = np.flatnonzero((np.diff(slots[order], prepend=-1) != 0) | (owners[order] < 0)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=False):
            own = order[start:stop]
            slot = int(slots[own[0]])
            if owners[own[0]] < 0:
                self.models.pop(slot, None)
            answers[own] = self._run(slot, rows[own], labels_for(labels["target"][own], labels["weight"][own]), note)
        return answers

    def _run(self, slot: int, rows: Array, labels: Array | None, note: bytes) -> Array:
        models = self.at(slot)
        answers = (
            self._run_angle(self._angles, models, rows, labels, note)
            if self._angles
            else models[0].run(rows, labels, note)
        )
        self.collect(slot)
        return answers

    def collect(self, slot: int) -> None:
        """Take what the slot's models have to report."""
        for model in self.models[slot]:
            if isinstance(model, BuiltInModel):
                self.notices += [(slot, notice) for notice in model.notices]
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
        notes = [model.note() for model in self.models[slot if self.per_key else 0]]
        return b"".join(notes) if all(notes) else b""

    def state(self, slots: Iterable[int]) -> dict[str, Any]:
        """Of the models in `slots`: an evicted key's model is of no more use."""
        slots = sorted(self.models.keys() & slots) if self.per_key else list(self.models)
        return {"slots": slots, "models": [[model.state() for model in self.models[slot]] for slot in slots]}

    def restore(self, state: dict[str, Any]) -> None:
        for slot, saved in zip(state["slots"], state["models"], strict=True):
            for model, model_state in zip(self.at(slot), saved, strict=True):
                model.restore(model_state)


def importances(reader: RowReader, models: Iterable[BuiltInModel]) -> dict[str, float]:
    """Each field's share of what the models' trees have gained, the largest first."""
    totals = dict.fromkeys(reader.names, 0.0)
    for name, gain in zip(reader.names, np.sum([model.importances() for model in models], axis=0).flat, strict=False):
        totals[name] += float(gain)
    whole = sum(totals.values())
    return {name: gain / whole for name, gain in sorted(totals.items(), key=lambda item: -item[1])} if whole else {}
