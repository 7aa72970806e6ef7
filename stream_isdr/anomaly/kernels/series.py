"""All that is kept of one field of one key."""

import numpy as np

from stream_isdr.anomaly.kernels import buckets, counters, covariances, ranges, seasons
from stream_isdr.anomaly.kernels.categories import CATEGORIES
from stream_isdr.anomaly.kernels.clocks import CLOCK
from stream_isdr.anomaly.kernels.flats import FLATS
from stream_isdr.anomaly.kernels.incidents import TROUBLE
from stream_isdr.anomaly.kernels.relations import RELATIONS
from stream_isdr.anomaly.kernels.shapes import FEW_LAGS, LAG_ROWS, SHAPES, cut_stretch
from stream_isdr.anomaly.kernels.shifts import LEVEL, MEANS
from stream_isdr.anomaly.kernels.signals import WARM_UP
from stream_isdr.anomaly.kernels.spikes import SPIKES
from stream_isdr.compiling import Struct, kernel

# All that is counted in scales or buckets, and so starts afresh with a new calibration.
SCALED = np.dtype(
    [
        ("calibration", buckets.CALIBRATION),
        ("spikes", SPIKES),
        ("noise", MEANS),
        ("running", LEVEL),  # its level while a machine that is switched on and off is on
        ("shapes", SHAPES),
        ("seasons", seasons.SEASONS),
    ],
    align=True,
)

SAMPLE = np.dtype([("values", "f8", WARM_UP), ("times", "f4", WARM_UP)])  # in seconds after `epoch_start`

# A series needs only one of these at a time, so they lie over each other. `words` is all of them, as they are saved.
_USES = {"sample": SAMPLE, "categories": CATEGORIES, "few_lags": np.dtype(("f4", (LAG_ROWS, FEW_LAGS)))}
_USES["words"] = np.dtype(("u4", max(kind.itemsize for kind in _USES.values()) // 4))
SHARED = np.dtype({"names": list(_USES), "formats": list(_USES.values()), "offsets": [0] * len(_USES)}, align=True)

_RESAMPLED = 20  # values for a new calibration

SERIES = np.dtype(
    [
        ("next_free", "i4"),
        ("many_lags", "i4"),  # the place of its long memory of shapes, if it has one
        ("stage", "u1"),
        ("settled", "u1"),  # records since a break, up to `SETTLED`
        ("unbroken", "u1"),  # the same, but a change of mode does not count
        ("gathered", "u1"),
        ("epochs", "u1"),
        ("gather_every", "i4"),  # records, while a new calibration is due
        ("epoch_records", "i8"),
        ("epoch_start", "f8"),
        ("first_record", "i8"),
        ("last", "f8"),
        ("bearing", "f8"),  # the recent mean of a periodic field, unwound
        ("clock", CLOCK),
        ("counter", counters.COUNTER),
        ("trouble", TROUBLE),
        ("ranges", ranges.RANGES),
        ("flats", FLATS),
        ("scaled", SCALED),
        ("covariance", covariances.COVARIANCE),
        ("relations", RELATIONS),
        ("resample", "f8", _RESAMPLED),
        ("shared", SHARED),
    ],
    align=True,
)
_RESTARTED = ("ranges", "flats", "counter", "trouble", "scaled", "relations")
BLANK = np.zeros(1, [(name, SERIES[name]) for name in _RESTARTED])

# When a series that only rises is mere numbering: never, if it counts the records, if it nearly does, or always.
DECLARED, INFERRED, NAMED_LIKE_A_ROW, NAMED_LIKE_A_TIME = range(4)
FIELD = np.dtype([("resolution", "f8"), ("period", "f8"), ("sensitivity", "f8"), ("direction", "i4"), ("kind", "i4")])

WARMING, MEASUREMENT, COUNTER, NUMBERING, CATEGORICAL = range(5)
SETTLED = 100  # records after a break in which slow signals still remember what came before it


@kernel
def unsettle(series: Struct) -> None:
    """After a break in time or a change of mode, the recent past says nothing about what comes."""
    series.settled = 0
    cut_stretch(series.scaled.shapes)
