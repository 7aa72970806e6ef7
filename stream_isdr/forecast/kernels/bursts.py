"""Runs of values far outside a series' range. They are followed while they last, and forgotten if they end.

The first value of a run is taken as missing if it is absurd, or if the last run was a single value. A run that goes on
for long becomes the series' range, and runs that keep to a timetable are its routine.
"""

import numpy as np

from stream_isdr.compiling import Array, Struct, inlined, kernel, pasted
from stream_isdr.forecast.kernels.arithmetic import clip, overwrite
from stream_isdr.forecast.kernels.calendar import move_calendar
from stream_isdr.forecast.kernels.history import LENGTH, bridge, past, rewrite
from stream_isdr.forecast.kernels.intervals import recalibrate
from stream_isdr.forecast.kernels.layout import SeriesArrays
from stream_isdr.forecast.kernels.levels import FEWEST, is_wild, observe_levels, widen
from stream_isdr.forecast.kernels.regression import doubt
from stream_isdr.forecast.kernels.rescaling import find_rescaling, rescale
from stream_isdr.forecast.kernels.seasons import set_length

_WILD, _ABSURD = 1.5, 8.0  # ranges beyond the range
_LONGEST, _LONGEST_SHARE = 200, 1 / 4  # of a run before it is adopted: in ticks, and of the series' life before it
_PUNCTUAL = 2  # equal pauses in a row
_SHORTEST_PAUSE = 16  # ticks; bad values that are scattered among good ones count as one run
_SHORTEST_STATE = 4  # ticks; a shorter run is a glitch, however often it comes
_WILD_START = 20  # times the range of the values that follow


@inlined
def season_to_copy(series: Struct, missing: int) -> int:
    """The long season, if the history has a whole one before the ticks that are missing."""
    enough = series.long.length + missing + 2 < min(series.history.ticks, LENGTH)
    return series.long.length if enough else series.short.length  # type: ignore[no-any-return]


@pasted
def screen(memory: SeriesArrays, row: int, value: float, ticks: int, work: Struct) -> int:
    """Note whether the coming value is wild. If it ends a run, returns the run's ticks, to be filled in as a gap."""
    series, run = memory.series[row], 0
    burst = series.burst
    followed, burst.ignored = not burst.ignored, False
    if burst.ticks and is_wild(burst.levels, value, _WILD):
        burst.ticks += ticks
        if burst.ticks > min(_LONGEST, _LONGEST_SHARE * burst.levels.count):
            burst.ticks, burst.adopted, burst.back, burst.glitch = 0, True, 0, False
            overwrite(series.calendar, work.fresh_series.calendar)
    elif burst.ticks:
        run, burst.ticks, burst.glitch = burst.ticks, 0, burst.ticks == 1
        if run >= _SHORTEST_STATE and burst.pause >= _SHORTEST_PAUSE:
            widen(burst.levels, series.levels.latest)
        _go_back(series, memory.bands[row])
        if followed:
            _break_off(series, memory.probes[row])
    elif is_wild(series.levels, value, _WILD):
        _begin(series, memory.bands[row], series.history.ticks + ticks)
        burst.ignored = burst.ticks > 0 and (burst.glitch or is_wild(series.levels, value, _ABSURD))
    elif burst.adopted:
        burst.back = 0 if is_wild(burst.levels, value, _WILD) else burst.back + ticks
        if burst.back > max(series.short.length, FEWEST):
            _end_late(series, memory.bands[row], memory.probes[row], burst.back - ticks, work)
    return run


@kernel
def _begin(series: Struct, bands: Array, tick: int) -> None:
    burst = series.burst
    pause = tick - burst.start
    burst.punctual = burst.punctual + 1 if pause == burst.pause and pause >= _SHORTEST_PAUSE else 0
    burst.start, burst.pause, burst.adopted = tick, pause, False
    if burst.punctual < _PUNCTUAL:
        burst.ticks = 1
        overwrite(burst.levels, series.levels)
        overwrite(burst.volatility, series.volatility)
        for band in bands:
            overwrite(band.calm_mixture, band.mixture)
            overwrite(band.calm_calibration, band.calibration)


@kernel
def _go_back(series: Struct, bands: Array) -> None:
    overwrite(series.levels, series.burst.levels)
    overwrite(series.volatility, series.burst.volatility)
    for band in bands:
        overwrite(band.mixture, band.calm_mixture)
        overwrite(band.calibration, band.calm_calibration)


@pasted
def _end_late(series: Struct, bands: Array, probes: Array, good: int, work: Struct) -> None:
    """A range that was adopted has been left for the old one, `good` ticks ago."""
    history, series.burst.adopted = series.history, False
    run = history.ticks + 1 - series.burst.start - good
    if good and _LONGEST < run < min(history.ticks, LENGTH) // 2:
        bridge(history, good - 1, run, season_to_copy(series, good + run))
        _go_back(series, bands)
        _break_off(series, probes)
        series.next_search = 0
        overwrite(series.calendar, work.fresh_series.calendar)
        doubt(series.autoregression)
        for band in bands:
            doubt(band.regression)


@pasted
def screen_start(memory: SeriesArrays, row: int, work: Struct) -> None:
    """The first values had no range to be judged by. Judge them once by those that follow."""
    series = memory.series[row]
    history, levels, low, high = series.history, series.levels, np.inf, -np.inf
    if levels.count == 2 * FEWEST and not series.burst.ticks:
        for lag in range(FEWEST):
            low, high = min(low, past(history, lag)), max(high, past(history, lag))
        if levels.high - levels.low > _WILD_START * (high - low) > 0:
            for lag in range(min(history.ticks, LENGTH)):
                rewrite(history, lag, clip(past(history, lag), low, high))
            overwrite(series.volatility, work.fresh_series.volatility)
            overwrite(series.autoregression, work.fresh_series.autoregression)
            for band in memory.bands[row]:
                overwrite(band, work.fresh_band)
            overwrite(series.calendar, work.fresh_series.calendar)
            _reread_history(series, memory.probes[row], work)


@pasted
def follow_rescaling(memory: SeriesArrays, row: int, work: Struct) -> None:
    series = memory.series[row]
    ticks, scale, shift = find_rescaling(series.history, series.short.length, series.long.length)
    if ticks:
        offset = series.history.offset
        rescale(series.history, ticks, scale, shift)
        move_calendar(series.calendar, scale, scale * offset + shift - series.history.offset)
        for band in memory.bands[row]:
            if series.burst.ticks:
                overwrite(band.mixture, band.calm_mixture)
            recalibrate(band.calibration)
        series.volatility.usual = series.volatility.recent
        series.burst.ticks, series.burst.adopted = 0, False
        series.short.apart, series.long.apart = scale * series.short.apart, scale * series.long.apart
        _reread_history(series, memory.probes[row], work)


@kernel
def _reread_history(series: Struct, probes: Array, work: Struct) -> None:
    count, latest = series.levels.count, series.levels.latest
    overwrite(series.levels, work.fresh_series.levels)
    for lag in range(min(series.history.ticks, LENGTH) - 1, -1, -1):
        observe_levels(series.levels, past(series.history, lag))
    series.levels.count, series.levels.latest = count, latest
    series.next_search = 0
    _break_off(series, probes)


@inlined
def _break_off(series: Struct, probes: Array) -> None:
    """Drop what was worked out from a history that has changed since."""
    for probe in probes:
        probe.due = 0
    set_length(series.short, series.short.length)
    set_length(series.long, series.long.length)
