"""Categories to bits, by hash."""

from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from stream_isdr.encoders.base import Common, Encoder
from stream_isdr.encoders.codebook import remember
from stream_isdr.lanes import Hashes
from stream_isdr.sdr import SDR, Indices
from stream_isdr.stats import MAX_NAME_LENGTH, CategoryStats
from stream_isdr.table import Column
from stream_isdr.values import as_category, distinct


class Names(NamedTuple):
    """A column of categories: a name for each different cell (`None` if missing), and each row's index among them."""

    names: list[str | None]
    rows: NDArray[np.integer[Any]]


def hash_names(names: list[str | None]) -> Hashes:
    """XXH3-64 of each name's UTF-8 bytes."""
    hashes = (xxh3_64_intdigest((name or "").encode(errors="surrogatepass")) for name in names)
    return np.fromiter(hashes, np.uint64, len(names))


class CategoryEncoder(Encoder):
    """Gives each category an unrelated code by a stable hash: a fixed width for any number of them, and no warm-up.

    >>> encoder = CategoryEncoder(set_bits=8, size=200)
    >>> encoder.encode(1) == encoder.encode("1") != encoder.encode(True)
    True
    """

    type = "category"

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.stats = CategoryStats()
        self._sentinels = frozenset(map(as_category, common.get("missing", ())))
        self._by_text: dict[str, tuple[str | None, SDR]] = {}
        self._warn_of_collisions()
        self._begin(calibrates=False)

    def encode(self, value: Any) -> SDR:
        return self._look_up(value)[1]

    def _observe(self, value: Any) -> None:
        self.stats.update(self._look_up(value)[0])

    def _look_up(self, value: Any) -> tuple[str | None, SDR]:
        text = value if type(value) is str else as_category(value) or ""
        found = self._by_text.get(text)
        if found is None:
            name = self._name(text)
            found = name, self.lanes.frozen(self._codes_of([name])[0])
            if len(text) <= MAX_NAME_LENGTH:
                remember(self._by_text, text, found)
        return found

    def _name(self, value: Any) -> str | None:
        name = as_category(value)
        return None if name in self._sentinels else name

    def _read(self, column: Column) -> Names:
        cells, index = distinct(column)
        return Names(list(map(self._name, cells)), index)

    def _observe_many(self, cells: Names) -> None:
        self.stats.update_many(cells.names, np.bincount(cells.rows, minlength=len(cells.names)).tolist())

    def _codes(self, cells: Names) -> Indices:
        return self._codes_of(cells.names).take(cells.rows, axis=0)

    def _codes_of(self, names: list[str | None]) -> Indices:
        codes = self.lanes.scatter(hash_names(names))
        if None in names:
            codes[[name is None for name in names]] = self.lanes.missing.indices
        return codes
