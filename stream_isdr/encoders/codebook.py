"""Bounded caches of codes. Each is replaced in one step and never locked, so any number of threads may read them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_isdr.bits.lanes import Lanes
from stream_isdr.bits.patterns import SDR, Indices

Buckets = NDArray[np.int64]

_MAX_PATTERNS = 4096
_MAX_TABLE_BITS = 1 << 20
_SMALL_TABLE = 4096  # rows that are worth computing for a batch of any length
_PAGE = 128  # buckets that are computed together for a drifting value, and the margin of a table
_PROBES = 64


class Codebook:
    """Codes by bucket: patterns for single calls, and for batches a table of the stretch in which most values fall."""

    def __init__(
        self, lanes: Lanes, compute: Callable[[Buckets], Indices], compute_one: Callable[[int], Indices] | None = None
    ) -> None:
        self._size, self._compute = lanes.width, compute
        self._compute_one = compute_one or (lambda bucket: compute(np.array([bucket]))[0])
        self._max_rows = _MAX_TABLE_BITS // lanes.set_bits
        self._patterns: dict[int, SDR] = {}
        # Each is the first bucket, and a row for that and those after it.
        self._table = self._page = (0, np.empty((0, lanes.set_bits), lanes.dtype))
        self._last_page = 0

    def one(self, bucket: int) -> SDR:
        pattern = self._patterns.get(bucket)
        if pattern is None:
            remember(self._patterns, bucket, pattern := self.fresh(bucket))
        return pattern

    def fresh(self, bucket: int) -> SDR:
        """`one`, for a caller that keeps the pattern itself."""
        start = bucket & -_PAGE
        if start != self._last_page:
            self._last_page = start
            return SDR.shared(self._compute_one(bucket), self._size)
        first, rows = self._page
        if first != start or not len(rows):
            self._page = first, rows = start, self._compute(np.arange(start, start + _PAGE))
        return SDR.shared(rows[bucket - start], self._size)

    def many(self, buckets: Buckets, out: Indices) -> None:
        first, table = self._table
        rows = (buckets - first if first else buckets).view(np.uint64)  # so that one comparison checks both ends
        if rows.max() < len(table):
            table.take(rows.view(np.intp), axis=0, out=out, mode="clip")
            return
        missed = rows >= len(table)
        if wanted := self._stretch_for(buckets, first, len(table), int(np.count_nonzero(missed))):
            self._table = first, table = wanted.start, self._compute(np.arange(wanted.start, wanted.stop))
            rows = (buckets - first).view(np.uint64)
            missed = rows >= len(table)
        if 2 * np.count_nonzero(missed) > len(buckets):
            out[:] = self._compute(buckets)
            return
        table.take(rows.view(np.intp), axis=0, out=out, mode="clip")
        if len(outside := np.flatnonzero(missed)):
            out[outside] = self._compute(buckets[outside])

    def _stretch_for(self, buckets: Buckets, first: int, length: int, missed: int) -> range | None:
        """A better stretch for the table, if one costs little beside the batch."""
        low, high = int(buckets.min()), int(buckets.max())
        choices = [(min(low, first), max(high, first + length))] if length else []
        if 8 * missed > len(buckets):
            probes = np.sort(buckets[:: 1 + len(buckets) // _PROBES]).tolist()
            choices += [(low, high), (probes[len(probes) // 16], probes[-1 - len(probes) // 16])]  # without outliers
        affordable = min(max(_SMALL_TABLE, len(buckets) // 2), self._max_rows)
        return next((range(low - _PAGE, high + _PAGE) for low, high in choices if high - low < affordable), None)


def remember(cache: dict[Any, Any], key: Any, value: Any) -> None:
    """Add to a cache that starts afresh whenever it is full."""
    if len(cache) >= _MAX_PATTERNS:
        cache.clear()
    cache[key] = value
