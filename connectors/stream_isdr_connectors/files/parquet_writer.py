"""Parquet output. Rows wait in a temporary file, since a column's type is known only when all its values are."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from stream_isdr.table import Column, Table, as_list, is_arrow
from stream_isdr_connectors.formats.json_rows import json_cells, null_rows

_GROUP_BYTES = 16 << 20
_GROUP_PARTS = 1_000


class ParquetWriter:
    def __init__(self, folder: Path | None) -> None:
        self._spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._types: dict[str, Any] = {}

    def add(self, rows: Table) -> None:
        table = pa.table({name: _array(rows[name]) for name in rows.names})
        for field in table.schema:
            self._types[field.name] = _common_type(self._types.get(field.name, field.type), field.type)
        with pa.ipc.new_stream(self._spool, table.schema) as writer:
            writer.write_table(table)

    def finish(self, write: Callable[[bytes], None], metadata: dict[str, str]) -> None:
        schema, spool, end = pa.schema(self._types, metadata), self._spool, self._spool.tell()
        outlet = SimpleNamespace(write=write, closed=False)
        with pq.ParquetWriter(outlet, schema, compression="zstd", write_statistics=False) as writer:
            parts, start = [], spool.seek(0)
            while spool.tell() < end:
                part = pa.ipc.open_stream(spool).read_all()
                parts.append(pa.table([_cast(part, field) for field in schema], schema=schema))
                if spool.tell() >= min(start + _GROUP_BYTES, end) or len(parts) >= _GROUP_PARTS:
                    writer.write_table(pa.concat_tables(parts))
                    parts, start = [], spool.tell()

    def close(self) -> None:
        self._spool.close()


def _array(column: Column) -> Column:
    if is_arrow(column):
        return column
    if isinstance(column, np.ndarray) and column.ndim == 2:
        offsets = np.arange(len(column) + 1, dtype=np.int32) * column.shape[1]
        return pa.ListArray.from_arrays(offsets, pa.array(column.reshape(-1)), mask=pa.array(null_rows(column)))
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _as_text(column)
    return _as_text(column) if pa.types.is_struct(array.type) and not array.type.num_fields else array


def _as_text(column: Column) -> Column:
    cells = as_list(column)
    texts = [
        cell if isinstance(cell, str) else json.decode() for cell, json in zip(cells, json_cells(cells), strict=True)
    ]
    return pa.array([None if cell is None else text for cell, text in zip(cells, texts, strict=True)], pa.string())


def _common_type(first: Any, second: Any) -> Any:
    try:
        return pa.unify_schemas([pa.schema({"": first}), pa.schema({"": second})], promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()


def _cast(part: Any, field: Any) -> Column:
    if field.name not in part.schema.names:
        return pa.nulls(len(part), field.type)
    column = part[field.name]
    if field.type == pa.string() and column.type != field.type:
        return _as_text(column)
    return column.cast(field.type, safe=False)
