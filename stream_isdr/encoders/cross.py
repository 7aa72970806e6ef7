"""Combinations of several values."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice, product
from typing import Annotated, Any, Unpack

import msgspec
import numpy as np

from stream_isdr.bits.patterns import SDR, Indices
from stream_isdr.encoders.axes import Axis, CutAxis, ExactAxis, NameAxis, SmoothAxis, key_of
from stream_isdr.encoders.base import Common, Encoder
from stream_isdr.encoders.buckets import EqualBuckets, WideningBuckets, robust_range
from stream_isdr.encoders.category import CategoryEncoder, NameColumn
from stream_isdr.encoders.codebook import remember
from stream_isdr.encoders.decoding import NO_MATCH, Match
from stream_isdr.encoders.tiling import MAX_SEEDS, TileSearch, Tiling, grid, outwards
from stream_isdr.encoders.vocabulary import Categories, numbered
from stream_isdr.errors import ConfigError
from stream_isdr.fields.frames import Columns
from stream_isdr.fields.kinds import all_words, guess
from stream_isdr.fields.values import Floats, as_category, distinct
from stream_isdr.stats.counts import UsableCount
from stream_isdr.table import as_list
from stream_isdr.validation import suggest

Finite = Annotated[float, msgspec.Meta(ge=-1e308, le=1e308)]
Radius = Annotated[float, msgspec.Meta(ge=1e-290, le=1e300)]

_STIR = 0x1E3779B97F4A7C15  # classes are combined as the digits of a number in this base
_KEY_MASK = 2**62 - 1
_TILES_PER_DOUBLING = 4
_NO_KEYS: tuple[int | None, ...] = ()


class CrossEncoder(Encoder):
    """Encodes the combination of two or more `inputs`, so that a linear model can learn how they interact.

    An input is a category if it is named in `categories`, a number sorted into classes if it is in `cuts`, and a smooth
    number if it is in `radius`: points share bits if they are less than that far apart. Calibration decides any other:
    words become categories, and numbers become smooth, with `tiles` radii across their range.

    >>> quadrants = CrossEncoder(["x", "y"], cuts={"x": [0], "y": [0]})
    >>> [quadrants.number(point) for point in [(-1, -1), (-1, 5), (2, -3), (4, 4)]]
    [0, 1, 2, 3]
    >>> plane = CrossEncoder(["x", "y"], radius={"x": 1, "y": 1})
    >>> plane.encode((0, 0)).overlap(plane.encode((0.25, 0))), plane.decode(plane.encode((3, -2)))
    (15, {'x': 3.0, 'y': -2.0})
    """

    type = "cross"

    def __init__(
        self,
        inputs: Annotated[Sequence[str], msgspec.Meta(min_length=2, max_length=8)],
        *,
        categories: Mapping[str, Categories] | None = None,
        cuts: Mapping[str, Sequence[Finite]] | None = None,
        radius: Mapping[str, Radius] | None = None,
        tiles: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 6,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.inputs, self.tiles = list(inputs), tiles
        self.categories, self.cuts, self.radius = categories or {}, cuts or {}, radius or {}
        self._check()
        self.stats = UsableCount()
        self._axes: list[Axis] = []
        self._patterns: dict[tuple[Any, ...], SDR] = {}
        self._search: tuple[Any, TileSearch, dict[int, Any]] | None = None
        self._undeclared = [name for name in inputs if name not in {*self.categories, *self.cuts, *self.radius}]
        if not self._undeclared:
            self._freeze({})
        self._warn_of_collisions()
        self._begin(calibrates=bool(self._undeclared))

    def _check(self) -> None:
        if self.input or len(set(self.inputs)) < len(self.inputs):
            raise ConfigError("inputs: name each input once, and only there")
        declared: list[str] = []
        for setting in ("categories", "cuts", "radius"):
            for name in getattr(self, setting):
                if name not in self.inputs:
                    raise ConfigError(f"{setting}: {name!r} is not among the inputs; {suggest(name, self.inputs)}")
                if name in declared:
                    raise ConfigError(f"{setting}: give {name!r} only one of categories, cuts and radius")
                declared.append(name)

    def reads(self, field: str) -> list[str]:
        return self.inputs

    def claims(self, field: str) -> list[str]:
        return []

    def _calibrate(self, cells: Columns) -> dict[str, Any]:
        calibration: dict[str, Any] = {}
        for name in self._undeclared:
            column = cells.columns[self.inputs.index(name)]
            names = CategoryEncoder(missing=self.markers.declared).calibrate(column).known
            # A flag is a category, so that it can be numbered.
            flags = bool(names) and (set(names) <= {"true", "false"} or set(names) == {"0", "1"})
            if flags or guess(name, as_list(column)).type == "category" or all_words(names):
                calibration[name] = {"keys": [f"{key_of(each):x}" for each in names]}  # since the file is shared
            else:
                low, high = robust_range(self.markers.read_numbers(column))
                calibration[name] = {"minimum": low, "maximum": high}
        return calibration

    def _freeze(self, calibration: dict[str, Any]) -> None:
        self._axes = [self._axis(name, calibration) for name in self.inputs]
        self._patterns = {}
        self._smooth = {n: axis for n, axis in enumerate(self._axes) if isinstance(axis, SmoothAxis)}
        self._exact = {n: axis for n, axis in enumerate(self._axes) if isinstance(axis, ExactAxis)}
        self.has_number = not self._smooth
        self._tiling = Tiling(self.lanes, len(self._smooth))

    def _axis(self, name: str, calibration: dict[str, Any]) -> Axis:
        if name in self.cuts:
            return CutAxis(self.cuts[name], self.markers.declared)
        if name in self.radius:
            return SmoothAxis(EqualBuckets(0.0, self.set_bits / self.radius[name]), 0.0, self.markers.declared)
        found: Any = {"categories": self.categories[name]} if name in self.categories else calibration[name]
        if "categories" in found:
            names = numbered(found["categories"], f"categories.{name}")
            return NameAxis(list(map(key_of, names)), names, self.markers.declared)
        if "keys" in found:
            return NameAxis([int(key, 16) for key in found["keys"]], (), self.markers.declared)
        low, high, last = found["minimum"], found["maximum"], self.tiles * self.set_bits
        buckets = WideningBuckets(low, last / (high - low), last, _TILES_PER_DOUBLING * self.set_bits)
        return SmoothAxis(buckets, (low + high) / 2, self.markers.declared)

    def encode(self, value: Any) -> SDR:
        cells, keys = self._cells(value), _NO_KEYS
        for axis in self._axes:  # twice as quick as `map` or a comprehension
            keys += (axis.key(cells[len(keys)]),)
        pattern = self._patterns.get(keys)
        if pattern is None:
            if None in keys or not self.ready:
                return self.missing_code
            remember(self._patterns, keys, pattern := self._tiling.one(self._point(keys)))
        return pattern

    def _point(self, keys: Sequence[Any]) -> tuple[Any, ...]:
        """The smooth buckets, then one key for all the classes. Takes a key or an array of them for each input."""
        if not self._exact:
            return tuple(keys)
        combined = 0
        for number in self._exact:
            combined = (combined + keys[number]) * _STIR & _KEY_MASK
        return (*map(keys.__getitem__, self._smooth), combined)

    def _read(self, column: Columns) -> Columns:
        return column

    def _parsed(self, cells: Columns) -> list[Any]:
        return [axis.reader._read(column) for axis, column in zip(self._axes, cells.columns, strict=True)]

    def _located(self, parsed: list[Any], rows: int) -> tuple[tuple[Any, ...], Any]:
        keys, usable = zip(*(axis.keys(each) for axis, each in zip(self._axes, parsed, strict=True)), strict=True)
        return self._point(keys), math.prod(usable, start=np.ones(rows, bool))

    def _codes(self, cells: Columns) -> Indices:
        parsed = self._parsed(cells)
        counts = [len(each.names) for each in parsed if isinstance(each, NameColumn)]
        if len(counts) < len(parsed) or math.prod(counts) > len(cells):
            return self._codes_of(parsed, len(cells))
        # There are few combinations of the names, so each is encoded once.
        every = map(NameColumn, (each.names for each in parsed), np.indices(counts).reshape(len(counts), -1))
        numbers: Indices = _numbered([each.rows for each in parsed], counts)
        return self._codes_of(list(every), math.prod(counts)).take(numbers, axis=0)

    def _codes_of(self, parsed: list[Any], count: int) -> Indices:
        point, usable = self._located(parsed, count)
        if self._smooth:
            codes = self._tiling.many(np.array(point).T)
        else:
            keys, rows = distinct(point[0])
            codes = self._tiling.many(np.array(keys)[:, None]).take(rows, axis=0)
        codes[~usable] = self.missing_code.indices
        return codes

    def _observe(self, value: Any) -> None:
        cells = self._cells(value)
        usable = self.ready or None not in map(as_category, cells)
        for number, axis in enumerate(self._axes):
            usable &= axis.update(cells[number])
        self.stats.add(1, usable)

    def _observe_many(self, cells: Columns) -> None:
        if not self.ready:
            for row in cells:
                self._observe(row)
            return
        parsed = self._parsed(cells)
        self.stats.add(len(cells), usable=int(self._located(parsed, len(cells))[1].sum()))
        for axis, each in zip(self._axes, parsed, strict=True):
            axis.reader._observe_many(each)

    def number(self, value: Any) -> int | None:
        """The combination's number, from 0, the last input counting fastest. Smooth inputs and newcomers have none."""
        places = [axis.place(self._cells(value)[n]) for n, axis in self._exact.items()] if self.has_number else [None]
        return None if None in places else self._in_order(places)

    def _numbers(self, cells: Columns) -> Floats:
        if not self.has_number:
            return np.full(len(cells), math.nan)
        places = [axis.places(each) for axis, each in zip(self._exact.values(), self._parsed(cells), strict=True)]
        return self._in_order(places)  # type: ignore[no-any-return]

    def _in_order(self, places: Sequence[Any]) -> Any:
        return _numbered(places, [axis.count for axis in self._exact.values()])

    def _examples(self, cells: Columns) -> list[Any]:
        """The middle of each smooth input, and then the names of the categories that calibration found, by input."""
        parsed = self._parsed(cells)
        middles = [sum(robust_range(parsed[number])) / 2 for number in self._smooth] if self.radius else []
        found = [number for number in self._exact if self.inputs[number] in self._undeclared]
        names = {self.inputs[number]: self._axes[number].reader._examples(parsed[number]) for number in found}
        return [*middles, names] if names else middles

    def _match(self, bits: Indices) -> Match:
        version = (self.stats.count, self.stats.missing, len(self.known))
        if self._search is None or self._search[0] != version:
            classes = self._classes()
            if not classes:
                return NO_MATCH
            self._search = version, TileSearch(self._tiling, self.lanes, self._seeds(list(classes))), classes
        _, search, classes = self._search

        def value_of(point: Sequence[int]) -> dict[str, Any]:
            found = dict(zip(self._exact, classes[point[-1] if self._exact else 0], strict=True))
            for (number, axis), bucket in zip(self._smooth.items(), point, strict=False):
                found[number] = axis.buckets.centre(bucket)
            return {name: found[number] for number, name in enumerate(self.inputs)}

        return search.match(bits, value_of)

    def _classes(self) -> dict[int, Any]:
        """What the key of each known combination of classes decodes to."""
        for name, names in (self.known[-1] if self.known and isinstance(self.known[-1], dict) else {}).items():
            self._axes[self.inputs.index(name)].reader.known = names
        known = [axis.classes().items() if isinstance(axis, ExactAxis) else [(0, None)] for axis in self._axes]
        combinations = islice(product(*known), max(1, MAX_SEEDS >> 3 * len(self._smooth)))
        return {
            self._point([key for key, _ in each])[-1]: [each[number][1] for number in self._exact]
            for each in combinations
        }

    def _seeds(self, classes: list[int]) -> Any:
        """For each combination of classes, a grid of half-radius steps round the middle of what was seen."""
        steps = outwards(int((MAX_SEEDS // len(classes)) ** (1 / max(1, len(self._smooth))))) * -(-self.set_bits // 2)
        axes = []
        for number, axis in enumerate(self._smooth.values()):
            middle = self.known[number] if self.radius and self.known else axis.middle
            axes.append(axis.buckets.of(axis.reader.stats.quantile(0.5) if axis.reader.stats.count else middle) + steps)
        return grid([*axes, np.array(classes)] if self._exact else axes)

    def state(self) -> dict[str, Any]:
        return super().state() | {"inputs": [axis.reader.stats.state() for axis in self._axes]}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._search = None
        for axis, stats in zip(self._axes, state["inputs"], strict=False):
            axis.reader.stats.restore(stats)

    @classmethod
    def _unit_test_params(cls) -> Any:
        yield {"inputs": ["gallup", "ipsos"], "warm_up": 50}


def _numbered(places: Sequence[Any], counts: Sequence[int]) -> Any:
    """The number of a combination, the last place counting fastest. Takes a place or an array of them for each."""
    number = 0
    for place, count in zip(places, counts, strict=True):
        number = number * count + place
    return number
