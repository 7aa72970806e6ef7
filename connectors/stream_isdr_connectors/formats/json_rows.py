"""Rows as JSON objects. Each column is written by one library call, and the rows are put together from the pieces."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from stream_isdr.fields.values import plain
from stream_isdr.table import Column, Table, as_list

_CLOSING_BRACKET = ord("]")


def _as_json(value: Any) -> Any:
    if isinstance(value, str):  # a subclass, which msgspec does not take
        return "".join(value)
    return float(value) if isinstance(value, float) else plain(value)


_ENCODER = msgspec.json.Encoder(enc_hook=_as_json, decimal_format="number")


def render_messages(rows: Table) -> list[bytes]:
    """A JSON object for each row. NaN is null, and a 2-D column is a list in each row.

    >>> render_messages(Table({"bits": np.array([[1, 5], [2, 6]]), "key": ["a", None]}))
    [b'{"bits":[1,5],"key":"a"}', b'{"bits":[2,6],"key":null}']
    """
    return list(map(b"".join, _pieces(rows, b"}")))


def render_lines(rows: Table) -> bytes:
    """JSON Lines."""
    return b"".join(map(b"".join, _pieces(rows, b"}\n")))


def _pieces(rows: Table, end: bytes) -> Iterator[tuple[bytes, ...]]:
    parts: list[Any] = [repeat(b"{", len(rows))]
    for number, name in enumerate(rows.names):
        parts += [repeat(b"," * bool(number) + _ENCODER.encode(name) + b":"), json_cells(rows[name])]
    return zip(*parts, repeat(end), strict=False)


def null_rows(column: NDArray[Any]) -> NDArray[np.bool_]:
    """The rows of a 2-D column that hold only NaN. Each is written as one null."""
    return np.isnan(column).all(axis=1) if column.dtype.kind == "f" and column.size else np.zeros(len(column), bool)


def json_cells(column: Column) -> list[bytes]:
    """The JSON text of each cell."""
    if not len(column):
        return []
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf" and column.ndim <= 2:
        text = orjson.dumps(np.ascontiguousarray(column), option=orjson.OPT_SERIALIZE_NUMPY)
        if column.ndim == 1:
            return text[1:-1].split(b",")
        cells, start = [], 1
        for _ in range(len(column)):
            end = text.index(_CLOSING_BRACKET, start) + 1
            cells.append(text[start:end])
            start = end + 1
        for row in np.flatnonzero(null_rows(column)):
            cells[row] = b"null"
        return cells
    return _ENCODER.encode_lines(column if isinstance(column, list) else as_list(column)).split(b"\n")[:-1]
