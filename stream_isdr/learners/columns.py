"""From one field's values, or from its bits, to its columns of a model's row. See `kernels.view` for the layout."""

import math
from typing import Any

import numpy as np

from stream_isdr.bits.patterns import Indices
from stream_isdr.compiling import Array
from stream_isdr.encoders.base import Encoder
from stream_isdr.encoders.buckets import robust_range
from stream_isdr.encoders.category import hash_name
from stream_isdr.encoders.codebook import remember
from stream_isdr.encoders.mixed import MixedEncoder
from stream_isdr.encoders.record import positions
from stream_isdr.encoders.record.positions import HASH_BASE, Part, buckets_of, field_parts, hash_codes
from stream_isdr.encoders.scalar import ScalarEncoder
from stream_isdr.encoders.transforms import TransformedEncoder
from stream_isdr.fields.values import as_category, as_number, as_numbers, map_cells
from stream_isdr.learners.kernels.arithmetic import HASH_BITS, hash_pair
from stream_isdr.learners.kernels.view import (
    CATEGORY,
    COLUMN,
    EXACT,
    LARGEST_NUMBER,
    MISSING,
    NUMBER,
    PATTERN,
    SCALAR,
    as_name,
)
from stream_isdr.table import Column, take

_MOST_TRIPLES, _TRIPLE = 8, 3  # codes that are alike share some of the triples, and others hardly ever
_RUNS_ONLY = ("periodic", "datetime")  # all their codes have a position, so they need no triples
_FRESH_SPAN, _FRESH_DOUBLING = 480, 160  # as for the largest inferred field; a view takes no bits from the budget


def take_fresh_view(column: Any, numbers: Array) -> None:
    """Calibrate a SCALAR column on `numbers`, and let it read exact values from now on."""
    low, high = robust_range(numbers)
    column["span"], column["doubling"], column["reads"] = _FRESH_SPAN, _FRESH_DOUBLING, EXACT
    column["origin"], column["per_unit"] = low, _FRESH_SPAN / (high - low)


class CodeColumns:
    """Reads any field through its bits, with a column for each part."""

    def __init__(self, field: Encoder, first_bit: int) -> None:
        self.field, self._parts, self._first_bit = field, field_parts(field), first_bit
        self.columns = np.zeros(len(self._parts), COLUMN)
        for column, part in zip(self.columns, self._parts, strict=True):
            column["kind"] = CATEGORY if part.kind == positions.CATEGORY else PATTERN
            column["span"], column["per_unit"] = max(part.span, 1), 1.0
            if part.kind == positions.PATTERN and field.type not in _RUNS_ONLY:
                column["triples"] = min(_MOST_TRIPLES, part.set_bits)
        self._by_code: dict[bytes, list[float]] = {}

    def one(self, value: Any) -> list[float]:
        code = self.field.encode(value).indices
        key = code.tobytes()
        if (cells := self._by_code.get(key)) is None:
            remember(self._by_code, key, cells := self.from_bits(code[None])[0].tolist())
        return cells

    def many(self, values: Column) -> Array:
        return self.from_bits(self.field.encode_many(values).indices)

    def from_bits(self, codes: Indices) -> Array:
        cells = []
        for column, part in zip(self.columns, self._parts, strict=True):
            own = codes[:, part.first_column : part.first_column + part.set_bits].astype(np.int64) - part.first_bit
            numbers = _named_where_missing(_ring_buckets(part, own), own)
            cells += [numbers, numbers, *_triples(own, column["triples"], self._first_bit + part.first_bit)]
        return np.stack(cells, axis=1)


class ClockColumns(CodeColumns):
    """Times rarely repeat, but each of their parts does."""

    def __init__(self, field: Encoder, first_bit: int) -> None:
        super().__init__(field, first_bit)
        self._slices = [slice(part.first_column, part.first_column + part.set_bits) for part in self._parts]

    def one(self, value: Any) -> list[float]:
        code, cells = self.field.encode(value).indices, list[float]()
        for number, part in enumerate(self._slices):
            key = code[part].tobytes()
            if (own := self._by_code.get(key)) is None:
                own = self.from_bits(code[None])[0, 2 * number : 2 * number + 2].tolist()
                remember(self._by_code, key, own)
            cells += own
        return cells


