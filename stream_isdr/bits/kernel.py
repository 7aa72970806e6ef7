"""`Lanes.slide`, compiled. It only loops and sorts: which bit a position takes is written in `hashing`."""

from collections.abc import Iterator
from functools import lru_cache
from inspect import getmembers, isfunction
from typing import Any

import numpy as np
from numba.extending import register_jitable

from stream_isdr.bits import hashing
from stream_isdr.bits.hashing import bit_in_lane, locate
from stream_isdr.bits.lanes import Lanes
from stream_isdr.bits.patterns import Indices
from stream_isdr.compiling import Array, entry_kernel, inlined

_BLOCK = 256  # buckets at a time. Each loop runs along them, so that it becomes vector instructions.
_GROUP = 4  # bits of one code that are moved together, as one machine word
_LOCATION_PARTS = 8

for _, _function in getmembers(hashing, isfunction):
    register_jitable(_nrt=False, error_model="numpy", forceinline=True)(_function)


class CompiledSlider:
    """For codes of at least `_GROUP` set bits, with 16-bit indices and shallow lanes."""

    def __init__(self, lanes: Lanes, anchored: bool) -> None:
        self._set_bits, self._salt = lanes.set_bits, lanes.salt
        self._lanes = np.column_stack([lanes.depths, lanes.depths * anchored, *lanes.multipliers]).astype(np.int32)
        self._swaps, self._work, self._bits = _workspace(lanes.set_bits)

    def one(self, bucket: int) -> Indices:
        code = np.empty(self._set_bits, np.int16)
        _slide(self._salt, self._lanes, self._swaps, self._work, self._bits, np.array((bucket,)), code)
        return code

    def many(self, buckets: Array) -> Indices:
        set_bits = self._set_bits
        codes = np.empty(len(buckets) * set_bits, np.int16)
        steps = range(buckets.min() // set_bits, buckets.max() // set_bits + 2) if len(buckets) > _BLOCK else None
        if steps and 2 * len(steps) < len(buckets):  # the codes share most positions, so each is hashed once
            starts = np.arange(steps.start, steps.stop) * set_bits
            track = np.empty(len(steps) * set_bits, np.int16)
            _slide(self._salt, self._lanes, self._swaps[:0], self._work, self._bits, starts, track)
            _cut_windows(track, self._swaps, self._bits, buckets - starts[0], codes)
        else:
            buckets = np.require(buckets, np.int64, ["C", "W"])
            _slide(self._salt, self._lanes, self._swaps, self._work, self._bits, buckets, codes)
        return codes.reshape(-1, set_bits)


@inlined
def _copy_group(source: Array, start: Any, target: Array, place: Any) -> None:
    at, to = np.uint64(start), np.uint64(place)
    group = source[at], source[at + np.uint64(1)], source[at + np.uint64(2)], source[at + np.uint64(3)]
    for member in range(_GROUP):
        target[to + np.uint64(member)] = group[member]


@inlined
def _sort_into(codes: Array, count: int, swaps: Array, bits: Array) -> None:
    """`bits` has a row for each lane, and `_GROUP` spare ones through which its columns become the rows of `codes`."""
    set_bits = len(bits) - _GROUP
    for swap in range(len(swaps)):
        upper, lower = swaps[swap, 0], swaps[swap, 1]
        for n in range(count):
            a, b = bits[upper, n], bits[lower, n]
            bits[upper, n], bits[lower, n] = min(a, b), max(a, b)
    groups = bits[set_bits:].reshape(-1)
    for start in range(0, set_bits, _GROUP):
        lane = np.uint32(min(start, set_bits - _GROUP))
        for n in range(count):
            for member in range(_GROUP):
                groups[n * _GROUP + member] = bits[lane + member, n]
        for n in range(count):
            _copy_group(groups, n * _GROUP, codes, n * set_bits + lane)


@entry_kernel
def _slide(salt: int, lanes: Array, swaps: Array, work: Array, bits: Array, buckets: Array, codes: Array) -> None:
    set_bits = len(lanes)
    for first in range(0, len(buckets), _BLOCK):
        count = min(_BLOCK, len(buckets) - first)
        for n in range(count):
            for row, part in enumerate(locate(buckets[first + n], set_bits, salt, lanes[0, 0])):
                work[row, n] = part
        for lane in range(set_bits):
            depth, own, multipliers = lanes[lane, 0], lanes[lane, 1], (lanes[lane, 2], lanes[lane, 3])
            for n in range(count):
                hashes = work[0, n], work[1, n], work[2, n], work[3, n], work[4, n], work[5, n]
                location = (*hashes, work[6, n], work[7, n])
                bits[lane, n] = bit_in_lane(location, np.int32(lane), set_bits, depth, multipliers, own, False)
        _sort_into(codes[first * set_bits :], count, swaps, bits)


@entry_kernel
def _cut_windows(track: Array, swaps: Array, bits: Array, starts: Array, codes: Array) -> None:
    """Each code is the stretch of `track` from its start, sorted."""
    set_bits = len(bits) - _GROUP
    groups = bits[set_bits:].reshape(-1)
    for first in range(0, len(starts), _BLOCK):
        block = starts[first : first + _BLOCK]
        for start in range(0, set_bits, _GROUP):
            lane = np.uint32(min(start, set_bits - _GROUP))
            for n in range(len(block)):
                _copy_group(track, block[n] + lane, groups, n * _GROUP)
            for n in range(len(block)):
                for member in range(_GROUP):
                    bits[lane + member, n] = groups[n * _GROUP + member]
        _sort_into(codes[first * set_bits :], len(block), swaps, bits)


@lru_cache(maxsize=64)
def _workspace(set_bits: int) -> tuple[Array, Array, Array]:
    """`swaps`, `work` and `bits`. Threads may share them, since the kernel keeps the interpreter's lock."""
    swaps = np.array(list(_sorting_network(set_bits)), np.uint16).reshape(-1, 2)
    return swaps, np.empty((_LOCATION_PARTS, _BLOCK), np.uint32), np.empty((set_bits + _GROUP, _BLOCK), np.int16)


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's odd-even merge sort compares."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> shift for shift in range(level + 1)):
            for first in range(gap % run, count - gap):
                if (first - gap % run) // gap % 2 == 0 and first // (2 * run) == (first + gap) // (2 * run):
                    yield first, first + gap
