"""Records in columns: the form in which batches travel between readers, encoders, learners and writers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stream_isdr.errors import DataError

# A NumPy array, a list or an Arrow array. Text stays text until an encoder asks for numbers, so that what a cell
# means never depends on the cells around it.
Column: TypeAlias = Any
Record: TypeAlias = Mapping[Any, Any]
PathMaker: TypeAlias = Callable[[str, Any, int, int], list[str]]  # of a prefix, names, depth and fields so far

_SCALARS = frozenset({float, int, str, bool, type(None)})
_NESTED = (dict, list, tuple, np.ndarray, Mapping)


def is_arrow(column: Column) -> bool:
    return type(column).__module__.startswith("pyarrow")


def as_list(column: Column) -> list[Any]:
    """The column's cells as Python objects."""
    if isinstance(column, np.ndarray):
        # Nanosecond times would come out as plain integers.
        return list(column) if column.dtype.kind in "Mm" else column.tolist()
    return column.to_pylist() if is_arrow(column) else list(column)


def take(column: Column, rows: NDArray[np.integer[Any]]) -> Column:
    if isinstance(column, Sequence):
        return [column[row] for row in rows.tolist()]
    return column[rows] if isinstance(column, np.ndarray) else column.take(rows)


def flatten(record: Record) -> dict[str, Any]:
    """Name nested values by dotted path, and the items of lists by their index.

    >>> flatten({"a": {"b": 1}, "c": [2, 3]})
    {'a.b': 1, 'c.0': 2, 'c.1': 3}
    """
    return add_flat({}, record, None, "", 1)


def add_flat(flat: dict[str, Any], nested: Any, checked: PathMaker | None, prefix: str, depth: int) -> dict[str, Any]:
    """If `checked` makes the paths of each level, then it may refuse them, and a second use of one is a `KeyError`."""
    is_mapping = type(nested) is dict or isinstance(nested, Mapping)
    names, values = (tuple(nested), nested.values()) if is_mapping else (range(len(nested)), nested)
    for name, value in zip(checked(prefix, names, depth, len(flat)) if checked else names, values):  # noqa: B905
        path: Any = name if checked else f"{prefix}{name}"
        if type(value) not in _SCALARS and isinstance(value, _NESTED):
            add_flat(flat, value, checked, path + ".", depth + 1)
        elif checked and path in flat:
            raise KeyError(path)
        else:
            flat[path] = value
    return flat


class Table:
    """Flat records with the same length in every column. A field that a record lacks is `None`."""

    def __init__(self, columns: Mapping[str, Column], length: int | None = None) -> None:
        self._columns = dict(columns)
        self._records: Sequence[Record] | None = None
        self.names = list(columns)
        self._length = len(next(iter(columns.values()), ())) if length is None else length
        for name, column in columns.items():
            if len(column) != self._length:
                raise DataError(f"column {name!r} has {len(column)} values where {self._length} are expected")

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> "Table":
        """Columns are built on demand, so that many rare field names cost no more than their records."""
        names = dict.fromkeys(chain.from_iterable(records))
        kinds = set(map(type, chain.from_iterable([record.values() for record in records])))
        if not (kinds <= _SCALARS and all(type(name) is str for name in names)):
            records = [flatten(record) for record in records]
            names = dict.fromkeys(chain.from_iterable(records))
        return cls.of_flat(records, names)

    @classmethod
    def of_flat(cls, records: Sequence[Record], names: Iterable[str] | None = None) -> Self:
        """For records that are known to be flat and to have text for names."""
        table = cls({}, len(records))
        table._records, table.names = records, list(names or dict.fromkeys(chain.from_iterable(records)))
        return table

    @classmethod
    def concatenate(cls, tables: Iterable["Table"]) -> "Table":
        """For samples: it goes through records, which is too slow for whole streams."""
        return cls.from_records([record for table in tables for record in table.records()])

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            if self._records is None:
                return [None] * self._length
            self._columns[name] = [record.get(name) for record in self._records]
        return self._columns[name]

    def records(self) -> Sequence[Record]:
        if self._records is not None:
            return self._records
        if not self.names:
            return [{} for _ in range(self._length)]
        rows = zip(*(as_list(self[name]) for name in self.names), strict=True)
        return [dict(zip(self.names, row, strict=True)) for row in rows]

    def is_sparser_than(self, share: float) -> bool:
        """Whether it is held as records, which on average have less than this share of its names."""
        return self._records is not None and sum(map(len, self._records)) < share * len(self.names) * self._length

    def take(self, rows: NDArray[np.integer[Any]]) -> "Table":
        if self._records is not None:
            return Table.of_flat(take(self._records, rows))
        return Table({name: take(column, rows) for name, column in self._columns.items()}, len(rows))

    def renamed(self, names: Mapping[str, str]) -> "Table":
        """A field keeps its own name in a record that already has the new one."""

        def rename(cells: Record) -> dict[str, Any]:
            return {name if names.get(name, name) in cells else names[name]: cell for name, cell in cells.items()}

        if self._records is None:
            return Table(rename(self._columns), self._length)
        return Table.from_records([rename(record) for record in self._records])

    def with_column(self, name: str, column: Column) -> "Table":
        if self._records is None:
            return Table(self._columns | {name: column}, self._length)
        return Table.of_flat([{**record, name: cell} for record, cell in zip(self._records, column, strict=True)])

    def head(self, count: int) -> "Table":
        return self if count >= self._length else self.slice(0, count)

    def slice(self, start: int, stop: int) -> "Table":
        if self._records is not None:
            return Table.of_flat(self._records[start:stop])
        columns = {name: column[start:stop] for name, column in self._columns.items()}
        return Table(columns, len(range(self._length)[start:stop]))
