"""A record's fields side by side: their places among the bits, and the calls that go to each in turn."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any

import numpy as np

from stream_isdr.bits.patterns import SDR, SDRBatch
from stream_isdr.encoders.base import Encoder
from stream_isdr.encoders.category import CategoryEncoder
from stream_isdr.encoders.composite import SideBySide
from stream_isdr.encoders.decoding import Match
from stream_isdr.encoders.scalar import ScalarEncoder
from stream_isdr.fields.frames import Columns, as_record, as_table
from stream_isdr.stats.numbers import INBOX, SharedInbox
from stream_isdr.table import Table

Values = Sequence[Any]  # one for each field; a tuple for a field with several inputs

_CHUNK_BITS = 1 << 20
_INT16 = np.dtype(np.int16)


class FieldLayout:
    """The part of `RecordEncoder` that takes its fields as given."""

    _inbox = SharedInbox({})

    def _lay_out(self, fields: dict[str, Encoder]) -> None:
        self.fields: dict[str, Any] = fields
        self._joiner = joiner = SideBySide(list(fields.values()))
        self.size, self.set_bits = joiner.size, joiner.set_bits
        self.spans = {name: range(*joiner.ends[number : number + 2]) for number, name in enumerate(fields)}
        reads = [field.reads(name) for name, field in fields.items()]
        self.inputs = list(dict.fromkeys(chain.from_iterable(reads)))
        self.reads_history = any(field.reads_history for field in fields.values())
        # Names that need neither flattening nor reporting. One that inputs are nested in is never among them.
        self.parents = parents_of(self.inputs)
        self._familiar = set(self.inputs) - self.parents
        self._values = _value_reader(reads, self.inputs)
        readers = [(field, paths[0], paths[1:] and paths) for field, paths in zip(fields.values(), reads, strict=True)]
        # One attribute, so that a thread which encodes while the warm-up ends sees the old layout or the new.
        self._plan = self._familiar, [(field.encode, path, paths) for field, path, paths in readers], joiner
        # Updating a number that is ready only adds it to its statistics, which can wait for a batch.
        quick = {n: field.stats for n, field in enumerate(fields.values()) if _only_counts(field)}
        self._inbox.close()
        self._inbox = SharedInbox(quick)
        self._waiting = self._inbox.rows
        self._updaters = [
            (n, field.update, _counts_of(field)) for n, field in enumerate(fields.values()) if n not in quick
        ]

    def _update_fields(self, values: Values) -> None:
        for n, update, counts in self._updaters:
            value = values[n]
            if type(value) is str and value in counts:
                counts[value] += 1
            else:
                update(value)
        self._waiting.append(values)
        if len(self._waiting) >= INBOX:
            self._inbox.settle()

    @property
    def stats(self) -> dict[str, Any]:
        return {name: field.stats for name, field in self.fields.items()}

    @property
    def parts(self) -> list[tuple[int, int, int]]:
        """The first bit, size and set bits of each stretch of the code that has lanes of its own."""
        starts = accumulate((size for size, _ in self._joiner.parts), initial=0)
        return [(start, *part) for start, part in zip(starts, self._joiner.parts, strict=False)]

    def field_of(self, bit: int) -> str:
        if not 0 <= bit < self.size:
            raise IndexError(f"bit {bit} is outside a record of {self.size} bits")
        return list(self.spans)[bisect_right(self._joiner.ends, bit) - 1]

    def encode(self, record: Any) -> SDR:
        """The record's code; empty until the fields are known. Changes no state."""
        familiar, encoders, joiner = self._plan
        if not (type(record) is dict and familiar.issuperset(record)):
            record = as_record(record, self.inputs)
        get = record.get
        # Joining cached bytes is twice as fast. It fails only for very wide records and uncached codes.
        raw = b"".join([encode(tuple(map(get, paths)) if paths else get(path)).raw for encode, path, paths in encoders])
        if len(raw) == joiner.raw_length:
            return SDR(np.frombuffer(raw, _INT16) + joiner.starts, joiner.size)
        return joiner.join([encode(tuple(map(get, paths)) if paths else get(path)) for encode, path, paths in encoders])

    def encode_many(self, records: Any) -> SDRBatch:
        """Takes a data frame, a dict of columns, a 2-D array or a sequence of records."""
        return self._side_by_side(as_table(records, self.inputs), "encode_many")

    def _side_by_side(self, table: Table, method: str) -> SDRBatch:
        _, encoders, joiner = self._plan
        codes = np.empty((len(table), joiner.set_bits), joiner.dtype)
        fields = zip(joiner.encoders, encoders, strict=True)
        columns = [(getattr(field, method), _columns(table, paths or [path])) for field, (_, path, paths) in fields]
        step = max(4096, _CHUNK_BITS // max(1, joiner.set_bits))  # so that the fields' codes are joined while in cache
        for start in range(0, len(table) if columns else 0, step):
            rows = slice(start, start + step)
            joiner.join_many([encode(column[rows]).indices for encode, column in columns], codes[rows])
        return SDRBatch(codes, joiner.size)

    @staticmethod
    def input_of(table: Table, name: str, field: Encoder) -> Any:
        return _columns(table, field.reads(name))

    def numbers(self, record: Any) -> dict[str, float]:
        """Each field's classic number, unless it is missing. A field with none gives its set bits, as `name.bit`."""
        return self._numbers(self._values(record))

    def _numbers(self, values: Values) -> dict[str, float]:
        numbers = {}
        for (name, field), value in zip(self.fields.items(), values, strict=True):
            if not field.has_number:
                numbers.update({f"{name}.{bit}": 1.0 for bit in field.encode(value).indices.tolist()})
            elif (number := field.number(value)) is not None:
                numbers[name] = float(number)
        return numbers

    def decode(self, pattern: SDR | Iterable[int]) -> dict[str, Any]:
        """Each field's value, also from noisy or partial bits; `None` where it is missing or nothing matches."""
        return {name: match.value for name, match in self.match(pattern).items()}

    def decode_many(self, patterns: Iterable[SDR | Iterable[int]]) -> list[dict[str, Any]]:
        rows = map(self.matcher(), patterns)
        return [{name: match.value for name, match in zip(self.fields, row, strict=True)} for row in rows]

    def match(self, pattern: SDR | Iterable[int]) -> dict[str, Match]:
        """`decode`, with each field's confidence and whether it is ambiguous."""
        return dict(zip(self.fields, self._joiner.matches(SDR.from_indices(pattern, self.size).indices), strict=True))

    def matcher(self) -> Callable[[SDR | Iterable[int]], list[Match]]:
        """A quick `match` for a stream, giving the fields in order. It remembers, so discard it after an update."""
        matches = [
            lru_cache(maxsize=4096)(_relative(self.fields[name], self.spans[name].start)) for name in self.fields
        ]

        def match(pattern: SDR | Iterable[int]) -> list[Match]:
            bits = SDR.from_indices(pattern, self.size).indices
            cuts, listed = bits.searchsorted(self._joiner.ends).tolist(), tuple(bits.tolist())
            return [each(listed[first:end]) for each, first, end in zip(matches, cuts, cuts[1:], strict=False)]

        return match


def _only_counts(field: Encoder) -> bool:
    return type(field) is ScalarEncoder and field.takes_any_number


def _counts_of(field: Encoder) -> dict[str, int]:
    """The names whose update is only to count them, which costs less than a call."""
    return field.stats.counts if type(field) is CategoryEncoder else {}


def _value_reader(reads: list[list[str]], inputs: list[str]) -> Callable[[Any], Values]:
    """A function from a record in any form to its fields' values. They are a tuple only if a dict had them all."""
    fields, nested = [(paths[0], paths[1:] and paths) for paths in reads], bool(parents_of(inputs))
    names = frozenset(inputs)

    def one_by_one(record: Any) -> Values:
        if type(record) is not dict or not ((names.issuperset(record) and not nested) or record.keys() >= names):
            record = as_record(record, inputs)
        get = record.get
        return [tuple(map(get, paths)) if paths else get(path) for path, paths in fields]

    if nested or len(reads) < 2 or set(map(len, reads)) != {1}:
        return one_by_one
    pick = itemgetter(*chain(*reads))

    def at_once(record: Any) -> Values:
        try:
            return pick(record) if type(record) is dict else one_by_one(record)
        except KeyError:
            return one_by_one(record)

    return at_once


def _columns(table: Table, paths: list[str]) -> Any:
    return table[paths[0]] if len(paths) == 1 else Columns([table[path] for path in paths])


def parents_of(paths: Iterable[str]) -> set[str]:
    """The objects that dotted paths lead through.

    >>> sorted(parents_of(["a.b.c", "d"]))
    ['a', 'a.b']
    """
    return {path[:end] for path in paths for end, letter in enumerate(path) if letter == "."}


def _relative(field: Encoder, start: int) -> Callable[[tuple[int, ...]], Match]:
    return lambda bits: field.match([bit - start for bit in bits])
