"""Keeps a group's outputs, state and offsets in step.

Outputs wait in memory, and each poll ends in one short transaction: outputs, rejects, part of any snapshot under way,
and the offset of every partition written for. The broker refuses those offsets from a worker that has lost its place.

Recovery has one rule, after a rebalance or a failure alike. If the group's offset in a partition, with its metadata, is
still the one that this worker last knew, nobody has moved it on, and the worker keeps its state and its waiting
outputs. If not, it drops both, restores the last snapshot, and silently replays the input up to that offset.
"""

import logging
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Ledger, Partitions, Sink, State
from stream_isdr.errors import ConfigError, ConnectorError, StateError
from stream_isdr_connectors.kafka.client import (
    QUIET_SECONDS,
    Assignment,
    GroupMember,
    GroupOffset,
    Outage,
    Outgoing,
    TopicReader,
    TopicWriter,
    discard,
)
from stream_isdr_connectors.kafka.cluster import patiently
from stream_isdr_connectors.kafka.input import InputTopic
from stream_isdr_connectors.kafka.sink import KafkaSink
from stream_isdr_connectors.kafka.snapshots import WORKER_PREFIX, SnapshotWriter
from stream_isdr_connectors.kafka.store import HANGING, GroupStore, Steps
from stream_isdr_connectors.outages import RETRY_SECONDS

_log = logging.getLogger(__name__)

_FINAL_BYTES = 8 << 20  # of a snapshot, in each transaction of a clean stop
_MOST_FAILED_COMMITS = 3
_UNSTABLE_SECONDS, _JOIN_SECONDS = 20, 25
_TAKE_OVER_SECONDS = 0.5  # of each poll, so that the partitions already held go on
_SESSIONS_TO_LEAVE = 1.5  # a killed worker is counted in its group until its session has timed out


@dataclass
class _HeldPartition:
    committed: GroupOffset | None
    snapshots: SnapshotWriter


def _fingerprint(calibration: State | None) -> str | None:
    return calibration["encoder"]["fingerprint"] if calibration and calibration["encoder"] else None


