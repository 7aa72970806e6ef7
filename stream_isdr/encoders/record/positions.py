"""What the saved settings alone tell about a record's bits: what each part holds, and where each code lies."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_isdr.bits.lanes import Lanes
from stream_isdr.bits.patterns import Indices
from stream_isdr.encoders.base import Encoder
from stream_isdr.encoders.buckets import WideningBuckets
from stream_isdr.encoders.record.layout import FieldLayout
from stream_isdr.encoders.scalar import ScalarEncoder

# A category's codes are unrelated. Any other part's code has a position if it is a run of bits, which in a PATTERN may
# wrap round; a number's other codes are found in an atlas. An UNANCHORED number has no range, and so no runs.
CATEGORY, PATTERN, NUMBER, UNANCHORED = range(4)
HASH_BASE = 16777619

_ATLAS_REACH = 1 << 15  # buckets on each side of the range
_CODES_PER_ATLAS_ENTRY = 16  # so that an unlisted code rarely passes for a listed one
_NO_SCALE = 1e-200  # buckets this narrow come from a warm-up of zeros
_EVERYDAY = 1e3  # the size of value that such a field is expected to have


class Part(NamedTuple):
    """A stretch of a record's bits that has lanes of its own."""

    kind: int
    first_bit: int
    first_column: int  # among the record's set bits
    set_bits: int
    span: int  # the last position within the range
    doubling: int  # buckets for each doubling of the distance, far from a calibrated range; otherwise 0
    atlas: NDArray[np.int64]  # sorted rows of a code's hash and its bucket


def parts_of(encoder: FieldLayout) -> list[Part]:
    parts, first_bit, column = [], 0, 0
    for field in encoder.fields.values():
        parts += field_parts(field, first_bit, column)
        first_bit, column = first_bit + field.size, column + field.set_bits
    return parts


def field_parts(field: Encoder, first_bit: int = 0, column: int = 0, near: Sequence[float] = ()) -> list[Part]:
    """The atlas covers the buckets round the range, and round each value in `near`."""
    parts = []
    for size, set_bits in field.parts:
        kind, span, doubling, atlas = _kind(field), size - 1, 0, np.zeros((0, 2), np.int64)
        if isinstance(field, ScalarEncoder):
            buckets, span, centres = field.buckets, field.lanes.size - set_bits, [0]
            if isinstance(buckets, WideningBuckets):
                doubling = buckets.per_doubling
                if buckets.per_unit > 1 / _NO_SCALE:
                    centres = [buckets.of(-_EVERYDAY), buckets.of(_EVERYDAY)]
            if not field.clip:
                centres += map(buckets.of, near)
                atlas = _atlas(field.lanes.size, set_bits, field.seed, kind == NUMBER, *centres)
        parts.append(Part(kind, first_bit, column, set_bits, span, doubling, atlas))
        first_bit, column = first_bit + size, column + set_bits
    return parts


def buckets_of(part: Part, codes: Indices) -> NDArray[np.float64]:
    """Where each code lies, given as bits from the part's start: NaN unless it is a run or in the atlas."""
    low, high = codes[:, 0], codes[:, -1]
    is_run = (high - low == part.set_bits - 1) & (low <= part.span) & (part.kind in (NUMBER, PATTERN))
    buckets, rest = np.where(is_run, low, np.nan), np.flatnonzero(~is_run)
    if len(rest) and len(part.atlas):
        hashes = hash_codes(codes[rest])
        listed = part.atlas[part.atlas[:, 0].searchsorted(hashes).clip(max=len(part.atlas) - 1)]
        buckets[rest] = np.where(listed[:, 0] == hashes, listed[:, 1], np.nan)
    return buckets


def bucket_of(part: Part, code: list[int]) -> int | None:
    bucket = buckets_of(part, np.array([code])).item()
    return int(bucket) if bucket == bucket else None


def hash_codes(codes: Indices) -> NDArray[np.int64]:
    """Each row's bits as the digits of a number in `HASH_BASE`, modulo 2**64."""
    return codes @ np.cumprod([1] + [HASH_BASE] * (codes.shape[-1] - 1))[::-1]


def _kind(field: Encoder) -> int:
    if isinstance(field, ScalarEncoder):
        return UNANCHORED if field.minimum is None else NUMBER
    return CATEGORY if field.type in ("category", "label", "one_hot") else PATTERN


@lru_cache(maxsize=16)
def _atlas(size: int, set_bits: int, seed: int, anchored: bool, *centres: int) -> NDArray[np.int64]:
    """The codes of the buckets nearest to the range, moved to each centre. Of two with one code, the nearer counts."""
    codes = (size // set_bits) ** min(set_bits, 20)
    steps = np.arange(min(_ATLAS_REACH, codes // _CODES_PER_ATLAS_ENTRY // 2, (1 << 20) // set_bits) // len(centres))
    outward = np.stack([(size - set_bits) * anchored + steps, -1 - steps], axis=1).reshape(-1)
    buckets, lanes = np.concatenate([outward + centre for centre in centres]), Lanes(size, set_bits, seed)
    pages = np.array_split(buckets, 1 + len(buckets) * set_bits // 8192)  # which stay in the processor's cache
    hashes = np.concatenate([hash_codes(lanes.slide(page, anchored)) for page in pages])
    hashes, nearest = np.unique(hashes, return_index=True)
    return np.stack([hashes, buckets[nearest]], axis=1)
