"""Keeps a group's outputs, state and offsets in step.

Outputs wait in memory, and each poll ends in one short transaction: outputs, rejects, part of any snapshot under way,
and the offset of every partition written for. The broker refuses those offsets from a worker that has lost its place.

Recovery has one rule, after a rebalance or a failure alike. If the group's mark for a partition is still the one that
this worker last knew, nobody has moved it on, and the worker keeps its state and its waiting outputs. If not, it drops
both, restores the last snapshot, and silently replays the input up to the mark.
"""

import logging
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Ledger, Partitions, Sink, State
from stream_isdr.errors import ConnectorError, StateError
from stream_isdr_connectors.kafka.client import Assignment, Mark, Member, Outage, Parcel, Reader, Writer, discard
from stream_isdr_connectors.kafka.input import Input
from stream_isdr_connectors.kafka.sink import KafkaSink
from stream_isdr_connectors.kafka.snapshots import AUTHOR_PREFIX, CHUNK_BYTES, Snapshots
from stream_isdr_connectors.kafka.store import Steps, Store

_log = logging.getLogger(__name__)

_ROW_BYTES = 100  # what an output is taken to weigh when it goes elsewhere than Kafka
_FINAL_CHUNKS = 16
_STABLE_SECONDS, _JOIN_SECONDS = 30, 60


@dataclass
class _Held:
    mark: Mark | None
    snapshots: Snapshots


