"""A model of one output: the contract, and the built-in one, which looks after its own ensemble."""

import struct
from typing import Any, Protocol

import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.learners.ensemble import FULL_SLOTS, NO_SCORES, Ensemble, Records, slots_in
from stream_isdr.learners.kernels.ensemble import LABEL, LEARN, LEARN_PREDICTED, PREDICT
from stream_isdr.learners.kernels.growing import LEAST_RELEVANCE
from stream_isdr.learners.kernels.mixing import RETURNED
from stream_isdr.learners.reading import RowReader
from stream_isdr.learners.review import Reviewer
from stream_isdr.learners.symptoms import FIRST_COLUMN

_MOST_CLASSES_NOTED = 32  # beyond, a note would take more room than is sensible for each waiting record
_SERIAL = struct.Struct("<q")  # a note begins with it; the rival weights and the experts' scores follow
_MOST_NAMED = 5  # fields in a notice
_ANONYMOUS = np.zeros(1, LABEL)


class Model(Protocol):
    """Predicts one number, or the number of a class."""

    def run(self, rows: Array, labels: Array | None, note: bytes = b"") -> Array:
        """Predict each row, then learn its label. With no labels at all, nothing changes.

        Returns rows of the answer (NaN if there is none yet) and a class's probability. A late label comes with the
        `note()` that was taken when its record arrived.
        """

    def note(self) -> bytes:
        """What to keep of the last prediction until its label comes."""

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any]) -> None:
        """Fields may have been appended since."""


class BuiltInModel:
    """Runs an ensemble from review to review, and replaces it when a review says so."""

    def __init__(self, reader: RowReader, classifies: bool, slots: int = FULL_SLOTS) -> None:
        self._reader, self._reviewer = reader, Reviewer()
        self._ensemble = Ensemble(reader.columns, classifies, slots)
        self.notices: list[str] = []
        self._label, self._answer = np.zeros(1, LABEL), np.zeros((1, 2))
        self._latest: Array | None = None  # the row that the scratch space describes

    @property
    def ensemble(self) -> Ensemble:
        """With any columns that the reader has gained."""
        ensemble = self._ensemble
        if len(ensemble.columns) < len(self._reader.columns):
            ensemble.append_columns(self._reader.columns[len(ensemble.columns) :])
        return ensemble

    def run(self, rows: Array, labels: Array | None, note: bytes = b"") -> Array:
        answers, done, self._latest = np.zeros((len(rows), 2)), 0, None
        rows = np.ascontiguousarray(rows)
        if labels is None:
            self.ensemble.call(PREDICT, rows, _ANONYMOUS, answers)
            return answers
        if len(labels) == 1:
            target, _, owner = labels.item()
            room = target, max(owner, ~owner)
        else:
            owners = labels["owner"]
            room = np.fmax.reduce(labels["target"], initial=0), np.maximum(owners, ~owners).max(initial=0)
        while done < len(rows):
            ensemble = self.ensemble
            ensemble.make_room(*room)
            done += ensemble.call(LEARN, rows[done:], labels[done:], answers[done:], *self._noted(note))
            self._review_if_due()
        return answers

    def predict_one(self, row: Array) -> float:
        """`run` for a single row, in fewer steps."""
        self.ensemble.call(PREDICT, row, _ANONYMOUS, self._answer)
        self._latest = row
        return self._answer.item(0)

    def learn_one(self, row: Array, target: float, weight: float) -> None:
        """Given the very array that `predict_one` just had, it takes up where that left off."""
        ensemble, self._label[0] = self._ensemble, (target, weight, 0)
        if row is not self._latest or (ensemble.classifies and target >= ensemble.room):
            self.run(row, self._label)
        else:
            self._latest = None
            ensemble.call(LEARN_PREDICTED, row, self._label, self._answer)
            self._review_if_due()

    def probabilities(self, row: Array) -> list[float]:
        """Of each class, for a single row."""
        self.predict_one(row)
        ensemble = self._ensemble
        return ensemble.experts.mixer.probabilities[: ensemble.totals["outputs"]].tolist()  # type: ignore[no-any-return]

    def _review_if_due(self) -> None:
        totals = self._ensemble.totals
        if totals["serial"] >= totals["review_at"]:
            self._ensemble, symptoms = self._reviewer.review(self._ensemble)
            if symptoms:
                names = [repr(self._reader.names[each - FIRST_COLUMN]) for each in symptoms if each >= FIRST_COLUMN]
                names = ["the target"] * (symptoms[0] < FIRST_COLUMN) + names
                more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
                self.notices.append(
                    f"took a fresh view after {totals['serial']:,} labels, "
                    f"as the scale of {', '.join(names[:_MOST_NAMED])}{more} no longer fitted"
                )

    def note(self) -> bytes:
        mixer, totals = self._ensemble.experts.mixer, self._ensemble.totals
        if not 0 < totals["outputs"] <= _MOST_CLASSES_NOTED or mixer.latest["situation"][0] == RETURNED:
            return b""
        return _SERIAL.pack(totals["serial"]) + mixer.rivals.tobytes() + mixer.scores[:, : totals["outputs"]].tobytes()

    def _noted(self, note: bytes) -> tuple[Array, Array]:
        """What experts said when they had learned under half of what they know now says little about them."""
        totals, rivals = self._ensemble.totals, self._ensemble.experts.mixer.rivals
        if not (note and 0 <= 2 * (totals["serial"] - _SERIAL.unpack_from(note)[0]) <= totals["learned"]):
            return NO_SCORES, NO_SCORES
        numbers = np.frombuffer(note, offset=_SERIAL.size)
        return numbers[: rivals.size].reshape(rivals.shape), numbers[rivals.size :].reshape(rivals.shape[1], -1)

    def take_strays(self) -> int:
        """How many labels were set aside since the last call."""
        totals = self._ensemble.totals
        count, totals["set_aside"] = int(totals["set_aside"]), 0
        return count

    def importances(self) -> Array:
        """By column: how much its splits have gained in the recent records and in the memory."""
        experts = self.ensemble.experts
        return (experts.recent.relevance + experts.memory.relevance - 2 * LEAST_RELEVANCE).clip(0)  # type: ignore[no-any-return]

    def teach(self, records: Records, targets: Array) -> None:
        """Learn records that another model kept."""
        self.ensemble.teach(records, targets)
        self._review_if_due()

    def state(self) -> dict[str, Any]:
        return {"ensemble": self.ensemble.state(), "reviewer": self._reviewer.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self._ensemble = Ensemble(self._reader.columns[:0], self._ensemble.classifies, slots_in(state["ensemble"]))
        self._ensemble.restore(state["ensemble"])
        self._reviewer.restore(state["reviewer"])
        self._latest = None
