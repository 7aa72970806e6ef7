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
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from stream_isdr.errors import ConfigError
from stream_isdr_connectors.kafka.client import (
    LASTING_ERRORS,
    OFFSETS_SECONDS,
    REQUEST_SECONDS,
    Assignment,
    ClusterAdmin,
    Fetched,
    GroupMember,
    GroupOffset,
    KafkaClient,
    Outgoing,
    Replicas,
    TopicReader,
    TopicWriter,
    writing,
)
from stream_isdr_connectors.kafka.settings import KEY_PASSWORD, PASSWORD, given

# librdkafka's own lines would bypass the terminal's escaping, and whatever matters in them also arrives as an error.
# A logger made in this way is outside the application's hierarchy.
_quiet = logging.Logger("librdkafka")
_quiet.addHandler(logging.NullHandler())
_KEPT_CAUSES = 20
_LASTING_IN_CLIENT = (KafkaError._AUTHENTICATION, KafkaError._UNSUPPORTED_FEATURE, KafkaError._NOT_IMPLEMENTED)


def _lasts(error: KafkaError) -> bool:
    return error.code() in LASTING_ERRORS or error.code() in _LASTING_IN_CLIENT


class ConfluentClient(KafkaClient):
    def admin(self, seconds: float) -> ClusterAdmin:
        return ConfluentAdmin(self, seconds)

    def reader(self, topic: str, wait_ms: int) -> TopicReader:
        defaults = {
            "group.id": "isdr",  # required, though it is never joined
            "auto.offset.reset": "error",
            "enable.partition.eof": True,
            "fetch.wait.max.ms": wait_ms,
            "fetch.queue.backoff.ms": 10,
            "check.crcs": True,
        }
        return ConfluentReader(self, self.build(Consumer, self.CONSUMER | defaults, "consumer"), topic)

    def member(self, group: str, topic: str) -> GroupMember:
        defaults = {"group.id": group, "group.protocol": "classic", "partition.assignment.strategy": "range"}
        consumer = self.build(Consumer, self.CONSUMER | self.MEMBER | defaults, "consumer")
        return ConfluentMember(self, consumer, group, topic)

    def writer(self, batch_bytes: int, transactional_id: str | None = None) -> TopicWriter:
        return ConfluentWriter(self, batch_bytes, transactional_id)

    def build(self, kind: Any, defaults: Mapping[str, Any], table: str) -> Any:
        settings = self.settings
        shared: dict[str, Any] = {
            "bootstrap.servers": ",".join(self.bootstrap),
            **self.COMMON,
            "logger": _quiet,
            "socket.keepalive.enable": True,
            "allow.auto.create.topics": False,
            "security.protocol": settings.protocol,
            "ssl.ca.location": settings.ca_file,
            "ssl.certificate.location": settings.certificate_file,
            "ssl.key.location": settings.key_file,
            "ssl.key.password": os.environ.get(KEY_PASSWORD),
            "sasl.mechanism": settings.sasl,
        }
        if settings.sasl == "OAUTHBEARER":
            shared["oauth_cb"] = lambda _: (*self.token(), settings.username or "isdr", settings.token_extensions)
        elif settings.sasl:
            shared |= {"sasl.username": settings.username, "sasl.password": os.environ[PASSWORD]}
        try:
            return kind({**given(shared), **defaults, **settings.passed("common"), **settings.passed(table)})
        except KafkaException as error:
            if error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED:  # no token came in time
                raise self.failure(error.args[0].str()) from None
            raise ConfigError(settings.redact(f"kafka: {error.args[0].str()}")) from None

    @contextmanager
    def translating(self, doing: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            raise self.failure(f"{doing}: {error.str()} ({error.name()})", lasting=_lasts(error)) from None


class ConfluentAdmin(ClusterAdmin):
    def __init__(self, client: ConfluentClient, seconds: float) -> None:
        causes: deque[KafkaError] = deque(maxlen=_KEPT_CAUSES)
        self._admin = client.build(AdminClient, {"error_cb": causes.append}, "common")
        try:  # any one topic will do, and spares a list of them all
            found = self._admin.list_topics("__consumer_offsets", timeout=seconds)
        except KafkaException as error:
            self._admin.poll(0)
            telling = [cause for cause in causes if cause.code() != KafkaError._ALL_BROKERS_DOWN]
            cause = max(telling or [error.args[0]], key=_lasts)
            raise client.failure(cause.str(), lasting=_lasts(cause)) from None
        self.cluster_id = str(found.cluster_id)
        self.brokers = [(broker.host, broker.port) for broker in found.brokers.values()]

    def replicas(self, topic: str) -> dict[int, Replicas]:
        self._admin.poll(0)  # unserved log lines would pile up
        found = self._admin.list_topics(topic, timeout=REQUEST_SECONDS / 2).topics[topic]
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise KafkaException(found.error)
        return {number: Replicas(each.leader, each.replicas, each.isrs) for number, each in found.partitions.items()}

    def options(self, topic: str) -> dict[str, str] | None:
        asked = [ConfigResource(ConfigResource.Type.TOPIC, topic)]
        (answer,) = self._admin.describe_configs(asked, request_timeout=REQUEST_SECONDS / 2).values()
        found = _result(answer, KafkaError.TOPIC_AUTHORIZATION_FAILED)
        return found and given({name: entry.value for name, entry in found.items()})

    def create(self, topic: str, partitions: int, replicas: int, options: Mapping[str, str]) -> None:
        wanted = NewTopic(topic, partitions, replicas, config=dict(options))
        answers = self._admin.create_topics([wanted], request_timeout=REQUEST_SECONDS)
        _result(answers[topic], KafkaError.TOPIC_ALREADY_EXISTS)

    def offsets(self, topic: str, partitions: Sequence[int], *, last: bool) -> dict[int, int]:
        spec = OffsetSpec.latest() if last else OffsetSpec.earliest()  # type: ignore[no-untyped-call]
        answers = self._admin.list_offsets(
            {TopicPartition(topic, partition): spec for partition in partitions},
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=REQUEST_SECONDS / 2,
        )
        return {place.partition: answer.result().offset for place, answer in answers.items()}

    def members(self, group: str) -> int:
        answers = self._admin.describe_consumer_groups([group], request_timeout=REQUEST_SECONDS / 2)
        found = _result(answers[group], KafkaError.GROUP_ID_NOT_FOUND)
        return len(found.members) if found else 0


def _result(answer: Any, expected_error: int) -> Any:
    """An admin request's result, or `None` on that one error."""
    error = answer.exception()
    return None if isinstance(error, KafkaException) and error.args[0].code() == expected_error else answer.result()


class ConfluentReader(TopicReader):
    def __init__(self, client: ConfluentClient, consumer: Any, topic: str) -> None:
        self._client, self._consumer, self._topic = client, consumer, topic

    def assign(self, positions: Mapping[int, int]) -> None:
        with self._client.translating(f"reading {self._topic}"):
            self._consumer.assign([TopicPartition(self._topic, *position) for position in positions.items()])

    def read(self, limit: int, seconds: float, *, headers: bool = False) -> dict[int, Fetched]:
        ends = {}
        with self._client.translating(f"reading {self._topic}"):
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
        return {partition: self._columns(run, ends.get(partition, 0), headers) for partition, run in runs.items()}

    @staticmethod
    def _columns(run: list[Any], end: int, headers: bool) -> Fetched:
        offsets = np.fromiter(map(Message.offset, run), np.int64, len(run))
        times = np.fromiter(map(itemgetter(1), map(Message.timestamp, run)), np.float64, len(run))
        position = max(end, int(offsets[-1]) + 1) if run else end
        keys, values = list(map(Message.key, run)), list(map(Message.value, run))
        return Fetched(offsets, keys, values, times, position, [each.headers() for each in run] if headers else None)

    def close(self) -> None:
        self._consumer.close()


class ConfluentMember(GroupMember):
    def __init__(self, client: ConfluentClient, consumer: Any, group: str, topic: str) -> None:
        self._client, self._consumer, self._group, self._topic = client, consumer, group, topic
        consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._revoked)

    def _assigned(self, consumer: Any, places: list[TopicPartition]) -> None:
        consumer.assign([])
        partitions = frozenset(place.partition for place in places)
        self.assignment = Assignment(partitions, consumer.consumer_group_metadata())

    def _revoked(self, consumer: Any, places: list[TopicPartition]) -> None:
        self.assignment = None

    def poll(self, seconds: float) -> None:
        with self._client.translating(f"joining the group {self._group}"):
            if (event := self._consumer.poll(seconds)) is not None:
                raise KafkaException(event.error())

    def committed(self, partitions: Sequence[int]) -> dict[int, GroupOffset] | None:
        passing = (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT)
        places = [TopicPartition(self._topic, partition) for partition in partitions]
        with self._client.translating(f"reading the offsets of the group {self._group}"):
            try:
                found = self._consumer.committed(places, OFFSETS_SECONDS)
                if failed := [place.error for place in found if place.error]:
                    raise KafkaException(failed[0])
            except KafkaException as error:
                if error.args[0].code() in passing:
                    return None
                raise
        return {each.partition: GroupOffset(each.offset, self._metadata(each)) for each in found if each.offset >= 0}

    @staticmethod
    def _metadata(place: TopicPartition) -> str:
        try:
            return place.metadata or ""
        except UnicodeDecodeError:  # another program's, which the library reads beyond its end
            return ""

    def close(self) -> None:
        self._consumer.close()


