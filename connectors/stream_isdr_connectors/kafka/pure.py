"""The seam over kafka-python."""

import logging
import os
import ssl
import time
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
    TopicPartition,
    errors,
)
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.partitioner import murmur2

from stream_isdr.errors import ConfigError
from stream_isdr_connectors.kafka.client import (
    BY_KEY,
    LASTING_ERRORS,
    OFFSETS_SECONDS,
    REQUEST_SECONDS,
    Assignment,
    Fetched,
    GroupMember,
    GroupOffset,
    KafkaClient,
    Outgoing,
    TopicReader,
    TopicWriter,
    discard,
    writing,
)
from stream_isdr_connectors.kafka.pure_admin import PureAdmin, error_code
from stream_isdr_connectors.kafka.settings import KEY_PASSWORD, PASSWORD, given

_REQUEST_MS = int(REQUEST_SECONDS * 1000)
_OFFSETS_MS = OFFSETS_SECONDS * 1000
_JOIN_MS, _CLOSE_MS = 3000, 1000
_BATCH_BYTES = 1 << 18
_LASTING_IN_CLIENT = (ssl.SSLCertVerificationError, errors.UnsupportedCodecError, errors.IncompatibleBrokerVersion)
_CACHED_KEY_BYTES = 100
_cached_murmur2 = lru_cache(1 << 16)(murmur2)


def _hash(key: bytes | None) -> int:
    """What the default partitioner computes, slowly, for every message."""
    return (_cached_murmur2 if key and len(key) < _CACHED_KEY_BYTES else murmur2)(key) & 0x7FFFFFFF  # type: ignore[no-any-return]


def _lasts(error: BaseException | None) -> bool:
    """By the error, or by one that it was raised in place of."""
    if error is None:
        return False
    return error_code(error) in LASTING_ERRORS or isinstance(error, _LASTING_IN_CLIENT) or _lasts(error.__context__)


class _BootstrapFailures(logging.Handler):
    """The library raises a bare timeout when it cannot connect, and only logs why."""

    def __init__(self) -> None:
        super().__init__()
        self.causes: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if str(record.msg).startswith("Bootstrap connection to"):
            self.causes += [each for each in record.args or () if isinstance(each, BaseException)]


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, client: KafkaClient) -> None:
        self._client = client

    def token(self) -> str:
        return self._client.token()[0]

    def extensions(self) -> dict[str, str]:
        return self._client.settings.token_extensions


