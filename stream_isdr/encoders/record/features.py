"""The features that a river model gets for a record's bits."""

from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from itertools import accumulate, pairwise
from math import floor, sqrt
from struct import Struct
from typing import Any, Literal, cast, get_args

import numpy as np
from river import base as river
from river.compose import Pipeline
from xxhash import xxh3_64_intdigest

from stream_isdr.bits.patterns import Indices
from stream_isdr.encoders.base import Encoder
from stream_isdr.encoders.codebook import remember
from stream_isdr.encoders.record.layout import FieldLayout, Values
from stream_isdr.encoders.record.positions import CATEGORY, NUMBER, PATTERN, UNANCHORED, Part, bucket_of, parts_of
from stream_isdr.encoders.scalar import ScalarEncoder
from stream_isdr.errors import ConfigError
from stream_isdr.stats.counts import MAX_NAME_LENGTH
from stream_isdr.validation import suggest

Style = Literal["auto", "combinations", "by_field", "positions", "bits", "dense"]
Runs = list[tuple[int, float, int, float]]  # for each bucket of a range, the names and values of its two features
Description = tuple[dict[Any, float], tuple[int, ...]]  # features, and the first bit of each part beyond its range

_HASHED_FEATURES = 1 << 20
_MAX_RUNS = 4096
_REGIONS = 65_521
# The squared length of a record's features. At river's default rate, least squares diverges from 100.
_ENERGY = 25.0
_LANES_OF_A_CATEGORY = 4
_SPARSE_HOMES = ("river.linear_model", "river.facto", "river.naive_bayes")


def check_style(style: Any, *others: str) -> None:
    styles = [*get_args(Style), *others]
    if style not in styles:
        raise ConfigError(f"features: unknown style {style!r}; {suggest(str(style), styles)}")


def style_for(model: Any) -> Style:
    """Models that add or count take sparse features. Trees, neighbours and scalers need every feature every time."""
    model = model[0] if isinstance(model, Pipeline) else model
    for name in ("model", "classifier", "regressor"):
        if isinstance(wrapped := getattr(model, name, None), river.Estimator):
            return style_for(wrapped)
    home = type(model).__module__
    if home in ("river.facto.ffm", "river.facto.fwfm"):
        return "by_field"
    sparse = home.startswith(_SPARSE_HOMES) and not home.endswith(("bayesian_lin_reg", "gaussian"))
    return "combinations" if sparse or not home.startswith("river.") else "positions"


