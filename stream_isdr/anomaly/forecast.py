"""A linear forecast of the next value from the last few, trained by normalised least mean squares."""

import numpy as np

from stream_isdr.anomaly.common import follow
from stream_isdr.compiling import Struct, compiled

_LAGS = 4

FORECAST = np.dtype([("mean", "f8"), ("power", "f8"), ("miss", "f8"), ("lags", "f8", _LAGS), ("weights", "f8", _LAGS)])

_MEMORY, _RATE = 100, 0.05


@compiled
def observe_forecast(forecast: Struct, value: float, count: int, wild: float) -> float:
    """How far the forecast was from the value. An error beyond `wild` is a jump."""
    lags, weights = forecast.lags, forecast.weights
    error, power = value - forecast.mean, 0.0
    for lag in range(_LAGS):
        error -= weights[lag] * (lags[lag] - forecast.mean)
        power += (lags[lag] - forecast.mean) ** 2
    forecast.miss = follow(forecast.miss, min(abs(error), wild), count, _MEMORY)
    if abs(error) > wild:  # start again from here, so that a wild value leaves no trace
        forecast.mean = value
        lags[:] = value
        return abs(error)  # type: ignore[no-any-return]
    forecast.power = follow(forecast.power, power, count, _MEMORY)
    pull = _RATE * min(max(error, -3 * forecast.miss), 3 * forecast.miss) / max(power, forecast.power, 1e-12)
    for lag in range(_LAGS - 1, -1, -1):
        weights[lag] += pull * (lags[lag] - forecast.mean)
        lags[lag] = lags[lag - 1] if lag else value
    forecast.mean = follow(forecast.mean, value, count, _MEMORY)
    return abs(error)  # type: ignore[no-any-return]
