"""A group's two internal topics: its calibrations, and a snapshot of each partition's state."""

import re
import time
from collections.abc import Generator, Mapping
from typing import NamedTuple, TypeAlias, TypeVar

from xxhash import xxh3_64_hexdigest

from stream_isdr.contracts import State
from stream_isdr.errors import ConfigError, StateError
from stream_isdr.state.format import dumps, loads
from stream_isdr_connectors.kafka.client import Outgoing, TopicReader, discarding
from stream_isdr_connectors.kafka.cluster import Cluster, Topic, patiently

T = TypeVar("T")
Steps: TypeAlias = Generator[None, None, T]  # work that waits on the broker, and pauses often for its caller's sake

MANIFEST = b"manifest"
CHUNK_BYTES = 1 << 19  # at most
HANGING = 'if this lasts, a transaction hangs there: see "A hanging transaction" in the docs, and do not abort it first'

_STALL_SECONDS, _STEP_SECONDS, _FETCH_WAIT_MS = 15, 0.02, 10
_STEM_CHARACTERS = 200  # of a group's name, in those of its topics
_CHUNK_KEY_BYTES = 16
_FIRST_WINDOW = 16  # messages
_CALIBRATION_TOPIC = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_STATE_TOPIC = {"cleanup.policy": "compact"}


class Manifest(NamedTuple):
    """Written after a snapshot's last chunk. With no chunks, it only says where the group began."""

    offset: int  # of the first input message that the snapshot lacks
    slot: int  # snapshots alternate between two sets of keys, so an unfinished one never displaces a whole one
    chunks: int

    def chunk_keys(self) -> list[bytes]:
        return [f"{self.slot}/{chunk}".encode() for chunk in range(self.chunks)]


class SavedSnapshot(NamedTuple):
    manifest: Manifest
    state: State | None
    size: int


def finish(steps: Steps[T]) -> T:
    while True:
        try:
            next(steps)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]


def _check_retention(topic: Topic, wanted: Mapping[str, str]) -> None:
    """A topic that was made beforehand must not lose what it is given."""
    deletes = "delete" in topic.options.get("cleanup.policy", "")
    unsafe = [name for name in ("retention.ms", "retention.bytes") if deletes and int(topic.options.get(name, -1)) >= 0]
    if topic.compacted and wanted["cleanup.policy"] != "compact":
        unsafe.append("cleanup.policy")
    if unsafe:
        raise ConfigError(
            f"the topic {topic.name} has {unsafe[0]}={topic.options[unsafe[0]]}, so Kafka would in time delete the "
            f"group's models: give it {', '.join(map('='.join, wanted.items()))}"
        )


