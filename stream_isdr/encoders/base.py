"""What every encoder of a single field shares: settings, warm-up, saved state and the public calls."""

import inspect
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, TypedDict, Unpack, get_type_hints

import msgspec
from river import base as river

from stream_isdr.errors import ConfigError
from stream_isdr.frames import as_column, as_table
from stream_isdr.lanes import Lanes, size_for
from stream_isdr.sdr import SDR, Indices, SDRBatch
from stream_isdr.settings import Count, convert, suggest
from stream_isdr.table import Column, Table, as_list
from stream_isdr.values import plain

if TYPE_CHECKING:
    from stream_isdr.encoders.record import RecordEncoder

WARM_UP = 500
NOT_READY = "the encoder is still warming up; update it further, or call calibrate()"
_TOLERABLE_FALSE_MATCHES = 0.1


class Common(TypedDict, total=False):
    """The arguments that every encoder takes."""

    set_bits: Count
    sparsity: Annotated[float, msgspec.Meta(ge=1e-7, lt=1)] | None  # the share of bits that are set
    size: Count | None
    seed: Annotated[int, msgspec.Meta(ge=0)]
    missing: Sequence[float | str]  # sentinels, such as -127
    input: str | None  # in a record, the value to read; by default, the one named like the field
    warm_up: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]
    calibration: dict[str, Any] | None  # as saved by `settings()`


class CollisionWarning(UserWarning):
    """A code is so small that unrelated values will often look alike."""


