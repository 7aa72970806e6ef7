"""Contact with a cluster: questions whose answers are checked, the topics that are written, and a watch on health."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from threading import Event, RLock, Thread
from typing import NamedTuple, TypeVar

from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.kafka.client import (
    BROKERS_DEFAULT,
    REQUEST_SECONDS,
    ClusterAdmin,
    KafkaClient,
    Outage,
    Replicas,
    TopicWriter,
    discard,
)
from stream_isdr_connectors.kafka.settings import KafkaSettings
from stream_isdr_connectors.kafka.tokens import Tokens
from stream_isdr_connectors.outages import OutageLog

T = TypeVar("T")
Bounds = dict[int, range]  # the offsets that each partition holds

DOUBT_SECONDS = 15.0  # a topic is believed to have shrunk once the brokers have said so for this long

_log = logging.getLogger(__name__)
_PATIENCE_SECONDS, _PAUSE_SECONDS = 120, 0.1
_FIRST_CONTACT_SECONDS = _WATCH_SECONDS = 1.0
_ABSENCE_SECONDS = 2  # a broker may hear of a new topic a little after the others
_MESSAGE_BYTES = 1_000_000  # a little under what brokers and clients take by default
_FRAMING_BYTES, _COMPRESSION_GROWTH = 256, 1.01  # what a batch may add to its messages
_MIN_IN_SYNC = "min.insync.replicas"


def patiently(work: Callable[[], T]) -> T:
    """For steps of start-up, after first contact: they outlast a broker's restart, but not a long outage."""
    began, warned = time.monotonic(), False
    while True:
        try:
            return work()
        except Outage as error:
            if (waited := time.monotonic() - began) > _PATIENCE_SECONDS:
                raise
            if waited > REQUEST_SECONDS and not warned:
                _log.warning("%s; trying again", error)
                warned = True
            time.sleep(_PAUSE_SECONDS)


def choose_client(servers: str, settings: KafkaSettings) -> KafkaClient:
    if settings.client != "kafka-python" and find_spec("confluent_kafka"):
        from stream_isdr_connectors.kafka.confluent import ConfluentClient

        return ConfluentClient(servers, settings, Tokens(settings))
    from stream_isdr_connectors.kafka.pure import PureClient

    return PureClient(servers, settings, Tokens(settings))


class Topic(NamedTuple):
    name: str
    partitions: int
    replicas: int
    options: Mapping[str, str]  # empty without the right to read them

    @property
    def message_bytes(self) -> int:
        """What the keys and values of one batch may weigh."""
        limit = int(self.options.get("max.message.bytes", 2 * _MESSAGE_BYTES))
        return max(1, min(_MESSAGE_BYTES, int(limit / _COMPRESSION_GROWTH) - _FRAMING_BYTES))

    @property
    def min_in_sync(self) -> int:
        return min(int(self.options.get(_MIN_IN_SYNC, 1)), self.replicas)

    @property
    def compacted(self) -> bool:
        return "compact" in self.options.get("cleanup.policy", "")


