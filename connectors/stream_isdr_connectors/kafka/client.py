"""The seam between the connector and its two client libraries."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from importlib.util import find_spec
from threading import Thread
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.kafka.settings import KafkaSettings

REQUEST_SECONDS = 10.0
BY_KEY = -1  # as a partition: the one that Java's default partitioner would choose

# What no retry can mend, in the words of either client.
_LASTING = re.compile(
    r"authori[sz]ation.?failed|authentication.?failed|invalid.?credentials|unsupported.?sasl|certificate.?verify"
    r"|too.?large|invalid.?(session|transaction).?timeout|inconsistent.?group|fenced.?instance|invalid.?record"
    r"|invalid.?(replication|topic|config)|policy.?violation|unsupported.?(codec|version|feature)",
    re.IGNORECASE,
)


class Outage(ConnectorError):
    """A failure that may pass. Discard the reader, writer or member that raised it, and try a new one."""


class Fetched(NamedTuple):
    """Consecutive committed messages of one partition."""

    offsets: NDArray[np.int64]
    keys: list[bytes | None]
    values: list[bytes | None]
    times_ms: NDArray[np.float64]
    position: int  # the next offset to read, which may lie beyond markers and aborted messages

    def between(self, start: int, end: int) -> "Fetched":
        rows = slice(*np.searchsorted(self.offsets, [start, end]))
        position = min(self.position, end)
        return Fetched(self.offsets[rows], self.keys[rows], self.values[rows], self.times_ms[rows], position)


class Parcel(NamedTuple):
    """Messages for one topic."""

    topic: str
    partitions: Sequence[int]
    keys: Sequence[bytes | None]
    values: Sequence[bytes]
    headers: Sequence[tuple[str, bytes]] = ()


class Mark(NamedTuple):
    """A group's committed offset in one partition, and who committed it."""

    offset: int
    author: str


class Assignment(NamedTuple):
    partitions: frozenset[int]
    # The group's generation when it was made. Read later, an expelled member's is blank, and fences nobody.
    fence: Any


class Admin(ABC):
    """Safe to use from several threads."""

    @abstractmethod
    def cluster_id(self) -> str: ...

    @abstractmethod
    def partitions(self, topic: str) -> int:
        """Zero if there is no such topic."""

    @abstractmethod
    def create(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        """Unless it exists."""

    @abstractmethod
    def offsets(self, topic: str, partitions: Sequence[int], *, last: bool) -> dict[int, int]:
        """The first offset of each partition, or the one after its last, open transactions included."""

    def close(self) -> None: ...  # noqa: B027


class Reader(ABC):
    """Reads one topic, outside any group."""

    @abstractmethod
    def assign(self, positions: Mapping[int, int]) -> None:
        """Read these partitions, and no others, from these offsets."""

    @abstractmethod
    def read(self, limit: int, seconds: float) -> dict[int, Fetched]:
        """Gather messages until there are `limit` or the time is up."""

    @abstractmethod
    def close(self) -> None: ...


class Member(ABC):
    """Holds a place in a group, and reads nothing. Its assignment changes only during `poll`."""

    assignment: Assignment | None = None  # none during a rebalance

    @abstractmethod
    def poll(self, seconds: float) -> None: ...

    @abstractmethod
    def marks(self, partitions: Sequence[int]) -> dict[int, Mark] | None:
        """What is committed; or `None` while a transaction that would change it is still open."""

    @abstractmethod
    def close(self) -> None: ...


class Writer(ABC):
    @abstractmethod
    def deliver(self, parcels: Sequence[Parcel]) -> None:
        """Outside any transaction. Returns once the brokers have every message."""

    @abstractmethod
    def transact(self, parcels: Sequence[Parcel], topic: str, marks: Mapping[int, Mark], fence: Any) -> None:
        """Commit the messages and the group's offsets in `topic`, all or none."""

    @abstractmethod
    def close(self) -> None: ...


class Client(ABC):
    """Connects to one cluster through one library."""

    # A dead worker holds its partitions, and its transaction holds up readers, for as long as these.
    MEMBER: ClassVar = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 500}
    TRANSACTIONS: ClassVar = {"transaction.timeout.ms": 10_000}
    CONSUMER: ClassVar = {"enable.auto.commit": False, "isolation.level": "read_committed"}

    def __init__(self, servers: str, settings: KafkaSettings) -> None:
        self.servers, self.settings = servers, settings

    @staticmethod
    def choose(servers: str, settings: KafkaSettings) -> "Client":
        if settings.client != "kafka-python" and find_spec("confluent_kafka"):
            from stream_isdr_connectors.kafka.confluent import ConfluentClient

            return ConfluentClient(servers, settings)
        from stream_isdr_connectors.kafka.pure import PureClient

        return PureClient(servers, settings)

    @abstractmethod
    def admin(self, seconds: float) -> Admin:
        """Makes first contact, within `seconds`."""

    @abstractmethod
    def reader(self, topic: str, wait_ms: int) -> Reader:
        """`wait_ms` is how long a broker may hold a fetch that finds nothing."""

    @abstractmethod
    def member(self, group: str, topic: str) -> Member: ...

    @abstractmethod
    def writer(self, transactional_id: str | None = None) -> Writer:
        """With an id, it first aborts whatever an earlier writer of that id left open."""

    def failure(self, cause: object) -> ConnectorError:
        kind = ConnectorError if self.lasts(cause) else Outage
        return kind(self.settings.redact(f"Kafka at {self.servers}: {' '.join(str(cause).split())}"))

    @staticmethod
    def lasts(cause: object) -> bool:
        return bool(_LASTING.search(str(cause)))


def within(seconds: float, work: Callable[[], object]) -> None:
    """For calls that a library may never return from. One that overruns is left behind, on a thread of its own."""
    outcome: Future[object] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=attempt, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise Outage(f"Kafka gave no answer to a commit within {seconds:g} s")
    outcome.result()


def discard(*connections: Admin | Reader | Member | Writer | None) -> None:
    """Close connections side by side. A broker that is away must not hold that up, and nothing depends on it."""

    def close(connection: Admin | Reader | Member | Writer) -> None:
        with suppress(Exception):
            connection.close()

    threads = [Thread(target=close, args=(each,), daemon=True) for each in connections if each is not None]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + 3
    for thread in threads:
        thread.join(deadline - time.monotonic())
