"""Noticing that a series has kept its shape at a new level or scale, and moving its history there too."""

import math

from stream_isdr.compiling import Struct, kernel
from stream_isdr.forecast.kernels.arithmetic import TINY, clip
from stream_isdr.forecast.kernels.history import LENGTH, past, place, rewrite

_FEWEST, _MOST = 24, 512  # ticks since the change
_BETTER = 8  # times less squared error than the last cycle as it was
_EXPLAINED = 0.5  # of the variance, at least
_EXACT = 1e-6  # of the variance; no fit counts as closer
_UNUSUAL = 7  # times the usual distance from the last cycle
_HOLIDAY_SCALE = 2.3  # beyond this factor, half that distance will do
_SAME_SCALE = 1.4  # a smaller factor is taken for chance


@kernel
def find_rescaling(history: Struct, short: int, long: int) -> tuple[int, float, float]:
    """For how many ticks the series has been `scale * old + shift`, and those two. 0 ticks if it has not changed."""
    new_origin, old_origin, known = past(history, 0), past(history, long), min(history.ticks, LENGTH) - long
    new_sum = old_sum = new_squares = old_squares = products = unchanged = best = distance = 0.0
    most, ticks, scale, shift = min(long, _MOST, known // 2), 0, 1.0, 0.0
    for count in range(1, most + 1):
        new, old = past(history, count - 1), past(history, count - 1 + long)
        unchanged += (new - old) ** 2
        new, old = new - new_origin, old - old_origin
        new_sum, new_squares = new_sum + new, new_squares + new * new
        old_sum, old_squares, products = old_sum + old, old_squares + old * old, products + new * old
        new_variance, old_variance = new_squares - new_sum**2 / count, old_squares - old_sum**2 / count + TINY**2
        covariance = max(products - new_sum * old_sum / count, 0.0)
        left = max(new_variance - covariance**2 / old_variance, _EXACT * new_variance) + TINY**2
        if count >= _FEWEST and unchanged > _BETTER * left:
            gain = count * (math.sqrt(math.sqrt(unchanged / left)) - 1)  # nearly a log-likelihood
            if gain > best:
                best, distance = gain, math.sqrt(unchanged / count)
                ticks, scale = count * (left < (1 - _EXPLAINED) * new_variance), math.sqrt(new_variance / old_variance)
                scale = 1.0 if 1 / _SAME_SCALE < scale < _SAME_SCALE else scale
                shift = new_origin + new_sum / count - scale * (old_origin + old_sum / count)
    if not min(short + short // 4, _MOST // 2) <= ticks < most - most // 8:  # too early, or a trend with no beginning
        return 0, 1.0, 0.0
    usual = 0.0
    for lag in range(ticks, known):
        usual += (past(history, lag) - past(history, lag + long)) ** 2 / (known - ticks)
    unusual = _UNUSUAL if 1 / _HOLIDAY_SCALE < scale < _HOLIDAY_SCALE else _UNUSUAL / 2
    return (ticks if distance > unusual * math.sqrt(usual) else 0), scale, shift


@kernel
def rescale(history: Struct, ticks: int, scale: float, shift: float) -> None:
    """Move all but the last `ticks`, which also bound what the ticks just before them can become."""
    low, high, offset = math.inf, -math.inf, history.offset
    for lag in range(ticks):
        low, high = min(low, past(history, lag)), max(high, past(history, lag))
    history.offset = past(history, 0)
    for lag in range(min(history.ticks, LENGTH)):
        value = history.values[place(history, lag)] + offset
        if lag >= ticks + _FEWEST or (lag >= ticks and not low <= value <= high):
            value = scale * value + shift
        rewrite(history, lag, clip(value, low, high) if lag < ticks + _FEWEST else value)
