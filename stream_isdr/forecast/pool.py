"""The memory of any number of series, in a few arrays that grow as series and fields appear."""

import math
from collections.abc import Mapping
from contextlib import suppress
from statistics import NormalDist
from typing import Annotated, Any

import msgspec
import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.errors import StateError
from stream_isdr.forecast import LONGEST_HORIZON
from stream_isdr.forecast.kernels import engine
from stream_isdr.forecast.kernels.layout import FORECAST, TOTALS, WORK, SeriesArrays, band_ends, row_types

Horizon = Annotated[int, msgspec.Meta(ge=1, le=LONGEST_HORIZON)]
Coverage = Annotated[float, msgspec.Meta(ge=0.5, le=0.99)]

_STATE_VERSION = 1  # of the structures in `layout`, whose bytes are saved as they are
_STEPS_AT_ONCE = 1 << 16


class SeriesPool:
    """A series is known by its row. One thread at a time may use a pool.

    The pool is by far the largest thing in a run with many keys, so it grows, is saved and is restored without a copy.
    """

    def __init__(self, horizon: int, coverage: float) -> None:
        self.horizon, self.coverage = horizon, coverage
        self.totals = np.zeros(TOTALS)
        self._ends, self._work = band_ends(horizon), np.zeros(1, WORK)
        self._work["tail"] = tail = (1 - coverage) / 2
        self._work["normal_reach"] = round(-NormalDist().inv_cdf(tail) * math.sqrt(math.pi / 2), 2)  # alike on any host
        self._bytes = [np.zeros((0, 0), np.uint8) for _ in SeriesArrays._fields]  # each array's, a row for each series
        self._lay_out(0, 0)

    def make_room(self, rows: int, fields: int) -> None:
        held = self.memory.covariates.shape
        if rows > held[0] or fields > held[1]:
            del self.memory  # views keep an array from growing in place
            self._lay_out(max(rows, held[0]), max(fields, held[1]))

    def _lay_out(self, rows: int, fields: int) -> None:
        arrays = []
        for number, row in enumerate(row_types(self.horizon, fields)):
            if self._bytes[number].shape[1] == row.itemsize:
                with suppress(ValueError):  # a state still refers to it
                    self._bytes[number].resize((rows, row.itemsize))
            if (old := self._bytes[number]).shape != (rows, row.itemsize):
                self._bytes[number] = np.zeros((rows, row.itemsize), np.uint8)
                self._bytes[number][: len(old), : old.shape[1]] = old
            arrays.append(np.ndarray(rows, row, self._bytes[number]))
        self.memory = SeriesArrays(*arrays)

    def forget(self, row: int) -> None:
        for array in self._bytes:
            array[row] = 0

    def copy_from(self, other: "SeriesPool", source: int, row: int, fields: list[int]) -> None:
        """Take over a series of a pool with the same horizon. `fields` has its fields' numbers here, or -1."""
        self.forget(row)
        for name, ours, theirs in zip(SeriesArrays._fields, self._bytes, other._bytes, strict=True):
            if name != "covariates" and theirs.shape[1] <= ours.shape[1]:
                ours[row, : theirs.shape[1]] = theirs[source]
        for field, covariate in zip(fields, other.memory.covariates[source], strict=True):
            self.memory.covariates[row, field : field + 1] = covariate
        seating = self.memory.series["seating"]
        seating[row] = np.add([-1, *fields], 1)[seating[row]]

    def learn(self, rows: Array, records: Array) -> Array:
        """The forecast after each record, by part, record and step."""
        return self._run(rows, records, True, self.horizon)

    def learn_for_last_step(self, rows: Array, records: Array) -> Array:
        """Only the last step of each forecast, which takes little memory for any number of records."""
        last = np.empty(len(rows))
        for start in range(0, len(rows), size := _STEPS_AT_ONCE // self.horizon):
            part = slice(start, start + size)
            last[part] = self.learn(rows[part], records[part])[FORECAST, :, -1]
        return last

    def forecast(self, row: int, steps: int, future: Array) -> Array:
        """By part and step. `future` has a record for each step, or none."""
        return self._run(np.array([row]), future, False, steps)[:, 0]

    def _run(self, rows: Array, records: Array, learns: bool, steps: int) -> Array:
        out = np.empty((3, len(rows), steps))
        engine.run(*self.memory, self._ends, self.totals, self._work, rows, records, learns, out)
        return out

    def state(self, rows: slice = slice(None)) -> dict[str, Any]:
        """Its arrays are views: save or copy it before the pool learns again."""
        return {
            "version": _STATE_VERSION,
            "horizon": self.horizon,
            "fields": self.memory.covariates.shape[1],
            "totals": self.totals.copy(),
            "arrays": [array[rows] for array in self._bytes],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """It copies another pool's views, but takes over arrays that were loaded."""
        if state["version"] > _STATE_VERSION:
            raise StateError("the forecaster's state is from a later release: upgrade stream-isdr")
        if state["horizon"] != self.horizon:
            raise StateError(
                f"horizon: the state was saved with {state['horizon']}, not {self.horizon}; "
                "change it back, or start afresh with a new state or group"
            )
        self._bytes = [np.require(array, requirements=["OWNDATA", "WRITEABLE"]) for array in state["arrays"]]
        self.totals = state["totals"].copy()
        self._lay_out(len(self._bytes[0]), state["fields"])


def bytes_per_series(horizon: int, fields: int) -> int:
    return sum(row.itemsize for row in row_types(horizon, fields))
