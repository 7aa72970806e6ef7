"""The seam between the connector and its two client libraries."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from threading import Thread
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.kafka.settings import KafkaSettings

T = TypeVar("T")
C = TypeVar("C", bound="Connection")
Headers = Sequence[tuple[str, bytes]]

REQUEST_SECONDS = 10.0
QUIET_SECONDS = 0.2  # how long a poll waits when it can read nothing
OFFSETS_SECONDS = 2  # for a group's committed offsets, which are asked for again and again
BY_KEY = -1  # as a partition: the one that Java's default partitioner would choose
BROKERS_DEFAULT = -1  # as a count of partitions or replicas

_CLOSE_SECONDS = 3
# The protocol's errors that no retry can mend. Every other one is waited out.
LASTING_ERRORS = {
    10: "MESSAGE_TOO_LARGE",
    12: "OFFSET_METADATA_TOO_LARGE",
    17: "INVALID_TOPIC_EXCEPTION",
    18: "RECORD_LIST_TOO_LARGE",
    23: "INCONSISTENT_GROUP_PROTOCOL",
    24: "INVALID_GROUP_ID",
    26: "INVALID_SESSION_TIMEOUT",
    29: "TOPIC_AUTHORIZATION_FAILED",
    30: "GROUP_AUTHORIZATION_FAILED",
    31: "CLUSTER_AUTHORIZATION_FAILED",
    33: "UNSUPPORTED_SASL_MECHANISM",
    35: "UNSUPPORTED_VERSION",
    37: "INVALID_PARTITIONS",
    40: "INVALID_CONFIG",
    44: "POLICY_VIOLATION",
    50: "INVALID_TRANSACTION_TIMEOUT",
    53: "TRANSACTIONAL_ID_AUTHORIZATION_FAILED",
    58: "SASL_AUTHENTICATION_FAILED",
    76: "UNSUPPORTED_COMPRESSION_TYPE",
    82: "FENCED_INSTANCE_ID",
    87: "INVALID_RECORD",
}


class Outage(ConnectorError):
    """A failure that may pass. Discard the connection that raised it, and try a new one."""


class Fetched(NamedTuple):
    """Consecutive committed messages of one partition."""

    offsets: NDArray[np.int64]
    keys: list[bytes | None]
    values: list[bytes | None]
    times_ms: NDArray[np.float64]
    position: int  # the next offset to read, which may lie beyond markers and aborted messages
    headers: list[Headers | None] | None = None  # only if the reader was asked for them

    def between(self, start: int, end: int) -> "Fetched":
        rows = slice(*np.searchsorted(self.offsets, [start, end]))
        position, headers = min(self.position, end), self.headers and self.headers[rows]
        return Fetched(self.offsets[rows], self.keys[rows], self.values[rows], self.times_ms[rows], position, headers)


class Outgoing(NamedTuple):
    """Messages for one topic."""

    topic: str
    partitions: Sequence[int]
    keys: Sequence[bytes | None]
    values: Sequence[bytes]
    headers: Headers = ()


class GroupOffset(NamedTuple):
    """A group's committed offset in one partition, and the text that was committed with it."""

    offset: int
    metadata: str


class Assignment(NamedTuple):
    partitions: frozenset[int]
    # The group's generation when it was made. Read later, an expelled member's is blank, and fences nobody.
    fence: Any


class Replicas(NamedTuple):
    """The brokers of one partition."""

    leader: int  # negative while there is none
    assigned: Sequence[int]
    in_sync: Sequence[int]


class Connection(ABC):  # noqa: B024
    def close(self) -> None: ...  # noqa: B027


class ClusterAdmin(Connection):
    """Its calls raise the library's own errors, and may never return: make them through `KafkaClient.within`."""

    cluster_id: str
    brokers: list[tuple[str, int]]  # hosts and ports, as at the time of connecting

    @abstractmethod
    def replicas(self, topic: str) -> dict[int, Replicas]:
        """By partition. Empty if there is no such topic."""

    @abstractmethod
    def options(self, topic: str) -> dict[str, str] | None:
        """The topic's settings, or `None` without the right to read them."""

    @abstractmethod
    def create(self, topic: str, partitions: int, replicas: int, options: Mapping[str, str]) -> None:
        """Unless it exists."""

    @abstractmethod
    def offsets(self, topic: str, partitions: Sequence[int], *, last: bool) -> dict[int, int]:
        """The first offset of each partition, or the one after its last, open transactions included."""

    @abstractmethod
    def members(self, group: str) -> int: ...


