"""When to take a snapshot of a partition's state, and how to spread it over transactions."""

import logging
import math
import time
from concurrent.futures import Executor, Future

from stream_isdr.contracts import State
from stream_isdr.errors import StateError
from stream_isdr.state.format import capture, dumps, seal
from stream_isdr_connectors.kafka.client import Mark, Parcel
from stream_isdr_connectors.kafka.store import MANIFEST, Manifest, Snapshot, Store

AUTHOR_PREFIX = "isdr-"
CHUNK_BYTES = 1 << 19

_log = logging.getLogger(__name__)
_OUTPUT_PER_STATE_BYTE = 1.25  # above one, since a state may have grown since it was last measured


class Snapshots:
    """One partition's snapshots. Whatever came after the last of them is rebuilt by replaying the input."""

    def __init__(self, topic: str, partition: int, saved: Manifest, size: int) -> None:
        self.saved, self.size = saved, size
        self.output_bytes = 0  # since the last one was taken
        self._topic, self._partition = topic, partition
        self.taken_at = time.monotonic()
        self._sealed: Future[bytes] | None = None
        self._offset = self._committed_chunks = self._offered_chunks = 0

    @classmethod
    def resume(cls, store: Store, partition: int, last: Snapshot | None, mark: Mark | None, first: int) -> "Snapshots":
        """Go on from the last snapshot, if it fits the group's mark. `first` is the input's earliest offset."""
        where = f"the offset of the group {store.group} in partition {partition}"
        if last is None:
            if mark and mark.author.startswith(AUTHOR_PREFIX):
                raise StateError(f"{where} has no state in {store.state_topic}: use another group")
            # The first transaction writes a snapshot of nothing, which says where a replay would begin.
            snapshots = cls(store.state_topic, partition, Manifest(mark.offset if mark else first, 1, 0), 0)
            snapshots._sealed, snapshots._offset = Future(), snapshots.saved.offset
            snapshots._sealed.set_result(b"")
            return snapshots
        snapshots, offset = cls(store.state_topic, partition, last.manifest, last.size), last.manifest.offset
        if mark is None:
            _log.warning("%s has expired; going on from its saved state, at offset %d", where, offset)
        elif mark.offset < offset:
            raise StateError(
                f"{where} was moved back to {mark.offset}, but its state has learned up to {offset}: "
                "to read the topic again, use another group"
            )
        elif mark.offset > offset:
            snapshots.taken_at = -math.inf  # the next is overdue, or each crash would lengthen the next replay
        return snapshots

    @property
    def under_way(self) -> bool:
        return self._sealed is not None

    def due(self, least_seconds: float, most_seconds: float) -> bool:
        """Once the output outweighs the state: this bounds both the bytes written and the length of a replay."""
        age = time.monotonic() - self.taken_at
        return age >= most_seconds or (age >= least_seconds and self.output_bytes >= self.size * _OUTPUT_PER_STATE_BYTE)

    def take(self, state: State, offset: int, sealer: Executor) -> None:
        self._sealed = sealer.submit(seal, capture({"offset": offset, "state": state}))
        self._offset, self.taken_at, self.output_bytes = offset, time.monotonic(), 0

    def offer(self, chunks: int, *, wait: bool) -> Parcel | None:
        """Up to that many chunks for the next transaction, and the manifest after the last."""
        if self._sealed is None or not (wait or self._sealed.done()):
            return None
        sealed, manifest = self._sealed.result(), self._manifest(self._sealed.result())
        self._offered_chunks = min(self._committed_chunks + chunks, manifest.chunks)
        keys = manifest.chunk_keys()[self._committed_chunks : self._offered_chunks]
        starts = range(self._committed_chunks * CHUNK_BYTES, self._offered_chunks * CHUNK_BYTES, CHUNK_BYTES)
        values = [sealed[start : start + CHUNK_BYTES] for start in starts]
        if self._offered_chunks == manifest.chunks:
            keys.append(MANIFEST)
            values.append(dumps(manifest._asdict()))
        return Parcel(self._topic, [self._partition] * len(keys), keys, values)

    def confirm(self) -> None:
        """The last offer is committed."""
        assert self._sealed is not None
        sealed = self._sealed.result()
        self._committed_chunks = self._offered_chunks
        if self._committed_chunks == self._manifest(sealed).chunks:
            self.saved, self.size = self._manifest(sealed), len(sealed)
            self._sealed, self._committed_chunks = None, 0

    def _manifest(self, sealed: bytes) -> Manifest:
        return Manifest(self._offset, 1 - self.saved.slot, math.ceil(len(sealed) / CHUNK_BYTES))
