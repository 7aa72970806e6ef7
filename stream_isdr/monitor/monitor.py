"""The observer that measures a pipeline and hands the measurements on."""

import logging
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import cast

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, SourceStatus
from stream_isdr.errors import IsdrError
from stream_isdr.monitor.events import EventWriter, StandingWarnings, log_events
from stream_isdr.monitor.host import Host
from stream_isdr.monitor.limits import memory_warning, warnings_in
from stream_isdr.monitor.measurer import Measurer
from stream_isdr.monitor.memory import ABANDON_AT_SHARE, STOP_AT_SHARE, MemoryNeed, copies_to_save
from stream_isdr.monitor.series import series_watch
from stream_isdr.monitor.settings import MonitorSettings
from stream_isdr.monitor.snapshot import LimitWarning, MonitorSnapshot
from stream_isdr.monitor.status import status_for
from stream_isdr.monitor.summary import summary
from stream_isdr.monitor.trends import Throttle
from stream_isdr.pages.wording import duration, printable
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.table import Table

log = logging.getLogger(__name__)

_CELLS_A_MEMORY_CHECK, _SECONDS_A_MEMORY_CHECK = 32_768, 0.05
_NEW_KEYS_WEIGHT = 8
_WAITING_NOTICES = 1000
_DRAWING_SHARE = 0.02  # of the time, which it takes only while there is something to draw


