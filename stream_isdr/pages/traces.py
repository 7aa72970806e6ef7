"""The recent values of all series, in bounded memory, and traces that keep enough of some series to draw them."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_isdr.fields.values import Floats
from stream_isdr.pages import charts
from stream_isdr.pages.axes import number_axis
from stream_isdr.pages.html import Html

POINT = np.dtype([("series", "i8"), ("record", "i8"), ("time", "f8"), ("value", "f8"), ("low", "f8"), ("high", "f8")])
Points = NDArray[Any]
NO_POINTS: Points = np.zeros(0, POINT)

_KEPT_VALUES = 1 << 19  # at least; the buffer holds twice as many
_SIEVE = 1 << 16
_WIDEST_BAND = 2  # times its usual width
_BEFORE, _AFTER = 60, 20  # points on each side of a close-up
CLOSE_UP_POINTS, _OVERVIEW_POINTS = 240, 1000


class Trace:
    """One series: all of it, or a close-up from just before the record `start` to just after the record `end`."""

    def __init__(self, key: str | None, field: str, start: int | None = None) -> None:
        self.key, self.field, self.series = key, field, hash(key) ^ hash((field,))
        self.start = start
        self.end: int | None = None
        self.points = NO_POINTS  # replaced, never changed, so other threads may read it
        self.complete = False

    def extend(self, points: Points) -> None:
        """Take in those of the series' points that are new."""
        seen = self.points["record"][-1] if len(self.points) else -1
        points = np.concatenate([self.points, points[points["record"].searchsorted(seen, "right") :]])
        if self.start is not None:
            points = points[max(0, points["record"].searchsorted(self.start) - _BEFORE) :]
        if self.end is not None:
            last = int(points["record"].searchsorted(self.end, "right")) + _AFTER
            points, self.complete = points[:last], len(points) >= last
        self.points = _thinned(points, _OVERVIEW_POINTS if self.start is None else CLOSE_UP_POINTS)


class SeriesBuffer:
    """Adding a value only copies it. Traces pick theirs out in bulk, when asked to or before any is forgotten."""

    def __init__(self) -> None:
        self.records = 0
        self._points, self._size = np.zeros(2 * _KEPT_VALUES, POINT), 0  # pages that are never written take no memory

    def add(
        self,
        hashes: NDArray[np.int64],
        times: Floats,
        names: Sequence[str],
        rows: NDArray[Any],
        readings: Any,
        traces: Iterable[Trace],
    ) -> Points:
        """Take a batch's `readings`: columns `field` (an index into `names`), `value`, `low` and `high`, from `rows`.

        `hashes` are of each record's key. `traces` is only gone through if room must be made. Returns the new points,
        until the next call.
        """
        if self._size + len(rows) > len(self._points):
            self.update(traces)
            kept = self._points[max(0, self._size - _KEPT_VALUES) : self._size]
            if len(kept) + len(rows) > len(self._points):
                self._points = np.zeros(len(kept) + len(rows), POINT)
            self._points[: len(kept)].view(np.int64)[:] = kept.view(np.int64)  # far quicker than field by field
            self._size = len(kept)
        points = self._points[self._size : self._size + len(rows)]
        points["series"] = hashes[rows] ^ hashes_of(zip(names))[readings["field"]]
        points["record"], points["time"] = self.records + 1 + rows, times[rows]
        for column in ("value", "low", "high"):
            points[column] = readings[column]
        self.records, self._size = self.records + len(hashes), self._size + len(rows)
        return points

    def update(self, traces: Iterable[Trace]) -> None:
        """Bring the traces up to date."""
        if not (wanting := [trace for trace in traces if not trace.complete]):
            return
        sieve, points = np.zeros(_SIEVE, bool), self._points[: self._size]
        sieve[[trace.series % _SIEVE for trace in wanting]] = True
        found = np.flatnonzero(sieve[points["series"] & (_SIEVE - 1)])
        found = found[np.isfinite(points["value"][found])]
        found = found[points["series"][found].argsort(kind="stable")]
        series = points["series"][found]
        for trace in wanting:
            trace.extend(points[found[series.searchsorted(trace.series) : series.searchsorted(trace.series, "right")]])


def hashes_of(keys: Iterable[object]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, keys), np.int64)


def series_chart(
    label: str,
    points: Points,
    zone: tzinfo,
    spans: Iterable[tuple[float, float]] = (),
    marked: int | None = None,
    banded: bool = True,
) -> Html:
    """The values in their band. Each of the `spans` of records is shaded, and the `marked` record gets a dot."""
    across, at = charts.course(points["time"], points["record"].astype(float), zone)
    # A band that is briefly very wide is cut off, or it would flatten the values.
    with np.errstate(all="ignore"):
        widths = points["high"] - points["low"]
        usual = np.sort(widths)[np.isfinite(widths).sum() // 4]
        shown = points[banded & ((widths / _WIDEST_BAND <= usual) | (points["record"] == marked))]
    up = number_axis(np.concatenate([points["value"], shown["low"], shown["high"]]))
    x, y, placed = across.place(at), up.place(points["value"]), np.isfinite(at)
    shades = (charts.shade(*np.interp(span, points["record"][placed], x[placed])) for span in spans)
    band = charts.band(x, up.place(points["low"]), up.place(points["high"])) if banded else Html()
    dot = placed & np.isfinite(y) & (points["record"] == marked)
    return charts.plot(label, across, up, *shades, band, charts.line(x, y), charts.dots(x[dot], y[dot], "bad"))


def _thinned(points: Points, most: int) -> Points:
    """The ends, and the least and greatest value of each stretch of records, so that no spike is lost."""
    if len(points) <= most:
        return points.copy()
    records, values = points["record"], points["value"]
    stretches = records >> int(2 * (records[-1] - records[0]) // most).bit_length()
    starts = np.flatnonzero(np.diff(stretches, prepend=-1))
    kept = [np.array([0, len(points) - 1])]
    for pick in (np.minimum, np.maximum):
        extreme = np.flatnonzero(values == pick.reduceat(values, starts).repeat(np.diff(starts, append=len(points))))
        kept.append(extreme[extreme.searchsorted(starts)])
    return points.take(np.unique(np.concatenate(kept)))
