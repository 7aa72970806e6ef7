"""How well each field's encoding fits its recent values."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from statistics import median_low

import numpy as np

from stream_isdr.encoders.base import Encoder
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.scalar import ScalarEncoder
from stream_isdr.lanes import Lanes
from stream_isdr.monitor.snapshot import FieldHealth, Spread
from stream_isdr.monitor.tally import Count
from stream_isdr.monitor.trends import Recent
from stream_isdr.table import Table
from stream_isdr.text import printable
from stream_isdr.values import Floats, as_numbers

SAMPLE = 512

_ENOUGH_RECORDS = 100
_LONGEST_HORIZON = 86400
_MOST_OWED = 16
_PROFILE_STRETCHES = 50


class Sample:
    """The codes and numbers of evenly spaced recent records.

    It thins out as the run ages, to cover about the latest fifth of it and at most a day. So a quiet spell, such as a
    night, does not pass for a lasting change.
    """

    def __init__(self, encoder: RecordEncoder) -> None:
        self.codes = np.zeros((SAMPLE, encoder.set_bits), np.int32)
        scalars = {name: field for name, field in encoder.fields.items() if type(field) is ScalarEncoder}
        self.inputs = {name: field.reads(name)[0] for name, field in scalars.items()}
        self.numbers = {name: np.zeros(SAMPLE) for name in scalars}
        self._taken = self._records = 0
        self._owed = 0.0

    def __len__(self) -> int:
        return min(self._taken, SAMPLE)

    def wanted(self, records: int, run_seconds: float) -> int:
        """Note a batch, and say how many of its records to `take`."""
        self._records += records
        covered = self._records * min(1 / 4, _LONGEST_HORIZON / max(1, run_seconds))
        self._owed = min(self._owed, _MOST_OWED) + records * min(1, SAMPLE / max(1, covered))
        return min(int(self._owed), records, SAMPLE)

    def take(self, table: Table, count: int, encoder: RecordEncoder) -> None:
        # One row at random from each stretch, since a fixed step could meet the same sensor every time.
        offsets = np.arange(count) + np.random.default_rng(self._taken).random(count)
        rows = table if count == len(table) else table.take((offsets * (len(table) / count)).astype(int))
        places = (self._taken + np.arange(count)) % SAMPLE
        self.codes[places] = encoder.encode_many(rows).indices
        for name, path in self.inputs.items():
            self.numbers[name][places] = as_numbers(rows[path])
        self._taken, self._owed = self._taken + count, self._owed - count


class FieldWatch:
    """Follows one field over all partitions."""

    def __init__(self, name: str, bits: range, columns: slice) -> None:
        self._name, self._bits, self._columns = name, bits, columns
        self._missing, self._beyond = Recent(), Recent()
        self._usual_missing: float | None = None

    def add(self, added: Counter[Count], seconds: float) -> None:
        given, missing, beyond = (added[count, self._name] for count in ("given", "missing", "beyond"))
        self._missing.add(missing, given + missing, seconds)
        self._beyond.add(beyond, given, seconds)
        if (share := self._missing.share) is not None and self._missing.whole >= _ENOUGH_RECORDS:
            self._usual_missing = share if self._usual_missing is None else min(share, self._usual_missing)

    def health(self, copies: Sequence[Encoder], sample: Sample, totals: Counter[Count]) -> FieldHealth:
        """`copies` are the field's encoders in each partition, which differ only in their statistics."""
        field, name = copies[0], self._name
        codes = sample.codes[: len(sample), self._columns] - self._bits.start
        given = (codes != field.encode(None).indices).any(axis=1)
        uses = np.bincount(codes[given].ravel(), minlength=field.size)
        profile = np.add.reduceat(uses, np.unique(np.arange(_PROFILE_STRETCHES) * field.size // _PROFILE_STRETCHES))
        bounds = getattr(field.stats, "bounds", (-np.inf, np.inf))
        ranged = bool(np.isfinite(bounds).all())
        numbers = sample.numbers[name][: len(sample)][given] if name in sample.numbers else np.empty(0)
        return FieldHealth(
            name=printable(name),
            type=field.type,
            input=printable(field.reads(name)[0]),
            size=field.size,
            set_bits=field.set_bits,
            false_match_odds=_false_match_odds(field),
            range=bounds if ranged else None,
            clips=getattr(field, "clip", False),
            missing=totals["missing", name],
            beyond=totals["beyond", name],
            buckets_added=max(copy.buckets_added for copy in copies) if hasattr(field, "buckets_added") else None,  # type: ignore[attr-defined]
            missing_share=self._missing.share,
            usual_missing_share=self._usual_missing,
            beyond_share=self._beyond.share if ranged and self._beyond.whole >= _ENOUGH_RECORDS else None,
            bit_usage=np.count_nonzero(uses) / field.size if given.any() else None,
            bit_profile=tuple((profile / profile.max()).tolist()) if given.any() else (),
            spread=_spread(field, numbers) if isinstance(field, ScalarEncoder) and len(numbers) else None,
        )


def watches(encoder: RecordEncoder) -> dict[str, FieldWatch]:
    found, first = {}, 0
    for name, field in encoder.fields.items():
        found[name] = FieldWatch(name, encoder.spans[name], slice(first, first + field.set_bits))
        first += field.set_bits
    return found


def typical_size(encoder: RecordEncoder) -> int:
    return median_low(map(len, encoder.spans.values()))


def _spread(field: ScalarEncoder, numbers: Floats) -> Spread:
    ascending = np.sort(numbers)
    buckets = field.buckets.of_many(ascending)[0].astype(float)
    trim, middle = len(ascending) // 100, float(ascending[len(ascending) // 2])
    steps = np.diff(buckets)[ascending[1:] != ascending[:-1]]
    drift = None
    if field.minimum is not None and field.maximum is not None:
        drift = (middle - field.minimum) / (field.maximum - field.minimum) - 0.5
    return Spread(
        low=float(ascending[trim]),
        high=float(ascending[-1 - trim]),
        buckets=float(buckets[-1 - trim] - buckets[trim] + 1),
        different=len(steps) + 1,
        isolated_share=np.count_nonzero(steps >= field.set_bits) / max(1, len(steps)),
        drift=drift,
        settled=len(numbers) >= SAMPLE // 2,
    )


def _false_match_odds(field: Encoder) -> float | None:
    return None if getattr(field, "clip", False) else _odds(field.lanes.size, field.lanes.set_bits)


@cache
def _odds(size: int, set_bits: int) -> float:
    return Lanes(size, set_bits).false_match_odds()
