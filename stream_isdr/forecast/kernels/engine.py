"""The kernels' entry point: each record is learned, and then its series is forecast."""

import math

from stream_isdr.compiling import Array, Struct, entry_kernel, kernel, pasted
from stream_isdr.forecast.kernels.arithmetic import LARGEST, TINY, limited
from stream_isdr.forecast.kernels.autoregression import learn_autoregression
from stream_isdr.forecast.kernels.bursts import follow_rescaling, screen, screen_start, season_to_copy
from stream_isdr.forecast.kernels.calendar import move_calendar, observe_calendar
from stream_isdr.forecast.kernels.clock import advance, ticks_until, usable
from stream_isdr.forecast.kernels.covariates import observe_covariate, review
from stream_isdr.forecast.kernels.forecasting import forecast, phase_of
from stream_isdr.forecast.kernels.history import LENGTH, bridge, push, recentre
from stream_isdr.forecast.kernels.intervals import observe_volatility, phase_share
from stream_isdr.forecast.kernels.layout import FORECAST, WARM_UP, SeriesArrays
from stream_isdr.forecast.kernels.lengths import choose_lengths
from stream_isdr.forecast.kernels.levels import observe_levels
from stream_isdr.forecast.kernels.mixture import OWN
from stream_isdr.forecast.kernels.probes import judge_probes, keep_probes
from stream_isdr.forecast.kernels.regression import doubt
from stream_isdr.forecast.kernels.seasons import observe_season, set_length

TIME, VALUE, FIELDS = range(3)  # the columns of a record

_SHORT_CYCLES, _LONG_CYCLES = 31, 8
_SEARCH_GROWTH, _SEARCH_INTERVAL = 4, LENGTH // 2  # a search follows when the history has grown by a quarter
_SOONEST_SEARCH = 4  # ticks
_REVIEW_INTERVAL = 32  # values
_RESCALING_INTERVAL = 16
_OUTLYING_ERROR = 4.0  # usual errors
_FEW_WITHOUT_GAP = 0.25  # of the values; with fewer, errors across gaps must do for the volatility
_DOUBTED_COUNT = 200  # errors that a blend still goes by, once the season has changed


@entry_kernel
def run(
    series: Array,
    bands: Array,
    actuals: Array,
    probes: Array,
    covariates: Array,
    field_bands: Array,
    field_probes: Array,
    ends: Array,
    totals: Array,
    works: Array,
    rows: Array,
    records: Array,
    learns: bool,
    out: Array,
) -> None:
    """Fill `out[:, record]` with the forecast after each record, or NaN in warm-up. `rows` has its series, or -1.

    Unless it `learns`, the records are those of one series' coming steps, or there are none, and `out` has one row.
    """
    memory, work = SeriesArrays(series, bands, actuals, probes, covariates, field_bands, field_probes), works[0]
    for number in range(len(rows)):
        row, answer, future = rows[number], out[:, number], records[: 0 if learns else len(records), FIELDS:]
        if row < 0:
            _blank(answer)
            continue
        one, time = series[row], usable(records[0, TIME]) if len(future) else math.nan
        learned = learns and _learn(memory, row, ends, totals, work, records[number])
        if one.levels.count:
            first = ticks_until(one.clock, time, one.skipped + 1)
            forecast(memory, row, ends, max(first, 1), future, work, answer)
        if learned:
            one.expected, one.expected_alone = answer[FORECAST, 0], one.levels.latest + work.rivals[0, OWN]
            if not one.burst.ignored:
                keep_probes(memory, row, ends, work, answer)
        if one.levels.count < (WARM_UP if learns else 1):
            _blank(answer)


@kernel
def _blank(answer: Array) -> None:
    for part in range(len(answer)):
        for step in range(answer.shape[1]):
            answer[part, step] = math.nan