class GroupLedger(Ledger):
    def __init__(self, source: InputTopic, group: str, sinks: Sequence[Sink], config: Config) -> None:
        self.problem: str | None = None
        self._input, self._group, self._sinks, self._config = source, group, sinks, config
        self._id = f"{WORKER_PREFIX}{uuid.uuid4()}"
        self._outside: list[Sink] = []  # sinks that no transaction covers
        self._outbox: dict[int, list[Outgoing]] = {}
        self._held: dict[int, _HeldPartition] = {}
        self._sealer = ThreadPoolExecutor(1)
        self._member: GroupMember | None = None
        self._writer: TopicWriter | None = None
        self._state_reader: TopicReader | None = None
        self._checked: Assignment | None = None  # the assignment under which the held partitions were last checked
        self._seen: Assignment | None = None  # the latest, checked or not
        self._taking_over: Steps[None] | None = None
        self._failed_commits, self._changed_at = 0, 0.0

    @property
    def settled(self) -> bool:
        """Whether this worker holds all the partitions that the group has given it."""
        return self._checked is not None and self._taking_over is None

    def open(self) -> State | None:
        source = self._input
        source.open()
        self._store = GroupStore(source.cluster, self._group, source.name)
        calibration = self._store.open(source.topic)
        for sink in self._sinks:
            if isinstance(sink, KafkaSink):
                if sink.open_beside(source.cluster, source.topic, self._outbox):
                    continue
                _log.warning("%s is on another cluster, so after a crash some of its messages may repeat", sink.url)
            else:
                sink.appends = True
                sink.open()
            self._outside.append(sink)
        source.resumed = calibration is not None and calibration["plan"] is not None
        return calibration

    def agree(self, candidate: State, replaces: State | None) -> State:
        """An encoder changes only while the group is empty, so that its output has one width at a time."""
        if _fingerprint(replaces) not in (None, _fingerprint(candidate)):
            cluster = self._input.cluster
            options = cluster.client.MEMBER | cluster.settings.passed("consumer")
            deadline = time.monotonic() + _SESSIONS_TO_LEAVE * int(options["session.timeout.ms"]) / 1000
            while members := cluster.members(self._group):
                if (latest := patiently(self._store.calibration)) and latest != replaces:
                    return latest
                if time.monotonic() > deadline:
                    raise ConfigError(
                        f"fields: the group {self._group} still has workers with the earlier fields ({members} of "
                        "them), and rows of two widths must not be mixed; stop them all, then start this one"
                    )
                time.sleep(RETRY_SECONDS)
        return self._store.agree(candidate)

    def start(self, partitions: Partitions, calibration: State) -> None:
        self._partitions, self._calibration = partitions, calibration
        self._input.survey_keys(calibration.get("found", {}).get("key"), first_start=self._store.was_empty)

    def is_replaying(self, partition: int) -> bool:
        return not self.settled or self._input.feed.positions[partition] < self._next_offset(partition).offset

    def poll(self) -> list[Batch] | None:
        source = self._input
        self._store.check_partition_count(len(source.watch.bounds))
        if source.watch.problem:
            time.sleep(QUIET_SECONDS)
            return []
        try:
            if not self._settle() or (self._failed_commits and self._offsets_to_commit()):
                return []
            if self._reached_end():
                return None
        except Outage as error:
            self._disconnect(error)
            return []
        if self.problem and self.settled:
            _log.info("this worker is back in the group %s", self._group)
            self.problem = None
        batches = source.feed.read(source.settings.batch_seconds)
        for batch in batches:
            self._held[batch.partition].snapshots.input_records += len(batch.table)
        return batches

    def commit(self, final: bool) -> None:
        self._input.feed.batch_size.processed()
        try:
            if self._checked is not None and not self._input.watch.problem:
                if final:
                    self._commit_all()
                else:
                    self._commit_due()
        except Outage as error:
            self._disconnect(error)
            self._failed_commits += 1
            if self._failed_commits >= _MOST_FAILED_COMMITS:  # the batch may be too large ever to be committed in time
                self._input.feed.batch_size.back_off()
                self._drop(list(self._held))
        if final and (uncommitted := self._offsets_to_commit()):
            self._drop(list(uncommitted))
            _log.warning("the last batch was not committed; whoever takes its partitions next will read it again")

    def close(self) -> None:
        discard(self._member, self._writer, self._state_reader)
        self._member = self._writer = self._state_reader = self._checked = self._seen = self._taking_over = None

    # Committing

    def _commit_due(self) -> None:
        """At most one snapshot is taken at a time, which spreads out the pauses and bounds the memory."""
        self._transact()  # first, so that no snapshot is ever ahead of the group, whatever becomes of its transactions
        stale = [] if any(held.snapshots.under_way for held in self._held.values()) else self._stale()
        for partition in sorted(stale, key=lambda partition: self._held[partition].snapshots.taken_at):
            snapshots = self._held[partition].snapshots
            overtaken = self._input.watch.bounds[partition].start > snapshots.saved.offset
            if overtaken or snapshots.due(self._config.checkpoint_seconds, self._input.settings.snapshot_seconds):
                self._take_snapshot(partition)
                break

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
        assert self._writer is not None and self._checked is not None
        weights = {
            partition: sum(sum(map(len, each.values)) for each in waiting)
            for partition, waiting in self._outbox.items()
        }
        snapshot_bytes = _FINAL_BYTES if final else sum(weights.values())
        offers = {
            partition: offer
            for partition, held in self._held.items()
            if (offer := held.snapshots.offer(snapshot_bytes, wait=final)) is not None
        }
        offsets = {partition: self._next_offset(partition) for partition in offers} | self._offsets_to_commit()
        if offsets:
            for sink in self._outside:
                sink.checkpoint()
            messages = [*chain.from_iterable(self._outbox.values()), *offers.values()]
            self._writer.transact(messages, self._input.name, offsets, self._checked.fence)
        self._outbox.clear()
        for partition, offset in offsets.items():
            held = self._held[partition]
            held.committed = offset
            held.snapshots.output_bytes += weights.get(partition, 0)
            if partition in offers:
                held.snapshots.confirm()
                self._input.placement.forget(partition, before=held.snapshots.saved.offset)
        self._partitions.confirm()
        self._failed_commits, self.committed_at = 0, time.monotonic()
        self.state_bytes = sum(held.snapshots.size for held in self._held.values())

    def _next_offset(self, partition: int) -> GroupOffset:
        """Its metadata is this worker's id, and the offsets of the strays that a replay must reject again."""
        committed = self._held[partition].committed
        metadata = " ".join([self._id, *map(str, self._input.placement.strays[partition])])
        return GroupOffset(max(self._input.feed.positions[partition], committed.offset if committed else 0), metadata)

    def _offsets_to_commit(self) -> dict[int, GroupOffset]:
        offsets = {partition: self._next_offset(partition) for partition in self._held}
        known = {partition: held.committed.offset for partition, held in self._held.items() if held.committed}
        return {partition: each for partition, each in offsets.items() if each.offset != known.get(partition)}

    def _stale(self) -> list[int]:
        """The partitions that have moved on since their last snapshot, and are not replaying."""
        return [
            partition
            for partition, position in self._input.feed.positions.items()
            if self._held[partition].snapshots.saved.offset < position == self._next_offset(partition).offset
        ]

    def _take_snapshot(self, partition: int) -> None:
        state, position = self._partitions.state(partition), self._input.feed.positions[partition]
        self._held[partition].snapshots.take(state, position, self._sealer)

    def _reached_end(self) -> bool:
        """Of the whole group: a worker that left early could not stand in for one that then dies."""
        feed = self._input.feed
        if feed.ends is None or not feed.finished or self._taking_over or self._offsets_to_commit():
            return False
        assert self._member is not None
        others = [partition for partition in feed.ends if partition not in self._held]
        found = self._member.committed(others) if others else {}
        return found is not None and all(each in found and found[each].offset >= feed.ends[each] for each in others)

    # Taking partitions over

    def _settle(self) -> bool:
        """Keep this worker's place in the group. Returns whether it may now read and commit."""
        cluster = self._input.cluster
        # The writer comes first: it ends an earlier writer's transaction, either way, before offsets are read.
        self._writer = self._writer or cluster.writer(self._id)
        if self._member is None:
            self._member, self._changed_at = cluster.client.member(self._group, self._input.name), time.monotonic()
        self._member.poll(0 if self._seen else QUIET_SECONDS)
        if (assignment := self._member.assignment) is not self._seen:
            self._seen, self._checked, self._changed_at = assignment, None, time.monotonic()
            self._taking_over = assignment and self._take_over(self._member, assignment)
        if assignment is None and time.monotonic() > self._changed_at + _JOIN_SECONDS:
            raise Outage(f"the group {self._group} has not finished rebalancing in {_JOIN_SECONDS} s")
        pause = time.monotonic() + _TAKE_OVER_SECONDS
        while self._taking_over is not None and time.monotonic() < pause:
            if next(self._taking_over, True):
                self._taking_over = None
        return self._checked is not None

    def _take_over(self, member: GroupMember, assignment: Assignment) -> Steps[None]:
        self._drop([partition for partition in self._held if partition not in assignment.partitions])
        mine = sorted(assignment.partitions)
        _log.info("the group %s gave this worker the partitions %s of %s", self._group, mine, self._input.name)
        self._store.check_partition_count(max(self._input.topic.partitions, max(mine, default=0) + 1))
        if _fingerprint(self._store.calibration()) != _fingerprint(self._calibration):
            raise ConfigError(
                f"fields: another worker has changed the encoder of the group {self._group}; start this one again, "
                "with that worker's config"
            )
        offsets = yield from self._stable_offsets(member, mine)
        self._drop([partition for partition, held in self._held.items() if held.committed != offsets.get(partition)])
        self._checked = assignment
        saved = self._input.cluster.bounds(self._store.state_topic)
        for partition in mine:
            if partition not in self._held:
                try:
                    yield from self._restore(partition, offsets.get(partition), saved[partition])
                except StateError:
                    if (now := member.committed([partition])) is None or now.get(partition) != offsets.get(partition):
                        raise Outage(f"partition {partition} passed to another worker during its restore") from None
                    raise
        discard(self._state_reader)
        self._state_reader = None

    def _stable_offsets(self, member: GroupMember, partitions: list[int]) -> Steps[dict[int, GroupOffset]]:
        overdue = time.monotonic() + _UNSTABLE_SECONDS
        while (offsets := member.committed(partitions) if partitions else {}) is None:
            if time.monotonic() > overdue:
                raise Outage(f"the offsets of the group {self._group} cannot be read in __consumer_offsets; {HANGING}")
            yield
        return offsets

    def _restore(self, partition: int, committed: GroupOffset | None, saved: range) -> Steps[None]:
        source, store, snapshot = self._input, self._store, None
        if saved:
            self._state_reader = self._state_reader or store.reader(store.state_topic)
            snapshot = yield from store.snapshot(self._state_reader, partition, saved)
        snapshots = SnapshotWriter.resume(store, partition, snapshot, committed, source.watch.bounds[partition].start)
        self._partitions.restore(partition, snapshot.state if snapshot else None)
        self._held[partition] = _HeldPartition(committed, snapshots)
        offset, metadata = committed or GroupOffset(0, "")
        strays = [int(word) for word in metadata.split() if metadata.startswith(WORKER_PREFIX) and word.isdecimal()]
        source.feed.start(partition, snapshots.saved.offset, offset, strays)

    def _drop(self, partitions: list[int]) -> None:
        for partition in partitions:
            del self._held[partition]
            self._outbox.pop(partition, None)
            self._input.feed.stop(partition)
            self._partitions.drop(partition)

    def _disconnect(self, error: ConnectorError) -> None:
        if (problem := f"{error}; joining the group again") != self.problem:
            _log.warning("%s", problem)
        self.problem = problem
        self.close()
        time.sleep(QUIET_SECONDS)
