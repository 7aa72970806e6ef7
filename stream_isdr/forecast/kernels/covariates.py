"""The other fields of a series' records: which of them foretell its errors, how far ahead, and the inputs they give."""

import math

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, kernel
from stream_isdr.forecast.kernels.arithmetic import LARGEST, TINY, limited

LAGS = 64  # a power of two
OTHER_CATEGORY = -math.inf  # a category is 1, and any other is 0 once the series has had that one
SEATS = 6  # fields that are used at once
_PER_SEAT = 4
SEAT_INPUTS = SEATS * _PER_SEAT
PAST_INPUTS = 1 + SEAT_INPUTS  # the forecast to be corrected comes first; each field's future value follows these

COVARIATE = np.dtype(
    [
        ("values", "f4", LAGS),  # a ring, newest first, less `offset`
        ("news", "i1", 2 * LAGS),  # the same ring twice, of what the value before did not foretell, in `_NEWS_UNIT`
        ("links", "f4", LAGS),  # by lag: the fading sum of the news times the series' errors
        ("offset", "f8"),
        ("latest", "f8"),
        ("mean", "f8"),
        ("recent", "f8"),
        ("spread", "f8"),
        ("news_spread", "f8"),
        ("variance", "f8"),
        ("covariance", "f8"),  # with the value before
        ("strength", "f8"),  # of its strongest link
        ("extra_lead", "i8"),  # the ticks by which it foretells the series, beyond 1
        ("count", "i8"),  # since it first moved
        ("seen", "?"),
    ],
    align=True,
)

_MEAN_MEMORY, _RECENT_MEMORY, _SPREAD_MEMORY = 200, 12, 1000
_OUTLYING, _OUTLYING_NEWS = 12.0, 4.0  # spreads; a value beyond counts as this
_NEWS_UNIT = _OUTLYING_NEWS / 127  # spreads
_FARTHEST = 100.0  # spreads, of an input
_SETTLED = 16  # values
_FADING = 0.97  # of the links, at each review
_LIKELY, _CERTAIN = 4.0, 6.0  # times the mean link, which is mostly noise
_CLEARLY = 1.5  # how much stronger a link must be to unseat another


@inlined
def _place(tick: int) -> int:
    return -tick & (LAGS - 1)


@kernel
def observe_covariate(covariate: Struct, tick: int, ticks: int, given: float, error: float) -> None:
    """`ticks` have passed. A missing value is taken as unchanged. `error` is the series' own, standardised."""
    if not covariate.seen:
        if not abs(given) <= LARGEST:
            return
        covariate.seen, covariate.offset = True, given
    value, before = relative(covariate, given), covariate.latest - covariate.mean
    covariate.count += covariate.count > 0 or value != 0
    rate, news = 1 / min(1 + covariate.count, _SPREAD_MEMORY), 0.0
    if covariate.count:
        deviation = value - covariate.mean
        news = deviation - before * covariate.covariance / (covariate.variance + TINY**2)
        covariate.covariance += rate * (deviation * before - covariate.covariance)
        covariate.variance += rate * (deviation * deviation - covariate.variance)
        covariate.spread += rate * (abs(deviation) + TINY - covariate.spread)
        covariate.news_spread += rate * (abs(news) + TINY - covariate.news_spread)
        covariate.mean += deviation / min(1 + covariate.count, _MEAN_MEMORY)
        covariate.recent += (value - covariate.recent) / _RECENT_MEMORY
        news = np.rint(limited(news / covariate.news_spread, _OUTLYING_NEWS) / _NEWS_UNIT)
    for lag in range(min(ticks, LAGS)):
        place = _place(tick - lag)
        covariate.values[place] = covariate.latest if lag else value
        covariate.news[place] = covariate.news[LAGS + place] = 0.0 if lag else news
    covariate.latest = value
    by_lag, scale = covariate.news[_place(tick) :], np.float32(error * _NEWS_UNIT)
    for lag in range(LAGS):
        covariate.links[lag] += np.float32(by_lag[lag]) * scale


@inlined
def relative(covariate: Struct, given: float) -> float:
    given = 0.0 if given == OTHER_CATEGORY else given
    if not (abs(given) <= LARGEST and covariate.seen):
        return covariate.latest  # type: ignore[no-any-return]
    reach = _OUTLYING * covariate.spread if covariate.count > _SETTLED else math.inf
    return covariate.mean + limited(given - covariate.offset - covariate.mean, reach)  # type: ignore[no-any-return]


@kernel
def review(seating: Array, covariates: Array) -> bool:
    """Seat the fields with the strongest links, each at its best lead. Returns whether a certain link is new."""
    changed = False
    for field in range(len(covariates)):
        covariate, best, noise = covariates[field], 1, 0.0
        if not covariate.count:
            continue
        links = covariate.links
        for lag in range(1, LAGS):
            best = lag if abs(links[lag]) > abs(links[best]) else best
            noise += abs(links[lag]) / LAGS
        strongest = abs(links[best])
        if strongest > max(_CLEARLY * abs(links[1 + covariate.extra_lead]), _LIKELY * noise):
            covariate.extra_lead = best - 1
            changed |= strongest > _CERTAIN * noise
        covariate.strength = max(strongest, abs(links[0]))
        for lag in range(LAGS):
            links[lag] = _FADING * links[lag] + TINY
    for field in range(len(covariates)):
        weakest, least, seated = 0, math.inf, False
        for seat in range(SEATS):
            strength = covariates[seating[seat] - 1].strength if seating[seat] else 0.0
            seated |= seating[seat] == field + 1
            if strength < least:
                weakest, least = seat, strength
        if not seated and covariates[field].count and covariates[field].strength > _CLEARLY * least:
            seating[weakest] = field + 1
            changed |= covariates[field].strength > _CLEARLY**2 * least
    return changed


@kernel
def fill_inputs(seating: Array, covariates: Array, tick: int, first: int, unit: float, inputs: Array) -> None:
    """Fill a row for each step from `first` on, apart from its first item. A field's spread becomes `unit`."""
    for seat in range(SEATS):
        column = 1 + seat * _PER_SEAT
        if not seating[seat]:
            for row in range(len(inputs)):
                for item in range(_PER_SEAT):
                    inputs[row, column + item] = 0
            continue
        covariate = covariates[seating[seat] - 1]
        lead = 1 + covariate.extra_lead
        present, recent = as_input(covariate, covariate.latest, unit), as_input(covariate, covariate.recent, unit)
        behind = as_input(covariate, value_at(covariate, tick - lead), unit)
        for row in range(len(inputs)):
            cause = tick + first + row - lead  # the tick that foretells the step, if it has been
            inputs[row, column], inputs[row, column + 1], inputs[row, column + 2] = present, recent, behind
            inputs[row, column + 3] = as_input(covariate, value_at(covariate, cause), unit) if cause <= tick else 0.0


@inlined
def as_input(covariate: Struct, value: float, unit: float) -> float:
    return limited((value - covariate.mean) / covariate.spread, _FARTHEST) * unit


@inlined
def value_at(covariate: Struct, tick: int) -> float:
    return covariate.values[_place(tick)]  # type: ignore[no-any-return]
