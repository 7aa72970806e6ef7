"""All that is kept for a series, and the room that the kernels work in.

Neighbouring steps form a band, and share its weights. With each value, a band keeps the forecast for one of its steps
as a probe, and learns from it when the truth is known. So the cost of learning grows with the horizon's logarithm.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.forecast import LONGEST_HORIZON
from stream_isdr.forecast.kernels.arithmetic import WIDTH
from stream_isdr.forecast.kernels.calendar import CALENDAR
from stream_isdr.forecast.kernels.clock import CLOCK
from stream_isdr.forecast.kernels.covariates import COVARIATE, SEAT_INPUTS, SEATS
from stream_isdr.forecast.kernels.history import HISTORY
from stream_isdr.forecast.kernels.intervals import CALIBRATION, VOLATILITY
from stream_isdr.forecast.kernels.lengths import LONGEST, SEARCH_SPACE
from stream_isdr.forecast.kernels.levels import LEVELS
from stream_isdr.forecast.kernels.mixture import MIXTURE, RIVALS
from stream_isdr.forecast.kernels.regression import REGRESSION, WORKSPACE
from stream_isdr.forecast.kernels.seasons import SEASON, SUMMARIES

WARM_UP = 12  # values before the first forecast is given
_BAND_GROWTH = 2.26
FORECAST, LOW, HIGH = range(3)

BURST = np.dtype(
    [
        ("ticks", "i8"),  # of the run of wild values in progress
        ("start", "i8"),  # the tick at which the last run began
        ("pause", "i8"),  # the ticks from the start of the run before
        ("punctual", "i8"),  # runs in a row that had the same pause
        ("glitch", "?"),  # whether the last run was a single value
        ("ignored", "?"),  # whether the latest value was taken as missing
        ("adopted", "?"),  # whether the last run became the series' range, and may still end
        ("back", "i8"),  # ticks in a row that were back in the old range since
        ("levels", LEVELS),  # these two are from before the run
        ("volatility", VOLATILITY),
    ],
    align=True,
)
SERIES = np.dtype(
    [
        ("history", HISTORY),
        ("clock", CLOCK),
        ("calendar", CALENDAR),
        ("levels", LEVELS),
        ("short", SEASON),
        ("long", SEASON),
        ("autoregression", REGRESSION),
        ("volatility", VOLATILITY),
        ("seating", "i2", SEATS),  # the fields in use, by their numbers plus 1
        ("expected", "f8"),  # the forecast for the next tick
        ("expected_alone", "f8"),  # the same without the other fields
        ("skipped", "i8"),  # ticks from the latest value to the latest record
        ("next_search", "i8"),  # the tick at which the seasons' lengths are chosen anew
        ("negative", "?"),  # whether any value has been
        ("burst", BURST),
    ],
    align=True,
)
BAND = np.dtype(
    [
        ("regression", REGRESSION),
        ("mixture", MIXTURE),
        ("calibration", CALIBRATION),
        ("calm_mixture", MIXTURE),
        ("calm_calibration", CALIBRATION),
    ],
    align=True,
)
FIELD_BAND = np.dtype(
    [
        ("regression", REGRESSION),  # of the error, on the fields' past and future
        ("past_weights", "f4", WIDTH),  # for when their future is not given
        ("gain", "f8"),  # by how much their future has lately lowered the error
    ],
    align=True,
)
PROBE = np.dtype(
    [
        ("features", "f4", WIDTH),
        ("rivals", "f4", RIVALS),  # less `origin`
        ("origin", "f8"),
        ("given", "f8", 3),  # the forecast and its interval
        ("unit", "f4"),
        ("step", "i4"),
        ("due", "i8"),  # the tick that it is about; 0 if there is no probe
    ],
    align=True,
)
WORK = np.dtype(
    [
        ("tail", "f8"),  # the share of values that should lie beyond each end of an interval
        ("normal_reach", "f8"),  # where a normal distribution has that tail, in mean absolute errors
        ("regression", WORKSPACE),
        ("search", SEARCH_SPACE),
        ("short_profiles", "f4", (SUMMARIES, LONGEST + 2 * WIDTH)),
        ("long_profiles", "f4", (SUMMARIES, LONGEST + 2 * WIDTH)),
        ("path", "f4", WIDTH + LONGEST_HORIZON),
        ("fresh_series", SERIES),  # these two stay as they are, to be copied from
        ("fresh_band", BAND),
        ("sample", "f4", WIDTH),
        ("features", "f4", (LONGEST_HORIZON, WIDTH)),
        ("field_inputs", "f4", (LONGEST_HORIZON, WIDTH)),
        ("rivals", "f4", (LONGEST_HORIZON, RIVALS)),
    ],
    align=True,
)
# Sums over the probes, each weighed by the steps of its band: all that were judged, and the recent ones.
COUNT, ERROR, NAIVE_ERROR, SEASONAL_ERROR, COVERED = range(5)
TOTALS = (2, COVERED + 1)


class SeriesArrays(NamedTuple):
    """A row for each key. The last three have no columns until the records have another field."""

    series: Array
    bands: Array
    actuals: Array  # a ring by tick, as long as the horizon; NaN for a tick with no value
    probes: Array  # a ring for each band, as long as its last step
    covariates: Array
    field_bands: Array
    field_probes: Array  # the fields' inputs of each probe, as bfloat16


def band_ends(horizon: int) -> Array:
    """The last step of each band.

    >>> band_ends(24).tolist()
    [1, 2, 5, 11, 24]
    """
    ends = [1]
    while ends[-1] < horizon:
        ends.append(min(round(_BAND_GROWTH * ends[-1]), horizon))
    return np.array(ends)


def row_types(horizon: int, fields: int) -> list[np.dtype[Any]]:
    """What one series has in each of the `SeriesArrays`."""
    ends, used = band_ends(horizon).tolist(), min(fields, 1)
    return [
        SERIES,
        np.dtype((BAND, (len(ends),))),
        np.dtype(("f8", (horizon,))),
        np.dtype((PROBE, (sum(ends),))),
        np.dtype((COVARIATE, (fields,))),
        np.dtype((FIELD_BAND, (len(ends) * used,))),
        np.dtype(("u2", (sum(ends) * used, SEAT_INPUTS))),
    ]
