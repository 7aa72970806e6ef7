"""A series' centre and scale, and its buckets: equal ones near the centre, and wider ones that tame wild values."""

import math

import numpy as np

from stream_isdr.anomaly.kernels.signals import YOUTH, follow
from stream_isdr.compiling import Struct, inlined, kernel
from stream_isdr.fields.values import Floats

PER_SCALE = 256  # buckets in one scale near the centre, and in each doubling of the distance further out
FURTHEST = 1e15  # scales from the centre

CALIBRATION = np.dtype(
    [
        ("centre", "f8"),
        ("scale", "f8"),  # zero until the series first moves
        ("step", "f8"),  # the usual change of bucket
        ("count", "i8"),
        ("seen", "i4"),  # these four are of the epoch in progress
        ("central", "i4"),
        ("lowest", "i2"),
        ("highest", "i2"),
        ("last", "i2"),
    ],
    align=True,
)

_CENTRE = 1 << 14  # so that buckets are positive 16-bit numbers
_EVEN = 2  # scales within which the buckets are equal
_CENTRAL = 4  # scales; a series that is there less than once in `_SELDOM` records has left its centre
_SELDOM = 100
_FEW_BUCKETS = PER_SCALE // 8
_STEP_MEMORY = 500
_TRIMMED = 20  # one in so many values, at each end of a sample, may be an outlier


@inlined
def bucket_of(distance: float) -> int:
    """For a distance from the centre, in scales. `frexp` gives a piecewise-linear logarithm that is exact."""
    place = abs(distance)
    if place >= _EVEN:
        mantissa, exponent = math.frexp(place)
        place = exponent + 2 * mantissa - 1
    return _CENTRE + round(math.copysign(place, distance) * PER_SCALE)


@inlined
def width_of(step: float) -> int:
    """In buckets, as if the step began at the centre, so that it is the same wherever it was taken."""
    return bucket_of(abs(step)) - _CENTRE


@kernel
def distance_of(bucket: float) -> float:
    place = abs(bucket - _CENTRE) / PER_SCALE
    distance = place if place < _EVEN else math.ldexp(1 + place - int(place), int(place) - 1)
    return math.copysign(distance, bucket - _CENTRE)


@kernel
def observe_bucket(calibration: Struct, bucket: int) -> None:
    calibration.count += 1
    step = abs(bucket - calibration.last) if calibration.count > 1 else 0
    calibration.step, calibration.last = follow(calibration.step, step, calibration.count, _STEP_MEMORY), bucket
    calibration.seen += 1
    calibration.central += abs(bucket - _CENTRE) < width_of(_CENTRAL)
    calibration.lowest = min(calibration.lowest or bucket, bucket)
    calibration.highest = max(calibration.highest, bucket)


@kernel
def end_epoch(calibration: Struct) -> bool:
    """Whether the calibration has gone stale: the series has left its centre, or has shrunk into a few buckets."""
    has_left = calibration.central * _SELDOM < calibration.seen
    is_stale: bool = calibration.seen > YOUTH and (has_left or calibration.highest - calibration.lowest < _FEW_BUCKETS)
    calibration.seen = calibration.central = calibration.lowest = calibration.highest = 0
    return is_stale


@kernel
def calibrate(calibration: Struct, sample: Floats, scratch: Floats) -> None:
    """The centre is the median, and the scale is twice the median distance of the other values from it.

    Pulls the sample's outliers in, so that a sensor's first stammer does not pass for normal.
    """
    for place in range(len(sample)):
        scratch[place] = sample[place]
    centre, trim = _median(scratch, len(sample)), len(sample) // _TRIMMED
    low, high = scratch[trim], scratch[len(sample) - 1 - trim]
    reach = high - low if high > low else math.inf
    moved = 0
    for place in range(len(sample)):
        if sample[place] != centre:
            scratch[moved] = abs(sample[place] - centre)
            moved += 1
        sample[place] = min(max(sample[place], low - reach), high + reach)
    calibration.centre, calibration.scale = centre, 2 * _median(scratch, moved) if moved else 0.0


@kernel
def _median(values: Floats, count: int) -> float:
    """Sorts the first `count` values by insertion, which compiles in a fraction of the time that NumPy's takes."""
    for end in range(1, count):
        value, place = values[end], end
        while place and values[place - 1] > value:
            values[place] = values[place - 1]
            place -= 1
        values[place] = value
    return (values[(count - 1) // 2] + values[count // 2]) / 2  # type: ignore[no-any-return]
