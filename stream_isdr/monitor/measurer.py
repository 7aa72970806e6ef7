"""Taking the measurements, on the loop's thread."""

import math
from collections import Counter, deque
from collections.abc import Callable, Container
from statistics import median_low
from weakref import WeakKeyDictionary, ref

import numpy as np

from stream_isdr.contracts import Batch, SourceStatus
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.monitor.fields import FieldWatch
from stream_isdr.monitor.limits import mends_itself
from stream_isdr.monitor.memory import STOP_AT_SHARE
from stream_isdr.monitor.sample import RecordSample
from stream_isdr.monitor.sensors import LiveSilence, StuckWatch, named
from stream_isdr.monitor.settings import MonitorSettings
from stream_isdr.monitor.snapshot import Encoding, MonitorSnapshot, Resources, SensorNames, TaskSummary, TrendPoint
from stream_isdr.monitor.tasks import TaskWatch
from stream_isdr.monitor.totals import EVICTIONS, RunTotals
from stream_isdr.monitor.trends import Arrivals, RecentShare, Throttle, growth
from stream_isdr.pages.wording import clean, redacted
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.pipeline.partitions import Partition
from stream_isdr.pipeline.tasks.base import Task
from stream_isdr.table import Table

_HISTORY_POINTS, _RATE_POINTS = 300, 5
_CAUGHT_UP_SECONDS = 5
_HEARING_SHARE = 0.004  # of the time
_BUSY_SECONDS, _LEAST_CORES = 0.3, 0.1
_FORECAST_SECONDS = 7 * 86400  # a few minutes of history say nothing about a time further off


