"""Parquet in batches of flat columns."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_hexdigest

from stream_isdr.contracts import Batch
from stream_isdr.errors import DataError
from stream_isdr.fields.values import as_numbers
from stream_isdr.state.urls import local_path
from stream_isdr.table import Column, Table, flatten
from stream_isdr_connectors.files.feed import BATCH_BYTES, BATCH_ROWS, changed_since
from stream_isdr_connectors.formats.cells import text_column
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.records import UnreadableError, flat_record, parse_json
from stream_isdr_connectors.formats.settings import DAY_SECONDS, MAX_DEPTH, MAX_FIELDS, PER_SECOND

_BATCH_CELLS = 1 << 19
_FIRST_DAY, _LAST_DAY = -719_160, 2_932_894  # since 1970: the years 1 to 9999, with a margin for time zones
_DIGEST_BYTES = 1 << 16  # of the data before the footer, which together tell one file from another
_EXACT_DIGITS = 15  # that a float holds
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class ParquetReader:
    is_table = True

    def __init__(self, url: str, expected: ExpectedInput, position: dict[str, Any] | None) -> None:
        self._url, self._expected = url, expected
        self._rows: int = position.get("rows", 0) if position else 0
        self.exhausted = False
        try:
            self._file = pq.ParquetFile(pa.OSFile(str(local_path(url))), buffer_size=BATCH_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise self._damaged(error) from None
        metadata = self._file.metadata
        if metadata.num_columns > MAX_FIELDS:
            raise DataError(f"{url} has more than the limit of {MAX_FIELDS:,} columns")
        with local_path(url).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - metadata.serialized_size - _DIGEST_BYTES))
            self._digest = xxh3_64_hexdigest(file.read())
        if position and position.get("digest") != self._digest:
            raise changed_since(url)
        self._batches = self._from_row(self._rows)

    def _damaged(self, error: Exception) -> DataError:
        return DataError(f"{self._url} is damaged or is not Parquet: {' '.join(str(error).split())}")

    def _from_row(self, skip: int) -> Iterator[Any]:
        metadata = self._file.metadata
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            if skip >= group.num_rows:
                skip -= group.num_rows
                continue
            cells = sum(group.column(column).num_values for column in range(group.num_columns))
            share = min(_BATCH_CELLS / max(cells, 1), 8 * BATCH_BYTES / max(group.total_byte_size, 1))
            rows = min(BATCH_ROWS, int(group.num_rows * share) + 1)
            for batch in self._file.iter_batches(rows, [number], use_threads=False):
                if skip < len(batch):
                    yield batch.slice(skip)
                skip = max(0, skip - len(batch))

    def read(self) -> Batch | None:
        try:
            batch = next(self._batches, None)
            if batch is None:
                self.exhausted = True
                return None
            batch.validate(full=True)
            columns: dict[str, Column] = {}
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                # An index of times or of labels is data, but pandas' own row numbers are not.
                is_row_number = _PANDAS_INDEX.fullmatch(name) and pa.types.is_integer(column.type)
                if not is_row_number or self._expected.is_named(name):
                    self._add(columns, name.strip(), column, 1)
        except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
            raise self._damaged(error) from None
        self._rows += len(batch)
        return Batch(Table(columns, len(batch)), {"row": np.arange(self._rows - len(batch), self._rows) + 1})

    def _add(self, columns: dict[str, Column], name: str, column: Column, depth: int) -> None:
        """Nested values are named by dotted path, as in JSON."""
        kind = column.type
        if depth > MAX_DEPTH:
            raise DataError(f"{self._url}: {name!r} is nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(kind, pa.UuidType):
            self._put(columns, name, text_column([str(cell or "") for cell in column.to_pylist()]))
        elif isinstance(kind, pa.JsonType):
            self._put_rows(columns, [_json_fields(name, cell) for cell in column.storage.to_pylist()])
        elif isinstance(kind, pa.BaseExtensionType):
            self._add(columns, name, column.storage, depth)
        elif pa.types.is_struct(kind):
            for field, part in zip(kind, column.flatten(), strict=True):
                self._add(columns, f"{name}.{field.name.strip()}", part, depth + 1)
        elif pa.types.is_nested(kind):
            cells = column.to_pylist(maps_as_pydicts="lossy")
            self._put_rows(columns, [flatten({name: cell}) if cell else {} for cell in cells])
        elif pa.types.is_dictionary(kind):
            self._add(columns, name, column.dictionary_decode(), depth)
        elif pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
            self._put(columns, name, column.cast(pa.string()))
        elif pa.types.is_decimal(kind):
            # By way of text, which rounds as a CSV file's number does.
            is_id = not kind.scale and kind.precision > _EXACT_DIGITS and not self._expected.saved.is_legacy
            self._put(columns, name, column.cast(pa.string()) if is_id else column.cast(pa.string()).cast(pa.float64()))
        elif pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            self._put(columns, name, _within_python_times(column))
        elif pa.types.is_time64(kind):
            self._put(columns, name, column.cast(pa.time64("us"), safe=False))
        elif pa.types.is_float16(kind):
            self._put(columns, name, column.cast(pa.float32()))
        elif pa.types.is_duration(kind):
            per_second = PER_SECOND[kind.unit]
            self._put(columns, name, pa.array(column.cast(pa.int64()).to_numpy(zero_copy_only=False) / per_second))
        else:
            self._put(columns, name, column)

    def _put_rows(self, columns: dict[str, Column], rows: list[dict[str, Any]]) -> None:
        for path in dict.fromkeys(path for row in rows for path in row):
            self._put(columns, path, [row.get(path) for row in rows])

    def _put(self, columns: dict[str, Column], name: str, column: Column) -> None:
        if name in columns:
            raise DataError(f"{self._url} has two columns named {name!r}: rename one")
        if len(columns) >= MAX_FIELDS:
            raise DataError(f"{self._url} has more than the limit of {MAX_FIELDS:,} fields in a row")
        columns[name] = column

    @property
    def progress(self) -> float:
        return self._rows / max(1, int(self._file.metadata.num_rows))

    def position(self) -> dict[str, Any]:
        return {"rows": self._rows, "digest": self._digest}

    def close(self) -> None:
        self._file.close(force=True)


def _json_fields(name: str, text: str | None) -> dict[str, Any]:
    with suppress(UnreadableError):
        return flat_record({name: parse_json(text.encode())}) if text else {}
    return {name: text}


def _within_python_times(column: Column) -> Column:
    """To the microsecond, and missing beyond the year 9999, where databases keep their "infinity"."""
    kind = column.type
    if getattr(kind, "tz", None):
        try:
            pa.lib.string_to_tzinfo(kind.tz)
        except (pa.ArrowException, LookupError):  # a zone that is not known here; the moments are in UTC all the same
            column = column.cast(kind := pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_date(kind):
        counts, per_day = column.cast(pa.date32(), safe=False).cast(pa.int32()), 1
    elif kind.unit == "ns":
        return column.cast(pa.timestamp("us", kind.tz), safe=False)
    else:
        counts, per_day = column.cast(pa.int64()), DAY_SECONDS * PER_SECOND[kind.unit]
    days = as_numbers(counts) / per_day
    beyond = (days < _FIRST_DAY) | (days > _LAST_DAY)
    return column.take(pa.array(np.arange(len(column)), mask=beyond)) if beyond.any() else column
