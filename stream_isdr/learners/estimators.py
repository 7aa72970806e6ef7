"""The learners as river estimators: on raw records, data frames or bits."""

import math
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe
from river import base as river
from river.utils.dataframe import into_frame, to_native_frame

from stream_isdr.compiling import Array
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.targets import ClassTarget, PeriodicTarget, RealTarget
from stream_isdr.fields.values import plain
from stream_isdr.learners.base import Learner


class Classifier(Learner, river.Classifier):
    """Predicts a class and its probability from raw records. New classes may appear at any time.

    >>> model = Classifier()
    >>> for degrees in [12, 31, 14, 28, 9, 33, 11, 30]:
    ...     model.learn_one({"temperature": degrees}, "warm" if degrees > 20 else "cold")
    >>> model.predict_one({"temperature": 29}), sorted(model.predict_proba_one({"temperature": 29}))
    ('warm', ['cold', 'warm'])
    """

    _classifies = _multiclass = True

    def __init__(self, encoder: RecordEncoder | None = None) -> None:
        super().__init__(encoder)
        self._classes = ClassTarget()

    @property
    def classes(self) -> list[Any]:
        """In order of first appearance."""
        return list(self._classes.classes)

    def _target(self, y: Any) -> float:
        return self._classes.number(y)

    def _targets(self, y: Any) -> Array:
        return self._classes.numbers(y)

    def _decode(self, answers: Array) -> Array:
        return self._classes.labels(answers)  # type: ignore[no-any-return]

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """The most likely class, or `None` before any was learned."""
        with self._lock:
            trained = self._trainer.current()
            number = trained.predict_one(x) if trained else math.nan
        return None if math.isnan(number) else self._classes.classes[int(number)]

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        with self._lock:
            trained = self._trainer.current()
            known = trained.models[0].probabilities(trained.row(x)) if trained else []
        return dict(zip(self._classes.classes, known, strict=False))

    def predict_proba_many(self, X: Any) -> Any:
        """A row for each record, and a column for each of `classes`."""
        records = self._records(X)
        with self._lock:
            classes, trained = self.classes, self._trainer.current()
            table = np.zeros((len(records), len(classes)))
            if trained:
                for number, row in enumerate(trained.rows(records)):
                    known = trained.models[0].probabilities(row[None])
                    table[number, : len(known)] = known
        return to_native_frame(table, like=into_frame(X), columns=classes) if is_into_dataframe(X) else table

    def state(self) -> dict[str, Any]:
        return super().state() | {"classes": plain(self.classes)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._classes = ClassTarget(state["classes"])


class Regressor(Learner, river.Regressor):
    """Predicts a number at any scale from raw records; with a `period`, an angle or another quantity that wraps round.

    >>> model = Regressor()
    >>> flows = [step * 7 % 40 for step in range(1000)]
    >>> model.learn_many({"flow": flows}, [flow * 1e6 for flow in flows])
    >>> round(model.predict_one({"flow": 25}) / 1e6)
    25
    """

    _classifies = False

    def __init__(self, encoder: RecordEncoder | None = None, period: float | None = None) -> None:
        if period is not None:
            PeriodicTarget(period)  # refuses a wrong one
        super().__init__(encoder, plain(period))

    def _target(self, y: Any) -> float:
        return RealTarget().encode(y).item()

    def _targets(self, y: Any) -> Array:
        return RealTarget().encode_many(y)[:, 0]

    def _decode(self, answers: Array) -> Array:
        return np.where(np.isnan(answers), 0.0, answers)

    def predict_one(self, x: Any) -> float:
        """0 before anything was learned, as is usual in river."""
        with self._lock:
            trained = self._trainer.current()
            answer = trained.predict_one(x) if trained else math.nan
        return 0.0 if math.isnan(answer) else answer