class TopicReader(Connection):
    """Reads one topic, outside any group."""

    @abstractmethod
    def assign(self, positions: Mapping[int, int]) -> None:
        """Read these partitions, and no others, from these offsets."""

    @abstractmethod
    def read(self, limit: int, seconds: float, *, headers: bool = False) -> dict[int, Fetched]:
        """Gather messages until there are `limit` or the time is up."""


class GroupMember(Connection):
    """Holds a place in a group, and reads nothing. Its assignment changes only during `poll`."""

    assignment: Assignment | None = None  # none during a rebalance

    @abstractmethod
    def poll(self, seconds: float) -> None:
        """Wait for news from the group for up to `seconds`, or a few more to see a rebalance through."""

    @abstractmethod
    def committed(self, partitions: Sequence[int]) -> dict[int, GroupOffset] | None:
        """`None` while the coordinator is away, or a transaction that would change them is still open."""


class TopicWriter(Connection):
    @abstractmethod
    def deliver(self, messages: Sequence[Outgoing]) -> None:
        """Outside any transaction. Returns once the brokers have every message."""

    @abstractmethod
    def transact(
        self, messages: Sequence[Outgoing], topic: str, offsets: Mapping[int, GroupOffset], fence: Any
    ) -> None:
        """Commit the messages and the group's offsets in `topic`, all or none."""


class KafkaClient(ABC):
    """Connects to one cluster through one library."""

    # A dead worker holds its partitions, and its transaction holds up readers, for as long as these.
    MEMBER: ClassVar = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 500}
    TRANSACTIONS: ClassVar = {"transaction.timeout.ms": 10_000}
    COMMON: ClassVar = {"client.id": "isdr", "reconnect.backoff.max.ms": 1000}
    PRODUCER: ClassVar = {"enable.idempotence": True, "retry.backoff.ms": 10}
    CONSUMER: ClassVar = {"enable.auto.commit": False, "isolation.level": "read_committed"}

    def __init__(self, servers: str, settings: KafkaSettings, token: Callable[[], tuple[str, float]]) -> None:
        """`token` gives an OAuth token, and its expiry in epoch seconds."""
        self.servers, self.settings, self.token = servers, settings, token
        self.bootstrap = servers.split(",")

    @abstractmethod
    def admin(self, seconds: float) -> ClusterAdmin:
        """Makes contact within `seconds`."""

    @abstractmethod
    def reader(self, topic: str, wait_ms: int) -> TopicReader:
        """`wait_ms` is how long a broker may hold a fetch that finds nothing."""

    @abstractmethod
    def member(self, group: str, topic: str) -> GroupMember: ...

    @abstractmethod
    def writer(self, batch_bytes: int, transactional_id: str | None = None) -> TopicWriter:
        """With an id, it first aborts whatever an earlier writer of that id left open."""

    @abstractmethod
    def translating(self, doing: str) -> AbstractContextManager[None]:
        """Raises the library's errors as an `Outage`, or as a `ConnectorError` if they will last."""

    def failure(self, cause: object, *, lasting: bool = False) -> ConnectorError:
        kind = ConnectorError if lasting else Outage
        return kind(self.settings.redact(f"Kafka at {self.servers}: {' '.join(str(cause).split())}"))

    def within(self, seconds: float, doing: str, work: Callable[[], T]) -> T:
        """For calls that a library may never return from. One that overruns is left behind, on a thread of its own."""
        outcome: Future[T] = Future()

        def attempt() -> None:
            try:
                with self.translating(doing):
                    outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        Thread(target=attempt, daemon=True).start()
        if not wait([outcome], seconds).done:
            raise self.failure(f"{doing}: no answer within {seconds:g} s")
        return outcome.result()


def writing(messages: Sequence[Outgoing]) -> str:
    """What a writer is doing, for errors."""
    return "writing to " + (", ".join(sorted({each.topic for each in messages})) or "the group's offsets")


@contextmanager
def discarding(connection: C) -> Iterator[C]:
    try:
        yield connection
    finally:
        discard(connection)


def discard(*connections: Connection | None) -> None:
    """Close connections side by side. A broker that is away must not hold that up, and nothing depends on it."""

    def close(connection: Connection) -> None:
        with suppress(Exception):
            connection.close()

    threads = [Thread(target=close, args=(each,), daemon=True) for each in connections if each is not None]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _CLOSE_SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())