class GroupLedger(Ledger):
    def __init__(self, source: Input, group: str, sinks: Sequence[Sink], config: Config) -> None:
        self.problem: str | None = None
        self._input, self._group, self._sinks, self._config = source, group, sinks, config
        self._id = f"{AUTHOR_PREFIX}{uuid.uuid4()}"
        self._outside: list[Sink] = []  # sinks that no transaction covers
        self._outbox: dict[int, list[Parcel]] = {}
        self._held: dict[int, _Held] = {}
        self._sealer = ThreadPoolExecutor(1)
        self._member: Member | None = None
        self._writer: Writer | None = None
        self._state_reader: Reader | None = None
        self._settled: Assignment | None = None  # the assignment under which the held partitions were last checked
        self._seen: Assignment | None = None  # the latest, checked or not
        self._taking_over: Steps[None] | None = None
        self._failed_commits, self._changed_at = 0, 0.0

    def open(self) -> State | None:
        source = self._input
        source.open()
        self._store = Store(source.cluster, self._group, source.topic)
        calibration = self._store.open(source.partitions)
        for sink in self._sinks:
            if isinstance(sink, KafkaSink):
                if sink.open_beside(source.cluster, source.partitions, self._outbox):
                    continue
                _log.warning("%s is on another cluster, so after a crash some of its messages may repeat", sink.url)
            else:
                sink.open()
            self._outside.append(sink)
        source.resumed = calibration is not None and calibration["plan"] is not None
        if calibration is None and self._config.key and source.partitions > 1:
            source.sample(self._config.calibration.records, 0)  # no one worker may ever see that a key spans partitions
        return calibration

    def agree(self, candidate: State, replaces: State | None) -> State:
        return self._store.agree(candidate)

    def start(self, partitions: Partitions, calibration: State) -> None:
        self._partitions = partitions

    def poll(self) -> list[Batch] | None:
        source, feed = self._input, self._input.feed
        self._store.check_partition_count(len(source.watch.bounds))
        if source.watch.problem:
            time.sleep(0.2)
            return []
        try:
            if not self._settle() or (self._failed_commits and self._marks_to_commit()):
                return []
            if self._reached_end():
                return None
        except Outage as error:
            self._disconnect(error)
            return []
        self.problem = None
        batches = feed.read(source.settings.batch_seconds)
        if self._sinks[0] in self._outside:
            for batch in batches:
                self._held[batch.partition].snapshots.output_bytes += len(batch.table) * _ROW_BYTES
        return batches

    def commit(self, final: bool) -> None:
        self._input.feed.pace.processed()
        try:
            if self._settled is not None and not self._input.watch.problem:
                if final:
                    self._commit_all()
                else:
                    self._commit_due()
        except Outage as error:
            self._disconnect(error)
            self._failed_commits += 1
            if self._failed_commits >= 3:  # the batch may be too large ever to be committed in time
                self._input.feed.pace.back_off()
                self._drop(list(self._held))
        if final and (uncommitted := self._marks_to_commit()):
            self._drop(list(uncommitted))
            _log.warning("the last batch was not committed; whoever takes its partitions next will read it again")

    def close(self) -> None:
        discard(self._member, self._writer, self._state_reader)
        self._member = self._writer = self._state_reader = self._settled = self._seen = self._taking_over = None

    # Committing

    def _commit_due(self) -> None:
        """At most one snapshot is taken at a time, which spreads out the pauses and bounds the memory."""
        stale = [] if any(held.snapshots.under_way for held in self._held.values()) else self._stale()
        for partition in sorted(stale, key=lambda partition: self._held[partition].snapshots.taken_at):
            snapshots = self._held[partition].snapshots
            overtaken = self._input.watch.bounds[partition].start > snapshots.saved.offset
            if overtaken or snapshots.due(self._config.checkpoint_seconds, self._input.settings.snapshot_seconds):
                self._take_snapshot(partition)
                break
        self._transact()

    def _commit_all(self) -> None:
        """Snapshots after a clean stop are complete, so the next start needs no old input."""
        self._transact()
        while True:
            while any(held.snapshots.under_way for held in self._held.values()):
                self._transact(final=True)
            if not (stale := self._stale()):
                return
            self._take_snapshot(stale[0])

    def _transact(self, *, final: bool = False) -> None:
        assert self._writer is not None and self._settled is not None
        weights = {
            partition: sum(sum(map(len, parcel.values)) for parcel in parcels)
            for partition, parcels in self._outbox.items()
        }
        chunks = _FINAL_CHUNKS if final else 1 + sum(weights.values()) // CHUNK_BYTES
        offers = {
            partition: offer
            for partition, held in self._held.items()
            if (offer := held.snapshots.offer(chunks, wait=final)) is not None
        }
        marks = {partition: self._next_mark(partition) for partition in offers} | self._marks_to_commit()
        if marks:
            for sink in self._outside:
                sink.checkpoint()
            parcels = [parcel for parcels in self._outbox.values() for parcel in parcels] + list(offers.values())
            self._writer.transact(parcels, self._input.topic, marks, self._settled.fence)
        self._outbox.clear()
        for partition, mark in marks.items():
            held = self._held[partition]
            held.mark = mark
            held.snapshots.output_bytes += weights.get(partition, 0)
            if partition in offers:
                held.snapshots.confirm()
        self._partitions.confirm()
        self._failed_commits, self.committed_at = 0, time.monotonic()
        self.state_bytes = sum(held.snapshots.size for held in self._held.values())

    def _next_mark(self, partition: int) -> Mark:
        mark = self._held[partition].mark
        return Mark(max(self._input.feed.positions[partition], mark.offset if mark else 0), self._id)

    def _marks_to_commit(self) -> dict[int, Mark]:
        marks = {partition: self._next_mark(partition) for partition in self._held}
        known = {partition: held.mark.offset for partition, held in self._held.items() if held.mark}
        return {partition: mark for partition, mark in marks.items() if mark.offset != known.get(partition)}

    def _stale(self) -> list[int]:
        """The partitions that have moved on since their last snapshot, and are not replaying."""
        return [
            partition
            for partition, position in self._input.feed.positions.items()
            if self._held[partition].snapshots.saved.offset < position == self._next_mark(partition).offset
        ]

    def _take_snapshot(self, partition: int) -> None:
        state, position = self._partitions.state(partition), self._input.feed.positions[partition]
        self._held[partition].snapshots.take(state, position, self._sealer)

    def _reached_end(self) -> bool:
        """Of the whole group: a worker that left early could not stand in for one that then dies."""
        feed = self._input.feed
        if feed.ends is None or feed.unfinished() or self._taking_over or self._marks_to_commit():
            return False
        assert self._member is not None
        others = [partition for partition in feed.ends if partition not in self._held]
        marks = self._member.marks(others) if others else {}
        return marks is not None and all(each in marks and marks[each].offset >= feed.ends[each] for each in others)

    # Taking partitions over

    def _settle(self) -> bool:
        """Keep this worker's place in the group. Returns whether it may now read and commit."""
        client = self._input.cluster.client
        # The writer comes first: it ends an earlier writer's transaction, one way or the other, before marks are read.
        self._writer = self._writer or client.writer(self._id)
        if self._member is None:
            self._member, self._changed_at = client.member(self._group, self._input.topic), time.monotonic()
        self._member.poll(0 if self._seen else 0.2)
        if (assignment := self._member.assignment) is not self._seen:
            self._seen, self._settled, self._changed_at = assignment, None, time.monotonic()
            self._taking_over = assignment and self._take_over(self._member, assignment)
        if assignment is None and time.monotonic() > self._changed_at + _JOIN_SECONDS:
            raise Outage(f"the group {self._group} has not finished rebalancing in {_JOIN_SECONDS} s")
        pause = time.monotonic() + 0.5
        while self._taking_over is not None and time.monotonic() < pause:
            if next(self._taking_over, True):
                self._taking_over = None
        return self._settled is not None

    def _take_over(self, member: Member, assignment: Assignment) -> Steps[None]:
        self._drop([partition for partition in self._held if partition not in assignment.partitions])
        mine = sorted(assignment.partitions)
        _log.info("the group %s gave this worker the partitions %s of %s", self._group, mine, self._input.topic)
        self._store.check_partition_count(max(self._input.partitions, max(mine, default=0) + 1))
        marks = yield from self._stable_marks(member, mine)
        self._drop([partition for partition, held in self._held.items() if held.mark != marks.get(partition)])
        self._settled = assignment
        saved = self._input.cluster.bounds(self._store.state_topic)
        for partition in mine:
            if partition not in self._held:
                try:
                    yield from self._restore(partition, marks.get(partition), saved[partition])
                except StateError:
                    if (now := member.marks([partition])) is None or now.get(partition) != marks.get(partition):
                        raise Outage(f"partition {partition} passed to another worker during its restore") from None
                    raise
        discard(self._state_reader)
        self._state_reader = None

    def _stable_marks(self, member: Member, partitions: list[int]) -> Steps[dict[int, Mark]]:
        overdue = time.monotonic() + _STABLE_SECONDS
        while (marks := member.marks(partitions) if partitions else {}) is None:
            if time.monotonic() > overdue:
                self._report(
                    f"an open transaction holds the offsets of the group {self._group}; if this lasts, "
                    "find and abort it with Kafka's `kafka-transactions.sh find-hanging`"
                )
            yield
        return marks

    def _restore(self, partition: int, mark: Mark | None, saved: range) -> Steps[None]:
        source, store, snapshot = self._input, self._store, None
        if saved:
            self._state_reader = self._state_reader or source.cluster.client.reader(store.state_topic, wait_ms=10)
            snapshot = yield from store.snapshot(self._state_reader, partition, saved)
        snapshots = Snapshots.resume(store, partition, snapshot, mark, source.watch.bounds[partition].start)
        self._partitions.restore(partition, snapshot.state if snapshot else None)
        self._held[partition] = _Held(mark, snapshots)
        source.feed.start(partition, snapshots.saved.offset, replay_end=mark.offset if mark else 0)

    def _drop(self, partitions: list[int]) -> None:
        for partition in partitions:
            del self._held[partition]
            self._outbox.pop(partition, None)
            self._input.feed.stop(partition)
            self._partitions.drop(partition)

    def _disconnect(self, error: ConnectorError) -> None:
        self._report(f"{error}; joining the group again")
        self.close()
        time.sleep(0.2)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            _log.warning("%s", problem)
        self.problem = problem
