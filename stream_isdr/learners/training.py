"""An estimator's models, and the warm-up in which its encoder is not yet ready for them."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_isdr.bits.patterns import SDR, SDRBatch
from stream_isdr.compiling import Array
from stream_isdr.encoders.base import WARM_UP
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.record.bridge import snapshot
from stream_isdr.errors import ConfigError, DataError
from stream_isdr.fields.frames import as_record
from stream_isdr.fields.values import plain
from stream_isdr.learners.bank import ModelBank, built_in
from stream_isdr.learners.ensemble import labels_for
from stream_isdr.learners.reading import RowReader
from stream_isdr.learners.sizes import SHARED
from stream_isdr.table import Record, Table


class Trained:
    """A reader with the models that take its rows: one, or two for an angle."""

    def __init__(self, reader: RowReader, classifies: bool, period: float | None) -> None:
        self.reader, self.bank = reader, ModelBank(built_in(reader, classifies), period)
        self.bank.at(SHARED)
        self.models = [model for _, model in self.bank.built_in()]
        self._latest: tuple[bytes | None, Array] = (None, np.zeros(0))  # a record's snapshot, and its row

    def row(self, x: Any) -> Array:
        """A record is usually predicted and then learned, and gets the same array both times."""
        key = snapshot(x, self.reader.encoder)
        if key is None or key != self._latest[0]:
            is_bits = isinstance(x, SDR)
            self._latest = key, self.rows(SDRBatch(x.indices[None], x.size)) if is_bits else self.reader.one(x)
        return self._latest[1]

    def rows(self, records: Table | SDRBatch) -> Array:
        if isinstance(records, Table):
            return self.reader.many(records, feeds=False)
        encoder, found = self.reader.encoder, (records.indices.shape[1], records.size)
        if found != (encoder.set_bits, encoder.size):
            raise DataError(f"expected patterns with {encoder.set_bits} of {encoder.size} bits, got %d of %d" % found)
        return self.reader.from_bits(records.indices)

    def predict_one(self, x: Any) -> float:
        row = self.row(x)
        return self.bank.run(row, None).item(0) if len(self.models) > 1 else self.models[0].predict_one(row)

    def learn_one(self, x: Any, target: float, weight: float) -> None:
        reader, row = self.reader, self.row(x)
        if len(self.models) > 1:
            self.bank.run(row, labels_for([target], weight))
        else:
            self.models[0].learn_one(row, target, weight)
        if not isinstance(x, SDR):
            reader.encoder.update(x)
            reader.observe(x)
            if reader.notices:
                self._latest = None, row  # a new field makes rows longer

    def learn_many(self, records: Table | SDRBatch, labels: Array) -> Array:
        """Returns what was predicted for each record before it was learned."""
        if isinstance(records, SDRBatch):
            return self.bank.run(self.rows(records), labels)[:, 0]
        answers, self._latest = np.empty(len(records)), (None, self._latest[1])
        for rows, stretch in self.reader.stretches(records):
            answers[rows] = self.bank.run(self.reader.many(stretch, feeds=True), labels[rows])[:, 0]
        return answers

    def take_notices(self) -> list[str]:
        if not (self.reader.notices or self.bank.notices or self.models[0].notices):
            return []
        self.bank.collect(SHARED)
        notices = [*self.reader.notices, *(notice for _, notice in self.bank.notices)]
        self.reader.notices.clear()
        self.bank.notices.clear()
        return notices


class Trainer:
    """Holds the first records back until the encoder is ready, and then teaches them with their final codes."""

    def __init__(self, encoder: RecordEncoder, classifies: bool, period: float | None) -> None:
        self.encoder, self._classifies, self._period = encoder, classifies, period
        self._trained: Trained | None = None
        self._held: list[tuple[dict[str, Any], float, float]] = []  # records, targets and weights
        self._stand_in: tuple[int, Trained] | None = None  # with the size of its calibration sample

    def final(self) -> Trained | None:
        """The lasting models, once the encoder has ended its warm-up."""
        if not self._trained and self.encoder.ready:
            if self._held:  # the encoder has counted them already, so a copy reads them
                self._trained = self._taught(RecordEncoder.from_settings(self.encoder.settings()))
                self._trained.reader.use(self.encoder)
            else:
                self._trained = self._untaught(self.encoder)
            self._held, self._stand_in = [], None
        return self._trained

    def current(self) -> Trained | None:
        """What predicts now. During warm-up that is a stand-in, calibrated anew whenever the held records double."""
        if self._trained or self.final() or not self._held:
            return self._trained
        sample = 1 << len(self._held).bit_length() - 1
        if not self._stand_in or self._stand_in[0] != sample:
            encoder = self.encoder.clone().calibrate([record for record, _, _ in self._held[:sample]])
            self._stand_in = sample, self._taught(encoder)
        return self._stand_in[1]

    def hold(self, x: Any, target: float, weight: float) -> None:
        _refuse_bits(x)
        record = plain(as_record(x, self.encoder.inputs))
        self._held.append((record, target, weight))
        self.encoder.update(record)
        if not self.final() and self._stand_in:
            self._stand_in[1].learn_one(record, target, weight)

    def learn_many(self, records: Any, labels: Array, predicts: bool) -> Array:
        """Returns what was predicted for each record. Unless it `predicts`, the warm-up saves itself that work."""
        answers, done = np.full(len(records), math.nan), 0
        if not self.final():
            _refuse_bits(records)
            for record in _each_record(records):
                if predicts and (stand_in := self.current()):
                    answers[done] = stand_in.predict_one(record)
                self.hold(record, *labels[done].item()[:2])
                done += 1
                if self._trained:
                    break
            records = records.take(np.arange(done, len(records)))
        if self._trained:
            answers[done:] = self._trained.learn_many(records, labels[done:])
        return answers

    def _untaught(self, encoder: RecordEncoder, reader_state: dict[str, Any] | None = None) -> Trained:
        unused = [name for name, guess in self.encoder.inferred.items() if guess.type is None]
        reader = RowReader(encoder, [*encoder.ignore, *unused] if self.encoder.infers else None, reader_state)
        return Trained(reader, self._classifies, self._period)

    def _taught(self, encoder: RecordEncoder) -> Trained:
        """New models that have learned the held records, which `encoder` has not seen yet."""
        trained, (records, targets, weights) = self._untaught(encoder), zip(*self._held, strict=True)
        trained.learn_many(Table.from_records(records), labels_for(targets, weights))
        return trained

    def state(self) -> dict[str, Any]:
        trained = self.final()
        return {
            "reader": trained and trained.reader.state(),
            "models": [model.state() for model in trained.models] if trained else [],
            "held": [[dict(record), target, weight] for record, target, weight in self._held],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._held, self._stand_in = list(map(tuple, state["held"])), None
        self._trained = self._untaught(self.encoder, state["reader"]) if state["models"] else None
        if self._trained:
            self._trained.bank.restore({"slots": [SHARED], "models": [state["models"]]})


def _each_record(table: Any) -> Iterator[Record]:
    """A warm-up takes only the first few, so the rest are not made."""
    for start in range(0, len(table), WARM_UP):
        yield from table.take(np.arange(start, min(start + WARM_UP, len(table)))).records()


def _refuse_bits(x: Any) -> None:
    if isinstance(x, SDR | SDRBatch):
        raise ConfigError("encoder: to learn from bits, give the encoder that made them, as from RecordEncoder.load")
