"""First contact with a cluster, its topics, and a watch on its health."""

import logging
import time
from collections.abc import Callable, Mapping
from threading import Event, Thread
from typing import TypeVar

from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.kafka.client import REQUEST_SECONDS, Admin, Client, Outage, discard
from stream_isdr_connectors.kafka.settings import KafkaSettings

T = TypeVar("T")
Bounds = dict[int, range]  # the offsets that each partition holds

_log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 120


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
            time.sleep(0.1)


class Cluster:
    def __init__(self, servers: str, settings: KafkaSettings) -> None:
        self.settings = settings
        self.client = Client.choose(servers, settings)
        self._admin = self._first_contact()
        self.id = patiently(self._admin.cluster_id)

    def _first_contact(self) -> Admin:
        """In attempts of growing length, so that a wrong password is reported after the first."""
        deadline, seconds = time.monotonic() + self.settings.connect_seconds, 1.0
        while True:
            try:
                return self.client.admin(seconds)
            except Outage as error:
                seconds = min(seconds * 4, deadline - time.monotonic())
                if seconds < 0.5:
                    raise ConnectorError(f"cannot reach {error}; check the address, kafka.tls and kafka.sasl") from None

    def partitions(self, topic: str) -> int:
        """Zero if there is no such topic."""
        return patiently(lambda: self._admin.partitions(topic))

    def ensure(self, topic: str, partitions: int, options: Mapping[str, str]) -> int:
        """Create the topic unless it exists. Returns how many partitions it has."""
        if not self.partitions(topic):
            patiently(lambda: self._admin.create(topic, partitions, options))
            _log.info("created the topic %s", topic)
        return len(patiently(lambda: self.bounds(topic)))

    def bounds(self, topic: str) -> Bounds:
        partitions = range(self._admin.partitions(topic))
        if not partitions:
            raise Outage(f"Kafka at {self.client.servers} has no topic {topic}")
        first = self._admin.offsets(topic, partitions, last=False)
        end = self._admin.offsets(topic, partitions, last=True)
        return {partition: range(first[partition], end[partition]) for partition in partitions}

    def close(self) -> None:
        discard(self._admin)


class Watch:
    """Asks for a topic's bounds every second, off the loop's thread. Clients keep quiet about outages; this doesn't."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self.bounds = patiently(lambda: cluster.bounds(topic))
        self.problem: str | None = None
        self._closed = Event()
        self._thread = Thread(target=self._run, args=(cluster, topic), daemon=True)
        self._thread.start()

    def _run(self, cluster: Cluster, topic: str) -> None:
        while not self._closed.wait(1):
            try:
                self.bounds, problem = cluster.bounds(topic), None
            except Exception as error:  # were this thread to die, its last word would stand for good
                problem = f"the source is out of reach ({error})"
            if problem and not self.problem and not self._closed.is_set():
                _log.warning("%s; waiting for it", problem)
            elif self.problem and not problem:
                _log.info("Kafka answers again")
            self.problem = problem

    def close(self) -> None:
        self._closed.set()
        self._thread.join(0.5)