class NumberColumn(CodeColumns):
    """Takes a number's bucket from the encoder. Only bits have to be looked up."""

    def __init__(self, field: Encoder, scalar: ScalarEncoder, first_bit: int) -> None:
        self.field, self._scalar, self._buckets, self._first_bit = field, scalar, scalar.buckets, first_bit
        self.missing: float = _named_where_missing(np.full(1, math.nan), field.missing_code.indices[None]).item()
        self._is_linear = not isinstance(scalar, TransformedEncoder)
        # A limit or a resolution that the user set also holds for a fresh view.
        self._is_exact = self._is_linear and scalar.minimum is not None and not scalar.clip
        self._is_plain = self._is_exact and not (field.reads_history or scalar.markers.numbers)
        self._origin, self._per_unit = origin, per_unit = self._buckets.origin, self._buckets.per_unit
        self._lowest = max(origin + (self._buckets.plain_from + 1) / per_unit, -LARGEST_NUMBER)
        self._highest = min(origin + (self._buckets.plain_to - 1) / per_unit, LARGEST_NUMBER)
        self._parts, self._by_code, self._by_bucket = [], {}, dict[int, float]()
        self.columns = np.zeros(1, COLUMN)
        column = self.columns[0]
        column["kind"] = SCALAR if self._is_linear and not scalar.clip else NUMBER
        column["span"] = scalar.lanes.size - scalar.set_bits
        column["origin"], column["per_unit"] = 0.0, 1.0
        if self._is_linear:
            column["origin"], column["per_unit"] = origin, per_unit
            column["doubling"] = self._buckets.per_doubling

    def one(self, value: Any) -> list[float]:
        if type(value) is float and self._is_plain and self._lowest < value < self._highest:
            # `EqualBuckets.of` and `centres`, spelled out because the calls would cost more than the work.
            origin, per_unit = self._origin, self._per_unit
            return [origin + math.floor((value - origin) * per_unit + 0.5) / per_unit, value]
        if self.field.reads_history:
            return super().one(value)
        number = self._scalar.markers.read_number(value)
        if number != number:
            return [self.missing] * 2 if self.field is self._scalar else super().one(value)
        bucket = self._buckets.of(number)
        if (centre := self._by_bucket.get(bucket)) is None:
            remember(self._by_bucket, bucket, centre := self.centres(np.array([bucket])).item())
        return [centre, number if self._is_exact and abs(number) < LARGEST_NUMBER else centre]

    def many(self, values: Column) -> Array:
        if self.field.reads_history:
            return super().many(values)
        numbers = self._scalar.markers.read_numbers(values)
        buckets, missing = self._buckets.of_many(numbers)
        cells = np.empty((len(numbers), 2))
        cells[:, 0] = centres = self.centres(buckets)
        cells[:, 1] = np.where(abs(numbers) < LARGEST_NUMBER, numbers, centres) if self._is_exact else centres
        if missing is not None:
            rows = np.flatnonzero(missing)
            cells[rows] = self.missing if self.field is self._scalar else super().many(take(values, rows))
        return cells

    def from_bits(self, codes: Indices) -> Array:
        if not self._parts:  # building the atlas takes a while, and records do without it
            near = [] if self._scalar.calibration or not self._scalar.known else [sum(self._scalar.known) / 2]
            self._parts = field_parts(self._scalar, near=near)
        buckets = buckets_of(self._parts[0], codes)
        numbers, found = buckets.copy(), np.isfinite(buckets)
        numbers[found] = self.centres(buckets[found].astype(np.int64))
        numbers[(codes == self.field.missing_code.indices).all(axis=1)] = self.missing
        return np.repeat(_named_where_missing(numbers, codes)[:, None], 2, axis=1)

    def missing_triples(self) -> list[float]:
        """What release 0.1.0 knew a missing number by."""
        code = self.field.missing_code.indices[None].astype(np.int64)
        return [each.item() for each in _triples(code, min(_MOST_TRIPLES, code.size), self._first_bit)]

    def centres(self, buckets: Array) -> Array:
        if not self._is_linear:
            return buckets.astype(float)
        scale = self._buckets
        centres = scale.origin + buckets / scale.per_unit
        if len(far := np.flatnonzero((buckets < scale.plain_from) | (buckets >= scale.plain_to))):
            centres[far] = scale.centres(buckets[far])
        return centres.clip(-LARGEST_NUMBER, LARGEST_NUMBER)


