"""The learners as river estimators: on raw records, data frames or bits."""

import logging
import math
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from narwhals.dependencies import is_into_dataframe
from river import base as river
from river.utils.dataframe import into_frame, to_native_frame, to_native_series

from stream_isdr.bits.hardware import Hardware
from stream_isdr.bits.patterns import SDR, SDRBatch
from stream_isdr.compiling import Array
from stream_isdr.encoders.base import WARM_UP
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.record.bridge import snapshot
from stream_isdr.encoders.targets import ClassTarget, PeriodicTarget, RealTarget
from stream_isdr.errors import ConfigError, DataError, StateError
from stream_isdr.fields.frames import as_column, as_record, as_table
from stream_isdr.fields.values import as_number, as_numbers, plain
from stream_isdr.learners.bank import ModelBank, built_in, importances
from stream_isdr.learners.ensemble import labels_for
from stream_isdr.learners.migration import upgraded_estimator
from stream_isdr.learners.model import BuiltInModel
from stream_isdr.learners.reading import RowReader
from stream_isdr.state import format as state_format
from stream_isdr.state.atomic import write_atomically
from stream_isdr.table import Record, Table

log = logging.getLogger(__name__)

VERSION = 2
_SEVERAL = (dict, list, tuple, set)
_LARGEST_WEIGHT = 1e150


class _Trained(NamedTuple):
    reader: RowReader
    bank: ModelBank
    models: list[BuiltInModel]  # those of the bank: one, or two for an angle


