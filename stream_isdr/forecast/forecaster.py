"""The forecaster's public face."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from river.time_series import base

from stream_isdr.compiling import Array
from stream_isdr.encoders.base import rebuild
from stream_isdr.errors import DataError
from stream_isdr.fields.frames import as_column, as_record, as_table
from stream_isdr.fields.values import Floats, as_number, as_numbers, plain
from stream_isdr.forecast.kernels.engine import FIELDS
from stream_isdr.forecast.kernels.layout import FORECAST
from stream_isdr.forecast.pool import Coverage, Horizon, SeriesPool
from stream_isdr.forecast.reader import SeriesReader
from stream_isdr.table import Table
from stream_isdr.validation import convert

_FIRST_ROW = np.zeros(1, np.int64)


class Forecast(NamedTuple):
    """Each has a value for each step, or from a batch call a row of them for each record."""

    forecast: Floats
    lower: Floats
    upper: Floats


class Forecaster(base.Forecaster[Any]):
    """Forecasts one series up to `horizon` steps ahead, with intervals that hold the share `coverage` of its values.

    It finds the pace and the seasons by itself. `x` may hold the record's time and other numbers. `time` names the time
    field, `zone` is the one whose days the series follows, and `ignore` names fields to leave out.

    >>> forecaster = Forecaster(horizon=4)
    >>> forecaster.learn_many([10, 12, 15, 11, 9] * 60)
    >>> [round(value) for value in forecaster.forecast()]
    [10, 12, 15, 11]
    """

    def __init__(
        self,
        horizon: int = 24,
        *,
        coverage: float = 0.9,
        time: str | None = None,
        zone: str = "UTC",
        ignore: Sequence[str] | None = None,
    ) -> None:
        self.horizon: int = convert(plain(horizon), Horizon, "horizon")
        self.coverage: float = convert(plain(coverage), Coverage, "coverage")
        self.time: str | None = convert(time, str | None, "time")  # type: ignore[arg-type]
        self.zone = convert(zone, str, "zone")
        self.ignore = convert(plain(ignore or []), list[str], "ignore") or None
        self._reader = SeriesReader(time, zone, self.ignore or (), {})
        self._pool = SeriesPool(self.horizon, self.coverage)
        self._pool.make_room(1, 0)
        self._lock = Lock()

    def learn_one(self, y: float | None, x: Any = None) -> None:
        """A `y` that is not a finite number is a missing value."""
        record = {} if x is None else x if type(x) is dict and self._reader.knows(x) else as_record(x)
        with self._lock:
            if not self._reader.knows(record):
                self._notice(Table.from_records([record]))
            self._pool.learn(_FIRST_ROW, self._reader.read_one(as_number(y), record))

    def learn_many(self, y: Any, x: Any = None) -> None:
        self._learn_many(self._pool.learn_for_last_step, y, x)

    def forecast(self, horizon: int | None = None, xs: Any = None) -> list[float]:
        """The median of each coming step, or 0 before any value. `xs` has those steps' fields, where they are known."""
        values: list[float] = self._forecast(horizon, xs)[FORECAST].tolist()
        return [0.0] * len(values) if math.isnan(values[0]) else values

    def forecast_interval(self, horizon: int | None = None, xs: Any = None) -> Forecast:
        """`forecast` with each step's interval; NaN before any value."""
        return Forecast(*self._forecast(horizon, xs))

    def forecast_many(self, y: Any, x: Any = None) -> Forecast:
        """Learn each value in turn, and give the forecast from just after it; NaN in warm-up.

        `x` is a data frame, a dict of columns, a 2-D array or a sequence of records.
        """
        return Forecast(*self._learn_many(self._pool.learn, y, x))

    def _learn_many(self, learn: Callable[[Array, Array], Array], y: Any, x: Any) -> Array:
        values = as_numbers(as_column(y))
        table = Table({}, len(values)) if x is None else _as_table(x, len(values), "x")
        with self._lock:
            self._notice(table)
            return learn(np.zeros(len(values), np.int64), self._reader.read_many(values, table))

    @property
    def seasons(self) -> tuple[int, int]:
        """The lengths in steps of the short and the long season that are being tried."""
        series = self._pool.memory.series[0]
        return int(series["short"]["length"]), int(series["long"]["length"])

    def _notice(self, table: Table) -> None:
        self._reader.notice(table)
        self._pool.make_room(1, len(self._reader.inputs))

    def _forecast(self, horizon: int | None, xs: Any) -> Array:
        steps = self.horizon if horizon in (None, self.horizon) else convert(plain(horizon), Horizon, "horizon")
        table = None if xs is None else _as_table(xs, steps, "xs")
        with self._lock:
            future = self._reader.read_future(table) if table and table.names else np.empty((0, FIELDS))
            return self._pool.forecast(0, steps, future)

    def state(self) -> dict[str, Any]:
        """A copy of all that was learned, as plain data."""
        with self._lock:
            return {"reader": self._reader.state(), "pool": deepcopy(self._pool.state())}

    def restore(self, state: Mapping[str, Any]) -> None:
        with self._lock:
            self._pool.restore(deepcopy(state["pool"]))
            self._reader.restore(state["reader"])
            self._pool.make_room(1, len(self._reader.inputs))

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (type(self), self._get_params(), self.state())


def _as_table(records: Any, length: int, name: str) -> Table:
    if isinstance(records, Sequence):
        records = [{} if record is None else record for record in records]
    table = as_table(records)
    if len(table) != length:
        raise DataError(f"{name}: expected {length:,} records, got {len(table):,}")
    return table
