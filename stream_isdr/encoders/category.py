"""Categories to bits, by hash, and what all encoders of categories share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream_isdr.bits.lanes import Hashes
from stream_isdr.bits.patterns import SDR, Indices, SDRBatch
from stream_isdr.encoders.base import Common, Encoder
from stream_isdr.encoders.codebook import remember
from stream_isdr.encoders.decoding import Catalogue, Match, best_of
from stream_isdr.fields.values import MISSING_WORDS, Floats, distinct
from stream_isdr.stats.counts import MAX_NAME_LENGTH, MAX_NAMES, CategoryStats
from stream_isdr.table import Column

_CHUNK = 1 << 15  # cells: if all differ, their names then stay in the processor's cache


class NameColumn(NamedTuple):
    """A column of categories: the different names (`None` if missing) as they first appear, and each row's index."""

    names: list[str | None]
    rows: NDArray[np.integer[Any]]

    @classmethod
    def merged(cls, names: list[str | None], rows: NDArray[np.integer[Any]]) -> "NameColumn":
        """From names that may repeat, as when the cells 1 and "1" both occur."""
        if len(set(names)) == len(names):
            return cls(names, rows)
        different, index = distinct(names)
        return cls(different, index[rows])

    def counts(self) -> list[int]:
        return np.bincount(self.rows, minlength=len(self.names)).tolist()  # type: ignore[no-any-return]


def hash_name(name: str | None) -> int:
    """XXH3-64 of the name's UTF-8 bytes."""
    return xxh3_64_intdigest((name or "").encode())


def hash_names(names: Sequence[str | None]) -> Hashes:
    try:
        return np.fromiter(map(xxh3_64_intdigest, map(str.encode, names)), np.uint64, len(names))  # type: ignore[arg-type]
    except TypeError:  # one is missing
        return np.fromiter(map(hash_name, names), np.uint64, len(names))


def are_names(cells: list[Any]) -> bool:
    """A quick test that `as_category` would change none of many cells. It errs towards false."""
    try:
        text = "\n".join(["", *cells, ""]).lower()
    except TypeError:
        return False
    plain = text.isascii() and not (".0" in text or "\ntrue\n" in text or "\nfalse\n" in text)
    return plain and MISSING_WORDS.isdisjoint(cells) and list(map(str.strip, cells)) == cells


class NameEncoder(Encoder):
    """Gives each category's name a code. A subclass implements `_codes_of` for names that are not missing."""

    stats: CategoryStats
    _hashed = True  # whether an unknown name may have a code like that of a known one

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.stats = CategoryStats()
        self._names: dict[Any, str | None] = {}  # by cell
        self._patterns: dict[Any, SDR] = {}
        self._catalogue: tuple[Any, list[str], Catalogue] | None = None

    def encode(self, value: Any) -> SDR:
        pattern = self._patterns.get(value) if type(value) is str else None
        if pattern is None:
            name = self._name(value)
            if name is None or not self.ready:
                return self.missing_code
            pattern = self._patterns.get(name) or self._pattern(name)
        return pattern

    def _pattern(self, name: str) -> SDR:
        pattern = self.lanes.frozen(self._codes_of([name])[0])
        if len(name) <= MAX_NAME_LENGTH:
            remember(self._patterns, name, pattern)
        return pattern

    def _name(self, value: Any) -> str | None:
        cached = type(value) is str or type(value) is int
        name = self._names.get(value) if cached else None
        if name is None:
            name = self.markers.read_category(value)
            if cached and name and (type(value) is int or len(value) <= MAX_NAME_LENGTH):
                remember(self._names, value, name)
        return name

    def update(self, value: Any) -> None:
        counts = self.stats.counts
        if type(value) is str and value in counts and self.ready:  # so it is a name, and nothing is new
            counts[value] += 1
        else:
            super().update(value)

    def _observe(self, value: Any) -> None:
        self.stats.update(self._name(value))

    def _read(self, column: Column) -> NameColumn:
        cells, rows = distinct(column)
        if not self.markers and are_names(cells):
            return NameColumn(cells, rows)
        return NameColumn.merged(list(map(self.markers.read_category, cells)), rows)

    def _observe_many(self, cells: NameColumn) -> None:
        self.stats.update_many(cells.names, cells.counts())

    def _codes(self, cells: NameColumn) -> Indices:
        if None not in cells.names:
            codes = self._codes_of(cells.names)  # type: ignore[arg-type]
        else:
            codes = self._codes_of([name or "" for name in cells.names])
            codes[cells.names.index(None)] = self.missing_code.indices
        return codes.take(cells.rows, axis=0)

    @abstractmethod
    def _codes_of(self, names: list[str]) -> Indices: ...

    def _numbers(self, cells: NameColumn) -> Floats:
        return np.array(list(map(self.number, cells.names)), float).take(cells.rows)

    def _name_lists(self) -> list[Any]:
        """The names that decoding knows, likeliest first. A list may grow, but is never changed otherwise."""
        return [self.stats.counts, self.known]

    def _match(self, bits: Indices) -> Match:
        version = [(id(names), len(names)) for names in self._name_lists()]
        if self._catalogue is None or self._catalogue[0] != version:
            every = dict.fromkeys(self._name(name) for names in self._name_lists() for name in list(names))
            known = [name for name in every if name]
            self._catalogue = version, known, Catalogue(self._codes_of(known), self.size)
        _, known, catalogue = self._catalogue
        scores = catalogue.scores(bits)
        return best_of(scores, bits, self.lanes, lambda ties: (known[ties[0]], len(ties) > 1), hashed=self._hashed)

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._patterns, self._catalogue = {}, None


class CategoryEncoder(NameEncoder):
    """Gives each category an unrelated code by a stable hash: a fixed width for any number of them, and no warm-up.

    >>> encoder = CategoryEncoder(set_bits=8, size=200)
    >>> encoder.encode(1) == encoder.encode("1") != encoder.encode(True)
    True
    """

    type = "category"

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self._warn_of_collisions()
        self._begin(calibrates=False)

    def encode_many(self, values: Any) -> SDRBatch:
        column, encode = self._column(values), super().encode_many
        if len(column) <= _CHUNK:
            return encode(column)
        chunks = [encode(column[start : start + _CHUNK]).indices for start in range(0, len(column), _CHUNK)]
        return SDRBatch(np.concatenate(chunks), self.size)

    def _codes_of(self, names: list[str]) -> Indices:
        return self.lanes.scatter(hash_names(names))

    def _examples(self, cells: NameColumn) -> list[Any]:
        return [name for name in cells.names if name and len(name) <= MAX_NAME_LENGTH][:MAX_NAMES]
