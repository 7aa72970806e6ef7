"""Fields that may hold numbers or words."""

import math
from typing import Any, Unpack

import numpy as np

from stream_isdr.bits.patterns import SDR, Indices
from stream_isdr.encoders.base import Common, Encoder
from stream_isdr.encoders.category import CategoryEncoder
from stream_isdr.encoders.decoding import Match
from stream_isdr.encoders.scalar import ScalarEncoder
from stream_isdr.fields.values import as_number, as_numbers
from stream_isdr.table import Column, take


class MixedEncoder(Encoder):
    """Encodes numbers by their magnitude and all else as categories, in the same bits.

    It is inferred for a field that was empty throughout calibration.

    >>> encoder = MixedEncoder()
    >>> encoder.encode(20.0).overlap(encoder.encode(20.1)) > 15, encoder.encode("on") == encoder.encode(None)
    (True, False)
    """

    type = "mixed"

    def __init__(self, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.magnitudes, self._words = ScalarEncoder(**common).calibrate([]), CategoryEncoder(**common)
        self.stats = self._words.stats
        self._begin(calibrates=False)

    def encode(self, value: Any) -> SDR:
        return (self._words if math.isnan(as_number(value)) else self.magnitudes).encode(value)

    def _observe(self, value: Any) -> None:
        self._words.update(value)

    def _read(self, column: Column) -> Column:
        return column

    def _observe_many(self, cells: Column) -> None:
        self._words.update_many(cells)

    def _codes(self, cells: Column) -> Indices:
        numbers = as_numbers(cells)
        codes, words = self.magnitudes.encode_many(numbers).indices, np.flatnonzero(~np.isfinite(numbers))
        codes[words] = self._words.encode_many(take(cells, words)).indices
        return codes

    def _match(self, bits: Indices) -> Match:
        return max(self._words._match(bits), self.magnitudes._match(bits), key=lambda match: match.confidence)