class LateColumn:
    """A field that the encoder does not have. It holds numbers as they are, or names."""

    def __init__(self, numbers: list[float] | None) -> None:
        """`numbers` are its first values, unless it is a category."""
        self._is_number, self.columns = numbers is not None, np.zeros(1, COLUMN)
        self.columns["kind"], self.columns["span"] = SCALAR if self._is_number else CATEGORY, _FRESH_SPAN
        if numbers is not None:
            take_fresh_view(self.columns[0], np.array(numbers))

    def one(self, value: Any) -> list[float]:
        if self._is_number:
            number = as_number(value)
            return [number if abs(number) < LARGEST_NUMBER else MISSING] * 2
        name = as_category(value)
        return [MISSING if name is None else as_name(hash_name(name) >> 64 - HASH_BITS)] * 2

    def many(self, values: Column) -> Array:
        cells = as_numbers(values) if self._is_number else map_cells(lambda cell: self.one(cell)[0], values, float)
        cells = np.where(abs(cells) < LARGEST_NUMBER, cells, MISSING) if self._is_number else cells
        return np.repeat(cells[:, None], 2, axis=1)


def columns_for(field: Encoder, first_bit: int, mixed_by_bits: bool) -> CodeColumns:
    if isinstance(field, MixedEncoder) and not mixed_by_bits:
        return NumberColumn(field, field.magnitudes, first_bit)
    if isinstance(field, ScalarEncoder):
        return NumberColumn(field, field, first_bit)
    return (ClockColumns if field.type == "datetime" else CodeColumns)(field, first_bit)


def hashed(first: Array, second: int) -> Array:
    """`hash_pair` for each item of an array."""
    with np.errstate(over="ignore"):
        return np.reshape(hash_pair.py_func(first.view(np.uint64), second), -1)  # type: ignore[attr-defined]


def _named_where_missing(numbers: Array, codes: Indices) -> Array:
    if len(rows := np.flatnonzero(np.isnan(numbers))):
        numbers[rows] = as_name(hashed(hash_codes(codes[rows]), 0))
    return numbers


def _ring_buckets(part: Part, codes: Array) -> Array:
    """As `buckets_of`, but a run may wrap round from the last bit to the first."""
    buckets = buckets_of(part, codes)
    rows = np.flatnonzero(np.isnan(buckets) & (codes[:, 0] == 0) & (codes[:, -1] == part.span))
    if part.kind == positions.PATTERN and len(rows):
        breaks = np.diff(codes[rows]) != 1
        starts = codes[rows, breaks.argmax(axis=1) + 1]
        buckets[rows] = np.where(breaks.sum(axis=1) == 1, starts, math.nan)
    return buckets


def _triples(codes: Array, count: int, first_bit: int) -> list[Array]:
    """Hashes of the bits in three neighbouring lanes, by their places in the whole record."""
    triples, set_bits = [], codes.shape[1]
    for lane in (np.arange(count) * set_bits // max(count, 1)).tolist():
        chosen = (codes - lane) % set_bits < _TRIPLE
        later = chosen[:, ::-1].cumsum(axis=1)[:, ::-1] - chosen
        digits = (codes + first_bit + 1) * chosen
        triples.append(as_name(hashed((digits * np.int64(HASH_BASE) ** later).sum(axis=1), lane)))
    return triples
