"""The incidents of a run, each with a close-up of its series."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_isdr.contracts import Incident
from stream_isdr.fields.times import as_time
from stream_isdr.pages.traces import NO_POINTS, Points, SeriesBuffer, Trace

if TYPE_CHECKING:  # every command loads this module, and only one needs the detector
    from stream_isdr.anomaly.findings import Findings

MOST_CLOSE_UPS = 2000


class Instant(NamedTuple):
    time: float  # the record's own, in epoch seconds, or NaN
    record: int  # counted from 1 in this run; 0 for a record of an earlier run


class Episode(NamedTuple):
    """An incident from its start to its end."""

    worst: Incident
    worst_record: int
    start: Instant
    end: Instant | None = None
    points: Points = NO_POINTS

    @property
    def rank(self) -> tuple[bool, float]:
        """Open ones come first, and then the more severe."""
        return self.end is not None, -(self.worst.severity or 0)


class IncidentLog:
    """Keeps every open incident and the last `most_ended` others. Those that rank highest keep their close-ups."""

    def __init__(self, most_ended: int) -> None:
        self.buffer, self._most_ended = SeriesBuffer(), most_ended
        self.opened = 0
        self._open: dict[str, Episode] = {}
        self._ended: dict[str, Episode] = {}
        self._close_ups: dict[str, Trace] = {}

    def add(
        self,
        hashes: NDArray[np.int64],
        findings: "Findings",
        events: Iterable[tuple[int, Incident]],
        traces: Iterable[Trace] = (),
    ) -> Points:
        """Take in a batch: the hashes of its keys, and each event with its row. `traces` are fed as well."""
        for row, event in events:
            self._note(event, Instant(as_time(event.time), self.buffer.records + row + 1))
        traces = chain(self._close_ups.values(), traces)
        return self.buffer.add(hashes, findings.times, findings.names, findings.rows(), findings.readings, traces)

    def hold(self, held: Sequence[tuple[Incident, float]]) -> None:
        """Only these are open, each since a time. Others came from saved state, or have gone with their partition."""
        for name in self._open.keys() - {event.incident for event, _ in held}:
            del self._open[name]
            self._close_ups.pop(name, None)
        for event, since in held:
            if event.incident not in self._open:
                self._note(event, Instant(since, 0), since)

    def episodes(self) -> list[Episode]:
        """The open ones, and then the others in the order in which they ended."""
        self._prune(MOST_CLOSE_UPS)
        self.buffer.update(self._close_ups.values())
        return [
            episode._replace(points=self._close_ups[name].points) if name in self._close_ups else episode
            for name, episode in chain(self._open.items(), self._ended.items())
        ]

    def _note(self, event: Incident, now: Instant, since: float = math.nan) -> None:
        name = event.incident
        self.opened += name not in self._open
        self._ended.pop(name, None)  # work that was not committed is done again
        start = now if event.state == "opened" else Instant(since, 0)
        episode = self._open.setdefault(name, Episode(event, now.record, start))
        if event.state == "escalated":
            episode = self._open[name] = episode._replace(worst=event, worst_record=now.record)
        trace, field = self._close_ups.get(name), episode.worst.field
        if field is not None and (trace is None or trace.field != field):
            trace = self._close_ups[name] = Trace(event.key, field, episode.start.record)
        if event.state == "resolved":
            peak = max(event.severity or 0, episode.worst.severity or 0) or None
            self._ended[name] = self._open.pop(name)._replace(worst=episode.worst._replace(severity=peak), end=now)
            if trace:
                trace.end = now.record
        if len(self._ended) > self._most_ended:
            oldest = next(iter(self._ended))
            del self._ended[oldest]
            self._close_ups.pop(oldest, None)
        self._prune(2 * MOST_CLOSE_UPS)

    def _prune(self, allowed: int) -> None:
        if len(self._close_ups) > allowed:
            ranked = sorted(self._close_ups, key=lambda name: (self._open.get(name) or self._ended[name]).rank)
            self._close_ups = {name: self._close_ups[name] for name in ranked[:MOST_CLOSE_UPS]}