class GroupStore:
    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        stem = re.sub(r"[^A-Za-z0-9._-]", "-", group)[:_STEM_CHARACTERS]
        if stem != group:
            stem += "-" + xxh3_64_hexdigest(group.encode(errors="surrogatepass"))
        self.state_topic, self.calibration_topic = f"{stem}.state", f"{stem}.calibration"
        self._cluster, self.group, self._topic = cluster, group, topic
        self._partitions, self.chunk_bytes = 0, CHUNK_BYTES
        self._calibrations: list[State] = []
        self._calibrations_read = range(0)

    def open(self, source: Topic) -> State | None:
        """Create the topics, or check them against the input. Returns the calibration."""
        calibrations = self._cluster.ensure(self.calibration_topic, 1, _CALIBRATION_TOPIC, like=source)
        _check_retention(calibrations, _CALIBRATION_TOPIC)
        states = self._cluster.ensure(self.state_topic, source.partitions, _STATE_TOPIC, like=source)
        _check_retention(states, _STATE_TOPIC)
        self._partitions = states.partitions
        self.chunk_bytes = max(1, min(CHUNK_BYTES, states.message_bytes - _CHUNK_KEY_BYTES))
        saved = patiently(lambda: self._cluster.bounds(self.state_topic))
        calibration = patiently(self.calibration)
        self.was_empty = not any(saved.values())
        if calibration is None and not self.was_empty:
            raise StateError(
                f"the group {self.group} has state, but {self.calibration_topic} has lost its calibration: "
                "put that topic's messages back, or use another group"
            )
        self.check_partition_count(source.partitions)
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
        if (held := self._cluster.bounds(self.calibration_topic)[0]) != self._calibrations_read:
            self._calibrations, self._calibrations_read = self._read_calibrations(held), held
        return self._calibrations[-1] if self._calibrations else None

    def agree(self, candidate: State) -> State:
        """Offer a successor to what `calibration` last returned."""
        generation = len(self._calibrations)
        offer = dumps({"topic": self._topic, "generation": generation, "calibration": candidate})

        def propose() -> State:
            with discarding(self._cluster.writer()) as writer:
                writer.deliver([Outgoing(self.calibration_topic, [0], [None], [offer])])
            self.calibration()
            if len(self._calibrations) <= generation:
                raise self._cluster.client.failure(f"{self.calibration_topic} does not yet show what was written")
            return self._calibrations[generation]

        return patiently(propose)

    def saved(self) -> tuple[State | None, dict[int, State]]:
        """The calibration, and each partition's last snapshot. It needs no `open`, and changes nothing."""
        if not (self._cluster.exists(self.calibration_topic) and self._cluster.exists(self.state_topic)):
            return None, {}
        return patiently(self.calibration), patiently(self._states)

    def _states(self) -> dict[int, State]:
        bounds = self._cluster.bounds(self.state_topic)
        with discarding(self.reader(self.state_topic)) as reader:
            found = {partition: finish(self.snapshot(reader, partition, held)) for partition, held in bounds.items()}
        return {partition: saved.state for partition, saved in found.items() if saved and saved.state is not None}

    def reader(self, topic: str) -> TopicReader:
        return self._cluster.client.reader(topic, _FETCH_WAIT_MS)

    def snapshot(self, reader: TopicReader, partition: int, held: range) -> Steps[SavedSnapshot | None]:
        """Reads backwards in growing windows, so that the time does not depend on how far compaction has come."""
        origin = f"the state in partition {partition} of {self.state_topic}"
        latest: dict[bytes | None, bytes | None] = {}
        manifest, end, window = None, held.stop, _FIRST_WINDOW
        while end > held.start:
            start = max(held.start, end - window)
            latest = dict((yield from self._read(reader, self.state_topic, partition, range(start, end)))) | latest
            end, window = start, window * 2
            if MANIFEST in latest:
                manifest = Manifest(**loads(latest[MANIFEST] or b"", origin))
                if all(key in latest for key in manifest.chunk_keys()):
                    break
        if manifest is None:
            return None
        if not manifest.chunks:
            return SavedSnapshot(manifest, None, 0)
        sealed = b"".join(latest.get(key) or b"" for key in manifest.chunk_keys())
        saved = loads(sealed, origin)
        if saved["offset"] != manifest.offset:
            raise StateError(f"{origin} is damaged (its parts are of different ages); it was left as it is")
        return SavedSnapshot(manifest, saved["state"], len(sealed))

    def _read_calibrations(self, held: range) -> list[State]:
        with discarding(self.reader(self.calibration_topic)) as reader:
            messages = finish(self._read(reader, self.calibration_topic, 0, held))
        chain: list[State] = []
        for _, value in messages:
            offer = loads(value or b"", f"the calibration in {self.calibration_topic}")
            if offer["topic"] != self._topic:
                raise StateError(f"the group {self.group} belongs to the topic {offer['topic']}: use another group")
            if offer["generation"] == len(chain):
                chain.append(offer["calibration"])
        return chain

    def _read(
        self, reader: TopicReader, topic: str, partition: int, span: range
    ) -> Steps[list[tuple[bytes | None, bytes | None]]]:
        """Judged by position, since the span may end in a marker or an open transaction."""
        messages: list[tuple[bytes | None, bytes | None]] = []
        position, deadline = span.start, time.monotonic() + _STALL_SECONDS
        reader.assign({partition: position})
        while position < span.stop:
            if run := reader.read(len(span), _STEP_SECONDS).get(partition):
                run = run.between(position, span.stop)
                messages += zip(run.keys, run.values, strict=True)
                position, deadline = run.position, time.monotonic() + _STALL_SECONDS
            elif time.monotonic() > deadline:
                raise self._cluster.client.failure(
                    f"partition {partition} of {topic} cannot be read past offset {position}; {HANGING}"
                )
            yield
        reader.assign({})
        return messages
