"""The axes of charts: a range, and round values to label it with."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stream_isdr.fields.values import Floats
from stream_isdr.pages.wording import figures

_MOST_STEPS = 5  # between labels, which must fit a phone
_MARGIN, _FLAT_SHARE = 0.06, 1e-12
_LARGEST = 1e300  # so that the span of any two values is finite
# NumPy's unit, its length in seconds, the round multiples of it, and the format of a label.
_TIME_STEPS = (
    ("s", 1, (1, 2, 5, 10, 15, 30), "%H:%M:%S"),
    ("m", 60, (1, 2, 5, 10, 15, 30), "%H:%M"),
    ("h", 3600, (1, 2, 3, 6, 12), "%H:%M"),
    ("D", 86400, (1, 2, 7, 14), "%d %b"),
    ("M", 2_629_800, (1, 2, 3, 6), "%b %Y"),
    ("Y", 31_557_600, (1, 2, 5, 10, 20, 50, 100, 500, 2000), "%Y"),
)


class ChartAxis(NamedTuple):
    low: float = 0
    high: float = 1
    ticks: Sequence[tuple[float, str]] = ()

    def place(self, values: ArrayLike) -> Floats:
        """From 0 at the low end to 1 at the high end, where values beyond them also stay."""
        places: Floats = (np.asarray(values, float).clip(self.low, self.high) - self.low) / (self.high - self.low)
        return places


def number_axis(values: ArrayLike, margin: float = _MARGIN) -> ChartAxis:
    """One that holds all the finite values.

    >>> [label for _, label in number_axis([4.8, 48.5]).ticks]
    ['10', '20', '30', '40', '50']
    """
    numbers = np.asarray(values, float)
    finite = numbers[np.isfinite(numbers)].clip(-_LARGEST, _LARGEST)
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    flat = high - low <= max(_FLAT_SHARE * abs(high), 1 / _LARGEST)
    room = max(abs(high), 1) / 10 if flat else (high - low) * margin
    low, high = low - room, high + room
    least = (high - low) / _MOST_STEPS
    step = next(step for times in (1, 2, 5, 10) if (step := times * 10.0 ** math.floor(math.log10(least))) >= least)
    ticks = [number * step for number in range(math.ceil(low / step), math.floor(high / step) + 1)]
    digits = 1 + math.floor(math.log10(max(abs(low), abs(high)))) - math.floor(math.log10(step))
    return ChartAxis(low, high, list(zip(ticks, figures(ticks, max(digits, 1)), strict=True)))


def time_axis(start: float, end: float, zone: tzinfo = UTC) -> ChartAxis:
    """From and to epoch seconds, labelled at round times of the zone's clock.

    >>> [label for _, label in time_axis(79_000, 100_000).ticks]
    ['22:00', '02 Jan', '02:00']
    """
    end = max(end, start + 1)
    unit, multiple, layout = next(
        (unit, multiple, layout)
        for unit, seconds, multiples, layout in _TIME_STEPS
        for multiple in multiples
        if seconds * multiple * (_MOST_STEPS - 1) >= end - start
    )
    local = [datetime.fromtimestamp(seconds, zone).replace(tzinfo=None) for seconds in (start, end)]
    first, last = np.array(local, "M8[us]").astype(f"M8[{unit}]").astype(int)
    rounds = np.arange(first + -first % multiple, last + 1, multiple).astype(f"M8[{unit}]").astype("M8[s]").tolist()
    labels = [f"{at:%d %b}" if at.strftime(layout) == "00:00" else at.strftime(layout) for at in rounds]
    ticks = zip((at.replace(tzinfo=zone).timestamp() for at in rounds), labels, strict=True)
    return ChartAxis(start, end, [tick for tick in ticks if start <= tick[0] <= end])
