"""Numbers to bits."""

import math
from functools import partial
from math import floor
from typing import Any, Unpack

import numpy as np

from stream_isdr.encoders.base import Common, Encoder
from stream_isdr.encoders.buckets import ClippedBuckets, EqualBuckets, WideningBuckets, robust_range
from stream_isdr.encoders.codebook import Codebook, remember
from stream_isdr.errors import ConfigError
from stream_isdr.sdr import SDR, Indices
from stream_isdr.stats import NumberStats
from stream_isdr.table import Column
from stream_isdr.values import Floats, as_number, as_numbers

_CHUNK = 1 << 15  # values: the temporary arrays then stay in the processor's cache
_WINDOWS_PER_DOUBLING = 8  # far from a calibrated range, values stop sharing bits when about 9% apart


class ScalarEncoder(Encoder):
    """Encodes any finite number, so that close numbers share bits and no code ever changes.

    With `minimum` and `maximum`, the code is a run of bits that slides across the range; beyond it, new buckets take
    existing bits at random, unless `clip` is set. With `resolution`, all buckets do. With neither, the range comes from
    the first `warm_up` values, and buckets far outside it widen with distance.

    >>> encoder = ScalarEncoder(minimum=0, maximum=100, set_bits=4, size=104)
    >>> encoder.encode(50), encoder.encode(101).overlap(encoder.encode(100))
    (SDR([50, 51, 52, 53], size=104), 3)
    """

    type = "scalar"

    def __init__(
        self,
        minimum: float | None = None,
        maximum: float | None = None,
        *,
        resolution: float | None = None,
        clip: bool = False,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.minimum, self.maximum, self.resolution, self.clip = minimum, maximum, resolution, clip
        self.stats = NumberStats()
        self._sentinels = frozenset(filter(math.isfinite, map(as_number, common.get("missing", ()))))
        self._last = self.lanes.size - self.set_bits  # the bucket of the maximum
        self._codebook = Codebook(self.lanes, partial(self.lanes.slide, anchored=resolution is None))
        self._nearby: dict[int, SDR] = {}  # by bucket, where buckets are equal
        self._origin = self._per_unit = math.nan
        self._check()
        if resolution is not None:
            self._use(EqualBuckets(0.0, 1 / float(resolution)))
        elif minimum is not None and maximum is not None:
            self._set_range(float(minimum), float(maximum), widening=False)
        if not clip:
            self._warn_of_collisions()
        self._begin(calibrates=resolution is None and minimum is None)

    def _check(self) -> None:
        if (self.minimum is None) != (self.maximum is None):
            raise ConfigError("minimum: give both minimum and maximum, or neither")
        if self.minimum is not None and self.maximum is not None:
            if not 1e-300 < float(self.maximum) - float(self.minimum) < math.inf:
                raise ConfigError(
                    f"maximum: expected a finite number above minimum ({self.minimum}), got {self.maximum}"
                )
            if self.resolution is not None:
                raise ConfigError("resolution: give either a resolution or a minimum and maximum, not both")
        if self.resolution is not None and not 1e-300 <= self.resolution < math.inf:
            raise ConfigError(f"resolution: expected a finite number above 0, got {self.resolution}")
        if self.resolution is not None and self.clip:
            raise ConfigError("clip: there is no range to clip to; give minimum and maximum instead of resolution")
        if self.lanes.size < 3 * self.set_bits and not self.clip:
            raise ConfigError(
                f"sparsity: extending a range needs at most 1/3, got {self.set_bits} of {self.lanes.size} bits; "
                "use a sparser code, or set clip = true"
            )

    def _calibrate(self, cells: Floats) -> dict[str, Any]:
        return dict(zip(("minimum", "maximum"), robust_range(cells), strict=True))

    def _freeze(self, calibration: dict[str, Any]) -> None:
        self._set_range(calibration["minimum"], calibration["maximum"], widening=True)

    def _set_range(self, minimum: float, maximum: float, widening: bool) -> None:
        per_unit = self._last / (maximum - minimum)
        self.minimum, self.maximum, self.resolution = minimum, maximum, 1 / per_unit
        self.stats.bounds = (minimum, maximum)
        if self.clip:
            self._use(ClippedBuckets(minimum, per_unit, self._last))
        elif widening:
            self._use(WideningBuckets(minimum, per_unit, self._last, _WINDOWS_PER_DOUBLING * self.set_bits))
        else:
            self._use(EqualBuckets(minimum, per_unit))

    def _use(self, buckets: EqualBuckets) -> None:
        self.buckets, self._origin, self._per_unit = buckets, buckets.origin, buckets.per_unit
        self._sentinel_buckets = {buckets.of(sentinel) for sentinel in self._sentinels}
        self._nearby.clear()

    @property
    def buckets_added(self) -> int:
        """How many buckets beyond the range the values so far span; without a range, how many they span at all."""
        if not (self.ready and self.stats.count):
            return 0
        low, high = self.buckets.of(self.stats.minimum), self.buckets.of(self.stats.maximum)
        return high - low + 1 if self.minimum is None else max(0, -low) + max(0, high - self._last)

    def encode(self, value: Any) -> SDR:
        if type(value) is not float:
            value = as_number(value)
        try:
            # `EqualBuckets.of`, spelled out because one more call would double the cost.
            pattern = self._nearby.get(floor((value - self._origin) * self._per_unit + 0.5))
        except (ValueError, OverflowError):
            pattern = None
        return self._encode_new(value) if pattern is None else pattern

    def _encode_new(self, number: float) -> SDR:
        if not (self.ready and math.isfinite(number)) or number in self._sentinels:
            return self.lanes.missing
        buckets = self.buckets
        bucket = buckets.of(number)
        pattern = self._codebook.one(bucket)
        if buckets.plain_from < bucket < buckets.plain_to and bucket not in self._sentinel_buckets:
            remember(self._nearby, bucket, pattern)
        return pattern

    def update(self, value: Any) -> None:
        if type(value) is float and self.ready and not self._sentinels:
            self.stats.update(value)
        else:
            super().update(value)

    def _observe(self, value: Any) -> None:
        number = as_number(value)
        self.stats.update(math.nan if number in self._sentinels else number)

    def _read(self, column: Column) -> Floats:
        numbers = as_numbers(column)
        return np.where(np.isin(numbers, list(self._sentinels)), math.nan, numbers) if self._sentinels else numbers

    def _observe_many(self, cells: Floats) -> None:
        self.stats.update_many(cells)

    def _codes(self, cells: Floats) -> Indices:
        if not self.ready:
            return np.tile(self.lanes.missing.indices, (len(cells), 1))
        codes = np.empty((len(cells), self.set_bits), self.lanes.dtype)
        for start in range(0, len(cells), _CHUNK):
            part = codes[start : start + _CHUNK]
            buckets, missing = self.buckets.of_many(cells[start : start + _CHUNK])
            self._codebook.many(buckets, part)
            if missing is not None:
                part[missing] = self.lanes.missing.indices
        return codes
