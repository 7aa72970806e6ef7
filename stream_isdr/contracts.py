"""What the loop asks of sources, sinks and ledgers. Constructors check settings and do no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_isdr.config import Config
from stream_isdr.table import Column, Table

# Plain data only: None, booleans, numbers, text, bytes, NumPy arrays, and lists and text-keyed dicts of these.
State = dict[str, Any]


class Reject(NamedTuple):
    """Input that could not be read as a record."""

    place: Mapping[str, Any]
    raw: bytes
    reason: str


@dataclass
class Batch:
    """Consecutive input of one partition. Its records, rejects and skips together are all that was read."""

    table: Table
    place: Mapping[str, Column]  # per record, as written to the output: `line`, or `partition` and `offset`
    rejects: Sequence[Reject] = ()
    skipped: int = 0  # input that holds no record by design: tombstones, deletes, blank rows
    partition: int = 0
    message_keys: Sequence[bytes | None] | None = None  # per record: a Kafka key or an MQTT topic
    message_times: NDArray[np.float64] | None = None  # per record: the transport's own time, in epoch seconds
    replay: bool = False  # already committed: it rebuilds state, and is neither written nor counted
    # The loop fills these in, from the `key` and `time` fields or else from the message.
    keys: list[str | None] | None = field(default=None, init=False)
    times: NDArray[np.float64] | None = field(default=None, init=False)  # epoch seconds; NaN where unreadable


@dataclass
class SourceStatus:
    lag: int | None = None  # records that wait to be read
    progress: float | None = None  # the share read, for a source with an end
    problem: str | None = None  # why the source is unhealthy now, such as a broker outage


class Source(ABC):
    partitioned = False  # whether other workers may read other parts of the same stream
    awaits_checkpoint = False  # whether it has stalled until `acknowledge`

    def __init__(self, url: str, config: Config) -> None:
        self.url, self.config = url, config

    @abstractmethod
    def open(self, position: Any = None) -> None:
        """Connect, and go to the start or to an earlier `position()`."""

    @abstractmethod
    def poll(self) -> list[Batch] | None:
        """What has arrived, without waiting to fill a batch; `[]` after about 0.2 s of quiet; `None` at the end."""

    def sample(self, records: int, timeout_seconds: float) -> list[Batch] | None:
        """The first records, read apart from `poll`. With `None`, the loop polls and holds the batches back."""
        return None

    def position(self) -> Any:
        """Plain data that names the next unread record, or `None` if the source cannot go back."""
        return None

    def acknowledge(self) -> None:  # noqa: B027
        """All that was polled is now safe in the sinks and in saved state."""

    def ledger(self, sinks: Sequence["Sink"]) -> "Ledger | None":
        """A ledger of the source's own, if it can hold state. Called before anything is opened."""
        return None

    def saved(self) -> tuple[State | None, dict[int, State]]:
        """Read the calibration and each partition's state that the source's own ledger holds."""
        return None, {}

    def status(self) -> SourceStatus:
        """Called about once a second on the loop's thread; it must not block."""
        return SourceStatus()

    def close(self) -> None:  # noqa: B027
        """Release connections and files. Nothing may depend on this running."""


class Sink(ABC):
    """Takes a pipeline's outputs, or its rejects."""

    # Of the encoder, if the task has one. The loop sets them before the first write.
    width: int | None = None
    fingerprint: str | None = None
    interrupted = False  # set before `close` if the run was stopped short of its source's end

    def __init__(self, url: str, config: Config, *, for_rejects: bool = False) -> None:
        self.url, self.config, self.for_rejects = url, config, for_rejects

    def rejects_url(self) -> str | None:
        """Where rejects go if this sink takes the outputs and no place is named; `None` for the working folder."""
        return None

    @abstractmethod
    def open(self, position: Any = None) -> None:
        """Connect. With an earlier `checkpoint()`, discard whatever was written after it."""

    @abstractmethod
    def write(self, rows: Table, batch: Batch) -> None:
        """Write a row per record of `batch` (or per reject), promptly. NaN is null; a 2-D column is a list per row."""

    def checkpoint(self) -> Any:
        """Make all that was written durable. Returns plain data for `open`."""
        return None

    def close(self, succeeded: bool) -> None:  # noqa: B027
        """Finish the output. After a failure, leave any earlier result as it was."""


class Partitions(Protocol):
    """The in-memory state of each partition that this worker holds, as a ledger sees it."""

    fingerprint: str  # of the calibration

    def restore(self, partition: int, state: State | None) -> None:
        """Take a partition over, from saved state or fresh."""

    def state(self, partition: int) -> State:
        """Everything learned from the partition so far. Its arrays are live: serialise before the next batch."""

    def confirm(self) -> None:
        """All work so far is committed, so it counts."""

    def drop(self, partition: int) -> None:
        """Forget a partition, and its uncommitted work."""


class Ledger(ABC):
    """Keeps calibration, state and positions in step with the output."""

    state_bytes: int | None = None  # the size of the saved state
    committed_at: float | None = None  # by `time.monotonic`

    @abstractmethod
    def open(self) -> State | None:
        """Open the source and the sinks where the last run left them. Returns the saved calibration, if any."""

    def agree(self, candidate: State, replaces: State | None) -> State:
        """Offer a successor to the calibration `replaces`, and return the one that all workers use."""
        return candidate

    @abstractmethod
    def start(self, partitions: Partitions, calibration: State) -> None:
        """From now on, restore and drop partitions as they come and go."""

    @abstractmethod
    def commit(self, final: bool) -> None:
        """Called after every poll. Commits when one is due, and always if `final`."""

    def close(self) -> None:  # noqa: B027
        """Release locks and connections, abandoning uncommitted work."""