class Cluster:
    """Safe to use from several threads."""

    def __init__(self, servers: str, settings: KafkaSettings) -> None:
        self.settings = settings
        self.client = choose_client(servers, settings)
        self._lock = RLock()
        self._written: dict[str, Topic] = {}
        self._known_ends: dict[str, dict[int, int]] = {}
        self._doubted_since: dict[str, float] = {}
        self._admin: ClusterAdmin | None = self._first_contact()
        self.id = self._admin.cluster_id

    def _first_contact(self) -> ClusterAdmin:
        """In attempts of growing length, so that a wrong password is reported after the first."""
        deadline, seconds = time.monotonic() + self.settings.connect_seconds, _FIRST_CONTACT_SECONDS
        while True:
            try:
                return self._connect(seconds)
            except Outage as error:
                time.sleep(_PAUSE_SECONDS)
                seconds = min(seconds * 2, deadline - time.monotonic())
                if seconds < _FIRST_CONTACT_SECONDS / 2:
                    raise ConnectorError(f"cannot reach {error}; check the address, kafka.tls and kafka.sasl") from None

    def _connect(self, seconds: float) -> ClusterAdmin:
        if self.settings.sasl == "OAUTHBEARER":
            self.client.token()  # the libraries would not say why they got none
        admin = self.client.admin(seconds)
        # Later connections must not depend on the brokers that the address happens to name.
        found = [f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in admin.brokers]
        self.client.bootstrap = list(dict.fromkeys([*self.client.servers.split(","), *found]))
        return admin

    def _ask(self, doing: str, question: Callable[[ClusterAdmin], T]) -> T:
        """A connection that has failed is replaced, since it may never learn of a broker's return."""
        with self._lock:
            admin = self._admin = self._admin or self._connect(REQUEST_SECONDS / 2)
            try:
                return self.client.within(2 * REQUEST_SECONDS, doing, lambda: question(admin))
            except Outage:
                self.close()
                raise

    def _replicas(self, topic: str) -> dict[int, Replicas]:
        return self._ask(f"describing {topic}", lambda admin: admin.replicas(topic))

    def _available(self, topic: str, min_in_sync: int = 0) -> dict[int, Replicas]:
        """The topic's partitions; or an outage that names one that is out of service, and its brokers."""
        if not (partitions := self._replicas(topic)):
            raise self.client.failure(f"there is no topic {topic}")
        for partition, (leader, assigned, in_sync) in sorted(partitions.items()):
            if leader < 0 or len(in_sync) < min_in_sync:
                away = ", ".join(str(broker) for broker in assigned if leader < 0 or broker not in in_sync)
                lack = "has no leader" if leader < 0 else f"has fewer replicas in sync than {_MIN_IN_SYNC}"
                raise self.client.failure(f"partition {partition} of {topic} {lack}, and waits for broker {away}")
        return partitions

    def exists(self, topic: str) -> bool:
        """An absence is asked about again, before anything is concluded from it."""
        deadline = time.monotonic() + _ABSENCE_SECONDS
        while not (found := patiently(lambda: self._replicas(topic))) and time.monotonic() < deadline:
            time.sleep(_PAUSE_SECONDS)
        return bool(found)

    def describe(self, topic: str) -> Topic:
        partitions = patiently(lambda: self._available(topic))
        options = patiently(lambda: self._ask(f"describing {topic}", lambda admin: admin.options(topic)))
        return Topic(topic, len(partitions), min(len(each.assigned) for each in partitions.values()), options or {})

    def ensure(self, name: str, partitions: int, options: Mapping[str, str], like: Topic | None = None) -> Topic:
        """A topic to write to. Unless it exists, it is created, and is as well replicated as `like`."""
        if not patiently(lambda: self._replicas(name)):
            self._create(name, partitions, options, like)
        topic = self._written[name] = self.describe(name)
        if not topic.options:
            _log.warning("%s cannot be checked without the right DescribeConfigs; taking its settings as sound", name)
        if like and topic.replicas < like.replicas:
            _log.warning(
                "%s has a replication factor of %d, and %s has %d; raise it, or a lost broker will stop this pipeline",
                *(name, topic.replicas, like.name, like.replicas),
            )
        return topic

    def _create(self, name: str, partitions: int, options: Mapping[str, str], like: Topic | None) -> None:
        replicas = like.replicas if like and like.replicas > 1 else BROKERS_DEFAULT

        def create(wanted: Mapping[str, str]) -> None:
            patiently(lambda: self._ask(f"creating {name}", lambda on: on.create(name, partitions, replicas, wanted)))

        if like and like.min_in_sync > 1:
            with suppress(ConnectorError):  # a managed service may keep this setting to itself
                create({**options, _MIN_IN_SYNC: str(like.min_in_sync)})
        create(options)
        _log.info("created the topic %s", name)

    def writer(self, transactional_id: str | None = None) -> TopicWriter:
        """For the topics given to `ensure`, once all of them can be written."""
        for topic in self._written.values():
            self._available(topic.name, topic.min_in_sync)
        return self.client.writer(min(topic.message_bytes for topic in self._written.values()), transactional_id)

    def members(self, group: str) -> int:
        return patiently(lambda: self._ask(f"describing the group {group}", lambda admin: admin.members(group)))

    def expect(self, topic: str, partition: int, end: int) -> None:
        """The partition is known to have reached this offset."""
        with self._lock:
            known = self._known_ends.setdefault(topic, {})
            known[partition] = max(end, known.get(partition, 0))

    def bounds(self, topic: str) -> Bounds:
        """While a leader moves, a client may answer with offsets that cannot be, and no error. That is an outage."""
        with self._lock:
            partitions, doing = range(len(self._available(topic))), f"listing the offsets of {topic}"
            first = self._ask(doing, lambda admin: admin.offsets(topic, partitions, last=False))
            ends = self._ask(doing, lambda admin: admin.offsets(topic, partitions, last=True))
            for partition in partitions:
                if not 0 <= first.get(partition, -1) <= ends.get(partition, -1):
                    raise self.client.failure(f"the leader of partition {partition} of {topic} gave no offsets")
            known = self._known_ends.get(topic, {})
            if short := [partition for partition, end in known.items() if ends.get(partition, -1) < end]:
                since = self._doubted_since.setdefault(topic, time.monotonic())
                if time.monotonic() < since + DOUBT_SECONDS:
                    raise self.client.failure(f"partition {short[0]} of {topic} seems shorter than it was")
            self._doubted_since.pop(topic, None)
            self._known_ends[topic] = ends
        return {partition: range(first[partition], ends[partition]) for partition in partitions}

    def close(self) -> None:
        admin, self._admin = self._admin, None
        discard(admin)


class BoundsWatch:
    """Asks for a topic's bounds every second, off the loop's thread. Clients keep quiet about outages; this doesn't."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.bounds = patiently(lambda: cluster.bounds(topic))
        self.problem: str | None = None
        self._closed = Event()
        self._thread = Thread(target=self._run, args=(cluster, topic), daemon=True)
        self._thread.start()

    def _run(self, cluster: Cluster, topic: str) -> None:
        outages = OutageLog("Kafka")
        while not self._closed.wait(_WATCH_SECONDS):
            try:
                self.bounds, problem = cluster.bounds(topic), None
            except Exception as error:  # were this thread to die, its last word would stand for good
                problem = f"{topic} is out of reach ({error})"
            self.problem = problem if self._closed.is_set() else outages.note(problem)
        cluster.close()  # a question that was under way may have connected again

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_WATCH_SECONDS / 2)
