"""What both estimators share: learning from records, data frames or bits, and saving."""

import logging
import math
from abc import abstractmethod
from pathlib import Path
from threading import RLock
from typing import Any, Self

import msgspec
import numpy as np
from river import base as river

from stream_isdr.bits.hardware import Hardware
from stream_isdr.bits.patterns import SDRBatch
from stream_isdr.compiling import Array
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.errors import ConfigError, DataError, StateError
from stream_isdr.fields.frames import as_table
from stream_isdr.fields.values import as_number, plain
from stream_isdr.learners.arguments import LARGEST_WEIGHT, SEVERAL, checked_targets, checked_weights, like
from stream_isdr.learners.bank import importances
from stream_isdr.learners.ensemble import labels_for
from stream_isdr.learners.migration import upgraded_estimator
from stream_isdr.learners.training import Trained, Trainer
from stream_isdr.state import format as state_format
from stream_isdr.state.atomic import write_atomically
from stream_isdr.table import Table

log = logging.getLogger(__name__)

VERSION = 2  # of the saved state; release 0.1.0 wrote none


class Learner(river.Estimator):
    """Wherever it takes records, it also takes an `SDR` or `SDRBatch` of its encoder."""

    _classifies: bool

    def __init__(self, encoder: RecordEncoder | None, period: float | None = None) -> None:
        if not isinstance(encoder, RecordEncoder | None):
            raise ConfigError(f"encoder: expected a RecordEncoder, got {type(encoder).__name__}")
        self.period = period
        self._trainer = Trainer(RecordEncoder() if encoder is None else encoder, self._classifies, period)
        self._lock = RLock()  # predicting uses the models' scratch space

    @property
    def encoder(self) -> RecordEncoder:
        return self._trainer.encoder

    @abstractmethod
    def _target(self, y: Any) -> float:
        """The number that the model learns, or NaN."""

    @abstractmethod
    def _targets(self, y: Any) -> Array: ...

    @abstractmethod
    def _decode(self, answers: Array) -> Array: ...

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn from a record, which counts `w` times as much as one of weight 1. A missing target teaches nothing."""
        if isinstance(y, SEVERAL):
            raise DataError(f"y: expected one value, got a {type(y).__name__}; use a {type(self).__name__} for each")
        if type(w) is not float or not 0 <= w < LARGEST_WEIGHT:
            w = checked_weights([as_number(w)], 1).item()
        with self._lock:
            if trained := self._trainer.final():
                trained.learn_one(x, self._target(y), w)
                self._report(trained)
            else:
                self._trainer.hold(x, self._target(y), w)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """The same as `learn_one` for each row of a data frame, 2-D array, dict of columns or list of records."""
        self._learn_many(X, y, w, predicts=False)

    def predict_learn_many(self, X: Any, y: Any, w: Any = 1.0) -> Any:
        """The same as `predict_one` and then `learn_one` for each row in turn, at the cost of learning alone."""
        return like(X, self._decode(self._learn_many(X, y, w, predicts=True)))

    def predict_many(self, X: Any) -> Any:
        """The same as `predict_one` for each row: a series for a data frame, and otherwise an array."""
        records = self._records(X)
        with self._lock:
            if trained := self._trainer.current():
                return like(X, self._decode(trained.bank.run(trained.rows(records), None)[:, 0]))
        return like(X, self._decode(np.full(len(records), math.nan)))

    @property
    def importances(self) -> dict[str, float]:
        """How much the model leans on each field, as shares that add up to 1, the largest first."""
        with self._lock:
            trained = self._trainer.current()
            return importances(trained.reader, trained.models) if trained else {}

    def _records(self, X: Any) -> Table | SDRBatch:
        return X if isinstance(X, SDRBatch) else as_table(X, self.encoder.inputs)

    def _learn_many(self, X: Any, y: Any, w: Any, predicts: bool) -> Array:
        records = self._records(X)
        y, weights = checked_targets(y, len(records), type(self).__name__), checked_weights(w, len(records))
        with self._lock:
            answers = self._trainer.learn_many(records, labels_for(self._targets(y), weights), predicts)
            if trained := self._trainer.final():
                self._report(trained)
        return answers

    def _report(self, trained: Trained) -> None:
        for notice in trained.take_notices():
            log.info("the %s %s", type(self).__name__, notice)

    def _get_params(self) -> dict[str, Any]:
        return super()._get_params() | {"encoder": (RecordEncoder, self.encoder._get_params())}

    def state(self) -> dict[str, Any]:
        """All that was learned, as plain data, apart from the encoder."""
        with self._lock:
            return {"version": VERSION} | self._trainer.state()

    def restore(self, state: dict[str, Any]) -> None:
        """The encoder must be the one that `state` was learned with, or that with fields appended."""
        if "version" not in state:
            state = upgraded_estimator(state, self.encoder, self._classifies, self.period)
        if state["version"] > VERSION:
            raise StateError(f"the learner has format {state['version']}, and this release reads up to {VERSION}")
        with self._lock:
            self._trainer.restore(state)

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
