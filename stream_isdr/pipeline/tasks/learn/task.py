"""Predict, then learn."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from stream_isdr.bits.cells import ABSENT, read_bits_cells
from stream_isdr.compiling import Array
from stream_isdr.config import Config
from stream_isdr.contracts import Batch, State
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.errors import StateError
from stream_isdr.fields.values import as_category, as_key, map_cells
from stream_isdr.learners.bank import importances
from stream_isdr.learners.ensemble import labels_for, overlaid
from stream_isdr.learners.sizes import SHARED
from stream_isdr.pipeline.tasks.base import Task, TaskStatus
from stream_isdr.pipeline.tasks.learn import plan as planning
from stream_isdr.pipeline.tasks.learn import settings as learn_settings
from stream_isdr.pipeline.tasks.learn.models import PartitionModels
from stream_isdr.pipeline.tasks.learn.predictor import PREDICTION, PREDICTIONS, PROBABILITY, WIDTH, Predictor
from stream_isdr.pipeline.tasks.learn.settings import Kind, LearnSettings
from stream_isdr.pipeline.tasks.learn.waiting import IncomingRows, WaitingRoom
from stream_isdr.state.keys import KNOWN, KeyTable
from stream_isdr.table import Column, Table, take

_WAIT_RECORDS = 100_000  # bounds the memory for records whose labels never come
_STATUS_MODELS = 64  # the first keys have the largest models, and stand for all in the status


class LearnTask(Task):
    """Writes each record's `prediction`, and a class's `probability`, from before its target was learned."""

    plans = True
    encoder: RecordEncoder

    def __new__(cls, config: Config, encoder: RecordEncoder, plan: State) -> Any:
        """A plan from release 0.1.0 has no `forecasts`, so its saved models go on answering a horizon."""
        if plan.get("forecasts") and config.section("learn", LearnSettings).suits_forecaster:
            from stream_isdr.pipeline.tasks.learn.horizon import HorizonTask

            return HorizonTask(config, encoder, plan)
        return super().__new__(cls)

    def __init__(self, config: Config, encoder: RecordEncoder, plan: State) -> None:
        super().__init__(config, encoder, plan)
        self._plan, self._target = plan, str(config.target)
        self._settings = settings = config.section("learn", LearnSettings)
        self._first_kind: Kind = next(iter(settings.implied_kinds(config).values()), plan["kind"])
        self._use(self._new_models(self._first_kind))
        self._counts: Counter[str] = Counter()
        self._room = WaitingRoom(settings.wait_records or _WAIT_RECORDS * (settings.horizon or 1), self._counts)
        if config.key_fields or settings.per_key or settings.horizon:
            self.keys = KeyTable(config.keys.limit, config.keys.idle_records)

    def _new_models(self, kind: Kind, state: State | None = None) -> PartitionModels:
        """Where fields are inferred, any that the sample did not have may be taken up later."""
        config, plan, left_out = self.config, self._plan, None
        infers = not config.fields if config.calibration.infer is None else config.calibration.infer
        if infers and not plan["bits"] and ("names" in plan or not config.encoder):
            seen = [name for name in plan.get("names", ()) if "*" not in name]
            left_out = [*self.encoder.ignore, *config.calibration.ignore, *self.unencoded(config), self._target, *seen]
        return PartitionModels(config, self.encoder, plan, kind, left_out, state)

    def _use(self, models: PartitionModels) -> None:
        self._models, self._predictor = models, Predictor(models, self._settings.period)

    @classmethod
    def check(cls, config: Config) -> None:
        learn_settings.check(config)

    @classmethod
    def unencoded(cls, config: Config) -> list[str]:
        """A forecast may read the target's present value, and a model for all keys may read the key."""
        settings = config.section("learn", LearnSettings)
        keys = (*config.key_fields, config.key_column) if settings.per_key else ()
        return [name for name in (not settings.horizon and config.target, *keys, settings.id) if name]

    @classmethod
    def plan(cls, config: Config, sample: Table) -> State:
        return planning.plan(config, sample)

    def process(self, batch: Batch) -> dict[str, Column]:
        """The batch is cut wherever the models change their shape, so that the result does not depend on batching."""
        outputs = []
        for rows, table in self._models.reader.stretches(batch.table):
            outputs += self._process(table, batch.keys[rows] if batch.keys else [None] * len(table))
        self._report()
        if self._first_kind == "regression":
            return {"prediction": np.concatenate([predictions for predictions, _ in outputs])}
        labels = [label if label == label else None for predictions, _ in outputs for label in predictions.tolist()]
        return {"prediction": labels, "probability": np.concatenate([each for _, each in outputs])}

    def _process(self, table: Table, keys: list[str | None]) -> list[tuple[Array, Array]]:
        """Predictions and probabilities: in two pieces, if the classes prove to be amounts here."""
        classes = self._models.classes
        known = len(classes.classes) if classes else 0
        targets = self._models.targets(table[self._target])
        if classes and len(classes.classes) > known and not (self._settings.kind or self._settings.model):
            amount = self._plan["in_doubt"] and planning.first_amount(self._target, classes.classes, known, self._plan)
            if amount:
                cut = int((targets == amount).argmax())
                before = self._learn(table.head(cut), keys[:cut], targets[:cut])
                self._switch_to_amounts()
                self.notices.append(
                    f"{self._target!r} began like classes, but values such as {classes.classes[amount]} show it to be "
                    "an amount; it is learned by regression from here on"
                )
                return [before, *self._process(table.take(np.arange(cut, len(table))), keys[cut:])]
            planning.warn_of_many_classes(self._target, known, len(classes.classes))
        return [self._learn(table, keys, targets)]

    def _switch_to_amounts(self) -> None:
        self._report()
        self._room.translate(self._models.amounts)
        self._use(self._models.as_regression())

    def _learn(self, table: Table, keys: list[str | None], targets: Array) -> tuple[Array, Array]:
        settings, predictor, arrivals = self._settings, self._predictor, self._arrivals(table, keys, targets)
        if settings.id:
            answers, judged = self._room.join(predictor, arrivals, map_cells(as_key, table[settings.id]).tolist())
        elif settings.horizon:
            answers, judged = self._room.forecast(predictor, arrivals, settings.horizon)
        else:
            chosen: Any = slice(None) if arrivals.has_fields.all() else arrivals.has_fields
            answers = np.full((len(table), WIDTH), np.nan)
            answers[chosen] = predictor.run(arrivals.rows[chosen], arrivals.labels[chosen])
            judged = answers[:, PREDICTIONS]
            self._counts["learned"] += int(np.isfinite(targets[chosen]).sum())
        predictor.judge(judged, targets)
        predictions, classes = answers[:, PREDICTION], self._models.classes
        predictions = (
            classes.labels(predictions) if classes else np.where(np.isfinite(predictions), predictions, np.nan)
        )
        return predictions, answers[:, PROBABILITY]

    def _arrivals(self, table: Table, keys: list[str | None], targets: Array) -> IncomingRows:
        if (unlabelled := np.flatnonzero(np.isnan(targets))).size:
            self._counts["unusable_targets"] += int(_present(take(table[self._target], unlabelled)).sum())
        rows, has_fields = self._read(table)
        labels, chosen = labels_for(targets), np.flatnonzero(has_fields)
        if self.keys is not None:
            slots, status = self.keys.assign(take(keys, chosen))
            labels["owner"][chosen] = np.where(status == KNOWN, slots, ~slots)
        return IncomingRows(rows, labels, has_fields)

    def _read(self, table: Table) -> tuple[Array, Array]:
        """Each record's row, and whether it has one. A late label has a target and none of the record's own fields."""
        reader, has_fields = self._models.reader, np.ones(len(table), bool)
        if self._plan["bits"]:
            bits, has_fields = _checked_bits(read_bits_cells(table), self.encoder)
            self._counts["unusable_bits"] += int((~has_fields & (bits[:, 0] != ABSENT)).sum())
            own = reader.from_bits(bits[has_fields])
        elif self._settings.id:
            has_fields = ~_present(table[self._target])
            for name in reader.inputs:
                if name not in (*self.config.key_fields, self.config.key_column, self.config.time):
                    has_fields |= _present(table[name])
            own = reader.many(table.take(np.flatnonzero(has_fields)), feeds=True)
        else:
            return reader.many(table, feeds=True), has_fields
        rows = np.zeros((len(table), own.shape[1]))
        rows[has_fields] = own
        return rows, has_fields

    def _report(self) -> None:
        reader, bank = self._models.reader, self._models.bank
        self.notices += [f"the learner {notice}" for notice in reader.notices]
        keys = (
            {bank.number_of(slot): key for key, slot in self.keys.slots.items()} if self.keys and bank.notices else {}
        )
        for number, notice in bank.notices:
            self.notices.append(f"the learner{f' for {keys.get(number)!r}' if bank.is_own(number) else ''} {notice}")
        self._counts["stray_targets"] += bank.strays
        bank.strays = 0
        reader.notices.clear()
        bank.notices.clear()

    def _fixed(self) -> State:
        """The settings that saved state depends on."""
        settled = {"kind": self._models.kind, "per_key": self._models.bank.per_key, "wait_records": None}
        return msgspec.to_builtins(self._settings) | settled  # type: ignore[no-any-return]

    def state(self) -> State:
        return self._predictor.state() | {
            "settings": self._fixed(),
            "bank": self._models.state([] if self.keys is None else list(self.keys.slots.values())),
            "keys": None if self.keys is None else self.keys.state(),
            "waiting": self._room.state(),
            "counts": dict(sorted((+self._counts).items())),
        }

    def restore(self, state: State) -> None:
        self._restore_models(state)
        self._predictor.restore(state)
        self._counts.update(state["counts"])

    def _restore_models(self, state: State) -> None:
        self._use(self._saved_models(state))
        if self.keys is not None:
            self.keys.restore(state["keys"])
        self._room.restore(state["waiting"], self._models.reader)

    def _saved_models(self, state: State) -> PartitionModels:
        """A kind that was only guessed gives way to the one that the state has reached."""
        saved = state["settings"]
        kind = self._first_kind if self._settings.implied_kinds(self.config) else saved["kind"]
        for name, value in (self._fixed() | {"kind": kind}).items():
            if (before := saved.get(name, value)) != value:
                raise StateError(
                    f"learn.{name}: the state was saved with {before!r}, not {value!r}; "
                    "change it back, or start afresh with a new state or group"
                )
        return self._new_models(kind, state["bank"])

    def start_from(self, states: Sequence[State], shared: bool) -> None:
        """The busiest partition's models go on, and take in the others'. Scores and counts begin anew."""
        self._restore_models(states[0])
        for state in states[1:]:
            other = self._saved_models(state)
            if self._models.classes and not other.classes:
                self._switch_to_amounts()
            if other.classes and not self._models.classes:
                other = other.as_regression()
            if not other.bank.per_key:
                self._models.take_over(SHARED, other, SHARED)
            if self.keys is not None:
                self._take_over_keys(self.keys, other, state["keys"])

    def _take_over_keys(self, keys: KeyTable, other: PartitionModels, saved_keys: State) -> None:
        """Those that had a model of their own in `other`."""
        bank = self._models.bank
        for key, theirs in zip(saved_keys["keys"], map(other.bank.number_of, saved_keys["slots"]), strict=True):
            if other.bank.is_own(theirs) and theirs in other.bank.models:
                (slot,), (status,) = keys.assign([key])
                number = bank.number_of(int(slot))
                if status != KNOWN and bank.is_own(number):
                    bank.models.pop(number, None)
                if bank.sizes and not bank.is_own(number):
                    number = bank.sizes.set_apart(int(slot))
                self._models.take_over(number, other, theirs)

    def export(self) -> Any:
        """The estimator, or a dict of them by key if any key has its own."""
        bank = self._models.bank
        numbers = {key: bank.number_of(slot) for key, slot in self.keys.slots.items()} if self.keys else {}
        if not (bank.per_key or any(map(bank.is_own, numbers.values()))):
            return self._models.export(SHARED)
        exported = {number: self._models.export(number) for number in set(numbers.values())}
        return {key: exported[number] for key, number in numbers.items()}

    def status(self) -> TaskStatus:
        counts = {"learned": 0, **+self._counts}
        if self._settings.id or self._settings.horizon:
            counts["waiting"] = len(self._room)
        models = [model for _, model in islice(self._models.bank.built_in(), _STATUS_MODELS)]
        scores, baselines, baseline = self._predictor.scores()
        return TaskStatus(counts, scores, baselines, baseline, importances=importances(self._models.reader, models))


def _present(column: Column) -> Array:
    return map_cells(lambda cell: as_category(cell) is not None, column, bool)


def _checked_bits(cells: Array, encoder: RecordEncoder) -> tuple[Array, Array]:
    """Each record's set bits, and whether the encoder could have made them."""
    count, parts = encoder.set_bits, np.array(encoder.parts)
    cells = overlaid(np.full((len(cells), count + 1), ABSENT), cells[:, : count + 1])
    bits, (starts, sizes) = cells[:, :count], np.repeat(parts[:, :2], parts[:, 2], axis=0).T
    fit = ((bits >= starts) & (bits < starts + sizes)).all(axis=1) & (np.diff(bits) > 0).all(axis=1)
    return bits, fit & (cells[:, count] == ABSENT)