class PureClient(KafkaClient):
    def admin(self, seconds: float) -> PureAdmin:
        defaults = {"bootstrap.timeout.ms": seconds * 1000, "request.timeout.ms": _REQUEST_MS // 2}
        library_log, failures = logging.getLogger("kafka.net.manager"), _BootstrapFailures()
        library_log.addHandler(failures)
        try:
            return PureAdmin(self, self.build(KafkaAdminClient, defaults, "common"))
        except errors.KafkaError as error:
            cause = max([*failures.causes, error], key=_lasts)
            hung_up = self.settings.sasl and "socket disconnected" in str(cause)  # the broker's last words are lost
            said = "the broker hung up, as it does on a wrong user name or password" if hung_up else cause
            raise self.failure(said, lasting=_lasts(cause)) from None
        finally:
            library_log.removeHandler(failures)

    def reader(self, topic: str, wait_ms: int) -> TopicReader:
        return PureReader(self, self._consumer({"fetch.max.wait.ms": wait_ms}), topic)

    def member(self, group: str, topic: str) -> GroupMember:
        defaults = {"group.id": group, "partition.assignment.strategy": [RangePartitionAssignor]}
        return PureMember(self, self._consumer(self.MEMBER | defaults), group, topic)

    def writer(self, batch_bytes: int, transactional_id: str | None = None) -> TopicWriter:
        defaults = {
            **(self.TRANSACTIONS if transactional_id else {}),
            "transactional.id": transactional_id,
            **self.PRODUCER,
            "allow.auto.create.topics": False,
            "metrics.enabled": False,
            "max.block.ms": _REQUEST_MS,
            "batch.size": min(batch_bytes, _BATCH_BYTES),
            "linger.ms": 200,  # every call ends with a flush
        }
        with self.translating("connecting"):
            writer = PureWriter(self, self.build(KafkaProducer, defaults, "producer"))
        if transactional_id:
            writer.start_transactions()
        return writer

    def _consumer(self, defaults: Mapping[str, Any]) -> Any:
        shared = {"auto.offset.reset": "none", "allow.auto.create.topics": False, "metrics.enabled": False}
        with self.translating("connecting"):
            return self.build(KafkaConsumer, {**self.CONSUMER, **shared, **defaults}, "consumer")

    def build(self, kind: Any, defaults: Mapping[str, Any], table: str) -> Any:
        settings = self.settings
        shared: dict[str, Any] = {
            "bootstrap.servers": self.bootstrap,
            "bootstrap.timeout.ms": _REQUEST_MS,
            **self.COMMON,
            "security.protocol": settings.protocol,
            "ssl.cafile": settings.ca_file,
            "ssl.certfile": settings.certificate_file,
            "ssl.keyfile": settings.key_file,
            "ssl.password": os.environ.get(KEY_PASSWORD),
            "sasl.mechanism": settings.sasl,
        }
        if settings.sasl == "OAUTHBEARER":
            shared["sasl.oauth.token.provider"] = _TokenProvider(self)
        elif settings.sasl:
            shared |= {"sasl.plain.username": settings.username, "sasl.plain.password": os.environ[PASSWORD]}
        dotted = {**given(shared), **defaults, **settings.passed("common"), **settings.passed(table)}
        options = {name.replace(".", "_"): value for name, value in dotted.items()}
        if unknown := sorted(options.keys() - kind.DEFAULT_CONFIG.keys()):
            raise ConfigError(f"kafka.{table}: kafka-python has no setting {unknown[0]}")
        networks = []

        def network(**config: Any) -> Any:
            networks.append(KafkaNetClient(**config))
            return networks[-1]

        try:
            return kind(**options, kafka_client=network)
        except Exception as error:
            discard(*networks)  # the library would leave a thread and its sockets behind, at each try of an outage
            if isinstance(error, errors.KafkaConfigurationError | ValueError | TypeError | RuntimeError):
                raise ConfigError(settings.redact(f"kafka.{table}: {error}")) from None
            raise

    @contextmanager
    def translating(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (errors.KafkaError, OSError) as error:
            raise self.failure(f"{doing}: {error}", lasting=_lasts(error)) from None


class PureReader(TopicReader):
    def __init__(self, client: PureClient, consumer: Any, topic: str) -> None:
        self._client, self._consumer, self._topic = client, consumer, topic
        self._positions: dict[Any, int] = {}

    def assign(self, positions: Mapping[int, int]) -> None:
        self._positions = {TopicPartition(self._topic, partition): offset for partition, offset in positions.items()}
        with self._client.translating(f"reading {self._topic}"):
            self._consumer.assign(list(self._positions))
            for place, offset in self._positions.items():
                self._consumer.seek(place, offset)

    def read(self, limit: int, seconds: float, *, headers: bool = False) -> dict[int, Fetched]:
        deadline = time.monotonic() + seconds
        runs: dict[Any, list[Any]] = {place: [] for place in self._positions}
        fetched = {}
        with self._client.translating(f"reading {self._topic}"):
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
                    listed = [message.headers for message in run] if headers else None
                    fetched[place.partition] = Fetched(offsets, keys, values, times, position, listed)
        return fetched

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=_CLOSE_MS)


class PureMember(GroupMember, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, client: PureClient, consumer: Any, group: str, topic: str) -> None:
        self._client, self._consumer, self._group, self._topic = client, consumer, group, topic
        self._knows_topic = False
        consumer.subscribe([topic], listener=self)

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
        with self._client.translating(f"joining the group {self._group}"):
            if not self._knows_topic:  # until it has the topic's metadata, it would assign nothing
                self._consumer.beginning_offsets([TopicPartition(self._topic, 0)], _REQUEST_MS)
                self._knows_topic = True
            # A join that completes between two calls is thrown away, and the group rebalances again. The consumer's
            # own `poll` cannot stay for a join and return at once otherwise; its coordinator's can.
            self._consumer._coordinator.poll(timeout_ms=_JOIN_MS)

    def committed(self, partitions: Sequence[int]) -> dict[int, GroupOffset] | None:
        with self._client.translating(f"reading the offsets of the group {self._group}"):
            try:
                found = {
                    partition: self._consumer.committed(TopicPartition(self._topic, partition), True, _OFFSETS_MS)
                    for partition in partitions
                }
            except errors.RetriableError:
                return None
        return {
            partition: GroupOffset(each.offset, (each.metadata or "").rstrip("\0"))
            for partition, each in found.items()
            if each
        }

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=_CLOSE_MS)


class PureWriter(TopicWriter):
    def __init__(self, client: PureClient, producer: Any) -> None:
        self._client, self._producer = client, producer

    def start_transactions(self) -> None:
        try:
            self._client.within(REQUEST_SECONDS, "starting transactions", self._producer.init_transactions)
        except Exception:
            discard(self)
            raise

    def deliver(self, messages: Sequence[Outgoing]) -> None:
        send = self._producer.send
        with self._client.translating(writing(messages)):
            receipts = []
            for topic, partitions, keys, values, headers in messages:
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

    def transact(
        self, messages: Sequence[Outgoing], topic: str, offsets: Mapping[int, GroupOffset], fence: Any
    ) -> None:
        # confluent-kafka ends this text with a zero byte, and reads on past the end of one that has none.
        places = {
            TopicPartition(topic, partition): OffsetAndMetadata(offset, metadata + "\0")
            for partition, (offset, metadata) in offsets.items()
        }

        def finish() -> None:
            self._producer.send_offsets_to_transaction(places, fence)
            self._producer.commit_transaction()

        with self._client.translating(writing(messages)):
            self._producer.begin_transaction()
            self.deliver(messages)
            self._client.within(REQUEST_SECONDS, writing(messages), finish)

    def close(self) -> None:
        try:
            self._producer.close(timeout=0)
        except errors.KafkaTimeoutError:
            self._producer._sender.force_close()  # with messages still waiting, `close` gives up before this step
