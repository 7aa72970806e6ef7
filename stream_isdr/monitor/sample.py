"""A sample of recent records, as codes and as numbers."""

import numpy as np

from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.scalar import ScalarEncoder
from stream_isdr.table import Table
from stream_isdr.values import as_numbers

ROWS = 512

_RECENT_SECONDS, _LASTING_SECONDS = 60, 86400
_MOST_OWED = 16


class Sample:
    """Rings of evenly spaced records, with a column of `given`, `recent` and `lasting` for each field.

    `recent` covers about a minute. `lasting` covers the latest part of the run, up to a day, so that a quiet spell such
    as a night does not pass for a change. Both hold NaN for what is not a usable number.
    """

    def __init__(self, encoder: RecordEncoder) -> None:
        fields = encoder.fields.items()
        self.inputs = {
            column: field.reads(name)[0] for column, (name, field) in enumerate(fields) if type(field) is ScalarEncoder
        }
        self.codes = np.zeros((ROWS, encoder.set_bits), np.int32)
        self.first_columns = np.cumsum([0, *(field.set_bits for _, field in fields)])
        self.given = np.zeros((ROWS, len(fields)), bool)
        self.recent, self.lasting = np.full((2, ROWS, len(fields)), np.nan)
        self._missing = encoder.encode({}).indices
        self._random = np.random.default_rng(0)
        self._records = self._taken = self._kept = 0
        self._owed = self._seconds = 0.0

    def wanted(self, records: int, run_seconds: float) -> int:
        """Note a batch, and say how many of its records to `take`."""
        self._records, self._seconds = self._records + records, run_seconds
        self._owed = min(self._owed, _MOST_OWED) + records * self._share(self._records, _RECENT_SECONDS)
        return min(int(self._owed), records, ROWS)

    def take(self, table: Table, count: int, encoder: RecordEncoder) -> None:
        if count < len(table):  # at random within each stretch, since a fixed step could meet one sensor every time
            table = table.take(((np.arange(count) + self._random.random(count)) * (len(table) / count)).astype(int))
        codes = encoder.encode_many(table).indices
        given = np.logical_or.reduceat(codes != self._missing, self.first_columns[:-1], axis=1)
        numbers = np.full(given.shape, np.nan)
        for column, path in self.inputs.items():
            numbers[:, column] = as_numbers(table[path])
        numbers[~given] = np.nan
        places = (self._taken + np.arange(count)) % ROWS
        self.codes[places], self.given[places], self.recent[places] = codes, given, numbers
        kept = numbers[self._random.random(count) < self._share(self._taken, _LASTING_SECONDS)]
        self.lasting[(self._kept + np.arange(len(kept))) % ROWS] = kept
        self._taken, self._kept, self._owed = self._taken + count, self._kept + len(kept), self._owed - count

    def _share(self, rows_so_far: int, seconds: float) -> float:
        """The share of rows that fills a ring in `seconds`, or in a quarter of a younger run."""
        return ROWS / max(ROWS, rows_so_far * min(1 / 4, seconds / max(1, self._seconds)))