class _Learner(river.Estimator):
    """What both learners share. Wherever they take records, they also take an `SDR` or `SDRBatch` of their encoder."""

    _classifies: bool
    period: float | None = None

    def __init__(self, encoder: RecordEncoder | None) -> None:
        if not isinstance(encoder, RecordEncoder | None):
            raise ConfigError(f"encoder: expected a RecordEncoder, got {type(encoder).__name__}")
        self.encoder = RecordEncoder() if encoder is None else encoder
        self._lock = RLock()  # predicting uses the models' scratch space
        self._trained: _Trained | None = None  # once the encoder is ready
        self._held: list[tuple[dict[str, Any], float, float]] = []  # the warm-up's records, targets and weights
        self._stand_in: tuple[int, _Trained] | None = None
        self._latest: tuple[bytes | None, Array] = (None, np.zeros(0))  # a record's snapshot, and its row

    @abstractmethod
    def _target(self, y: Any) -> float:
        """The number that the model learns, or NaN."""

    @abstractmethod
    def _targets(self, y: Any) -> Array: ...

    @abstractmethod
    def _decode(self, answers: Array) -> Array: ...

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn from a record, which counts `w` times as much as one of weight 1. A missing target teaches nothing."""
        if isinstance(y, _SEVERAL):
            raise DataError(f"y: expected one value, got a {type(y).__name__}; use a {type(self).__name__} for each")
        if type(w) is not float or not 0 <= w < _LARGEST_WEIGHT:
            w = _weights([as_number(w)], 1).item()
        with self._lock:
            target = self._target(y)
            if not (trained := self._trained or self._start()):
                return self._hold(x, target, w)
            row = self._row(x, trained.reader)
            if self.period:
                trained.bank.run(row, labels_for([target], w))
            else:
                trained.models[0].learn_one(row, target, w)
            if not isinstance(x, SDR):
                self.encoder.update(x)
                trained.reader.observe(x)
            if trained.reader.notices or trained.bank.notices or trained.models[0].notices:
                self._report(trained)
        return None

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """The same as `learn_one` for each row of a data frame, 2-D array, dict of columns or list of records."""
        self._learn_many(X, y, w, predicts=False)

    def predict_learn_many(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """The same as `predict_one` and then `learn_one` for each row in turn, at the cost of learning alone."""
        return _like(X, self._decode(self._learn_many(X, y, w, predicts=True)))

    def predict_many(self, X: Any) -> Any:
        """The same as `predict_one` for each row: a series for a data frame, and otherwise an array."""
        records = self._records(X)
        with self._lock:
            if trained := self._current():
                return _like(X, self._decode(trained.bank.run(_rows(records, trained.reader), None)[:, 0]))
        return _like(X, self._decode(np.full(len(records), math.nan)))

    @property
    def importances(self) -> dict[str, float]:
        """How much the model leans on each field, as shares that add up to 1, the largest first."""
        with self._lock:
            trained = self._current()
            return importances(trained.reader, trained.models) if trained else {}

    def _records(self, X: Any) -> Table | SDRBatch:
        return X if isinstance(X, SDRBatch) else as_table(X, self.encoder.inputs)

    def _learn_many(self, X: Any, y: Any, w: Any, predicts: bool) -> Array:
        X, y = self._records(X), as_column(y)
        if len(X) != len(y):
            raise DataError(f"expected a target for each of the {len(X)} records, got {len(y)}")
        if getattr(y, "dtype", object) == np.dtype(object) and any(isinstance(each, _SEVERAL) for each in y):
            raise DataError(f"y: expected one value for each record; use a {type(self).__name__} for each target")
        weights, answers, done = _weights(w, len(y)), np.full(len(y), math.nan), 0
        with self._lock:
            labels = labels_for(self._targets(y), weights)
            if not (self._trained or self._start()):
                _refuse_bits(X)
                for record in _each_record(X):
                    if predicts and (trained := self._current()):
                        answers[done] = trained.bank.run(trained.reader.one(record), None)[0, 0]
                    self._hold(record, *labels[done].item()[:2])
                    done += 1
                    if self._trained:
                        break
                X = X.take(np.arange(done, len(X)))
            if self._trained:
                answers[done:] = _teach(self._trained, X, labels[done:])
                self._report(self._trained)
        return answers

    def _row(self, x: Any, reader: RowReader) -> Array:
        """A record is usually predicted and then learned, and gets the same array both times."""
        key = snapshot(x, reader.encoder) if self._trained else None
        if key is None or key != self._latest[0]:
            self._latest = (
                key,
                _rows(SDRBatch(x.indices[None], x.size), reader) if isinstance(x, SDR) else reader.one(x),
            )
        return self._latest[1]

    def _report(self, trained: _Trained) -> None:
        trained.bank.collect(0)
        for notice in (*trained.reader.notices, *(notice for _, notice in trained.bank.notices)):
            log.info("the %s %s", type(self).__name__, notice)
        trained.reader.notices.clear()
        trained.bank.notices.clear()
        self._latest = None, self._latest[1]  # a new field makes rows longer

    def _untrained(self, encoder: RecordEncoder, reader_state: dict[str, Any] | None = None) -> _Trained:
        unused = [name for name, guess in self.encoder.inferred.items() if guess.type is None]
        reader = RowReader(encoder, [*encoder.ignore, *unused] if self.encoder.infers else None, reader_state)
        bank = ModelBank(built_in(reader, self._classifies), self.period)
        bank.at(0)
        return _Trained(reader, bank, [model for _, model in bank.built_in()])

    def _taught(self, encoder: RecordEncoder) -> _Trained:
        """New models that have learned the held records, which `encoder` has not seen yet."""
        trained = self._untrained(encoder)
        if self._held:
            records, targets, weights = zip(*self._held, strict=True)
            _teach(trained, Table.from_records(records), labels_for(targets, weights))
        return trained

    def _start(self) -> _Trained | None:
        """End the warm-up, if the encoder has ended its own."""
        if self.encoder.ready:
            if self._held:  # the encoder has counted them already, so a copy reads them
                self._trained = self._taught(RecordEncoder.from_settings(self.encoder.settings()))
                self._trained.reader.use(self.encoder)
            else:
                self._trained = self._untrained(self.encoder)
            self._held, self._stand_in = [], None
        return self._trained

    def _hold(self, x: Any, target: float, weight: float) -> None:
        _refuse_bits(x)
        record = plain(as_record(x, self.encoder.inputs))
        self._held.append((record, target, weight))
        self.encoder.update(record)
        if not self._start() and self._stand_in:
            reader, bank, _ = self._stand_in[1]
            bank.run(reader.one(record), labels_for([target], weight))
            reader.encoder.update(record)
            reader.observe(record)

    def _current(self) -> _Trained | None:
        """What predicts now. During warm-up that is a stand-in, calibrated anew whenever the held records double."""
        if self._trained or self._start() or not self._held:
            return self._trained
        sample = 1 << len(self._held).bit_length() - 1
        if not self._stand_in or self._stand_in[0] != sample:
            encoder = self.encoder.clone().calibrate([record for record, _, _ in self._held[:sample]])
            self._stand_in = sample, self._taught(encoder)
        return self._stand_in[1]

    def _get_params(self) -> dict[str, Any]:
        return super()._get_params() | {"encoder": (RecordEncoder, self.encoder._get_params())}

    def state(self) -> dict[str, Any]:
        """All that was learned, as plain data, apart from the encoder."""
        with self._lock:
            trained = self._trained or self._start()
            return {
                "version": VERSION,
                "reader": trained and trained.reader.state(),
                "models": [model.state() for model in trained.models] if trained else [],
                "held": [[dict(record), target, weight] for record, target, weight in self._held],
            }

    def restore(self, state: dict[str, Any]) -> None:
        """The encoder must be the one that `state` was learned with, or that with fields appended."""
        if "version" not in state:
            state = upgraded_estimator(state, self.encoder, self._classifies, self.period)
        if state["version"] > VERSION:
            raise StateError(f"the learner has format {state['version']}, and this release reads up to {VERSION}")
        with self._lock:
            self._held, self._stand_in, self._latest = list(map(tuple, state["held"])), None, (None, np.zeros(0))
            self._trained = self._untrained(self.encoder, state["reader"]) if state["models"] else None
            if self._trained:
                self._trained.bank.restore({"slots": [0], "models": [state["models"]]})

    def save(self, path: str | Path) -> None:
        """Write the learner and its encoder in the checksummed state format, which holds no code."""
        write_atomically(Path(path), self._dumps(), private=True)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls._loads(Path(path).read_bytes(), str(path))

    def _dumps(self) -> bytes:
        options, hardware = self.encoder._get_params(), self.encoder.hardware
        options = plain(options | {"hardware": hardware and msgspec.to_builtins(hardware)})
        arguments = {name: value for name, value in self._get_params().items() if name != "encoder"}
        with self._lock:
            parts = {"arguments": arguments, "options": options, "encoder": self.encoder.state()}
            return state_format.dumps({"classifies": self._classifies, **parts, "learned": self.state()})

    @classmethod
    def _loads(cls, content: bytes, origin: str = "the pickle") -> Self:
        saved = state_format.loads(content, origin)
        if saved.get("classifies") != cls._classifies:
            raise StateError(f"{origin} is not a saved {cls.__name__}")
        hardware = saved["options"]["hardware"]
        encoder = RecordEncoder(**saved["options"] | {"hardware": hardware and Hardware(**hardware)})
        encoder.restore(saved["encoder"])
        learner = cls(encoder, **saved["arguments"])
        learner.restore(saved["learned"])
        return learner

    def __reduce__(self) -> tuple[Any, ...]:
        return self._loads, (self._dumps(),)


def _teach(trained: _Trained, records: Table | SDRBatch, labels: Array) -> Array:
    """Returns what was predicted for each record before it was learned."""
    if isinstance(records, SDRBatch):
        return trained.bank.run(_rows(records, trained.reader), labels)[:, 0]
    answers = np.empty(len(records))
    for rows, stretch in trained.reader.stretches(records):
        answers[rows] = trained.bank.run(trained.reader.many(stretch, feeds=True), labels[rows])[:, 0]
    return answers


def _rows(records: Table | SDRBatch, reader: RowReader) -> Array:
    if isinstance(records, Table):
        return reader.many(records, feeds=False)
    encoder, found = reader.encoder, (records.indices.shape[1], records.size)
    if found != (encoder.set_bits, encoder.size):
        raise DataError(f"expected patterns with {encoder.set_bits} of {encoder.size} bits, got %d of %d" % found)
    return reader.from_bits(records.indices)


def _each_record(table: Any) -> Iterator[Record]:
    """A warm-up takes only the first few, so the rest are not made."""
    for start in range(0, len(table), WARM_UP):
        yield from table.take(np.arange(start, min(start + WARM_UP, len(table)))).records()


def _weights(w: Any, count: int) -> Array:
    weights = as_numbers(as_column(w)) if np.ndim(w) else np.full(count, as_number(w))
    if len(weights) != count:
        raise DataError(f"w: expected a weight for each of the {count} records, got {len(weights)}")
    if len(wrong := weights[~((weights >= 0) & (weights < _LARGEST_WEIGHT))]):
        raise DataError(f"w: expected a finite number from 0 up, got {wrong[0]}")
    return weights


def _like(X: Any, predictions: Array) -> Any:
    if not is_into_dataframe(X):
        return predictions
    values = predictions.tolist() if predictions.dtype == object else predictions
    return to_native_series(values, name="prediction", like=into_frame(X))


def _refuse_bits(x: Any) -> None:
    if isinstance(x, SDR | SDRBatch):
        raise ConfigError("encoder: to learn from bits, give the encoder that made them, as from RecordEncoder.load")


class Classifier(_Learner, river.Classifier):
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
            trained = self._trained or self._current()
            number = trained.models[0].predict_one(self._row(x, trained.reader)) if trained else math.nan
        return None if math.isnan(number) else self._classes.classes[int(number)]

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        with self._lock:
            trained = self._current()
            known = trained.models[0].probabilities(self._row(x, trained.reader)) if trained else []
        return dict(zip(self._classes.classes, known, strict=False))

    def predict_proba_many(self, X: Any) -> Any:
        """A row for each record, and a column for each of `classes`."""
        records = self._records(X)
        with self._lock:
            classes, trained = self.classes, self._current()
            table = np.zeros((len(records), len(classes)))
            if trained:
                for number, row in enumerate(_rows(records, trained.reader)):
                    known = trained.models[0].probabilities(row[None])
                    table[number, : len(known)] = known
        return to_native_frame(table, like=into_frame(X), columns=classes) if is_into_dataframe(X) else table

    def state(self) -> dict[str, Any]:
        return super().state() | {"classes": plain(self.classes)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._classes = ClassTarget(state["classes"])


class Regressor(_Learner, river.Regressor):
    """Predicts a number at any scale from raw records; with a `period`, an angle or another quantity that wraps round.

    >>> model = Regressor()
    >>> flows = [step * 7 % 40 for step in range(1000)]
    >>> model.learn_many({"flow": flows}, [flow * 1e6 for flow in flows])
    >>> round(model.predict_one({"flow": 25}) / 1e6)
    25
    """

    _classifies = False

    def __init__(self, encoder: RecordEncoder | None = None, period: float | None = None) -> None:
        super().__init__(encoder)
        if period is not None:
            PeriodicTarget(period)  # refuses a wrong one
            self.period = plain(period)

    def _target(self, y: Any) -> float:
        return RealTarget().encode(y).item()

    def _targets(self, y: Any) -> Array:
        return RealTarget().encode_many(y)[:, 0]

    def _decode(self, answers: Array) -> Array:
        return np.where(np.isnan(answers), 0.0, answers)

    def predict_one(self, x: Any) -> float:
        """0 before anything was learned, as is usual in river."""
        with self._lock:
            if not (trained := self._trained or self._current()):
                return 0.0
            row = self._row(x, trained.reader)
            answer = trained.bank.run(row, None).item(0) if self.period else trained.models[0].predict_one(row)
        return 0.0 if math.isnan(answer) else answer
