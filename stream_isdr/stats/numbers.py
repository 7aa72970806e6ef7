"""Running statistics of numbers in bounded memory, with the same result however the values are batched."""

import math
import struct
import threading
from array import array
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from stream_isdr.bits.hashing import GOLDEN_RATIO
from stream_isdr.fields.values import Floats, as_numbers
from stream_isdr.stats.moments import Moments

# Values are folded in whenever a block is full, never at the end of a batch, so that batching cannot change rounding.
_BLOCK = 4096
_SKETCH_STRIDE = 8
INBOX = 1024
# Reading a statistic folds in the values that wait, which a second thread must not do at the same time.
_FOLDING = threading.RLock()


class _Summary(NamedTuple):
    moments: Moments = Moments()
    missing: int = 0
    beyond: int = 0
    minimum: float = math.nan
    maximum: float = math.nan


class NumberStats:
    """Statistics of finite numbers; anything else counts as `missing`. Without values, the rest are NaN.

    >>> stats = NumberStats()
    >>> stats.update_many(np.array([1, 2, math.nan, math.inf, 3]))
    >>> stats.count, stats.missing, stats.mean, stats.variance, stats.quantile(0.5)
    (3, 2, 2.0, 1.0, 2.0)
    """

    shared: "Sequence[SharedInbox]" = ()

    def __init__(self) -> None:
        self.bounds = (-math.inf, math.inf)  # what `beyond_range` is counted against
        self.inbox: list[Any] = []
        self._pending = array("d")
        self._folded = _Summary()
        # Level `k` holds sorted values of weight `_SKETCH_STRIDE * 2 ** k`; two at one level merge into the next.
        self._sketch: list[Floats | None] = []
        self._blocks = 0
        self._cached = (-1, self._folded)

    def update(self, number: float) -> None:
        self.inbox.append(number)
        if len(self.inbox) >= INBOX:
            self.settle()

    def update_many(self, numbers: Floats) -> None:
        with _FOLDING:
            self.settle()
            self._add(as_numbers(numbers))

    def settle(self) -> None:
        with _FOLDING:
            for shared in self.shared:
                shared.settle()
            self.add_unparsed(_taken(self.inbox))

    def add_unparsed(self, values: Sequence[Any]) -> None:
        try:
            numbers = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))  # the quickest way by far
        except (struct.error, OverflowError):
            numbers = as_numbers(values)
        self._add(numbers)

    def _add(self, numbers: Floats) -> None:
        while len(numbers):
            room = _BLOCK - len(self._pending)
            self._pending.frombytes(numbers[:room].tobytes())
            numbers = numbers[room:]
            if len(self._pending) == _BLOCK:
                self._fold(self._ordered())
                self._pending = array("d")

    @property
    def count(self) -> int:
        return self._summary().moments.n

    @property
    def missing(self) -> int:
        return self._summary().missing

    @property
    def beyond_range(self) -> int:
        """How many values lay outside the declared or calibrated range."""
        return self._summary().beyond

    @property
    def minimum(self) -> float:
        return self._summary().minimum

    @property
    def maximum(self) -> float:
        return self._summary().maximum

    @property
    def mean(self) -> float:
        moments = self._summary().moments
        return math.ldexp(moments.mean, moments.exponent) if moments.n else math.nan

    @property
    def variance(self) -> float:
        """The sample variance, with `count - 1` as its divisor."""
        return self._spread(power=2)

    @property
    def std(self) -> float:
        return self._spread(power=1)

    @property
    def skewness(self) -> float:
        """The third standardised moment, with no correction for bias."""
        n, _, _, squares, cubes = self._summary().moments
        return (math.sqrt(n) * cubes / squares**1.5 if squares else 0.0) if n else math.nan

    def quantile(self, q: float) -> float:
        """Exact for the first 4,095 values; later, a value whose rank is within about 0.5% of `q`."""
        if not 0 <= q <= 1:
            raise ValueError(f"q: expected 0 to 1, got {q}")
        recent = self._ascending()
        if q in (0, 1) or not self.count:
            return self.maximum if q else self.minimum
        levels = [(level, _SKETCH_STRIDE << k) for k, level in enumerate(self._sketch) if level is not None]
        if not levels:
            return float(np.quantile(recent / 2, q) * 2)  # halved, so that no gap overflows
        values = np.concatenate([recent, *(level for level, _ in levels)])
        weights = np.concatenate([np.ones(len(recent)), *(np.full(len(level), weight) for level, weight in levels)])
        return float(np.quantile(values, q, weights=weights, method="inverted_cdf"))

    def examples(self) -> Floats:
        """Some thousands of the values at most: the latest, and a sample of the rest."""
        return np.concatenate([self._ascending(), *(level for level in self._sketch if level is not None)])

    def _spread(self, power: int) -> float:
        n, exponent, _, squares, _ = self._summary().moments
        scaled = (squares / max(1, n - 1)) ** (power / 2) if n else math.nan
        with np.errstate(over="ignore"):
            return float(np.ldexp(scaled, power * exponent))

    def _ascending(self) -> Floats:
        with _FOLDING:
            self.settle()
            return self._ordered()

    def _ordered(self) -> Floats:
        numbers = np.array(self._pending)
        values: Floats = numbers[np.isfinite(numbers)]
        values.sort()
        return values

    def _including(self, ascending: Floats, given: int) -> _Summary:
        old = self._folded
        missing = old.missing + given - len(ascending)
        if not len(ascending):
            return old._replace(missing=missing)
        inside = ascending.searchsorted(self.bounds[1], "right") - ascending.searchsorted(self.bounds[0])
        return _Summary(
            old.moments.merge(Moments.of(ascending)),
            missing,
            old.beyond + len(ascending) - int(inside),
            float(np.fmin(old.minimum, ascending[0])),
            float(np.fmax(old.maximum, ascending[-1])),
        )

    def _summary(self) -> _Summary:
        with _FOLDING:
            self.settle()
            version = hash((self._blocks, len(self._pending), self.bounds))
            if self._cached[0] != version:
                self._cached = (version, self._including(self._ordered(), len(self._pending)))
            return self._cached[1]

    def _fold(self, ascending: Floats) -> None:
        self._folded = self._including(ascending, _BLOCK)
        self._blocks += 1
        # The values kept vary from block to block, so that errors cancel and rare values still get their turn.
        turn = self._blocks * int(GOLDEN_RATIO) % 2**64 >> 16
        carried = ascending[(turn >> 45) :: _SKETCH_STRIDE].copy()
        for k, level in enumerate(self._sketch):
            if level is None:
                self._sketch[k] = carried
                return
            carried = np.sort(np.concatenate([level, carried]))[(turn >> k & 1) :: 2].copy()
            self._sketch[k] = None
        self._sketch.append(carried)

    def state(self) -> dict[str, Any]:
        with _FOLDING:
            self.settle()
            folded = self._folded._asdict() | {"moments": self._folded.moments._asdict()}
            pending = np.nan_to_num(np.array(self._pending), nan=math.inf, posinf=math.inf, neginf=math.inf)
            return {**folded, "pending": pending, "sketch": deepcopy(self._sketch), "blocks": self._blocks}

    def restore(self, state: dict[str, Any]) -> None:
        self.settle()
        self._folded = _Summary(Moments(**state["moments"]), *(state[name] for name in _Summary._fields[1:]))
        self._pending = array("d", state["pending"].tobytes())
        self._sketch, self._blocks = deepcopy(list(state["sketch"])), state["blocks"]
        self._cached = (-1, self._folded)


class SharedInbox:
    """Rows that wait to be counted by the statistics of several columns, so that one append serves them all.

    Whoever appends to `rows` calls `settle` after `INBOX` of them. Reading one of the statistics does so too.
    """

    def __init__(self, columns: Mapping[int, NumberStats]) -> None:
        self.rows: list[Sequence[Any]] = []
        self._columns = columns
        for stats in columns.values():
            stats.settle()
            stats.shared = [*stats.shared, self]

    def settle(self) -> None:
        with _FOLDING:
            if columns := list(zip(*_taken(self.rows), strict=True)):
                for column, stats in self._columns.items():
                    stats.add_unparsed(columns[column])

    def close(self) -> None:
        self.settle()
        for stats in self._columns.values():
            stats.shared = [shared for shared in stats.shared if shared is not self]


def _taken(inbox: list[Any]) -> list[Any]:
    waiting = inbox[:]
    del inbox[: len(waiting)]  # and not what another thread has appended since
    return waiting