@pasted
def _learn(memory: SeriesArrays, row: int, ends: Array, totals: Array, work: Struct, record: Array) -> bool:
    """Returns whether the record made a tick."""
    series, time, value = memory.series[row], usable(record[TIME]), record[VALUE]
    if not abs(value) <= LARGEST:
        if series.levels.count:  # among irregular times, such a record is no step: it may be about something else
            untimed = series.skipped + (not math.isfinite(time))
            series.skipped = max(ticks_until(series.clock, time, untimed), 0)
        return False
    ticks = advance(series.clock, time, 1 + series.skipped)
    if not ticks:
        return False
    if not 0 < ticks <= max(series.long.length, 1):  # whole cycles of a long gap are left out
        ticks = 1 + (ticks - 1) % series.long.length
    forgotten = screen(memory, row, value, ticks, work)
    value = series.expected if series.burst.ignored else value
    _store(series, memory.actuals[row], value, ticks, forgotten)
    follows, surprise = ticks == 1 and not forgotten and series.levels.count > 0, 0.0
    if follows and not series.burst.ticks:
        surprise = limited((value - series.expected_alone) / (series.volatility.usual + TINY), _OUTLYING_ERROR)
        learn_autoregression(series.autoregression, series.history, work.sample, work.regression)
    if follows or (not forgotten and series.volatility.count < _FEW_WITHOUT_GAP * series.levels.count):
        share = phase_share(memory.bands[row, 0].calibration, phase_of(series, series.history.ticks))
        observe_volatility(series.volatility, abs(value - series.expected) / (share * math.sqrt(ticks)))
    observe_levels(series.levels, value)
    screen_start(memory, row, work)
    if series.levels.count % _RESCALING_INTERVAL == 0:
        follow_rescaling(memory, row, work)
    if math.isfinite(series.clock.time) and not series.burst.ticks:
        observe_calendar(series.calendar, series.clock.time, value - series.history.offset)
    _follow_seasons(memory, row, work)
    _follow_fields(memory, row, ticks, record, surprise)
    judge_probes(memory, row, ends, totals, work)
    return True


@pasted
def _store(series: Struct, actuals: Array, value: float, ticks: int, forgotten: int) -> None:
    """Put the value `ticks` after the latest, and fill in those between and the `forgotten` ones before them."""
    history, series.skipped = series.history, 0
    series.negative |= value < 0
    move = 0.0 if series.burst.ticks else recentre(history, value, series.levels.usual_change)
    if move:
        move_calendar(series.calendar, 1.0, -move)
    history.ticks += ticks - 1
    push(history, value)
    for lag in range(min(ticks, len(actuals))):
        actuals[(history.ticks - lag) % len(actuals)] = math.nan if lag or series.burst.ignored else value
    if ticks + forgotten > 1:
        bridge(history, 0, ticks - 1 + forgotten, season_to_copy(series, ticks + forgotten))


@pasted
def _follow_seasons(memory: SeriesArrays, row: int, work: Struct) -> None:
    series = memory.series[row]
    history = series.history
    if history.ticks >= series.next_search and not series.burst.ticks:
        series.next_search = history.ticks + min(_SOONEST_SEARCH + history.ticks // _SEARCH_GROWTH, _SEARCH_INTERVAL)
        short, long = choose_lengths(history, series.clock, series.short.length, work.search)
        if long != series.long.length:
            set_length(series.long, long)
        if abs(short - series.short.length) > 1:
            for band in memory.bands[row]:
                doubt(band.regression)
                band.mixture.count = min(band.mixture.count, _DOUBTED_COUNT)
        if short != series.short.length:
            set_length(series.short, short)
    observe_season(series.short, history, _SHORT_CYCLES)
    observe_season(series.long, history, _LONG_CYCLES)


@pasted
def _follow_fields(memory: SeriesArrays, row: int, ticks: int, record: Array, surprise: float) -> None:
    series, covariates = memory.series[row], memory.covariates[row]
    for field in range(len(covariates)):
        observe_covariate(covariates[field], series.history.ticks, ticks, record[FIELDS + field], surprise)
    if series.levels.count % _REVIEW_INTERVAL == 0 and review(series.seating, covariates):
        for band in memory.field_bands[row]:
            doubt(band.regression)
