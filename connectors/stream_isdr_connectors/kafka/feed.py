"""Reading chosen partitions of the input into batches."""

import logging
import time
from collections.abc import Collection

import numpy as np

from stream_isdr.contracts import Batch, Reject
from stream_isdr.errors import DataError, StateError
from stream_isdr_connectors.formats import PayloadReader, RegistryUnavailable
from stream_isdr_connectors.kafka.batch_size import BatchSize
from stream_isdr_connectors.kafka.client import Fetched, Outage, TopicReader, discard
from stream_isdr_connectors.kafka.cluster import Cluster
from stream_isdr_connectors.kafka.placement import KeyPlacement
from stream_isdr_connectors.outages import RETRY_SECONDS, OutageLog

_log = logging.getLogger(__name__)
_NO_END = 1 << 62
_FETCH_WAIT_MS = 100
_IDLE_CHECK_SECONDS, _BLOCKED_SECONDS = 5, 30


class TopicFeed:
    """Positions move only when batches are handed over, so after any failure it reads the same messages again."""

    def __init__(
        self,
        cluster: Cluster,
        topic: str,
        payloads: PayloadReader,
        ends: dict[int, int] | None,
        placement: KeyPlacement | None,
    ) -> None:
        self.positions: dict[int, int] = {}
        self.ends = ends
        self.batch_size = BatchSize()
        self._cluster, self._topic, self._payloads, self._placement = cluster, topic, payloads, placement
        self._replay_ends: dict[int, int] = {}
        self._reader: TopicReader | None = None
        self._assigned = False  # whether the reader is at the positions, and they were found to exist
        self._outage: str | None = None
        self._outages = OutageLog(f"the source {topic}")
        self._waiting: dict[tuple[int, int], float] = {}  # since when each partition has had messages at a position
        self._checked_at = time.monotonic()
        self._blockage: str | None = None

    @property
    def problem(self) -> str | None:
        return self._outage or self._blockage

    @property
    def finished(self) -> bool:
        return self._assigned and not self._unfinished()

    def start(self, partition: int, offset: int, replay_end: int = 0, strays: Collection[int] = ()) -> None:
        """`strays` are the offsets that were rejected as such when the messages up to `replay_end` were first read."""
        self.positions[partition], self._replay_ends[partition] = offset, replay_end
        self._cluster.expect(self._topic, partition, offset)
        if self._placement:
            self._placement.strays[partition] = dict.fromkeys(strays, "")
        self._assigned = False

    def stop(self, partition: int) -> None:
        del self.positions[partition], self._replay_ends[partition]
        self._assigned = False

    def read(self, seconds: float) -> list[Batch]:
        self.batch_size.processed()
        try:
            fetched = self._fetch(seconds)
            batches = [batch for partition, run in fetched.items() for batch in self._decode(partition, run)]
        except (Outage, RegistryUnavailable) as error:
            self._outage = self._outages.note(error) if self._placement else str(error)  # a sample's caller tells of it
            self.close()
            time.sleep(RETRY_SECONDS)
            return []
        self._outage = self._outages.note(None)
        for partition, run in fetched.items():
            self._assigned &= run.position <= self._end(partition)
            self.positions[partition] = max(self.positions[partition], min(run.position, self._end(partition)))
        count = sum(len(run.values) for run in fetched.values())
        if count >= self.batch_size.limit:  # a partition may merely be waiting for its turn
            self._waiting, self._blockage, self._checked_at = {}, None, time.monotonic()
        self.batch_size.handed_over(count)
        return batches

    def close(self) -> None:
        discard(self._reader)
        self._reader, self._assigned = None, False

    def _end(self, partition: int) -> int:
        return _NO_END if self.ends is None else self.ends[partition]

    def _unfinished(self) -> dict[int, int]:
        return {partition: offset for partition, offset in self.positions.items() if offset < self._end(partition)}

    def _fetch(self, seconds: float) -> dict[int, Fetched]:
        if time.monotonic() > self._checked_at + _IDLE_CHECK_SECONDS:
            self._check_progress()
        if not self._assigned:
            bounds = self._cluster.bounds(self._topic)
            for partition in self.positions:
                self._check_position(partition, bounds.get(partition, range(0)))
        if self._reader is None:
            self._reader = self._cluster.client.reader(self._topic, _FETCH_WAIT_MS)
        if not self._assigned:
            self._reader.assign(self._unfinished())
            self._assigned = True
        return self._reader.read(self.batch_size.limit, seconds, headers=self._payloads.wants_headers)

    def _check_progress(self) -> None:
        """Messages that exist and do not come are behind an open transaction, unless a new reader gets them."""
        bounds, now, before = self._cluster.bounds(self._topic), time.monotonic(), self._waiting
        behind = [place for place in self._unfinished().items() if place[1] < bounds.get(place[0], range(0)).stop]
        self._waiting, self._checked_at = {place: before.get(place, now) for place in behind}, now
        if before.keys() & behind:
            self.close()
        blockage = None
        if blocked := [place for place in behind if now >= self._waiting[place] + _BLOCKED_SECONDS]:
            blockage = (
                f"partition {blocked[0][0]} of {self._topic} cannot be read past offset {blocked[0][1]}: "
                "a producer's transaction is still open there, or its leader does not answer"
            )
            if blockage != self._blockage:
                _log.warning("%s; waiting for it", blockage)
        self._blockage = blockage

    def _check_position(self, partition: int, held: range) -> None:
        position, where = self.positions[partition], f"partition {partition} of {self._topic}"
        if position > held.stop:
            raise StateError(
                f"{where} ends at offset {held.stop}, but {position} were read from it: the topic was recreated or "
                "has lost messages. If a broker that has them is away, bring it back; otherwise start afresh, with "
                "another group or state folder"
            )
        if position < held.start:
            gap = f"{held.start - position} records are gone from {where} (offsets {position} to {held.start - 1})"
            if (written := min(self._replay_ends[partition], held.start) - position) > 0:
                gap += f"; {written} of them have their outputs, but are missing from the saved state"
            if self._cluster.settings.on_gap == "stop":
                raise DataError(f"{gap}; to go on without them and keep the model, use --set kafka.on_gap=continue")
            _log.warning("%s; going on without them", gap)
            self.positions[partition] = held.start

    def _decode(self, partition: int, run: Fetched) -> list[Batch]:
        start, end = self.positions[partition], self._end(partition)
        turn = min(max(start, self._replay_ends[partition]), end)
        batches = []
        for part, replay in ((run.between(start, turn), True), (run.between(turn, end), False)):
            if part.values:
                batches.append(self._without_strays(partition, part, replay))
                batches[-1].replay = replay
        return batches

    def _without_strays(self, partition: int, run: Fetched, replay: bool) -> Batch:
        batch = self._batch(partition, run)
        if self._placement is None:
            return batch
        if self._placement.matters and not replay:
            self._placement.check(batch)
        strays = self._placement.strays[partition]
        if not (rows := np.flatnonzero(np.isin(run.offsets, list(strays))).tolist() if strays else []):
            return batch
        values, rejects = list(run.values), []
        for row in rows:
            offset = int(run.offsets[row])
            rejects.append(Reject({"partition": partition, "offset": offset}, values[row] or b"", strays[offset]))
            values[row] = None
        batch = self._batch(partition, run._replace(values=values))
        batch.rejects = sorted([*batch.rejects, *rejects], key=lambda reject: reject.place["offset"])
        batch.skipped -= len(rows)
        return batch

    def _batch(self, partition: int, run: Fetched) -> Batch:
        place = {"partition": np.full(len(run.values), partition), "offset": run.offsets}
        times = np.where(run.times_ms < 0, np.nan, run.times_ms / 1000)
        return self._payloads.read(run.values, place, partition, run.keys, times, headers=run.headers)