class Measurer:
    """Counts and resources are read every time. Whatever costs more as fields, partitions or keys grow is paced."""

    def __init__(self, pipeline: Pipeline, settings: MonitorSettings, clock: Callable[[], float]) -> None:
        self._pipeline, self._settings, self._clock = pipeline, settings, clock
        self._sampling, self._stillness = Throttle(clock), Throttle(clock)
        self._hearing = Throttle(clock, _HEARING_SHARE)
        self._paced = {Throttle(clock): job for job in (self._assess_fields, self.ask_tasks, self._sweep)}
        self._started = self._assessed = self._all_saved = clock()
        self._history = deque[TrendPoint](maxlen=_HISTORY_POINTS)
        self._batch_began = self._busy_seconds = 0.0
        self._records = self._heard = self._swept = 0  # all observed; heard since the last sweep; observed before it
        self._look_at = math.inf  # a run that ends before its first measurement looks into no batch
        self._arrivals, self._tasks = Arrivals(clock()), TaskWatch()
        self._saved_at: float | None = None
        self._rejected = RecentShare()
        self._watches: list[FieldWatch] = []
        self._sample: RecordSample | None = None
        self._silences: WeakKeyDictionary[Partition, LiveSilence] = WeakKeyDictionary()
        self._stillnesses: WeakKeyDictionary[Partition, StuckWatch] = WeakKeyDictionary()
        self._live = False  # whether records arrive as they happen, so that a sensor's silence means something
        self._live_seconds = 0.0  # since the last sweep
        self._encoding: Encoding | None = None
        self._silent = SensorNames()
        self._unwanted: set[str] | None = None  # in the first record, yet not declared
        self._followed: Callable[[], Partition | None] = lambda: None
        self._detects = pipeline.config.task == "detect"
        self.counts: Counter[str] = Counter()
        self.totals = RunTotals()

    @property
    def held(self) -> dict[int, Partition]:
        return self._pipeline.partitions.held if self._pipeline.partitions else {}

    @property
    def tasks(self) -> list[Task]:
        return [each.task for each in self.held.values() if each.task]

    @property
    def _encoders(self) -> list[RecordEncoder]:
        return [task.encoder for task in self.tasks if task.encoder]

    def prepare(self, batch: Batch) -> None:
        self._batch_began, partition = self._clock(), self.held[batch.partition]
        if partition is not self._followed():  # a look-up for each small batch would show
            self.totals.follow(partition)
            self._followed = ref(partition)

    def observe(self, batch: Batch, rows: Table) -> None:
        if self._detects:
            self.counts["alerts"] += int(np.count_nonzero(rows["anomaly"]))
        if self._unwanted is None:
            first = batch.table.head(1).records()[0] if self._pipeline.config.fields else {}
            self._unwanted = {name for name, cell in first.items() if cell is not None}
        now = self._clock()
        self._busy_seconds += now - self._batch_began
        self._arrivals.note(self._batch_began, now)
        self._records += len(rows)
        if now >= self._look_at:
            self._look_into(batch, now)

    def _look_into(self, batch: Batch, now: float) -> None:
        partition = self.held[batch.partition]
        if encoder := partition.task and partition.task.encoder:
            self._sample_records(batch, partition, encoder, now)
        if self._live and now >= self._hearing.due_at:
            with self._hearing:
                self._hear(batch, partition)
        # Hearing cannot make up for a batch that it has missed; the other two can wait for it.
        self._look_at = (self._hearing if self._live else self._sampling).due_at

    def _sample_records(self, batch: Batch, partition: Partition, encoder: RecordEncoder, now: float) -> None:
        sample = self._sample = self._sample or RecordSample(encoder)
        if now >= self._sampling.due_at:
            with self._sampling:
                sample.take(batch.table, encoder, self._records, now - self._started)
        if self._live and now >= self._stillness.due_at and sample.inputs:
            with self._stillness:
                if partition not in self._stillnesses:
                    self._stillnesses[partition] = StuckWatch(list(dict.fromkeys(sample.inputs.values())))
                self._stillnesses[partition].read(batch)

    def _hear(self, batch: Batch, partition: Partition) -> None:
        if (silence := self._silences.get(partition)) is None:
            # Unless the task keeps as many keys itself, all partitions share one cap: message keys may never repeat.
            sharing = 1 if partition.task and partition.task.keys is not None else len(self.held)
            limit = max(1, self._pipeline.config.keys.limit // sharing)
            silence = self._silences[partition] = LiveSilence(limit, self._settings.silent_seconds)
        silence.hear(batch.keys or [None])
        self._heard += len(batch.table)

    def measure(self, source: SourceStatus, resources: Resources) -> MonitorSnapshot:
        now, pipeline = self._clock(), self._pipeline
        elapsed = now - self._history[-1].clock if self._history else 0
        self._count(elapsed)
        keys = [task.keys for task in self.tasks if task.keys is not None]
        fullest, key_limit = max(map(len, keys), default=0), keys[0].limit if keys else pipeline.config.keys.limit
        used = resources.memory_needed, fullest, resources.cpu_seconds
        self._history.append(TrendPoint(now, self.counts["in"], source.lag, *used, source.progress or 0))
        history = tuple(self._history)
        earlier = history[-_RATE_POINTS - 1 :][0]
        per_second = 1 / (now - earlier.clock) if now > earlier.clock else 0
        rate = (self.counts["in"] - earlier.records) * per_second
        self._adapt_paces(history[-1].cpu_seconds - history[-2:][0].cpu_seconds)
        self._look_closer(source, rate, elapsed)
        self.counts["evictions"] = self.totals.counts[EVICTIONS]
        return MonitorSnapshot(
            clock=now,
            seconds=now - self._started,
            calibrated=pipeline.partitions is not None,
            counts=self.counts.copy(),
            records_per_second=rate,
            rejected_share=self._rejected.share,
            quiet_seconds=now - self._arrivals.last,
            usual_quiet_seconds=self._arrivals.usual_pause,
            lag=source.lag,
            progress=source.progress,
            problem=source.problem and redacted(source.problem),
            sink_problem=next((redacted(sink.problem) for sink in pipeline.sinks if sink.problem), None),
            partitioned=pipeline.source.partitioned,
            partitions=len(self.held),
            encoding=self._encoding,
            work=self._tasks.summary,
            silent=self._silent,
            resources=resources,
            cpu_cores=(resources.cpu_seconds - earlier.cpu_seconds) * per_second,
            keys=sum(map(len, keys)) if keys else None,
            fullest_keys=fullest,
            key_limit=key_limit,
            state_bytes=pipeline.ledger.state_bytes,
            checkpoint_age=self._checkpoint_age(now),
            seconds_until=_seconds_until(history, resources, key_limit),
            history=history,
        )

    def _count(self, elapsed: float) -> None:
        """The pipeline's counts fall when uncommitted work is dropped; these wait until it has caught up."""
        counts, before = self.counts, self.counts.copy()
        counts |= self._pipeline.counts
        counts["in"] = counts["out"] + counts["rejected"] + counts["skipped"]
        if counts["in"] - counts["out"] > before["in"] - before["out"]:  # input that holds no record has arrived too
            self._arrivals.note(self._clock(), self._clock())
        self._rejected.add(counts["rejected"] - before["rejected"], counts["in"] - before["in"], elapsed)

    def _adapt_paces(self, cpu_seconds: float) -> None:
        """A loop that gets only part of a core while it works, by quota or by neighbours, has less time to spare."""
        cores = cpu_seconds / self._busy_seconds if self._busy_seconds > max(cpu_seconds, _BUSY_SECONDS) else 1
        self._busy_seconds = 0
        for pace in (self._sampling, self._stillness, self._hearing, *self._paced):
            pace.cores = max(cores, _LEAST_CORES)

    def _look_closer(self, source: SourceStatus, rate: float, elapsed: float) -> None:
        unknown = source.lag is None and self._pipeline.source.partitioned
        behind = unknown or (source.lag or 0) > _CAUGHT_UP_SECONDS * rate + len(self.held)
        self._live = source.progress is None and not source.problem and not behind
        self._live_seconds += elapsed * self._live
        self._look_at = -math.inf
        for pace, job in self._paced.items():
            if self._clock() >= pace.due_at:
                with pace:
                    job()

    def _assess_fields(self) -> None:
        added, encoders = self.totals.collect(), self._encoders
        seconds, self._assessed = self._clock() - self._assessed, self._clock()
        if not encoders:
            return
        encoder = encoders[0]
        self._watches = self._watches or [FieldWatch(name, number) for number, name in enumerate(encoder.fields)]
        self._sample = self._sample or RecordSample(encoder)
        for watch in self._watches:
            watch.add(added, seconds)
        health = tuple(watch.health(encoders, self._sample, self.totals.counts) for watch in self._watches)
        new, typical = self.new_fields(besides=self._unwanted or ()), median_low(field.size for field in health)
        self._encoding = Encoding(encoder.size, health, new, len(new) * typical)

    def new_fields(self, besides: Container[str] = ()) -> tuple[str, ...]:
        """Fields that records hold, but that are neither encoded nor used otherwise."""
        config = self._pipeline.config
        infers = not config.fields if config.calibration.infer is None else config.calibration.infer
        if infers and mends_itself(config):
            return ()
        known = {*config.key_fields, config.key_column, self._pipeline.time_field, config.target, *config.keep}
        names = dict.fromkeys(name for encoder in self._encoders for name in encoder.new_fields)
        return tuple(clean(name) for name in names if name not in known and name not in besides)

    def ask_tasks(self) -> TaskSummary:
        stuck = [name for watch in self._stillnesses.values() for name in watch.stuck()]
        return self._tasks.ask(self.held.values(), stuck)

    def _sweep(self) -> None:
        records = self._records - self._swept
        share = self._heard / records if records else 1
        silent = [name for silence in self._silences.values() for name in silence.sweep(self._live_seconds, share)]
        silent = [*dict.fromkeys(map(clean, silent)) | dict.fromkeys(sorted(self._tasks.summary.silent))]
        self._silent, self._live_seconds, self._heard, self._swept = named(silent, self._silent), 0, 0, self._records

    def _checkpoint_age(self, now: float) -> float | None:
        partitions, saved_at = self._pipeline.partitions, self._pipeline.ledger.committed_at
        if saved_at != self._saved_at or not (partitions and partitions.changed):  # a quiet stream has nothing to save
            self._saved_at, self._all_saved = saved_at, now
        return None if saved_at is None and not self._pipeline.config.state else now - self._all_saved


def _seconds_until(history: tuple[TrendPoint, ...], resources: Resources, key_limit: int) -> dict[str, float]:
    times, _, _, needed, keys, _, progress = zip(*history, strict=True)
    rising: dict[str, tuple[float, float]] = {"keys": (key_limit - keys[-1], growth(times, keys))}
    if len(history) == _HISTORY_POINTS:  # every run grows while its caches fill
        room = min(STOP_AT_SHARE * resources.memory_limit - needed[-1], resources.memory_available)
        rising["memory"] = max(0, room), growth(times, needed)
    first = min(1, len(times) - 1)  # the very first point may be from before the source was opened
    if progress[-1] > progress[first]:
        rising["end"] = 1 - progress[-1], (progress[-1] - progress[first]) / (times[-1] - times[first])
    return {limit: left / rise for limit, (left, rise) in rising.items() if 0 <= left < rise * _FORECAST_SECONDS}