class Monitor:
    """Watches a pipeline: a status, warnings, a closing summary and, with `monitor.listen`, a page and metrics.

    >>> from stream_isdr.pipeline.memory import MemorySink, MemorySource
    >>> config = Config.from_dict({"monitor": {"memory_limit_mib": 4096}})
    >>> monitor = Monitor(config)
    >>> _ = Pipeline(config, MemorySource([{"t": 20}, {"t": 21}, {"t": "?"}]), MemorySink(), monitor).run()
    >>> monitor.summary
    ['3 in, 3 out, 0 rejected, 0 skipped', '  missing values: t 1']
    """

    def __init__(self, config: Config, clock: Callable[[], float] = time.monotonic) -> None:
        self.config, self._clock = config, clock
        self._settings = config.section("monitor", MonitorSettings)
        self._address = self._settings.address()
        self._writer = EventWriter(self._settings.events, config) if self._settings.events else None
        self._warnings = StandingWarnings()
        self._notices = deque[str](maxlen=_WAITING_NOTICES)
        self._series, self._drawing = series_watch(config) if self._address else None, Throttle(clock, _DRAWING_SHARE)
        self._need: MemoryNeed | None = None
        self._saved_at: float | None = None
        self._unchecked_cells, self._check_at = 0, math.inf  # a short run is never checked
        self._slots = 0  # of the keys in the latest batch's partition
        self.snapshot: MonitorSnapshot | None = None  # the latest; any thread may read it
        self.url: str | None = None  # of the page, once it is served
        self.summary: list[str] = []

    def start(self, pipeline: Pipeline) -> None:
        self._pipeline, self._measurer = pipeline, Measurer(pipeline, self._settings, self._clock)
        self._host = Host(self._settings.memory_limit_mib)
        self._measure_at = self._clock() + self._settings.interval_seconds
        with ExitStack() as opened:
            self._status = status_for(self.config)
            opened.callback(self._status.close)
            if self._writer:
                self._writer.open()
                opened.callback(self._writer.close)
            if self._address:
                from stream_isdr.monitor.server import MonitorServer

                self._measure(SourceStatus())  # the source is not open yet
                self.url = opened.enter_context(MonitorServer(self._address, self.config, self._look)).url
                log.info("monitoring at %s", self.url)
            self._opened = opened.pop_all()

    def prepare(self, batch: Batch) -> None:
        self._status.make_way(batch)
        self._measurer.prepare(batch)

    def observe(self, batch: Batch, rows: Table) -> None:
        self._measurer.observe(batch, rows)
        if batch.notices:
            self._notices.extend(map(printable, batch.notices))
        task = self._measurer.held[batch.partition].task
        if task and task.keys is not None:  # then each cell may be a new series, above all if keys are new
            weight, self._slots = _NEW_KEYS_WEIGHT if task.keys.capacity != self._slots else 1, task.keys.capacity
            self._unchecked_cells += weight * len(rows) * len(batch.table.names)
        if self._series:
            self._series.observe(batch, rows, task)

    def tick(self) -> None:
        now = self._clock()
        if now >= self._measure_at:
            self._status.show(self._measure(self._pipeline.source.status()))
            self._measure_at, self._check_at = self._clock() + self._settings.interval_seconds, now
        if now >= self._check_at or self._unchecked_cells >= _CELLS_A_MEMORY_CHECK:
            self._unchecked_cells, self._check_at = 0, now + _SECONDS_A_MEMORY_CHECK
            self._guard_memory()

    def close(self) -> None:
        self._announce(self._warnings.standing)  # for the last notices
        self._opened.close()
        failure = sys.exception()
        # A mistake that is found before any record, and a closed pipe, need no more words.
        if self._pipeline.counts["in"] or not failure:
            self.summary = [] if isinstance(failure, BrokenPipeError) else list(summary(self._pipeline, self._measurer))
        for line in self.summary:
            log.info("%s", line)

    def _look(self) -> tuple[MonitorSnapshot, str | None]:
        """The latest snapshot, and why the run is unhealthy now, if it is. Called from the server's threads."""
        snapshot = cast(MonitorSnapshot, self.snapshot)
        waited = self._clock() - snapshot.clock
        if waited > self._settings.interval_seconds + self._settings.stall_seconds:
            return snapshot, f"the pipeline has been blocked for {duration(waited)}"
        return snapshot, snapshot.problem or snapshot.sink_problem

    def _measure(self, source: SourceStatus) -> MonitorSnapshot:
        snapshot = self._measurer.measure(source, self._host.read(self._need.read() if self._need else 0))
        self._announce(warnings_in(snapshot, self.config, self._settings.silent_seconds))
        if self._series and self._clock() >= self._drawing.due_at:
            with self._drawing:
                snapshot = self._series.add_to(snapshot, self._measurer.tasks)
        elif self.snapshot:
            snapshot = snapshot._replace(incidents=self.snapshot.incidents, outlooks=self.snapshot.outlooks)
        self.snapshot = snapshot._replace(warnings=self._warnings.standing, events=tuple(self._warnings.recent))
        return self.snapshot

    def _announce(self, found: Iterable[LimitWarning]) -> None:
        events = self._warnings.update(found, self._clock(), self._notices)
        self._notices.clear()
        log_events(events)
        if self._writer:
            self._writer.write(events)

    def _guard_memory(self) -> None:
        """Only this process's own memory counts, so that a neighbour cannot stop it."""
        pipeline = self._pipeline
        saves = bool(self.config.state) or pipeline.source.partitioned
        saved_before, self._saved_at = self._saved_at, pipeline.ledger.committed_at
        need = self._need or MemoryNeed(self._host.memory, copies_to_save(self.config, pipeline.source.partitioned))
        if self._need is None and pipeline.counts["out"]:  # what the first step loads and compiles is no state
            self._need = need
        share = need.step(saved=self._saved_at != saved_before) / self._host.memory_limit
        if share >= (ABANDON_AT_SHARE if need.stopping else STOP_AT_SHARE):
            need.stopping = True
            warning = memory_warning(self._measure(pipeline.source.status()).resources, self.config)
            kept = "at its last checkpoint" if share >= ABANDON_AT_SHARE else "with its state saved"
            failure = IsdrError(f"stopped before running out of memory{f', {kept}' * saves}: {warning}")
            if share >= ABANDON_AT_SHARE:
                raise failure
            pipeline.stop(failure)