class ConfluentWriter(TopicWriter):
    def __init__(self, client: ConfluentClient, batch_bytes: int, transactional_id: str | None) -> None:
        self._client = client
        failures: list[KafkaError] = []
        self._failures = failures
        defaults: dict[str, Any] = {
            **client.PRODUCER,
            "partitioner": "murmur2_random",
            "queue.buffering.max.messages": 0,  # no limit is needed, since every call waits for its messages
            "message.max.bytes": 1 << 20,
            "batch.size": batch_bytes,
        }
        if transactional_id:
            defaults |= client.TRANSACTIONS | {"transactional.id": transactional_id}
        else:
            defaults["delivery.report.only.error"] = True
            defaults["on_delivery"] = lambda error, _: failures.append(error)
        self._producer = client.build(Producer, defaults, "producer")
        if transactional_id:
            with client.translating("starting transactions"):
                self._producer.init_transactions(REQUEST_SECONDS)

    def _send(self, messages: Sequence[Outgoing]) -> None:
        for topic, partitions, keys, values, headers in messages:
            # By position, which is quicker: two callbacks, the timestamp and the headers.
            rest = map(repeat, (None, None, 0, list(headers) or None))
            deque(map(self._producer.produce, repeat(topic), values, keys, partitions, *rest), 0)

    def deliver(self, messages: Sequence[Outgoing]) -> None:
        with self._client.translating(writing(messages)):
            self._send(messages)
            waiting = self._producer.flush(REQUEST_SECONDS)
            if self._failures:
                raise KafkaException(self._failures[0])
        if waiting:
            raise self._client.failure(f"{writing(messages)}: no answer within {REQUEST_SECONDS:g} s")

    def transact(
        self, messages: Sequence[Outgoing], topic: str, offsets: Mapping[int, GroupOffset], fence: Any
    ) -> None:
        places = [TopicPartition(topic, partition, *offset) for partition, offset in offsets.items()]
        producer, doing = self._producer, writing(messages)

        def finish() -> None:
            producer.send_offsets_to_transaction(places, fence, REQUEST_SECONDS)
            producer.commit_transaction(REQUEST_SECONDS)

        with self._client.translating(doing):
            producer.begin_transaction()
            self._send(messages)
            # Across a broker's restart, it may outstay its own timeouts for good.
            self._client.within(2 * REQUEST_SECONDS, doing, finish)

    def close(self) -> None:
        self._producer.purge(blocking=False)
        self._producer = None
