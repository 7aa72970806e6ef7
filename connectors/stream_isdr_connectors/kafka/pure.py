"""The seam over kafka-python."""

import logging
import os
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    OffsetSpec,
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.partitioner import murmur2

from stream_isdr.errors import ConfigError
from stream_isdr_connectors.kafka.client import (
    BY_KEY,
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

_REQUEST_MS = int(REQUEST_SECONDS * 1000)
_cached_murmur2 = lru_cache(1 << 16)(murmur2)


def _hash(key: bytes | None) -> int:
    """What the default partitioner computes, slowly, for every message."""
    return (_cached_murmur2 if key and len(key) < 100 else murmur2)(key) & 0x7FFFFFFF  # type: ignore[no-any-return]


class _ConnectionLog(logging.Handler):
    """The library raises a bare timeout when it cannot connect, and only logs why."""

    def __init__(self) -> None:
        super().__init__()
        self.causes: deque[str] = deque(maxlen=20)

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to") and isinstance(record.args, tuple):
            self.causes.append(str(record.args[1]))


_connection_log = _ConnectionLog()
logging.getLogger("kafka").addHandler(_connection_log)
logging.getLogger("kafka").setLevel(logging.WARNING)
logging.getLogger("kafka").propagate = False


class PureClient(Client):
    def admin(self, seconds: float) -> Admin:
        _connection_log.causes.clear()
        defaults = {"bootstrap.timeout.ms": seconds * 1000, "request.timeout.ms": _REQUEST_MS // 2}
        try:
            return _Admin(self, self.build(KafkaAdminClient, defaults, "common"))
        except errors.KafkaError as error:
            cause = max([*_connection_log.causes, str(error)], key=self.lasts)
            if self.settings.sasl and "socket disconnected" in cause:  # the library loses the broker's last words
                cause = "the broker hung up, as it does on a wrong user name or password"
            raise self.failure(cause) from None

    def reader(self, topic: str, wait_ms: int) -> Reader:
        return _Reader(self, self._consumer({"fetch.max.wait.ms": wait_ms}), topic)

    def member(self, group: str, topic: str) -> Member:
        defaults = {"group.id": group, "partition.assignment.strategy": [RangePartitionAssignor]}
        return _Member(self, self._consumer(self.MEMBER | defaults), topic)

    def writer(self, transactional_id: str | None = None) -> Writer:
        defaults = {
            **(self.TRANSACTIONS if transactional_id else {}),
            "transactional.id": transactional_id,
            "enable.idempotence": True,
            "allow.auto.create.topics": False,
            "metrics.enabled": False,
            "max.block.ms": _REQUEST_MS,
            "batch.size": 1 << 18,
            "linger.ms": 200,  # every call ends with a flush
            "retry.backoff.ms": 10,
        }
        with self.translating():
            producer = self.build(KafkaProducer, defaults, "producer")
            if transactional_id:
                producer.init_transactions()
        return _Writer(self, producer)

    def _consumer(self, defaults: Mapping[str, Any]) -> Any:
        shared = {"auto.offset.reset": "none", "allow.auto.create.topics": False, "metrics.enabled": False}
        with self.translating():
            return self.build(KafkaConsumer, {**self.CONSUMER, **shared, **defaults}, "consumer")

    def build(self, kind: Any, defaults: Mapping[str, Any], table: str) -> Any:
        settings = self.settings
        shared = {
            "bootstrap.servers": self.servers.split(","),
            "bootstrap.timeout.ms": _REQUEST_MS,
            "client.id": "isdr",
            "reconnect.backoff.max.ms": 1000,
            "security.protocol": settings.protocol,
            "ssl.cafile": settings.ca_file,
            "ssl.certfile": settings.certificate_file,
            "ssl.keyfile": settings.key_file,
            "ssl.password": os.environ.get(KEY_PASSWORD),
            "sasl.mechanism": settings.sasl,
            "sasl.plain.username": settings.username,
            "sasl.plain.password": settings.sasl and os.environ[PASSWORD],
        }
        dotted = {**given(shared), **defaults, **settings.passed("common"), **settings.passed(table)}
        options = {name.replace(".", "_"): value for name, value in dotted.items()}
        if unknown := sorted(options.keys() - kind.DEFAULT_CONFIG.keys()):
            raise ConfigError(f"kafka.{table}: kafka-python has no setting {unknown[0]}")
        try:
            return kind(**options)
        except (errors.KafkaConfigurationError, ValueError, TypeError, RuntimeError) as error:
            raise ConfigError(settings.redact(f"kafka.{table}: {error}")) from None

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except (errors.KafkaError, OSError) as error:
            raise self.failure(error) from None


class _Admin(Admin):
    def __init__(self, client: PureClient, admin: Any) -> None:
        self._client, self._admin = client, admin

    def cluster_id(self) -> str:
        with self._client.translating():
            return str(self._admin.describe_cluster()["cluster_id"])

    def partitions(self, topic: str) -> int:
        with self._client.translating():
            (found,) = self._admin.describe_topics([topic])
        error = errors.for_code(found["error_code"])
        if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
            raise self._client.failure(f"topic {topic}: {error()}")
        return len(found["partitions"])

    def create(self, topic: str, partitions: int, options: Mapping[str, str]) -> None:
        try:
            self._admin.create_topics({topic: {"num_partitions": partitions, "configs": options}})
        except errors.TopicAlreadyExistsError:
            pass
        except errors.KafkaError as error:
            raise self._client.failure(f"cannot create {topic}: {error}") from None

    def offsets(self, topic: str, partitions: Sequence[int], *, last: bool) -> dict[int, int]:
        spec = OffsetSpec.LATEST if last else OffsetSpec.EARLIEST
        with self._client.translating():
            answers = self._admin.list_partition_offsets({TopicPartition(topic, each): spec for each in partitions})
        return {place.partition: answer.offset for place, answer in answers.items()}

    def close(self) -> None:
        self._admin.close()


class _Reader(Reader):
    def __init__(self, client: PureClient, consumer: Any, topic: str) -> None:
        self._client, self._consumer, self._topic = client, consumer, topic
        self._positions: dict[Any, int] = {}

    def assign(self, positions: Mapping[int, int]) -> None:
        self._positions = {TopicPartition(self._topic, partition): offset for partition, offset in positions.items()}
        with self._client.translating():
            self._consumer.assign(list(self._positions))
            for place, offset in self._positions.items():
                self._consumer.seek(place, offset)

    def read(self, limit: int, seconds: float) -> dict[int, Fetched]:
        deadline = time.monotonic() + seconds
        runs: dict[Any, list[Any]] = {place: [] for place in self._positions}
        fetched = {}
        with self._client.translating():
            while limit > 0 and (left := deadline - time.monotonic()) > 0:
                for place, run in self._consumer.poll(left * 1000, limit).items():
                    runs[place] += run
                    limit -= len(run)
            for place, run in runs.items():
                position = max(self._consumer.position(place, 0) or 0, run[-1].offset + 1 if run else 0)
                if position > self._positions[place]:
                    self._positions[place] = position
                    offsets = np.array([message.offset for message in run], np.int64)
                    times = np.array([message.timestamp for message in run], np.float64)
                    keys, values = [message.key for message in run], [message.value for message in run]
                    fetched[place.partition] = Fetched(offsets, keys, values, times, position)
        return fetched

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class _Member(Member, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, client: PureClient, consumer: Any, topic: str) -> None:
        self._client, self._consumer, self._topic = client, consumer, topic
        consumer.subscribe([topic], listener=self)
        with client.translating():  # until it has the topic's metadata, it would assign nothing
            consumer.beginning_offsets([TopicPartition(topic, 0)], _REQUEST_MS)

    def on_partitions_assigned(self, places: Sequence[Any]) -> None:
        for place in places:
            self._consumer.seek(place, 0)  # or it would look up a position that it never uses
        self._consumer.pause(*places)
        self.assignment = Assignment(frozenset(place.partition for place in places), self._consumer.group_metadata())

    def on_partitions_revoked(self, places: Sequence[Any]) -> None:
        self.assignment = None
        # A join that new metadata began would otherwise not be repeated if it is thrown away.
        self._consumer._coordinator.request_rejoin()

    def poll(self, seconds: float) -> None:
        with self._client.translating():
            self._consumer.poll(seconds * 1000)
            if self.assignment is None:
                # A join that completes between polls is thrown away, so stay for the one that may have just begun.
                self._consumer.poll(200)

    def marks(self, partitions: Sequence[int]) -> dict[int, Mark] | None:
        with self._client.translating():
            try:
                found = {
                    partition: self._consumer.committed(TopicPartition(self._topic, partition), True, 2000)
                    for partition in partitions
                }
            except errors.RetriableError:
                return None
        return {
            partition: Mark(mark.offset, (mark.metadata or "").rstrip("\0"))
            for partition, mark in found.items()
            if mark
        }

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)


class _Writer(Writer):
    def __init__(self, client: PureClient, producer: Any) -> None:
        self._client, self._producer = client, producer

    def deliver(self, parcels: Sequence[Parcel]) -> None:
        send = self._producer.send
        with self._client.translating():
            receipts = []
            for topic, partitions, keys, values, headers in parcels:
                listed, count = list(headers), len(self._producer.partitions_for(topic))
                receipts += [
                    send(topic, value, key, listed, _hash(key) % count if partition == BY_KEY else partition)
                    for partition, key, value in zip(partitions, keys, values, strict=True)
                ]
            self._producer.flush(REQUEST_SECONDS)
            # After some failed sends the library would still report the transaction as committed.
            for receipt in receipts:
                if not receipt.succeeded():
                    receipt.get(REQUEST_SECONDS)

    def transact(self, parcels: Sequence[Parcel], topic: str, marks: Mapping[int, Mark], fence: Any) -> None:
        # confluent-kafka ends this text with a zero byte, and reads on past the end of one that has none.
        offsets = {
            TopicPartition(topic, partition): OffsetAndMetadata(mark.offset, mark.author + "\0")
            for partition, mark in marks.items()
        }

        def finish() -> None:
            self._producer.send_offsets_to_transaction(offsets, fence)
            self._producer.commit_transaction()

        with self._client.translating():
            self._producer.begin_transaction()
            self.deliver(parcels)
            within(REQUEST_SECONDS, finish)

    def close(self) -> None:
        try:
            self._producer.close(timeout=0)
        except errors.KafkaTimeoutError:
            self._producer._sender.force_close()  # with messages still waiting, `close` gives up before this step
