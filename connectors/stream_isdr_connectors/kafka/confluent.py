"""The seam over confluent-kafka."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse, groupby, repeat
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from stream_isdr.errors import ConfigError
from stream_isdr_connectors.kafka.client import (
    REQUEST_SECONDS,
    Admin,
    Assignment,
    Client,
    Fetched,
    Mark,
    Member,
    Parcel,
    Reader,
    Writer,
    within,
)
from stream_isdr_connectors.kafka.settings import KEY_PASSWORD, PASSWORD, given

# librdkafka's own lines would bypass the terminal's escaping; whatever matters in them also arrives as an error.
_quiet = logging.getLogger("librdkafka")
_quiet.propagate = False
_quiet.addHandler(logging.NullHandler())


class ConfluentClient(Client):
    def admin(self, seconds: float) -> Admin:
        return _Admin(self, seconds)

    def reader(self, topic: str, wait_ms: int) -> Reader:
        defaults = {
            "group.id": "isdr",  # required, though it is never joined
            "auto.offset.reset": "error",
            "enable.partition.eof": True,
            "fetch.wait.max.ms": wait_ms,
            "fetch.queue.backoff.ms": 10,
            "check.crcs": True,
        }
        return _Reader(self, self.build(Consumer, self.CONSUMER | defaults, "consumer"), topic)

    def member(self, group: str, topic: str) -> Member:
        defaults = {"group.id": group, "group.protocol": "classic", "partition.assignment.strategy": "range"}
        return _Member(self, self.build(Consumer, self.CONSUMER | self.MEMBER | defaults, "consumer"), topic)

    def writer(self, transactional_id: str | None = None) -> Writer:
        return _Writer(self, transactional_id)

    def build(self, kind: Any, defaults: Mapping[str, Any], table: str) -> Any:
        settings = self.settings
        shared = {
            "bootstrap.servers": self.servers,
            "client.id": "isdr",
            "logger": _quiet,
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "allow.auto.create.topics": False,
            "security.protocol": settings.protocol,
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.certificate_file,
            "ssl.key.location": settings.key_file,
            "ssl.key.password": os.environ.get(KEY_PASSWORD),
            "sasl.mechanism": settings.sasl,
            "sasl.username": settings.username,
            "sasl.password": settings.sasl and os.environ[PASSWORD],
        }
        try:
            return kind({**given(shared), **defaults, **settings.passed("common"), **settings.passed(table)})
        except KafkaException as error:
            raise ConfigError(settings.redact(f"kafka: {error.args[0].str()}")) from None

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self.failure(f"{error.args[0].str()} ({error.args[0].name()})") from None


class _Admin(Admin):
    def __init__(self, client: ConfluentClient, seconds: float) -> None:
        self._client = client
        causes: deque[KafkaError] = deque(maxlen=20)
        self._admin = client.build(AdminClient, {"error_cb": causes.append}, "common")
        try:  # any one topic will do, and spares a list of them all
            self._cluster_id = str(self._admin.list_topics("__consumer_offsets", timeout=seconds).cluster_id)
        except KafkaException as error:
            self._admin.poll(0)
            telling = [cause.str() for cause in causes if cause.code() != KafkaError._ALL_BROKERS_DOWN]
            raise client.failure(max(telling or [error.args[0].str()], key=client.lasts)) from None

    def cluster_id(self) -> str:
        return self._cluster_id

    def partitions(self, topic: str) -> int:
        self._admin.poll(0)  # unserved log lines would pile up
        with self._client.translating():
            found = self._admin.list_topics(topic, timeout=REQUEST_SECONDS / 2).topics[topic]
            if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise self._client.failure(f"topic {topic}: {found.error.str()}")
        return len(found.partitions)

    def create(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        wanted = NewTopic(topic, partitions, config=dict(options))
        try:
            self._admin.create_topics([wanted], request_timeout=REQUEST_SECONDS)[topic].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise self._client.failure(f"cannot create {topic}: {error.args[0]}") from None

    def offsets(self, topic: str, partitions: Sequence[int], *, last: bool) -> dict[int, int]:
        spec = OffsetSpec.latest() if last else OffsetSpec.earliest()  # type: ignore[no-untyped-call]
        with self._client.translating():
            answers = self._admin.list_offsets(
                {TopicPartition(topic, partition): spec for partition in partitions},
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=REQUEST_SECONDS / 2,
            )
            return {place.partition: answer.result().offset for place, answer in answers.items()}


class _Reader(Reader):
    def __init__(self, client: ConfluentClient, consumer: Any, topic: str) -> None:
        self._client, self._consumer, self._topic = client, consumer, topic

    def assign(self, positions: Mapping[int, int]) -> None:
        with self._client.translating():
            self._consumer.assign([TopicPartition(self._topic, *position) for position in positions.items()])

    def read(self, limit: int, seconds: float) -> dict[int, Fetched]:
        ends = {}
        with self._client.translating():
            messages: list[Any] = self._consumer.consume(limit, seconds)
            events: list[Any] = list(filter(Message.error, messages))
            for event in events:
                if event.error().code() == KafkaError._PARTITION_EOF:
                    ends[event.partition()] = event.offset()
                elif event.error().code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                    raise KafkaException(event.error())
        if events:
            messages = list(filterfalse(Message.error, messages))
        runs: dict[Any, list[Any]] = {partition: [] for partition in ends}
        for partition, run in groupby(messages, Message.partition):
            runs.setdefault(partition, []).extend(run)
        return {partition: self._columns(run, ends.get(partition, 0)) for partition, run in runs.items()}

    @staticmethod
    def _columns(run: list[Any], end: int) -> Fetched:
        offsets = np.fromiter(map(Message.offset, run), np.int64, len(run))
        times = np.fromiter(map(itemgetter(1), map(Message.timestamp, run)), np.float64, len(run))
        position = max(end, int(offsets[-1]) + 1) if run else end
        return Fetched(offsets, list(map(Message.key, run)), list(map(Message.value, run)), times, position)

    def close(self) -> None:
        self._consumer.close()


class _Member(Member):
    def __init__(self, client: ConfluentClient, consumer: Any, topic: str) -> None:
        self._client, self._consumer, self._topic = client, consumer, topic
        consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked)

    def _assigned(self, consumer: Any, places: list[TopicPartition]) -> None:
        consumer.assign([])
        partitions = frozenset(place.partition for place in places)
        self.assignment = Assignment(partitions, consumer.consumer_group_metadata())

    def _revoked(self, consumer: Any, places: list[TopicPartition]) -> None:
        self.assignment = None

    def poll(self, seconds: float) -> None:
        with self._client.translating():
            if (event := self._consumer.poll(seconds)) is not None:
                raise KafkaException(event.error())

    def marks(self, partitions: Sequence[int]) -> dict[int, Mark] | None:
        passing = (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT)
        with self._client.translating():
            try:
                found = self._consumer.committed([TopicPartition(self._topic, each) for each in partitions], 2)
                if failed := [place.error for place in found if place.error]:
                    raise KafkaException(failed[0])
            except KafkaException as error:
                if error.args[0].code() in passing:
                    return None
                raise
        return {place.partition: Mark(place.offset, self._author(place)) for place in found if place.offset >= 0}

    @staticmethod
    def _author(place: TopicPartition) -> str:
        try:
            return place.metadata or ""
        except UnicodeDecodeError:  # another program's, which the library reads beyond its end
            return ""

    def close(self) -> None:
        self._consumer.close()


class _Writer(Writer):
    def __init__(self, client: ConfluentClient, transactional_id: str | None) -> None:
        self._client = client
        failures: list[KafkaError] = []
        self._failures = failures
        defaults: dict[str, Any] = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "queue.buffering.max.messages": 0,  # no limit is needed, since every call waits for its messages
            "message.max.bytes": 1 << 20,
            "retry.backoff.ms": 10,
        }
        if transactional_id:
            defaults |= client.TRANSACTIONS | {"transactional.id": transactional_id}
        else:
            defaults["delivery.report.only.error"] = True
            defaults["on_delivery"] = lambda error, _: failures.append(error)
        self._producer = client.build(Producer, defaults, "producer")
        if transactional_id:
            with client.translating():
                self._producer.init_transactions(REQUEST_SECONDS)

    def _send(self, parcels: Sequence[Parcel]) -> None:
        for topic, partitions, keys, values, headers in parcels:
            # By position, which is quicker: two callbacks, the timestamp and the headers.
            rest = map(repeat, (None, None, 0, list(headers) or None))
            deque(map(self._producer.produce, repeat(topic), values, keys, partitions, *rest), 0)

    def deliver(self, parcels: Sequence[Parcel]) -> None:
        with self._client.translating():
            self._send(parcels)
            waiting = self._producer.flush(REQUEST_SECONDS)
            if self._failures:
                raise KafkaException(self._failures[0])
        if waiting:
            raise self._client.failure(f"no answer within {REQUEST_SECONDS:g} s")

    def transact(self, parcels: Sequence[Parcel], topic: str, marks: Mapping[int, Mark], fence: Any) -> None:
        offsets = [TopicPartition(topic, partition, *mark) for partition, mark in marks.items()]
        producer = self._producer

        def finish() -> None:
            producer.send_offsets_to_transaction(offsets, fence, REQUEST_SECONDS)
            producer.commit_transaction(REQUEST_SECONDS)

        with self._client.translating():
            producer.begin_transaction()
            self._send(parcels)
            within(2 * REQUEST_SECONDS, finish)  # across a broker's restart, it may outstay its own timeouts for good

    def close(self) -> None:
        self._producer.purge(blocking=False)
        self._producer = None
