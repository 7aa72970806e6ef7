"""How a reading and a time are written in an event."""

import math
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # every command loads this module, and only one needs the detector
    from stream_isdr.anomaly.findings import Reading

SILENT = "silent"
LIMIT = "its limit"  # in the reason of an incident from its first breach on

_BAND_DIGITS = 3  # of the band's width


def time_text(seconds: float) -> str | None:
    """
    >>> time_text(1798887849), time_text(0.25), time_text(math.nan)
    ('2027-01-02T11:04:09Z', '1970-01-01T00:00:00.250000Z', None)
    """
    try:
        return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")
    except (ValueError, OverflowError, OSError):
        return None


def measures(reading: "Reading | None") -> dict[str, Any]:
    """The value as it came, and its expectation without the digits that mean nothing.

    >>> from stream_isdr.anomaly.findings import Reading
    >>> measures(Reading("heat", 71.5, 60.123456, 58.912345, 61.334567, "spike", 9.5))
    {'value': 71.5, 'expected': 60.123, 'low': 58.912, 'high': 61.335}
    """
    numbers = {name: getattr(reading, name, math.nan) for name in ("value", "expected", "low", "high")}
    if 0 < (width := numbers["high"] - numbers["low"]) < math.inf:
        digits = _BAND_DIGITS - math.floor(math.log10(width))
        numbers |= {name: round(numbers[name], digits) for name in ("expected", "low", "high")}
    return {name: number if math.isfinite(number) else None for name, number in numbers.items()}
