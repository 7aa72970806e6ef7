"""A record encoder as a step of a river pipeline."""

import marshal
from abc import abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from itertools import chain
from operator import is_
from threading import get_ident
from typing import Any, SupportsIndex

import numpy as np
from river import base as river
from river.compose import Pipeline

from stream_isdr.bits.hardware import UNLIMITED
from stream_isdr.encoders.base import Encoder
from stream_isdr.encoders.record.features import Features, style_for
from stream_isdr.encoders.record.layout import FieldLayout, Values
from stream_isdr.fields.frames import as_record, as_table

Example = tuple[Any, Any, dict[str, Any]]  # inputs, targets and further arguments

_SPELLED_OUT = ("positions", "dense")


def snapshot(record: Any, encoder: FieldLayout) -> bytes | None:
    """Equal snapshots, other than `None`, mean equal codes. Unlike a copy, it sees changes within nested values."""
    try:  # versions after 2 depend on reference counts
        return marshal.dumps(record, 2) if type(record) is dict and not encoder.reads_history else None
    except ValueError:  # it holds more than plain data
        return None


class RiverBridge(FieldLayout, river.Transformer):
    """The river side of `RecordEncoder`. Its `features` option is the style of what `transform_one` returns."""

    features: str
    ready: bool
    energy_bits: int | None = None  # see `Features`

    def _lay_out(self, fields: dict[str, Encoder]) -> None:
        super()._lay_out(fields)
        self._features: Features | None = None
        # A pipeline transforms a record to predict it, and again to learn it: the values, their features and style.
        self._latest: tuple[Values, dict[Any, float], str] | None = None
        # It also learns before it transforms, when a delta would be measured from itself. By thread: data and features.
        self._just_learned: dict[int, tuple[Any, Any]] = {}

    @abstractmethod
    def update(self, record: Any) -> None: ...

    @abstractmethod
    def update_many(self, records: Any) -> None: ...

    def learn_one(self, x: dict[Any, Any]) -> None:
        if self.reads_history:
            self._just_learned = {get_ident(): (dict(x), self._feed(x))}
        else:
            self.update(x)

    def transform_one(self, x: Any) -> dict[Any, Any]:
        learned = self._just_learned.pop(get_ident(), None) if self._just_learned else None
        if learned and type(learned[0]) is dict and learned[0] == x:
            return learned[1]  # type: ignore[no-any-return]
        return self._shared_features(self._values(x)).copy() if self.ready else {}

    def _shared_features(self, values: Values) -> dict[Any, float]:
        latest = self._latest
        if latest and latest[2] == self.features and all(map(is_, values, latest[0])):  # equality takes True for 1
            return latest[1]
        return self._fresh_features(values)

    def _fresh_features(self, values: Values) -> dict[Any, float]:
        features = self._features
        if features is None or features.style != self.features:
            if self.features == "numbers":
                return self._numbers(values)
            self._features = features = Features(self, self.features, self.energy_bits)
        found = features.of_values(values)
        self._latest = None if self.reads_history else (values, found, features.style)
        return found

    def learn_many(self, X: Any) -> None:
        if self.reads_history:
            self._just_learned = {get_ident(): (X, list(map(self._feed, as_table(X, self.inputs).records())))}
        else:
            self.update_many(X)

    def transform_many(self, X: Any) -> Any:
        """A pandas frame with a column for each feature that occurs."""
        given, rows = self._just_learned.pop(get_ident(), (None, []))
        if given is not X:
            rows = list(map(self.transform_one, as_table(X, self.inputs).records()))
        return _as_frame(rows, X)

    def _feed(self, record: Any) -> dict[Any, float]:
        self._just_learned.pop(get_ident(), None)
        features = self.transform_one(record)
        self.update(record)
        return features

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return *self.__reduce__(), {"energy_bits": self.energy_bits}

    def __or__(self, other: Any) -> Pipeline:
        if self.features == "auto":
            self.features = style_for(other)
        kind = WaitingPipeline if self.features in _SPELLED_OUT else EncoderPipeline
        return kind(self, *(other.steps.items() if isinstance(other, Pipeline) else [other]))


def _as_frame(rows: list[dict[Any, float]], like: Any) -> Any:
    import pandas as pd

    names = list(chain.from_iterable(rows))
    columns = {name: number for number, name in enumerate(dict.fromkeys(names))}
    matrix = np.zeros((len(rows), len(columns)))
    cells = np.repeat(np.arange(len(rows)), list(map(len, rows))), np.fromiter(map(columns.get, names), np.intp)
    matrix[cells] = np.fromiter(chain.from_iterable(map(dict.values, rows)), float)
    return pd.DataFrame(matrix, like.index if isinstance(like, pd.DataFrame) else None, list(columns))


class EncoderPipeline(Pipeline):
    """A pipeline that goes straight from an encoder to a model, if these are its only steps."""

    _encoder: RiverBridge | None = None
    _model: Any
    _held_batches: Sequence[Example] = ()  # on the class, since older pickles have none

    def __init__(self, *steps: Any) -> None:
        super().__init__(*steps)
        self._held: list[Example] = []

    def _build_plan(self) -> Any:
        steps = list(self.steps.values())
        only_two = len(steps) == 2 and isinstance(steps[1], river.Classifier | river.Regressor)
        self._encoder, self._model = steps[0] if only_two and isinstance(steps[0], RiverBridge) else None, steps[-1]
        return super()._build_plan()

    def predict_one(self, x: dict[Any, Any], **params: object) -> Any:
        encoder = self._encoder
        if params or encoder is None or not encoder.ready or self._LEARN_UNSUPERVISED_DURING_PREDICT:
            return super().predict_one(x, **params)
        return self._model.predict_one(encoder._fresh_features(encoder._values(x)))

    def learn_one(self, x: dict[Any, Any], y: object = None, **params: object) -> None:
        encoder = self._encoder
        if params or encoder is None or not encoder.ready or self._LEARN_UNSUPERVISED_DURING_PREDICT:
            super().learn_one(x, y, **params)
            return self._replay_if_ready()
        features = encoder._shared_features(values := encoder._values(x))
        if type(values) is tuple and len(x) == len(encoder.inputs):  # it has the inputs and nothing else
            encoder._update_fields(values)
        else:
            encoder.update(x)
        self._model.learn_one(features, y)
        return None

    def learn_many(self, X: Any, y: Any = None, **params: Any) -> None:
        """Batches wait for the warm-up to end, since river's models take none that has no column."""
        if getattr(self[0], "ready", True):
            return super().learn_many(X, y, **params)
        self._held_batches = [*self._held_batches, deepcopy((X, y, params))]
        self[0].learn_many(X)
        return self._replay_if_ready()

    def _replay_if_ready(self) -> None:
        if (self._held or self._held_batches) and (encoder := self[0]).ready:
            fresh = type(encoder).from_settings(encoder.settings(), features=encoder.features, hardware=UNLIMITED)
            again = Pipeline(fresh, *list(self.steps.items())[1:])
            for learn, held in (again.learn_one, self._held), (again.learn_many, self._held_batches):
                for inputs, targets, params in held:
                    learn(inputs, targets, **params)
            self._held, self._held_batches = [], []


class WaitingPipeline(EncoderPipeline):
    """Holds single records back too, for models that fix their features on the first record."""

    def learn_one(self, x: dict[Any, Any], y: object = None, **params: object) -> None:
        if getattr(self[0], "ready", True):
            return super().learn_one(x, y, **params)
        self._held.append((as_record(x), y, params))
        self[0].learn_one(x)
        return self._replay_if_ready()
