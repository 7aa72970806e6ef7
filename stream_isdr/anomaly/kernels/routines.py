"""Routines: brief events that keep a daily or weekly timetable. They are excused when they come, and missed if not."""

from stream_isdr.anomaly.kernels.hours import DAYS, HOURS, SURPRISE_UNITS
from stream_isdr.compiling import Struct, inlined, kernel

_ROUTINE_DAYS, _DAYS_OFF = 3, 2  # what has happened on fewer days is no routine, but one may pause at weekends
_BRIEF = 2  # hours from a peak, at which it is over; what lasts longer shows in the day's and the week's offsets
_GRACE = 15  # minutes
_AFTERMATH = 20  # minutes of the next hour, in which half of a routine's surprise lingers
_DAILY_PEAK, _WEEKLY_PEAK = 0.7, 1.5  # in floors; a lower one is noise, and two sightings are weaker evidence
_NO_EXTREME = 1 << 15
_LEAST_RISE, _SAME_SIZE = 3, 0.1  # of a peak: in usual steps; and what it may differ by, as a share of its rise
_GREATEST_RISE = _NO_EXTREME // 4  # a greater one is from an hour that is unknown
_LEAST_SURPRISE, _GREATEST_SURPRISE = 0.5, 2000
_ROUTINE_MARGIN = 1.25  # times the surprise that the routine gave before


@kernel
def shortfall_of(week: Struct, day: int, hour: int, minute: int, pace: float, floor: float) -> tuple[int, int]:
    """How far the hour has stayed short of a brief peak or dip that is overdue, and that peak or dip.

    It is due if it came at this hour on this day last week, and also the week before or on all other days but two.
    `pace` is in minutes.
    """
    if not week.is_whole or week.hour != day * HOURS + hour:
        return 0, 0
    for side in (1, -1):
        # It may have come early.
        reached = max(_extreme(week.now, side), _extreme(_hour_at(week, day, hour - 1), side))
        known, came, least, earliest, due = 0, 0, _NO_EXTREME, 60, 0
        for other in range(DAYS):
            earlier = week.hours[hour, other]
            if not earlier.high:
                continue
            known, extreme = known + 1, _extreme(earlier, side)
            is_brief = 2 * _surroundings(week, other, hour, side) < extreme + reached
            if is_brief and extreme - reached > _DAILY_PEAK * floor:
                onset = earlier.high_minute if side > 0 else earlier.low_minute
                came, least, earliest, due = came + 1, min(least, extreme), min(earliest, onset), max(due, onset)
            elif other == day:
                came = -DAYS
        is_daily = came >= max(_ROUTINE_DAYS, known - _DAYS_OFF * (known == DAYS))
        is_weekly = came == 1 and week.is_weekly[hour, day] and least - reached > _WEEKLY_PEAK * floor
        # The hour's last record cannot wait, so a routine that is always punctual then gets no grace.
        cannot_wait = pace >= _GRACE or (minute + max(pace, 1.0) >= 60 and earliest == due)
        if (is_daily or is_weekly) and minute >= due + (0 if cannot_wait else _GRACE):
            return side * (reached - least), side * least
    return 0, 0


@inlined
def _hour_at(week: Struct, day: int, hour: int) -> Struct:
    return week.hours[hour % HOURS, (day + hour // HOURS) % DAYS]


@inlined
def _extreme(hour: Struct, side: int) -> int:
    """The high, or the negated low."""
    return (hour.high if side > 0 else -hour.low) if hour.high else -_NO_EXTREME


@inlined
def _surroundings(week: Struct, day: int, hour: int, side: int) -> int:
    before, after = _hour_at(week, day, hour - _BRIEF), _hour_at(week, day, hour + _BRIEF)
    return max(_extreme(before, side), _extreme(after, side))


@kernel
def excuse_routine(week: Struct, surprise: float, minute: int, step: float) -> float:
    """What to divide signals by. `step` is the series' usual one, in buckets.

    A surprise is routine if it came at this hour on two recent days, or a week ago. So is a brief peak or dip of the
    usual size, however surprising: signals change their measure as they learn.
    """
    if surprise <= _LEAST_SURPRISE:  # the rest stays zero, and costs nothing to save
        return 1.0
    week.now.surprise = max(week.now.surprise, int(min(surprise, _GREATEST_SURPRISE) * SURPRISE_UNITS))
    day, hour = divmod(minute // 60, HOURS)
    if _keeps_timetable(week, hour, step):
        return surprise / _LEAST_SURPRISE
    usual = max(_recurring_surprise(week, hour), week.hours[hour, day].surprise)
    if minute % 60 < _AFTERMATH:
        usual = max(usual, _recurring_surprise(week, (hour - 1) % HOURS) // 2)
    return max(1.0, _ROUTINE_MARGIN * usual / SURPRISE_UNITS)


@kernel
def _recurring_surprise(week: Struct, hour: int) -> int:
    """The second greatest of the recent days."""
    greatest = second = 0
    for earlier in week.hours[hour]:
        greatest, second = max(greatest, earlier.surprise), max(second, min(greatest, earlier.surprise))
    return second


@kernel
def _keeps_timetable(week: Struct, hour: int, step: float) -> bool:
    for side in (1, -1):
        reached, came = _extreme(week.now, side), 0
        for day in range(DAYS):
            extreme = _extreme(week.hours[hour, day], side)
            rise = extreme - _surroundings(week, day, hour, side)
            came += _LEAST_RISE * step < rise < _GREATEST_RISE and abs(reached - extreme) < _SAME_SIZE * rise
        if came >= _ROUTINE_DAYS:
            return True
    return False
