"""What both HTTP sinks share: a bounded queue of events, and a thread that delivers them in order."""

import logging
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, ClassVar

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Sink
from stream_isdr.errors import ConnectorError, StateError
from stream_isdr.pages.wording import counted
from stream_isdr.table import Table
from stream_isdr_connectors.formats import render_messages
from stream_isdr_connectors.http.endpoint import Cause, Endpoint, HttpSettings, PostError
from stream_isdr_connectors.outages import OutageLog

_log = logging.getLogger(__name__)

_VERSION = 1
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS, _LONGEST_RETRY_AFTER_SECONDS = 0.1, 2, 60
_POLL_SECONDS = 0.1
_STOP_SECONDS = 5  # a stop waits this long for a receiver that is answering


class BacklogSink(Sink):
    """An event leaves the backlog only once the receiver has answered for it."""

    section: ClassVar[str]
    events_per_post: ClassVar[int] = 1

    def __init__(self, url: str, config: Config, settings: HttpSettings, **role: bool) -> None:
        self._endpoint, self._settings = Endpoint(url, self.section, settings), settings
        super().__init__(self._endpoint.origin, config, **role)
        self._backlog: deque[bytes] = deque()
        self._reminder: Callable[[], None] | None = None  # a post to try once, ahead of the backlog
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._failure: Exception | None = None
        self._outages = OutageLog(self.url)
        self._has_answered, self._refused = False, 0
        self._failing_since: float | None = None
        self._stop_at: float | None = None

    @abstractmethod
    def _post(self, events: Sequence[bytes]) -> None:
        """Called on the delivering thread."""

    def open(self, position: Any = None) -> None:
        if position and position["version"] > _VERSION:
            raise StateError("the undelivered events were saved by a later release: upgrade stream-isdr")
        self._backlog.extend(position["events"] if position else ())
        self._endpoint.open()
        threading.Thread(target=self._deliver, name=self.section, daemon=True).start()

    def write(self, rows: Table, batch: Batch) -> None:
        for event in render_messages(rows):
            # After a stop, the rest of this batch may pass the limit.
            self._wait(lambda: len(self._backlog) < self._settings.backlog)
            with self._changed:
                self._backlog.append(event)
                self._changed.notify_all()

    def checkpoint(self) -> Any:
        if not self.may_lag and not self._wait(lambda: not self._backlog):
            raise ConnectorError(f"{self._undelivered()}; the next run reads their records again")
        self._raise_failure()
        with self._changed:
            return {"version": _VERSION, "events": list(self._backlog)}

    def drain(self) -> None:
        self._wait(lambda: not (self._backlog or self._reminder), gives_up=True)

    def close(self, succeeded: bool) -> None:
        self._closed.set()
        with self._changed:
            self._changed.notify_all()
            left = list(self._backlog)
        if self.may_lag and not (self.config.state and succeeded):
            for event in left:  # nothing else may remember them
                _log.error("not delivered: %s", event.decode())
        if succeeded and left:
            kept = "the next run sends them" if self.config.state else "they are in the log"
            if not (self.interrupted and self.config.state):
                raise ConnectorError(f"{self._undelivered()}; {kept}")
            _log.warning("%s; %s", self._undelivered(), kept)
        if succeeded and self._refused:
            raise ConnectorError(f"{self.url} refused {counted(self._refused, 'event')}; see the log")

    def _undelivered(self) -> str:
        return f"could not deliver {counted(len(self._backlog), 'event')} ({self.problem or f'{self.url} is slow'})"

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _wait(self, is_done: Callable[[], bool], *, gives_up: bool = False) -> bool:
        """Returns false if the run was stopped first."""
        while not is_done():
            self._raise_failure()
            if gives_up and self._outage_seconds() > self._settings.give_up_seconds:
                return False
            if not self.carry_on():
                self._stop_at = self._stop_at or time.monotonic() + _STOP_SECONDS
                if self._failing_since or time.monotonic() > self._stop_at:
                    return False
            with self._changed:
                self._changed.wait_for(is_done, _POLL_SECONDS)
        return True

    def _outage_seconds(self) -> float:
        since = self._failing_since
        return 0 if since is None else time.monotonic() - since

    def _deliver(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        try:
            while not self._closed.is_set():
                try:
                    self._post_next()
                    pause = _FIRST_RETRY_SECONDS
                except PostError as error:
                    self._note_outage(error)
                    self._closed.wait(max(pause, min(error.retry_seconds, _LONGEST_RETRY_AFTER_SECONDS)))
                    pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        except Exception as error:  # raised again on the loop's thread
            self._failure = error

    def _post_next(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or self._reminder or self._closed.is_set())
            reminder = self._reminder
            events = [] if reminder else list(islice(self._backlog, self.events_per_post))
        if self._closed.is_set():
            return
        try:
            self._remind(reminder) if reminder else self._post(events)
        except PostError as error:
            if error.cause is not Cause.CONTENT or reminder:
                raise
            self._refused += len(events)  # trying again would hold up all later events for good
            for event in events:
                _log.error("%s to this event: %s", error, event.decode())
            self.problem = str(error)
        else:
            self.problem = self._outages.note(None)
        self._has_answered, self._failing_since = True, None
        with self._changed:
            for _ in events:
                self._backlog.popleft()
            self._changed.notify_all()

    def _remind(self, reminder: Callable[[], None]) -> None:
        try:
            reminder()
        finally:
            self._reminder = None

    def _note_outage(self, error: PostError) -> None:
        """A receiver that has answered before may be half way through a deployment, so it is waited for."""
        if error.cause is Cause.SETTINGS and not (self._has_answered or self._failing_since):
            token, password = self._endpoint.variables
            raise ConnectorError(f"{error}; check the address, [{self.section}], and {token} or {password}")
        self.problem, self._failing_since = self._outages.note(error), self._failing_since or time.monotonic()
