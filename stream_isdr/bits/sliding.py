"""The codes of buckets: by NumPy at first, and by a compiled kernel once there are enough to be worth loading it."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from stream_isdr.bits.lanes import Lanes
from stream_isdr.bits.patterns import Indices

_WORTH_LOADING = 20_000  # hashed buckets of one field
_SINGLE_CALL = 100  # counts as this many buckets
_FEWEST_SET_BITS = 4  # the kernel moves this many at once


class Slider:
    """Gives what `Lanes.slide` does. The kernel serves the usual codes, with 16-bit indices and shallow lanes."""

    _is_loaded: ClassVar[bool] = False

    def __init__(self, lanes: Lanes, anchored: bool) -> None:
        self._lanes, self._anchored = lanes, anchored
        self._last_run = lanes.size - lanes.set_bits if anchored else -1
        self._hashed = 0
        self._compiled: Any = None

    def many(self, buckets: NDArray[np.int64]) -> Indices:
        if self._compiled or self._loads(len(buckets)):
            return self._compiled.many(buckets)  # type: ignore[no-any-return]
        return self._lanes.slide(buckets, self._anchored)

    def one(self, bucket: int) -> Indices:
        lanes = self._lanes
        if 0 <= bucket <= self._last_run:
            return np.arange(bucket, bucket + lanes.set_bits, dtype=lanes.dtype)
        if self._compiled or self._loads(_SINGLE_CALL):
            return self._compiled.one(bucket)  # type: ignore[no-any-return]
        return lanes.slide(np.array([bucket]), self._anchored)[0]  # type: ignore[no-any-return]

    def _loads(self, buckets: int) -> bool:
        self._hashed += buckets
        lanes = self._lanes
        is_usual = lanes.dtype is np.int16 and not lanes.deep and lanes.set_bits >= _FEWEST_SET_BITS
        if is_usual and (Slider._is_loaded or self._hashed >= _WORTH_LOADING):
            from stream_isdr.bits.kernel import CompiledSlider

            Slider._is_loaded, self._compiled = True, CompiledSlider(lanes, self._anchored)
        return self._compiled is not None


def load_kernel() -> None:
    """Load the kernel now, and compile it if no cache holds it."""
    Slider(Lanes(size=100, set_bits=_FEWEST_SET_BITS), anchored=False).many(np.arange(_WORTH_LOADING))
