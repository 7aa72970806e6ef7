"""Reading and replacing the text cells of a table, whether it holds records or Arrow columns."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_isdr.fields.missing import MissingMarkers
from stream_isdr.fields.values import as_numbers, name_matches
from stream_isdr.table import Column, Table
from stream_isdr_connectors.formats.records import FlatRecords


def is_text(column: Column) -> bool:
    return str(getattr(column, "type", "")) == "string"


def text_bytes(column: Column) -> bytes:
    """All the text of an Arrow column, run together. It may include that of neighbouring rows."""
    data = column.buffers()[2]
    return data.to_pybytes() if data else b""


def cell_ends(column: Column) -> NDArray[np.int32]:
    """Where each cell of an Arrow column begins in `text_bytes`, and where the last one ends."""
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, 4 * column.offset)


def text_column(cells: Sequence[str]) -> Column:
    """`pyarrow.array` would import pandas, which takes longer than a small file does."""
    import pyarrow as pa

    data = "".join(cells).encode()
    lengths = map(len, cells if data.isascii() else map(str.encode, cells))
    offsets = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(np.fromiter(lengths, np.int32, len(cells)), out=offsets[1:])
    return pa.StringArray.from_buffers(len(cells), pa.py_buffer(offsets), pa.py_buffer(data))


def distinct_cells(table: Table, names: Collection[str], limit: int | None = None) -> dict[str, list[Any]]:
    """The different cells of those columns that may hold text, in order. `limit` keeps the first so many."""
    if not isinstance(table, FlatRecords):
        columns = {name: table[name] for name in names if is_text(table[name])}
        return {name: column.unique()[:limit].to_pylist() for name, column in columns.items()}
    found: dict[str, dict[Any, None]] = defaultdict(dict)
    wanted = set(names)
    for record in table.records() if wanted else ():
        for name in record.keys() & wanted:
            found[name][record[name]] = None
            if len(found[name]) == limit:
                wanted.remove(name)
    return {name: list(found[name]) for name in names if name in found}


def replace_cells(table: Table, replacements: Mapping[str, Mapping[Any, Any]]) -> Table:
    """Replace cells by column and old value. Records are changed in place."""
    replacements = {name: cells for name, cells in replacements.items() if cells}
    if not replacements:
        return table
    if isinstance(table, FlatRecords):
        records: Any = table.records()
        for record in records:
            for name in record.keys() & replacements.keys():
                record[name] = replacements[name].get(record[name], record[name])
        return FlatRecords.of_flat(records, table.names)
    columns = {}
    for name, cells in replacements.items():
        coded = table[name].dictionary_encode()
        texts = [cells.get(cell, cell) for cell in coded.dictionary.to_pylist()]
        columns[name] = text_column(texts).take(coded.indices)
    return with_columns(table, columns)


def with_columns(table: Table, columns: Mapping[str, Column]) -> Table:
    return Table({name: columns.get(name, table[name]) for name in table.names}, len(table)) if columns else table


class Sentinels:
    """The values declared missing, in every column but those `exempt`. -127 also stands for "-127.0"."""

    def __init__(self, declared: Sequence[str | float], exempt: Sequence[str]) -> None:
        self._markers, self._exempt = MissingMarkers(declared), exempt

    def is_marked(self, cell: Any) -> bool:
        return bool(self._markers) and self._markers.matches(cell)

    def blank(self, table: Table) -> Table:
        """The table with null for each sentinel."""
        if not self._markers:
            return table
        names = {name for name in table.names if not name_matches(name, self._exempt)}
        if not isinstance(table, FlatRecords):
            return with_columns(table, {name: self._blank_column(table[name]) for name in names})
        records: Any = table.records()
        numbers = self._markers.numbers
        for record in records:
            for name, cell in record.items():
                found = self.is_marked(cell) if type(cell) is str else cell in numbers and type(cell) is not bool
                if found and name in names:
                    record[name] = None
        return FlatRecords.of_flat(records, table.names)

    def _blank_column(self, column: Column) -> Column:
        if isinstance(column, list):
            return [None if self.is_marked(cell) else cell for cell in column]
        import pyarrow as pa
        import pyarrow.compute as pc

        if not (is_text(column) or pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
            return column
        numbers = list(self._markers.numbers)
        matches = np.isin(as_numbers(column), numbers) if numbers else np.zeros(len(column), bool)
        bitmap = pa.py_buffer(np.packbits(matches, bitorder="little"))  # `pyarrow.array` would import pandas
        found = pa.Array.from_buffers(pa.bool_(), len(column), [None, bitmap])
        if is_text(column):
            found = pc.and_not(found, pc.utf8_is_alpha(column))  # "true" reads as 1
            words = text_column([str(marker).strip() for marker in self._markers.declared])
            found = pc.or_(found, pc.is_in(column, words))
        return pc.if_else(found, pa.nulls(len(column), column.type), column)
