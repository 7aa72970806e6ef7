"""A partition's models as the settings describe them: what they read, what they predict, and their saved state."""

from copy import copy, deepcopy
from typing import Any, cast

import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.config import Config
from stream_isdr.contracts import State
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.record.features import Features, style_for
from stream_isdr.encoders.targets import ClassTarget, RealTarget
from stream_isdr.fields.values import map_cells, plain
from stream_isdr.learners import Classifier, Regressor, migration
from stream_isdr.learners.bank import ModelBank, built_in
from stream_isdr.learners.base import VERSION
from stream_isdr.learners.ensemble import Records, overlaid
from stream_isdr.learners.kernels.view import MISSING
from stream_isdr.learners.model import BuiltInModel, Model
from stream_isdr.learners.reading import RowReader
from stream_isdr.learners.river_model import BitsReader, RiverModel
from stream_isdr.learners.sizes import KeySizes
from stream_isdr.pipeline.tasks.learn.plan import natural
from stream_isdr.pipeline.tasks.learn.settings import Kind, LearnSettings
from stream_isdr.table import Column


class PartitionModels:
    """`left_out` is as for `RowReader`. A class is its number in `classes`."""

    def __init__(
        self,
        config: Config,
        encoder: RecordEncoder,
        plan: State,
        kind: Kind,
        left_out: list[str] | None,
        state: State | None = None,
    ) -> None:
        self._config, self._plan, self.kind = config, plan, kind
        self._settings = settings = config.section("learn", LearnSettings)
        estimator, classifies = settings.estimator(config), kind == "classification"
        capacity = None if getattr(estimator, "_multiclass", True) else 2
        self.classes = ClassTarget((state or plan)["classes"], capacity) if classifies else None
        per_key = plan.get("per_key", False) if settings.per_key is None else settings.per_key
        if estimator is None:
            state = state if state is None or "reader" in state else _upgraded(state, encoder, classifies)
            self.reader = RowReader(encoder, left_out, state and state["reader"])
            self.bank = self._built_in_bank(classifies, per_key)
        else:
            style = style_for(estimator) if settings.features == "auto" else settings.features
            self._features = Features(encoder, *state["features"]) if state else Features(encoder, style)
            self.reader = BitsReader(encoder)
            self.bank = ModelBank(self._river_model, settings.period, per_key)
        if state:
            self.bank.restore(state)

    def _built_in_bank(self, classifies: bool, per_key: bool) -> ModelBank:
        settings = self._settings
        has_sizes = self._config.key_fields and not (classifies or settings.period)
        sizes = KeySizes() if has_sizes and settings.per_key is None and not per_key else None
        return ModelBank(built_in(self.reader, classifies), settings.period, per_key, sizes)

    def _river_model(self, number: int) -> Model:
        return RiverModel(self._settings.estimator(self._config), self._features, self.classes)

    def targets(self, column: Column) -> Array:
        if (classes := self.classes) is None:
            return RealTarget().encode_many(column)[:, 0]
        read = natural if self._plan["text"] else plain
        return map_cells(lambda label: classes.number(read(label)), column, np.float64)

    def amounts(self, numbers: Array) -> Array:
        """The value of each class, or NaN."""
        return RealTarget().encode_many(self.classes.labels(numbers).tolist() if self.classes else numbers)[:, 0]

    def as_regression(self) -> "PartitionModels":
        """Models of amounts that have learned the records that these models of classes still hold."""
        other = copy(self)
        other.kind, other.classes = "regression", None
        other.bank = self._built_in_bank(False, self.bank.per_key)
        for number, model in self.bank.built_in():
            records = model.ensemble.last(model.ensemble.ring)
            labels = records.examples["label"]  # a constant start says little of what follows
            records = records.only(slice(int((labels != labels[:1]).argmax()) if len(labels) else 0, None))
            _built_in(other.bank.at(number)[0]).teach(records, self.amounts(records.examples["label"]))
        return other

    def take_over(self, number: int, other: "PartitionModels", other_number: int) -> None:
        """Add what another partition's models know. Where they cannot be copied, their records are learned again."""
        theirs = other.classes.classes if other.classes else []
        classes = np.array([self.classes.number(label) for label in theirs] if self.classes else [])
        same = [mine == their for mine, their in zip(self.reader.names, other.reader.names, strict=False)]
        can_copy = (classes == np.arange(len(classes))).all() and sum(same) == len(other.reader.names)
        is_new = number not in self.bank.models
        for model, source in zip(self.bank.at(number), other.bank.at(other_number), strict=True):
            if is_new and can_copy:
                model.restore(source.state())
            elif isinstance(source, BuiltInModel):
                shared = [*self.reader.columns["start"], self.reader.width][[*same, False].index(False)]
                recent, memory = source.ensemble.last(source.ensemble.ring), source.ensemble.remembered()
                earlier = memory.only(memory.examples["serial"] < recent.examples["serial"].min(initial=2**62))
                rows, examples = map(np.concatenate, zip(earlier, recent, strict=True))
                rows = overlaid(np.full((len(rows), self.reader.width), MISSING), rows[:, :shared])
                examples["label"] = classes[examples["label"].astype(int)] if theirs else examples["label"]
                examples["owner"] = 0
                # One partition after the other would look like a change of concept.
                both = _interleaved(_built_in(model).ensemble.remembered(), Records(rows, examples))
                _built_in(model).teach(both, both.examples["label"])

    def state(self, slots: list[int]) -> State:
        state = self.bank.state(slots) | {"classes": self.classes and list(self.classes.classes)}
        if self._settings.model:
            return state | {"features": [self._features.style, self._features.energy_bits]}
        return state | {"reader": self.reader.state()}

    def export(self, number: int) -> Any:
        """A learner with its encoder. For a river model, a pipeline; or two, for a sine and a cosine."""
        models, encoder = self.bank.models.get(number) or self.bank.new_models(number), deepcopy(self.reader.encoder)
        if not self._settings.model:
            learner = Classifier(encoder) if self.classes else Regressor(encoder, self._settings.period)
            learned = {"reader": self.reader.state(), "models": [model.state() for model in models], "held": []}
            learner.restore(learned | {"version": VERSION, "classes": self.classes and self.classes.classes})
            return learner
        encoder.features, encoder.energy_bits = self._features.style, self._features.energy_bits
        pipelines = [encoder | model.estimator for model in models if isinstance(model, RiverModel)]
        return pipelines[0] if len(pipelines) == 1 else pipelines


def _interleaved(*sources: Records) -> Records:
    progress = np.concatenate([np.arange(len(rows)) / max(len(rows), 1) for rows, _ in sources])
    return Records(*map(np.concatenate, zip(*sources, strict=True))).only(np.argsort(progress, kind="stable"))


def _built_in(model: Model) -> BuiltInModel:
    return cast("BuiltInModel", model)


def _upgraded(state: State, encoder: RecordEncoder, classifies: bool) -> State:
    """From release 0.1.0."""
    fields = migration.reader_state(encoder, state["models"][0][0]) if state["models"] else None
    reader = RowReader(encoder, None, fields)
    models = [[migration.upgraded_model(model, reader, classifies) for model in own] for own in state["models"]]
    return state | {"reader": fields, "models": models}
