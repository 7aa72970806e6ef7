"""The stateless functions that turn buckets and hashes into bits. Changing their results changes users' codes."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_isdr.errors import ConfigError
from stream_isdr.sdr import SDR, Indices, index_type

Hashes = NDArray[np.uint64]

MAX_SIZE = 1 << 24
MAX_SET_BITS = 1024
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NEARBY_STEPS = np.arange(-1, 3)


def mix(numbers: NDArray[Any]) -> Hashes:
    """The SplitMix64 hash of 64-bit integers."""
    hashes: Hashes = numbers.view(np.uint64) + _GOLDEN
    hashes ^= hashes >> 30
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes ^= hashes >> 27
    hashes *= np.uint64(0x94D049BB133111EB)
    hashes ^= hashes >> 31
    return hashes


def size_for(set_bits: int, sparsity: float) -> int:
    """`ceil(set_bits / sparsity)` without float error.

    >>> size_for(6, 0.08), size_for(2, 0.16), size_for(4, 1 / 3)
    (75, 13, 12)
    """
    return math.ceil(set_bits / Fraction(sparsity).limit_denominator(10**12))


class Lanes:
    """`size` bits dealt into `set_bits` lanes: lane `l` owns the bits `l`, `l + set_bits`, `l + 2 * set_bits`, ...

    A value's code has one bit in each lane. The missing code breaks that rule, so no value can have it.
    """

    def __init__(self, size: int, set_bits: int, seed: int = 0) -> None:
        if not 1 <= set_bits <= MAX_SET_BITS:
            raise ConfigError(f"set_bits: expected 1 to {MAX_SET_BITS:,}, got {set_bits}")
        if not set_bits < size <= MAX_SIZE:
            raise ConfigError(f"size: expected more than set_bits ({set_bits}) and at most {MAX_SIZE:,}, got {size}")
        self.size, self.set_bits = size, set_bits
        self.width = size + (set_bits == 1)  # one bit cannot break the rule, so it gets a column of its own
        self.dtype = index_type(self.width)
        self._lanes = np.arange(set_bits)
        self.depths = (size - self._lanes + set_bits - 1) // set_bits  # how many bits each lane owns
        self._salt = mix(np.array([seed % 2**64], np.uint64))
        self._multipliers = mix(self._lanes.view(np.uint64) + self._salt) | np.uint64(1)
        # Filling the fewest lanes keeps the missing code far from every value's.
        by_lane = [bit for lane in range(set_bits) for bit in range(lane, min(size, set_bits**2), set_bits)]
        self.missing = self.frozen(np.array(sorted(by_lane[:set_bits]) if set_bits > 1 else [size]))

    def frozen(self, bits: NDArray[Any]) -> SDR:
        """A pattern that is safe to hand out again and again."""
        return SDR(np.frombuffer(bits.astype(self.dtype).tobytes(), self.dtype), self.width)

    def scatter(self, hashes: Hashes) -> Indices:
        """An unrelated code for each hash. With a column per lane, each lane's bit follows its own hash."""
        return self._bits(self._pick(self._draw(hashes[:, None] if hashes.ndim == 1 else hashes), self.depths))

    def slide(self, buckets: NDArray[np.int64], anchored: bool) -> Indices:
        """The code of each bucket `b`: the bits of the positions `b .. b + set_bits - 1`.

        If `anchored`, positions `0 .. size - 1` are their own bits. Any other takes one of its lane's bits by hash:
        freely at even steps from the range, and avoiding both neighbours at odd ones, so that successive positions of a
        lane differ and buckets `d` apart share exactly `set_bits - d` bits.
        """
        first_step, first_lane = np.divmod(buckets[:, None], self.set_bits)
        wrapped = self._lanes < first_lane
        steps, depths = first_step + wrapped, self.depths
        if anchored and self.depths[-1] < 3:
            return self._bits(steps)  # too dense to extend, so the caller clips
        hashes = mix((first_step + _NEARBY_STEPS).view(np.uint64) ^ self._salt)[:, :, None]
        before, own, after = (self._draw(np.where(wrapped, hashes[:, k + 1], hashes[:, k])) for k in range(3))
        before, free, after = self._pick(before, depths), self._pick(own, depths), self._pick(after, depths)
        distance = steps
        if anchored:
            before = np.where(steps == depths, steps - 1, before)
            after = np.where(steps == -1, 0, after)
            distance = steps - steps.clip(0, depths - 1)
            free = np.where(distance == 0, steps, free)
        differ = before != after
        apart = self._pick(own, depths - 1 - differ)
        apart += apart >= np.minimum(before, after)
        apart += differ & (apart >= np.maximum(before, after))
        return self._bits(np.where(distance & 1, apart, free))

    def false_match_odds(self, shared: int | None = None) -> float:
        """The odds that two unrelated codes have at least `shared` bits in common; by default, half."""
        odds = np.ones(1)
        for depth in self.depths.tolist():
            odds = np.convolve(odds, [1 - 1 / depth, 1 / depth])
        return float(odds[-(-self.set_bits // 2) if shared is None else shared :].sum())

    def _draw(self, hashes: Hashes) -> NDArray[np.int64]:
        """32 random bits for each lane."""
        return (hashes * self._multipliers >> 32).view(np.int64)

    @staticmethod
    def _pick(draws: NDArray[np.int64], choices: NDArray[np.int64]) -> NDArray[np.int64]:
        return draws * choices >> 32

    def _bits(self, places_in_lanes: NDArray[np.int64]) -> Indices:
        bits = (places_in_lanes * self.set_bits + self._lanes).astype(np.int32)
        bits.sort()
        return bits.astype(self.dtype, copy=False)
