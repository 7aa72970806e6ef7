"""One event when a limit is crossed and one when it clears, to the log and to a sink."""

import logging
import queue
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress

from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.errors import IsdrError
from stream_isdr.monitor.limits import LIMITS, WIDTH_LIMITS
from stream_isdr.monitor.snapshot import LimitWarning, MonitorEvent
from stream_isdr.pages.wording import redacted
from stream_isdr.pipeline.connectors import make_sink
from stream_isdr.table import Table

log = logging.getLogger(__name__)

_CLEAR_SECONDS = 10
_KEPT_EVENTS, _LOGGED_ALIKE = 20, 3
_WAITING_WRITES, _CLOSING_SECONDS = 1000, 5


class StandingWarnings:
    """The limits that stand crossed. One clears when it has not even been near for some seconds."""

    def __init__(self) -> None:
        self._standing: dict[tuple[str, str], tuple[LimitWarning, float]] = {}
        self.recent = deque[MonitorEvent](maxlen=_KEPT_EVENTS)

    @property
    def standing(self) -> tuple[LimitWarning, ...]:
        """The gravest first."""
        warnings = (warning for warning, _ in self._standing.values())
        return tuple(sorted(warnings, key=lambda warning: LIMITS.index(warning.limit)))

    def update(self, warnings: Iterable[LimitWarning], now: float, notices: Iterable[str] = ()) -> list[MonitorEvent]:
        events = [MonitorEvent(time.time(), "noticed", LimitWarning("task", "", text, "")) for text in notices]
        for warning in warnings:
            key = warning.limit, warning.subject
            if warning.crossed and key not in self._standing:
                events.append(MonitorEvent(time.time(), "crossed", warning))
            if warning.crossed or key in self._standing:
                self._standing[key] = warning, now
        for key, (warning, last_near) in list(self._standing.items()):
            if now - last_near >= _CLEAR_SECONDS:
                del self._standing[key]
                events.append(MonitorEvent(time.time(), "cleared", warning))
        self.recent.extendleft(events)
        return events


def describe(event: MonitorEvent) -> str:
    limit, subject, *_ = event.warning
    return f"cleared: {limit}{subject and f' ({subject})'}" if event.state == "cleared" else str(event.warning)


def log_events(events: Sequence[MonitorEvent]) -> None:
    """A change in many fields or sensors at once takes a few lines."""
    alike: Counter[tuple[str, str]] = Counter()
    for event in events:
        kind = event.warning.limit, event.state
        alike[kind] += 1
        if alike[kind] <= _LOGGED_ALIKE and event.warning.limit not in WIDTH_LIMITS:  # the encoder has said that
            log.log(logging.WARNING if event.state == "crossed" else logging.INFO, "%s", describe(event))
    for (limit, state), count in alike.items():
        if count > _LOGGED_ALIKE:
            log.info("%s: %d more %s", limit, count - _LOGGED_ALIKE, state)


class EventWriter:
    """Writes on a thread of its own, since the broker may be the very thing that is down."""

    def __init__(self, url: str, config: Config) -> None:
        self._sink = make_sink(url, config, for_rejects=True)
        self._sink.appends = True
        self._waiting: queue.Queue[Table | None] = queue.Queue()
        self._thread = threading.Thread(target=self._drain, name="isdr-events", daemon=True)

    def open(self) -> None:
        self._sink.open()
        self._thread.start()

    def write(self, events: Sequence[MonitorEvent]) -> None:
        if events and self._waiting.qsize() < _WAITING_WRITES:
            self._waiting.put(Table.from_records([_row(event) for event in events]))

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join(_CLOSING_SECONDS)
        if self._thread.is_alive():
            log.warning("the last events did not reach %s", redacted(self._sink.url))

    def _drain(self) -> None:
        while (rows := self._waiting.get()) is not None:
            try:
                self._sink.write(rows, Batch(rows, {}))
                self._sink.checkpoint()
            except (IsdrError, OSError) as error:
                log.warning("monitor.events: %s", redacted(str(error)))
        with suppress(IsdrError, OSError):  # every write was made durable, or has been reported
            self._sink.close(succeeded=True)


def _row(event: MonitorEvent) -> dict[str, str | None]:
    return {
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event.time)),
        "host": socket.gethostname(),
        "limit": event.warning.limit,
        "subject": event.warning.subject or None,
        "state": event.state,
        "message": describe(event),
    }
