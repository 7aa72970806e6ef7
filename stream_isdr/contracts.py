"""What the loop asks of sources, sinks and ledgers. Constructors check settings and do no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stream_isdr.config import Config
from stream_isdr.table import Column, Table, take

# Plain data only: None, booleans, numbers, text, bytes, NumPy arrays, and lists and text-keyed dicts of these.
State = dict[str, Any]


class Reject(NamedTuple):
    """Input that could not be read as a record."""

    place: Mapping[str, Any]
    raw: bytes
    reason: str


class Incident(NamedTuple):
    """One event in the life of an incident. What does not apply is `None`."""

    incident: str  # the same in all events of one incident, and in a replay
    state: Literal["opened", "escalated", "resolved"]
    key: str | None
    time: str | None  # the record's own, as ISO 8601
    field: str | None
    value: float | str | None
    expected: float | str | None
    low: float | None
    high: float | None
    reason: str
    severity: float | None
    fields: list[str] | None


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
    # And these, once the task has processed the records.
    incidents: Sequence[Incident] = field(default=(), init=False)
    notices: Sequence[str] = field(default=(), init=False)

    def take(self, rows: NDArray[np.integer[Any]]) -> "Batch":
        """Some of the records, without the rejects and skips."""
        part = replace(
            self,
            table=self.table.take(rows),
            place={name: take(column, rows) for name, column in self.place.items()},
            rejects=(),
            skipped=0,
            message_keys=None if self.message_keys is None else take(list(self.message_keys), rows),
            message_times=None if self.message_times is None else self.message_times[rows],
        )
        part.keys = None if self.keys is None else take(self.keys, rows)
        part.times = None if self.times is None else self.times[rows]
        return part


@dataclass
class SourceStatus:
    lag: int | None = None  # records that wait to be read
    progress: float | None = None  # the share read, for a source with an end
    problem: str | None = None  # why the source is unhealthy now, such as a broker outage


READING_VERSION = 2  # of the rules by which input becomes records; 1 is that of release 0.1.0


@dataclass
class SavedReading:
    """What saved state or the encoder file expects of the input. The loop fills it in before anything is read."""

    fields: dict[str, dict[str, Any]] = field(default_factory=dict)  # the frozen encoder's, as `Config.fields`
    version: int = READING_VERSION

    @property
    def is_legacy(self) -> bool:
        """Whether input must be read as release 0.1.0 read it, so that no code moves."""
        return self.version == 1


class Source(ABC):
    partitioned = False  # whether other workers may read other parts of the same stream
    awaits_checkpoint = False  # whether it has stalled until `acknowledge`
    earlier_positions: Mapping[str, Any] = {}  # set before `open`: those of the other files that the state has read

    def __init__(self, url: str, config: Config) -> None:
        self.url, self.config = url, config

    @cached_property
    def saved_reading(self) -> SavedReading:
        return SavedReading()

    @abstractmethod
    def open(self, position: Any = None) -> None:
        """Connect, and go to the start or to an earlier `position()`."""

    @abstractmethod
    def poll(self) -> list[Batch] | None:
        """What has arrived, without waiting to fill a batch; `[]` after about 0.2 s of quiet; `None` at the end."""

    def sample(self, records: int, timeout_seconds: float) -> list[Batch] | None:
        """The first records, read apart from `poll`. With `None`, the loop polls and holds the batches back."""
        return None

    def partition_count(self) -> int:
        """Called once the source is open."""
        return 1

    def position(self) -> Any:
        """Plain data that names the next unread record, or `None` if the source cannot go back."""
        return None

    def acknowledge(self) -> None:  # noqa: B027
        """All that was polled is now safe in the sinks and in saved state."""

    def ledger(self, sinks: Sequence["Sink"]) -> "Ledger | None":
        """A ledger of the source's own, if it can hold state. Called before anything is opened.

        The sinks are those of the outputs, of the rejects and, if there is one, of the incidents.
        """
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
    """Takes a pipeline's outputs, its rejects or its incidents."""

    # Of the encoder, if the task has one. The loop sets them before the first write.
    width: int | None = None
    fingerprint: str | None = None
    interrupted = False  # set before `drain` if the run was stopped short of its source's end
    appends = False  # set before `open` to add to what earlier runs wrote
    may_lag = False  # set before `open` if `checkpoint` may return undelivered rows as its position, and not wait
    problem: str | None = None  # why it cannot deliver now
    # A sink calls this while it waits. It keeps the monitor alive, and is false once the run is to stop.
    carry_on: Callable[[], bool] = staticmethod(lambda: True)

    def __init__(self, url: str, config: Config, *, for_rejects: bool = False, for_alerts: bool = False) -> None:
        self.url, self.config, self.for_rejects, self.for_alerts = url, config, for_rejects, for_alerts

    def rejects_url(self) -> str | None:
        """Where rejects go if this sink takes the outputs and no place is named; `None` for the working folder."""
        return None

    @abstractmethod
    def open(self, position: Any = None) -> None:
        """Connect. With an earlier `checkpoint()`, discard whatever was written after it."""

    @abstractmethod
    def write(self, rows: Table, batch: Batch) -> None:
        """Write a row per record of `batch` (or per reject), promptly. NaN is null; a 2-D column is a list per row.

        For incidents, `batch` holds the events themselves, with their keys and the partition that they came from.
        """

    def tick(self, open_incidents: Callable[[], list[Incident]]) -> None:  # noqa: B027
        """Called after every poll's batches are written, however quiet the source."""

    def drain(self) -> None:  # noqa: B027
        """Called once before the last commit, with `interrupted` set. If it raises, nothing more is committed."""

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
        """Everything learned from the partition so far."""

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

    def is_replaying(self, partition: int) -> bool:
        """Whether the partition's state may be behind what was committed."""
        return False

    @abstractmethod
    def commit(self, final: bool) -> None:
        """Called after every poll. Commits when one is due, and always if `final`."""

    def close(self) -> None:  # noqa: B027
        """Release locks and connections, abandoning uncommitted work."""
