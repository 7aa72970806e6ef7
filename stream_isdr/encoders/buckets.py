"""From numbers to buckets. Only exactly rounded arithmetic is used, so that every machine finds the same bucket."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_isdr.fields.values import Floats

_WHOLE = 2.0**52  # from here on every float is a whole number
_LAST_EQUAL = 2.0**53
_EQUAL_SPANS = 2  # how far beyond a calibrated range its buckets stay equal, in lengths of that range
_LARGEST, _SMALLEST = 1e300, 1e-290  # keep a calibrated range's arithmetic clear of overflow and underflow


def robust_range(numbers: Floats) -> tuple[float, float]:
    """The range of the finite numbers, without wild outliers. It is never empty.

    >>> robust_range(np.array([*range(100), 1e9])), robust_range(np.array([20.0, 20.0]))
    ((0.0, 99.0), (17.5, 22.5))
    """
    values = np.sort(numbers[np.isfinite(numbers)]).clip(-_LARGEST, _LARGEST)
    count = len(values)
    # Trim a twentieth from each end, or a hundredth if only one value is left then, as with a rare flag.
    for trim in (max(count // 20, int(count >= 8)), max(count // 100, int(count >= 20))) if count else ():
        low, high = values[trim], values[-1 - trim]
        if high - low > _SMALLEST:
            kept = values[(values >= low - (high - low)) & (values <= high + (high - low))]
            return float(kept[0]) + 0.0, float(kept[-1]) + 0.0
    # A constant says little about scale, and zero says nothing: a tiny range leaves it all to the widening buckets.
    constant = float(values[count // 2]) if count else 0.0
    reach = max(abs(constant) / 8, _SMALLEST)
    return constant - reach, constant + reach


class EqualBuckets:
    """Bucket `b` is centred on `origin + b / per_unit`; a value halfway between two takes the upper one."""

    per_doubling = 0  # they do not widen

    def __init__(self, origin: float, per_unit: float) -> None:
        self.origin, self.per_unit = origin, per_unit
        # In this stretch, a value's bucket is simply `floor(place(value))`.
        self.plain_from, self.plain_to = -_WHOLE, _WHOLE

    def of(self, number: float) -> int:
        """The bucket of a finite number."""
        place = (number - self.origin) * self.per_unit + 0.5
        return math.floor(place) if self.plain_from <= place < self.plain_to else self._far_one(number)

    def of_many(self, numbers: Floats) -> tuple[NDArray[np.int64], NDArray[np.bool_] | None]:
        """Each number's bucket, and which numbers are not finite, if any is not."""
        with np.errstate(over="ignore", invalid="ignore"):
            places = numbers - self.origin
            places *= self.per_unit
            places += 0.5
            low, high = places.min(), places.max()
            buckets = (places if low >= 0 else np.floor(places)).astype(np.int64)
            if self.plain_from <= low and high < self.plain_to:
                return buckets, None
            missing = ~np.isfinite(numbers)
            far = ((places < self.plain_from) | (places >= self.plain_to)) & ~missing
            if far.all():  # as for a counter, once it has grown
                return self._far(numbers).astype(np.int64), None
            buckets[far] = self._far(numbers[far])
        buckets[missing] = buckets[missing.argmin()] if not missing.all() else 0  # any bucket that is needed anyway
        return buckets, missing

    def centre(self, buckets: Any) -> float:
        """The finite value in the middle of one bucket, or of two."""
        centres = np.nan_to_num(self.centres(np.atleast_1d(buckets)))
        return float(centres[0] / 2 + centres[-1] / 2)

    def centres(self, buckets: NDArray[np.int64]) -> Floats:
        """A value in the middle of each bucket."""
        with np.errstate(over="ignore"):
            by_pattern = (np.sign(buckets) * abs(buckets).view(np.float64) + self.origin / 2) * 2
            return np.where(abs(buckets) <= _LAST_EQUAL, self.origin + buckets / self.per_unit, by_pattern)

    def _far(self, numbers: Floats) -> NDArray[np.int64]:
        """Where floats lie further apart than buckets, each float is the next bucket."""
        places, offsets = (numbers - self.origin) * self.per_unit, numbers / 2 - self.origin / 2
        by_pattern = np.sign(offsets).astype(np.int64) * abs(offsets).view(np.int64)
        return np.where(abs(places) <= _LAST_EQUAL, places.astype(np.int64), by_pattern)

    def _far_one(self, number: float) -> int:
        with np.errstate(over="ignore", invalid="ignore"):
            return int(self._far(np.array([number]))[0])


class ClippedBuckets(EqualBuckets):
    """Equal buckets from 0 to `last`; values beyond take the nearer end."""

    def __init__(self, origin: float, per_unit: float, last: int) -> None:
        super().__init__(origin, per_unit)
        self.plain_from, self.plain_to, self._last = 0, last + 1, last

    def _far(self, numbers: Any) -> Any:
        return (numbers > self.origin) * self._last

    def _far_one(self, number: float) -> int:
        return int(self._far(number))


class WideningBuckets(EqualBuckets):
    """Equal buckets in and near the range 0 to `last`; beyond, `per_doubling` for each doubling of the distance."""

    def __init__(self, origin: float, per_unit: float, last: int, per_doubling: int) -> None:
        super().__init__(origin, per_unit)
        self.plain_from, self.plain_to = -_EQUAL_SPANS * last, (1 + _EQUAL_SPANS) * last + 1
        self.per_doubling = per_doubling
        self._half_reach = (self.plain_to - self.plain_from) / 2 / per_unit
        self._middle = origin + last / 2 / per_unit
        # Distances are quartered against overflow, and start at a power of two so that the width does not jump.
        self._start = per_doubling / per_unit / 4
        mantissa, self._first_exponent = math.frexp(self._start)
        self._divisor = 2 * mantissa

    def _far(self, numbers: Any, using: Any = np) -> Any:
        excess = abs(numbers / 4 - self._middle / 4) - self._half_reach / 4
        # `frexp` gives a piecewise-linear logarithm that, unlike `log`, is exact.
        mantissa, exponent = using.frexp((excess * (excess > 0) + self._start) / self._divisor)
        steps = using.floor((exponent - self._first_exponent + (2 * mantissa - 1)) * self.per_doubling)
        above = numbers > self._middle
        return above * (self.plain_to + steps) + (1 - above) * (self.plain_from - 1 - steps)

    def _far_one(self, number: float) -> int:
        return self._far(number, math)  # type: ignore[no-any-return]

    def centres(self, buckets: NDArray[np.int64]) -> Floats:
        steps = np.maximum(buckets - self.plain_to, self.plain_from - 1 - buckets)
        doublings, rest = np.divmod(steps.clip(0) + 0.5, self.per_doubling)
        with np.errstate(over="ignore"):
            grown = np.ldexp(
                self._divisor * (1 + rest / self.per_doubling), self._first_exponent - 1 + doublings.astype(int)
            )
            far = self._middle + np.sign(buckets) * ((grown - self._start) * 4 + self._half_reach)
        return np.where(steps < 0, super().centres(buckets), far)