class Encoder(river.Transformer):
    """Turns the values of one field into codes of `set_bits` bits out of `size`.

    A subclass names its `type`, sets `stats`, and implements `encode`, `_read`, `_codes`, `_observe` and
    `_observe_many`. One that learns from its first values also implements `_calibrate` and `_freeze`. Its constructor
    ends with `self._begin(...)`.
    """

    type: ClassVar[str]
    reads_history = False  # whether a code depends on earlier values
    stats: Any
    _arguments: dict[str, Any]

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        """Checks the arguments against their annotations, and keeps them for `settings` and `clone`."""
        encoder = super().__new__(cls)
        kinds = _argument_types(cls)
        encoder._arguments = dict(zip(kinds, positional, strict=False)) | named
        for name, value in encoder._arguments.items():
            if name not in kinds:
                raise ConfigError(f"{name}: unknown setting; {suggest(name, kinds)}")
            convert(plain(value), kinds[name], name)
        return encoder

    def __init__(self, **common: Unpack[Common]) -> None:
        set_bits, sparsity, size = int(common.get("set_bits", 20)), common.get("sparsity"), common.get("size")
        if size is not None and sparsity is not None:
            raise ConfigError("size: give either size or sparsity, not both")
        self.seed = int(common.get("seed", 0))
        self.lanes = Lanes(int(size or size_for(set_bits, float(sparsity or 0.04))), set_bits, self.seed)
        self.size, self.set_bits = self.lanes.width, set_bits
        self.input, self.warm_up = common.get("input"), int(common.get("warm_up", WARM_UP))
        self.calibration = common.get("calibration")
        self.ready = False
        self._held: list[Any] = []

    def _begin(self, calibrates: bool) -> None:
        if self.calibration is not None:
            try:
                self._freeze(self.calibration)
            except (KeyError, TypeError) as error:
                raise ConfigError(f"calibration: not one that a {self.type} encoder saved ({error!r})") from None
        self.ready = self.calibration is not None or not calibrates

    def _warn_of_collisions(self) -> None:
        odds = self.lanes.false_match_odds()
        if odds > _TOLERABLE_FALSE_MATCHES:
            warnings.warn(
                f"with {self.set_bits} of {self.size} bits set, {odds:.0%} of unrelated values share half their bits "
                "by chance; raise set_bits or lower sparsity (8 of 100 bits gives 0.2%)",
                CollisionWarning,
                stacklevel=3,
            )

    def reads(self, field: str) -> list[str]:
        """The record's values that a field of this name reads. Several arrive as a tuple, or as a `Table`."""
        return [self.input or field]

    @property
    def parts(self) -> list[tuple[int, int]]:
        """The size and set bits of each stretch of the code that has lanes of its own."""
        return [(self.size, self.set_bits)]

    @abstractmethod
    def encode(self, value: Any) -> SDR:
        """The value's code. Changes no state."""

    def encode_many(self, values: Any) -> SDRBatch:
        return SDRBatch(self._codes(self._read(self._column(values))), self.size)

    def update(self, value: Any) -> None:
        """Count the value in the statistics and, during warm-up, towards the calibration."""
        self._observe(value)
        if not self.ready:
            self._hold([value])

    def update_many(self, values: Any) -> None:
        column = self._column(values)
        self._observe_many(self._read(column))
        if not self.ready:
            self._hold(_first(column, self.warm_up - len(self._held)))

    def feed_many(self, values: Any) -> SDRBatch:
        """The same as `encode` and then `update` for each value in turn, for an encoder that is ready."""
        if not self.ready:
            raise ConfigError(NOT_READY)
        cells = self._read(self._column(values))
        codes = self._codes(cells)
        self._observe_many(cells)
        return SDRBatch(codes, self.size)

    def calibrate(self, sample: Any = None) -> Self:
        """End the warm-up now, on `sample` or else on the values so far. Once ready, this changes nothing."""
        if not self.ready:
            self.calibration = self._calibrate(self._read(self._column(self._held if sample is None else sample)))
            self._held = []
            self._begin(calibrates=True)
        return self

    def _hold(self, values: list[Any]) -> None:
        self._held.extend(map(plain, values))
        if len(self._held) >= self.warm_up:
            self.calibrate()

    def _column(self, values: Any) -> Column | Table:
        names = self.reads("")
        return as_column(values) if len(names) == 1 else as_table(values, names)

    @abstractmethod
    def _read(self, column: Any) -> Any:
        """The cells, parsed once for the three calls below."""

    @abstractmethod
    def _codes(self, cells: Any) -> Indices: ...

    @abstractmethod
    def _observe_many(self, cells: Any) -> None: ...

    def _calibrate(self, cells: Any) -> dict[str, Any]:
        """What to freeze, as JSON data."""
        return {}

    def _freeze(self, calibration: dict[str, Any]) -> None:
        """Adopt a calibration."""

    @abstractmethod
    def _observe(self, value: Any) -> None: ...

    def settings(self) -> dict[str, Any]:
        """All that decides the codes, as JSON data. Defaults are spelled out, since a later release may change them."""
        frozen = {
            "set_bits": self.set_bits,
            "size": self.lanes.size,
            "seed": self.seed,
            "calibration": self.calibration,
        }
        given = {"type": self.type} | self._get_params() | frozen
        return {name: plain(value) for name, value in given.items() if value is not None and name != "sparsity"}

    def state(self) -> dict[str, Any]:
        """What updates have changed, as plain data."""
        state = {"calibration": self.calibration, "held": list(self._held), "stats": self.stats.state()}
        return state | ({"each_field": self._each_field.state()} if "_each_field" in vars(self) else {})

    def restore(self, state: Mapping[str, Any]) -> None:
        self.calibration, self._held = state["calibration"], list(state["held"])
        self._begin(calibrates=not self.ready)
        self.stats.restore(state["stats"])
        if "each_field" in state:
            self._each_field.restore(state["each_field"])

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (type(self), self._arguments, self.state())  # without the caches

    def _get_params(self) -> dict[str, Any]:
        own = inspect.signature(type(self).__init__).parameters.values()
        return {p.name: p.default for p in own if p.default is not p.empty} | self._arguments

    @cached_property
    def _each_field(self) -> "RecordEncoder":
        """In a river pipeline, each field of the records gets an encoder like this one."""
        from stream_isdr.encoders.record import RecordEncoder

        named = self.reads("*") != ["*"]
        return RecordEncoder({self.type if named else "*": self.clone()}, warm_up=self.warm_up if not self.ready else 1)

    def learn_one(self, x: dict[Any, Any]) -> None:
        self._each_field.learn_one(x)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        return self._each_field.transform_one(x)


def rebuild(kind: Any, arguments: Mapping[str, Any], state: Mapping[str, Any]) -> Any:
    encoder = kind(**arguments)
    encoder.restore(state)
    return encoder


@cache
def _argument_types(kind: type[Encoder]) -> dict[str, Any]:
    own = get_type_hints(kind.__init__, include_extras=True)
    kinds = own | get_type_hints(Common, include_extras=True) | own
    return {name: hint for name, hint in kinds.items() if name not in ("common", "return")}


def _first(column: Column | Table, count: int) -> list[Any]:
    if isinstance(column, Table):
        return [[record.get(name) for name in column.names] for record in column.head(count).records()]
    return as_list(column[:count])