class Features:
    """Turns a record's bits into a river model's features, by the encoder's saved settings alone.

    `energy_bits` is the number of set bits that values are scaled for; it must stay the same when fields are appended.
    """

    def __init__(self, encoder: FieldLayout, style: str, energy_bits: int | None = None) -> None:
        check_style(style)
        self.style, self.energy_bits = style, energy_bits or encoder.set_bits
        self._joiner = encoder._joiner
        self._parts = parts_of(encoder) if style not in ("bits", "dense") else []
        self._value = sqrt(min(1.0, _ENERGY / max(1, self.energy_bits)))
        self._zeros = dict.fromkeys(range(encoder.size if style == "dense" else 0), 0.0)
        self._split = Struct("".join(f"{4 * part.set_bits}s" for part in self._parts)).unpack
        self._of_part: list[dict[bytes, Description]] = [{} for _ in self._parts]  # by the bytes of its code
        fields = list(encoder.fields.values()) if self._parts else []
        ends = list(accumulate((len(field.parts) for field in fields), initial=0))
        self._fields = [
            (n, *self._runs(field, self._parts[ends[n]]), self._describer(field, range(ends[n], ends[n + 1])))
            for n, field in enumerate(fields)
        ]

    def __call__(self, bits: Indices) -> dict[Any, float]:
        if not self._parts:
            return self._zeros | dict.fromkeys(bits.tolist(), 1.0)
        return self._with_region(*self._describe(range(len(self._parts)), self._split(bits.astype(np.int32).tobytes())))

    def of_values(self, values: Values) -> dict[Any, float]:
        """The same for the fields' values, without joining their codes only to take them apart again."""
        if not self._fields:
            codes = [field.encode(value) for field, value in zip(self._joiner.encoders, values, strict=True)]
            return self(self._joiner.join(codes).indices)
        features: dict[Any, float] = {}
        beyond: tuple[int, ...] = ()
        for n, origin, per_unit, end, runs, otherwise in self._fields:
            value = values[n]
            # `EqualBuckets.of`, spelled out because the call would cost more than the work.
            if type(value) is float and (place := (value - origin) * per_unit + 0.5) < end and place >= 0.0:
                first, features[first], second, features[second] = runs[floor(place)]
            else:
                describe, seen = otherwise
                own, own_beyond = (type(value) is str and seen.get(value)) or describe(value)
                features |= own
                beyond += own_beyond
        return self._with_region(features, beyond) if beyond else features

    def _describer(self, field: Encoder, parts: range) -> tuple[Callable[[Any], Description], dict[Any, Description]]:
        """A function that describes a field's value, and the descriptions that it remembers."""
        part, seen = self._parts[parts.start], dict[Any, Description]()  # by a code's bytes, and by text
        cuts = list(pairwise(accumulate((self._parts[number].set_bits for number in parts), initial=0)))
        by_text = part.kind == CATEGORY and not field.reads_history

        def describe(value: Any) -> Description:
            code = field.encode(value)
            if (found := seen.get(code.raw)) is None:
                bits = code.indices.astype(np.int32) + part.first_bit
                found = self._describe(parts, [bits[start:end].tobytes() for start, end in cuts])
                if code.raw:
                    remember(seen, code.raw, found)
            if by_text and type(value) is str and len(value) <= MAX_NAME_LENGTH:
                remember(seen, value, found)
            return found

        return describe, seen

    def _runs(self, field: Encoder, part: Part) -> tuple[float, float, float, Runs]:
        """For a number: its buckets' origin and count per unit, their count within the range, and their features."""
        plain = type(field) is ScalarEncoder and part.kind == NUMBER and not field.markers and part.span < _MAX_RUNS
        if not (plain and self.style in ("auto", "combinations")):
            return 0.0, 0.0, 0.0, []
        names = list(range(part.first_bit, part.first_bit + part.span + 2))  # a dict finds the same object quickest
        pooled = (_pooled(bucket, part.set_bits, self._value) for bucket in range(part.span + 1))
        runs = [(names[block], lower, names[block + 1], upper) for block, lower, upper in pooled]
        buckets = cast("ScalarEncoder", field).buckets
        return buckets.origin, buckets.per_unit, float(len(runs)), runs

    def _describe(self, parts: range, codes: Iterable[bytes]) -> Description:
        features: dict[Any, float] = {}
        beyond: tuple[int, ...] = ()
        for number, code in zip(parts, codes, strict=True):
            if (found := self._of_part[number].get(code)) is None:
                remember(self._of_part[number], code, found := self._describe_part(self._parts[number], code))
            features |= found[0]
            beyond += found[1]
        return features, beyond

    def _describe_part(self, part: Part, code: bytes) -> Description:
        describe = self._position if self.style == "positions" else self._combinations
        features, is_beyond = describe(part, [bit - part.first_bit for bit in memoryview(code).cast("i")])
        return self._named(features, part.first_bit), (part.first_bit,) * is_beyond

    def _with_region(self, features: dict[Any, float], beyond: tuple[int, ...]) -> dict[Any, float]:
        """Its feature takes up the shift in the target's level, which would otherwise move the model's intercept."""
        if beyond:
            region = reduce(lambda region, bit: (region * 1_000_003 + bit + 1) % _REGIONS + 1, beyond, 0)
            features |= self._named({-_HASHED_FEATURES - region: sqrt(_ENERGY)}, "region")
        return features

    def _named(self, features: dict[int, float], field: int | str) -> dict[Any, float]:
        """Field-aware models take what comes before the first underscore for a feature's field."""
        return {f"{field}_{name}": value for name, value in features.items()} if self.style == "by_field" else features

    def _combinations(self, part: Part, code: list[int]) -> tuple[dict[int, float], bool]:
        """Few features, since a model pays for each. Only those of a range have names from 0 up.

        A run is pooled into the two blocks of bits that it covers, and a position beyond the range likewise. A category
        is all its bits together, and any other code gives triples of bits from neighbouring lanes.
        """
        if part.kind == CATEGORY:
            return {_name(part, *code): self._value * sqrt(part.set_bits)}, False
        bucket = bucket_of(part, code)
        if bucket is None:
            lanes = _by_lane(part, code) * 3
            names = [_name(part, *lanes[lane : lane + 3]) for lane in range(part.set_bits)]
            has_value = len({bit % part.set_bits for bit in code}) == part.set_bits
            return dict.fromkeys(names, self._value), part.kind == NUMBER and has_value
        block, lower, upper = _pooled(bucket, part.set_bits, self._value)
        within = part.kind != UNANCHORED and 0 <= bucket <= part.span
        first, second = (part.first_bit + n if within else _name(part, n) for n in (block, block + 1))
        return {first: lower, second: upper}, part.kind == NUMBER and not within

    def _position(self, part: Part, code: list[int]) -> tuple[dict[int, float], bool]:
        """A number from 0 to 1, of which the range takes the middle half; for other parts, a few lanes' bits."""
        if part.kind in (CATEGORY, PATTERN):
            lanes = _by_lane(part, code)[:_LANES_OF_A_CATEGORY]
            return {name: bit / max(1, part.span) for name, bit in enumerate(lanes, part.first_bit)}, False
        if (bucket := bucket_of(part, code)) is None:
            return {part.first_bit: 0.0}, False
        offset = 2 * bucket / part.span - 1
        return {part.first_bit: 0.5 + offset / (2 + 2 * abs(offset))}, False


@lru_cache(maxsize=_MAX_RUNS)  # fields then share the floats, which stay in the processor's cache
def _pooled(bucket: int, set_bits: int, value_of_bit: float) -> tuple[int, float, float]:
    """The first of the two blocks of `set_bits` bits that a bucket covers, and the value for each."""
    block, share = divmod(bucket / set_bits, 1)
    value = value_of_bit * sqrt(set_bits)
    return int(block), value * (1 - share), value * share


def _by_lane(part: Part, code: list[int]) -> list[int]:
    return sorted(code, key=lambda bit: bit % part.set_bits)


def _name(part: Part, *numbers: int) -> int:
    return ~(xxh3_64_intdigest(repr((part.first_bit, numbers)).encode()) % _HASHED_FEATURES)
