"""Whole records to bits."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import starmap
from pathlib import Path
from typing import Any, Self

import numpy as np

from stream_isdr.bits.hardware import Hardware
from stream_isdr.bits.patterns import SDR, SDRBatch
from stream_isdr.contracts import READING_VERSION
from stream_isdr.encoders.base import NOT_READY, WARM_UP, Encoder, Seed, copied, rebuild
from stream_isdr.encoders.record import saved
from stream_isdr.encoders.record.bridge import RiverBridge
from stream_isdr.encoders.record.features import check_style
from stream_isdr.encoders.record.layout import parents_of
from stream_isdr.encoders.record.scales import for_keys
from stream_isdr.encoders.record.sizing import sized
from stream_isdr.encoders.registry import build
from stream_isdr.errors import ConfigError
from stream_isdr.fields import kinds
from stream_isdr.fields.frames import as_record, as_table
from stream_isdr.fields.times import zone_named
from stream_isdr.fields.values import name_matches, plain
from stream_isdr.pages.notebook import encoder_html
from stream_isdr.stats.counts import MAX_NAME_LENGTH, MAX_NAMES
from stream_isdr.table import Record, Table, as_list
from stream_isdr.validation import Count, convert


class RecordEncoder(RiverBridge):
    """Encodes each field of a record with its own encoder, and lays the codes side by side.

    `fields` maps names (dotted paths for nested values; `*` matches any text) to encoders or their settings. Without
    them, or with `infer=True`, the first `warm_up` records decide the other fields, apart from those in `ignore`.
    `key` names the fields that tell sensors apart, so that inference can give each sensor a usable resolution.

    >>> encoder = RecordEncoder().calibrate([{"room": {"t": 20}, "door": "open"}, {"room": {"t": 23}, "door": "shut"}])
    >>> list(encoder.fields), encoder.size, encoder.field_of(700)
    (['door', 'room.t'], 1000, 'room.t')
    """

    def __init__(
        self,
        fields: Mapping[str, Encoder | Mapping[str, Any]] | None = None,
        *,
        infer: bool | None = None,
        ignore: Sequence[str] = (),
        key: str | Sequence[str] | None = None,
        time: str | None = None,
        zone: str = "UTC",
        warm_up: int = WARM_UP,
        seed: int = 0,
        hardware: Hardware | None = None,
        features: str = "auto",
    ) -> None:
        self._declared: dict[str, Encoder] = {}
        if not isinstance(fields or {}, Mapping):
            raise ConfigError(f"fields: expected a dict from names to encoders, got {type(fields).__name__}")
        for name, field in (fields or {}).items():
            own = field if isinstance(field, Encoder) else build(field, f"fields.{name}")
            # One encoder given for two fields would mix their calibration and history.
            self._declared[str(name)] = deepcopy(own) if own in self._declared.values() else own
        self.infer, self.ignore = infer, convert(plain(ignore), list[str], "ignore")
        self.key, self._key_fields = key, convert([key] if isinstance(key, str) else plain(key or []), list[str], "key")
        self.time, self.zone, self.warm_up = time, zone, convert(warm_up, Count, "warm_up")
        self.seed, self.hardware, self.features = seed, hardware, features
        zone_named(zone)  # so that a mistake shows now, and not once the warm-up ends
        convert(plain(seed), Seed, "seed")
        check_style(features, "numbers")
        for own in self._declared.values():
            own.warm_up = own._arguments.get("warm_up", warm_up)
        self.inferred: dict[str, kinds.Guess] = {}  # what was made of each field that was not declared
        self.new_fields: list[str] = []  # seen in records, but neither encoded nor ignored
        self.size, self._reading = 0, READING_VERSION
        self.infers = not fields if infer is None else infer
        self._held: list[dict[str, Any]] = []
        self.fields_known = not self.infers and not any(starmap(_is_pattern, self._declared.items()))
        self._lay_out(self._declared if self.fields_known else {})

    def _lay_out(self, fields: dict[str, Encoder]) -> None:
        before = self.size
        super()._lay_out(fields)
        self.ready = self.fields_known and all(field.ready for field in fields.values())
        self._familiar |= {*self.ignore, *self.inferred, *self.new_fields} - self.parents
        if self.size != before:
            (self.hardware or Hardware()).check(self.size)

    @property
    def hardware_status(self) -> str:
        return (self.hardware or Hardware()).status(self.size)

    def update(self, record: Any) -> None:
        if not (self.fields_known and type(record) is dict and self._familiar.issuperset(record)):
            record = as_record(record, self.inputs)
            if not self.fields_known:
                return self._hold([record])
            self._notice(record)
        self._update_fields(self._values(record))
        if not self.ready:
            self._check_ready()
        return None

    def update_many(self, records: Any) -> None:
        table = as_table(records, self.inputs)
        if not self.fields_known:
            wanted = self.warm_up - len(self._held)
            self._hold(table.head(wanted).records())
            if len(table) <= wanted:
                return
            table = table.take(np.arange(wanted, len(table)))
        self._notice(table.names)
        for name, field in self.fields.items():
            field.update_many(self.input_of(table, name, field))
        if not self.ready:
            self._check_ready()

    def _check_ready(self) -> None:
        if self.fields_known and all(field.ready for field in self.fields.values()):
            self._lay_out(self.fields)

    def feed(self, record: Any) -> SDR:
        """`encode` and then `update`: the order in which fields that read history must be called."""
        code = self.encode(record)
        self.update(record)
        return code

    def feed_many(self, records: Any) -> SDRBatch:
        """The same as `feed` for each record in turn, for an encoder that is ready."""
        if not self.ready:
            raise ConfigError(NOT_READY)
        table = as_table(records, self.inputs)
        self._notice(table.names)
        return self._side_by_side(table, "feed_many")

    def _notice(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self._familiar or name in self.parents:
                continue
            if len(self.new_fields) < MAX_NAMES and len(name) <= MAX_NAME_LENGTH:
                if not name_matches(name, self.ignore):
                    self.new_fields.append(name)
                if len(self._familiar) < len(self.inputs) + 8 * MAX_NAMES:
                    self._familiar.add(name)

    def _hold(self, records: Iterable[Record]) -> None:
        self._held.extend(map(plain, records))
        if len(self._held) >= self.warm_up:
            self.calibrate()

    def calibrate(self, sample: Any = None) -> Self:
        """End the warm-up now, on `sample` (which statistics do not count) or else on the records so far."""
        table = as_table(self._held if sample is None else sample, self.inputs)
        fields = self.fields if self.fields_known else self._choose_fields(table)
        for name, field in fields.items():
            field.calibrate(None if sample is None and self.fields_known else self.input_of(table, name, field))
        held, self._held, self.fields_known = self._held, [], True
        self._lay_out(fields)
        self.update_many(held)
        return self

    def _choose_fields(self, sample: Table) -> dict[str, Encoder]:
        read = {path for name, field in self._declared.items() for path in (name, *field.claims(name))}
        passed_over = read | kinds.one_offs(sample)
        # An object that is sometimes null is no field beside those that it holds.
        nested = parents_of([*sample.names, *read]).intersection(sample.names)
        passed_over |= {name for name in nested if all(cell is None for cell in as_list(sample[name]))}
        free = [name for name in sample.names if name not in passed_over and not name_matches(name, self.ignore)]
        free = kinds.in_order(free)
        fields: dict[str, Encoder] = {}
        for pattern, field in self._declared.items():
            taken = {*fields, *field.reads(pattern)}
            matched = [name for name in free if name not in taken and name_matches(name, [pattern])]
            fields |= (
                {name: _copy_for(name, field) for name in matched} if _is_pattern(pattern, field) else {pattern: field}
            )
        if self.infers:
            guesses = kinds.guess_all(sample, [name for name in free if name not in fields], self.time)
            self.inferred = for_keys(guesses, sample, self._key_fields)
            types = {name: guess.type for name, guess in self.inferred.items() if guess.type}
            if not (types or fields):  # all that there is, such as a lone counter, must be what was meant
                self.inferred = kinds.as_measurements(sample, list(self.inferred))
                types = {name: guess.type for name, guess in self.inferred.items() if guess.type}
            spare = (self.hardware or Hardware()).budget_bits - sum(field.size for field in fields.values())
            for name, settings in sized(types, spare).items():
                zone = {"zone": self.zone} if settings["type"] == "datetime" else {}
                fields[name] = build({**settings, **zone, **_literal(name), "seed": self.seed}, f"fields.{name}")
        return fields

    def settings(self) -> dict[str, Any]:
        """All that decides the codes, as JSON data."""
        if not self.ready:
            raise ConfigError(NOT_READY)
        left_out = [name for name, guess in self.inferred.items() if guess.type is None]
        return saved.describe(self.fields, [*self.ignore, *left_out], self._reading)

    @property
    def fingerprint(self) -> str:
        """Equal fingerprints mean equal codes."""
        return self.settings()["fingerprint"]  # type: ignore[no-any-return]

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], **options: Any) -> Self:
        encoder = cls(saved.fields_of(settings), infer=False, ignore=settings.get("ignore", ()), **options)
        for name, field in encoder.fields.items():
            field.known = list(settings.get("known", {}).get(name, ()))
        encoder._reading = settings.get("reading", 1)
        return encoder

    def save(self, path: str | Path) -> None:
        """Write the frozen settings as JSON, and the names and places that only decoding needs to `PATH.private`."""
        saved.write(self.settings(), Path(path))

    @classmethod
    def load(cls, path: str | Path, **options: Any) -> Self:
        return cls.from_settings(saved.read(Path(path)), **options)

    def state(self) -> dict[str, Any]:
        """What updates have changed, as plain data."""
        return {
            "fields": {name: [field.settings(), field.state()] for name, field in self.fields.items()},
            "fields_known": self.fields_known,
            "inferred": {name: list(guess) for name, guess in self.inferred.items()},
            "new_fields": list(self.new_fields),
            "reading": self._reading,
            "held": copied(self._held),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Fields that were appended since the state was saved start fresh."""
        fields = dict(self.fields)
        for name, (settings, field_state) in state["fields"].items():
            if name not in fields:
                fields[name] = self._declared.get(name) or build(settings)
            fields[name].restore(field_state)
        self.inferred = {name: kinds.Guess(*guess) for name, guess in state["inferred"].items()}
        self.new_fields = [name for name in state["new_fields"] if name not in self.inputs]
        self._reading = state.get("reading", 1)
        self._held, self.fields_known = copied(state["held"]), state["fields_known"]
        self._lay_out(fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (type(self), self._get_params(), self.state())

    def _repr_html_(self) -> str:
        return encoder_html(type(self).__name__, self.fields, self.ready, self.hardware_status)

    def _get_params(self) -> dict[str, Any]:
        declared = {name: {"type": field.type, **field._get_params()} for name, field in self._declared.items()}
        options = ("infer", "ignore", "key", "time", "zone", "warm_up", "seed", "hardware", "features")
        return {"fields": declared or None} | {name: getattr(self, name) for name in options}


def _is_pattern(name: str, field: Encoder) -> bool:
    return "*" in name and not field.input


def _literal(name: str) -> dict[str, str]:
    """The setting that keeps a real name such as "N*m" from passing for a pattern once it is saved."""
    return {"input": name} if "*" in name else {}


def _copy_for(name: str, field: Encoder) -> Any:
    return rebuild(type(field), field._arguments | _literal(name), field.state())
