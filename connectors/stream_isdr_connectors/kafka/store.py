"""A group's two internal topics: its calibrations, and a snapshot of each partition's state."""

import re
import time
from collections.abc import Generator
from typing import NamedTuple, TypeAlias, TypeVar

from xxhash import xxh3_64_hexdigest

from stream_isdr.contracts import State
from stream_isdr.errors import StateError
from stream_isdr.state.format import dumps, loads
from stream_isdr_connectors.kafka.client import Parcel, Reader, discard
from stream_isdr_connectors.kafka.cluster import Cluster, patiently

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]  # work that waits on the broker, and pauses often for its caller's sake

MANIFEST = b"manifest"

_STALL_SECONDS = 90
_CALIBRATION_TOPIC = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_STATE_TOPIC = {"cleanup.policy": "compact", "segment.bytes": str(64 << 20)}


class Manifest(NamedTuple):
    """Written after a snapshot's last chunk. With no chunks, it only says where the group began."""

    offset: int  # of the first input message that the snapshot lacks
    slot: int  # snapshots alternate between two sets of keys, so an unfinished one never displaces a whole one
    chunks: int

    def chunk_keys(self) -> list[bytes]:
        return [f"{self.slot}/{chunk}".encode() for chunk in range(self.chunks)]


class Snapshot(NamedTuple):
    manifest: Manifest
    state: State | None
    size: int


def finish(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]


class Store:
    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        stem = re.sub(r"[^A-Za-z0-9._-]", "-", group)[:200]
        if stem != group:
            stem += "-" + xxh3_64_hexdigest(group.encode(errors="surrogatepass"))
        self.state_topic, self.calibration_topic = f"{stem}.state", f"{stem}.calibration"
        self._cluster, self.group, self._topic = cluster, group, topic
        self._generation = self._partitions = 0

    def open(self, partitions: int) -> State | None:
        """Create the topics, or check them against the input. Returns the calibration."""
        self._cluster.ensure(self.calibration_topic, 1, _CALIBRATION_TOPIC)
        self._cluster.ensure(self.state_topic, partitions, _STATE_TOPIC)
        saved = patiently(lambda: self._cluster.bounds(self.state_topic))
        calibration = self.calibration()
        if calibration is None and any(saved.values()):
            raise StateError(
                f"the group {self.group} has state, but {self.calibration_topic} has lost its calibration: "
                "use another group"
            )
        self._partitions = len(saved)
        self.check_partition_count(partitions)
        return calibration

    def check_partition_count(self, count: int) -> None:
        if count != self._partitions:
            raise StateError(
                f"{self._topic} has {count} partitions, but the state of the group {self.group} has "
                f"{self._partitions}, so keys have moved away from their state: use another group, or accept that by "
                f"giving {self.state_topic} as many partitions"
            )

    def calibration(self) -> State | None:
        """The latest. Of the candidates for each generation, the first in the topic counts."""
        if not self._cluster.partitions(self.calibration_topic):
            return None
        chain = patiently(self._calibrations)
        self._generation = len(chain)
        return chain[-1] if chain else None

    def agree(self, candidate: State) -> State:
        """Offer a successor to what `calibration` last returned."""
        offer = dumps({"topic": self._topic, "generation": self._generation, "calibration": candidate})

        def propose() -> list[State]:
            writer = self._cluster.client.writer()
            try:
                writer.deliver([Parcel(self.calibration_topic, [0], [None], [offer])])
            finally:
                discard(writer)
            return self._calibrations()

        return patiently(propose)[self._generation]

    def snapshots(self) -> dict[int, State]:
        if not self._cluster.partitions(self.state_topic):
            return {}
        bounds = self._cluster.bounds(self.state_topic)
        reader = self._cluster.client.reader(self.state_topic, wait_ms=10)
        try:
            found = {partition: finish(self.snapshot(reader, partition, held)) for partition, held in bounds.items()}
        finally:
            discard(reader)
        return {partition: saved.state for partition, saved in found.items() if saved and saved.state is not None}

    def snapshot(self, reader: Reader, partition: int, held: range) -> Steps[Snapshot | None]:
        """Reads backwards in growing windows, so that the time does not depend on how far compaction has come."""
        origin = f"the state in partition {partition} of {self.state_topic}"
        latest: dict[bytes | None, bytes | None] = {}
        manifest, end, window = None, held.stop, 16
        while end > held.start:
            start = max(held.start, end - window)
            latest = dict((yield from self._read(reader, partition, range(start, end)))) | latest
            end, window = start, window * 2
            if MANIFEST in latest:
                manifest = Manifest(**loads(latest[MANIFEST] or b"", origin))
                if all(key in latest for key in manifest.chunk_keys()):
                    break
        if manifest is None:
            return None
        if not manifest.chunks:
            return Snapshot(manifest, None, 0)
        sealed = b"".join(latest.get(key) or b"" for key in manifest.chunk_keys())
        saved = loads(sealed, origin)
        if saved["offset"] != manifest.offset:
            raise StateError(f"{origin} is damaged (its parts are of different ages); it was left as it is")
        return Snapshot(manifest, saved["state"], len(sealed))

    def _calibrations(self) -> list[State]:
        held = self._cluster.bounds(self.calibration_topic)[0]
        if not held:
            return []
        reader = self._cluster.client.reader(self.calibration_topic, wait_ms=10)
        try:
            messages = finish(self._read(reader, 0, held))
        finally:
            discard(reader)
        chain: list[State] = []
        for _, value in messages:
            offer = loads(value or b"", f"the calibration in {self.calibration_topic}")
            if offer["topic"] != self._topic:
                raise StateError(f"the group {self.group} belongs to the topic {offer['topic']}: use another group")
            if offer["generation"] == len(chain):
                chain.append(offer["calibration"])
        return chain

    def _read(self, reader: Reader, partition: int, span: range) -> Steps[list[tuple[bytes | None, bytes | None]]]:
        """Judged by position, since the span may end in a marker or an open transaction."""
        messages: list[tuple[bytes | None, bytes | None]] = []
        position, deadline = span.start, time.monotonic() + _STALL_SECONDS
        reader.assign({partition: position})
        while position < span.stop:
            if run := reader.read(len(span), 0.02).get(partition):
                run = run.between(position, span.stop)
                messages += zip(run.keys, run.values, strict=True)
                position, deadline = run.position, time.monotonic() + _STALL_SECONDS
            elif time.monotonic() > deadline:
                raise self._cluster.client.failure(f"the saved state of the group {self.group} cannot be read now")
            yield
        reader.assign({})
        return messages
