"""From records, or from their bits, to the rows that a model takes. Fields that appear late get columns too."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from stream_isdr.bits.patterns import Indices
from stream_isdr.compiling import Array
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.fields.frames import as_record
from stream_isdr.fields.kinds import Kind, guess
from stream_isdr.fields.values import as_category, as_number, name_matches
from stream_isdr.learners.columns import CodeColumns, LateColumn, columns_for
from stream_isdr.learners.kernels.view import COLUMN, MISSING, TRIPLES
from stream_isdr.table import Record, Table

MOST_LATE_FIELDS = 64  # each costs time and memory for ever
LATE_FIELD_VALUES = 20  # that a new field must show, which also tell what kind it is

_MOST_CANDIDATES = 1000  # names that have not shown so many yet
_LONGEST_TEXT = 200  # of such a name, and of what is kept of its values


class RowReader:
    """Columns keep their order for ever, so a row from before a field was added only has to be padded.

    With `left_out`, any field whose name fits none of those patterns is taken up once it has shown enough values.
    """

    def __init__(self, encoder: RecordEncoder, left_out: Iterable[str] | None, state: dict[str, Any] | None) -> None:
        state = state or {"fields": [], "candidates": {}, "mixed_by_bits": False}
        self.encoder, self._left_out = encoder, None if left_out is None else list(left_out)
        self._mixed_by_bits: bool = state["mixed_by_bits"]  # as a model from release 0.1.0 learned them
        self._candidates: dict[str, list[str]] = {name: list(cells) for name, cells in state["candidates"].items()}
        self._fields: list[dict[str, Any]] = list(state["fields"])
        self.notices: list[str] = []
        known = {field["name"] for field in self._fields if "late" not in field}
        generation = self._next_generation()
        self._fields += [{"name": name, "generation": generation} for name in encoder.fields if name not in known]
        self._lay_out()

    def use(self, encoder: RecordEncoder) -> None:
        """Go on with another encoder of the same settings."""
        self.encoder = encoder
        self._lay_out()

    def _next_generation(self) -> int:
        return 1 + max((field["generation"] for field in self._fields), default=-1)

    def _lay_out(self) -> None:
        encoder, tables, self.names = self.encoder, [np.zeros(0, COLUMN)], list[str]()  # the field of each column
        self._readers: list[tuple[str, CodeColumns | LateColumn]] = []
        for field in self._fields:
            name = field["name"]
            reader: CodeColumns | LateColumn
            if "late" in field:
                reader = LateColumn(field["late"])
            else:
                reader = columns_for(encoder.fields[name], encoder.spans[name].start, self._mixed_by_bits)
            reader.columns["generation"] = field["generation"]
            self._readers.append((name, reader))
            tables.append(reader.columns)
            self.names += [name] * len(reader.columns)
        self.columns = np.concatenate(tables)
        self.sources = [reader for _, reader in self._readers for _ in reader.columns]  # of each column
        widths = TRIPLES + self.columns["triples"]
        self.columns["start"], self.width = widths.cumsum() - widths, int(widths.sum())
        late = [field["name"] for field in self._fields if "late" in field]
        self.inputs = list(dict.fromkeys([*encoder.inputs, *late]))
        self._flat, self._familiar = set(self.inputs) - encoder.parents, {*self.inputs, *encoder.parents}
        if len(late) >= MOST_LATE_FIELDS:
            self._left_out = None
        paths = [each.field.reads(name) if isinstance(each, CodeColumns) else [name] for name, each in self._readers]
        self._singles = [
            (reader.one, own[0], own[1:] and own) for (_, reader), own in zip(self._readers, paths, strict=True)
        ]

    def one(self, record: Any) -> Array:
        """A single row. Changes nothing."""
        if not (type(record) is dict and self._flat.issuperset(record)):
            record = as_record(record, self.encoder.inputs)
        cells, get = [], record.get
        for read, path, paths in self._singles:
            cells += read(tuple(map(get, paths)) if paths else get(path))
        return np.array([cells])

    def many(self, table: Table, feeds: bool) -> Array:
        """If it `feeds` the encoder, fields that read history see each record after the one before."""
        rows, start, encoder = np.empty((len(table), self.width)), 0, self.encoder
        bits = encoder.feed_many(table).indices if feeds and encoder.reads_history else None
        for name, reader in self._readers if len(table) else ():
            if isinstance(reader, LateColumn):
                cells = reader.many(table[name])
            elif bits is not None and reader.field.reads_history:
                cells = reader.from_bits(self._own_bits(bits, name))
            else:
                cells = reader.many(encoder.input_of(table, name, reader.field))
            rows[:, start : start + cells.shape[1]] = cells
            start += cells.shape[1]
        if feeds and bits is None:
            encoder.update_many(table)
        return rows

    def from_bits(self, bits: Indices) -> Array:
        blocks = [np.zeros((len(bits), 0))]
        for name, reader in self._readers:
            if isinstance(reader, LateColumn):
                blocks.append(np.full((len(bits), TRIPLES), MISSING))
            else:
                blocks.append(reader.from_bits(self._own_bits(bits, name)))
        return np.concatenate(blocks, axis=1)

    def _own_bits(self, bits: Indices, name: str) -> Indices:
        fields = self.encoder.fields
        first = sum(fields[other].set_bits for other in list(fields)[: list(fields).index(name)])
        own = bits[:, first : first + fields[name].set_bits].astype(np.int64)
        return own - self.encoder.spans[name].start

    def padded_bits(self, bits: Indices) -> Indices:
        """Codes from before fields were appended, with those fields missing."""
        missing = self.encoder.encode({}).indices[bits.shape[1] :]
        return np.hstack([bits, np.tile(missing, (len(bits), 1))])

    def padded(self, row: Array) -> Array:
        return np.concatenate([row, np.full(self.width - len(row), MISSING)])

    def stretches(self, table: Table) -> Iterator[tuple[slice, Table]]:
        """The records to learn, cut after each one that brings a new column. Use each before taking the next."""
        start = 0
        if self._has_strangers(table.names):
            for row, record in enumerate(table.records()):
                if ready := self._count(record):
                    yield slice(start, row + 1), table.take(np.arange(start, row + 1))
                    self._take_up(ready)
                    start = row + 1
        if start < len(table):
            yield slice(start, len(table)), table.take(np.arange(start, len(table))) if start else table

    def observe(self, record: Any) -> None:
        """What `stretches` does after a single record that was learned."""
        if self._left_out is not None and not (type(record) is dict and self._flat.issuperset(record)):
            self._take_up(self._count(as_record(record, self.encoder.inputs)))

    def _has_strangers(self, names: Iterable[str]) -> bool:
        return any(map(self._is_stranger, names))

    def _is_stranger(self, name: str) -> bool:
        if self._left_out is None or name in self._familiar or len(name) > _LONGEST_TEXT:
            return False
        ignored = name_matches(name, self._left_out)
        if ignored and len(self._familiar) < len(self.inputs) + _MOST_CANDIDATES:
            self._familiar.add(name)
        return not ignored

    def _count(self, record: Record) -> list[str]:
        """Returns the names that have now shown enough values."""
        ready = []
        for name in sorted(filter(self._is_stranger, record)):
            if (text := as_category(record[name])) is not None:
                if name not in self._candidates and len(self._candidates) == _MOST_CANDIDATES:
                    del self._candidates[next(iter(self._candidates))]  # unseen for longest, such as one made of an id
                cells = self._candidates[name] = self._candidates.pop(name, [])
                if len(cells) < LATE_FIELD_VALUES:
                    cells.append(text[:_LONGEST_TEXT])
                    ready += [name] * (len(cells) == LATE_FIELD_VALUES)
        return ready

    def _take_up(self, names: list[str]) -> None:
        for name in names:
            cells = self._candidates[name]
            kind = guess(name, cells).kind
            if kind in (Kind.NUMBER, Kind.CATEGORY) and self._left_out is not None:  # not ids, row numbers or times
                numbers = list(map(as_number, self._candidates.pop(name))) if kind is Kind.NUMBER else None
                self._fields.append({"name": name, "generation": self._next_generation(), "late": numbers})
                self._candidates.pop(name, None)
                self._lay_out()
                self.notices.append(f"took up the new field {name!r}")

    def state(self) -> dict[str, Any]:
        candidates = {name: list(cells) for name, cells in self._candidates.items()}
        return {"fields": list(self._fields), "candidates": candidates, "mixed_by_bits": self._mixed_by_bits}
