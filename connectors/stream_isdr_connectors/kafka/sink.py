"""A Kafka topic as a sink."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from xxhash import xxh3_64_hexdigest

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Sink
from stream_isdr.errors import ConfigError, ConnectorError
from stream_isdr.table import Table
from stream_isdr_connectors.formats import render_messages
from stream_isdr_connectors.kafka.client import BROKERS_DEFAULT, BY_KEY, Outage, Outgoing, TopicWriter, discard
from stream_isdr_connectors.kafka.cluster import Cluster, Topic
from stream_isdr_connectors.kafka.settings import Address, KafkaSettings
from stream_isdr_connectors.outages import RETRY_SECONDS, OutageLog
from stream_isdr_connectors.truncation import truncated

FINGERPRINT_HEADER = "isdr-fingerprint"

_log = logging.getLogger(__name__)


class KafkaSink(Sink):
    """Writes a message per row to `kafka://host:port/topic`, under its input's key.

    >>> KafkaSink("kafka://broker/alerts", Config()).rejects_url()
    'kafka://broker/alerts.rejects'
    """

    def __init__(self, url: str, config: Config, **role: bool) -> None:
        super().__init__(url, config, **role)
        self.address, self._settings = Address.parse(url), KafkaSettings.of(config)
        self._outages = OutageLog("Kafka")
        self._cluster: Cluster | None = None
        self._writer: TopicWriter | None = None
        self._outbox: dict[int, list[Outgoing]] | None = None

    def rejects_url(self) -> str:
        return f"{self.url}.rejects"

    def open(self, position: Any = None) -> None:
        self._cluster = Cluster(self.address.servers, self._settings)
        self._ensure(self._cluster, BROKERS_DEFAULT)

    def open_beside(self, cluster: Cluster, source: Topic, outbox: dict[int, list[Outgoing]]) -> bool:
        """Open for a Kafka source. On its cluster, messages go to `outbox`, by input partition, and this is true."""
        if self.address.servers != cluster.client.servers:
            self._cluster = Cluster(self.address.servers, self._settings)
            if self._cluster.id != cluster.id:
                self._ensure(self._cluster, source.partitions)
                return False
            self._cluster.close()
        if self.address.topic == source.name:
            raise ConfigError(f"{self.url} is the source too, so the pipeline would read its own output")
        self._ensure(cluster, source.partitions, like=source)
        self._outbox = outbox
        return True

    def write(self, rows: Table, batch: Batch) -> None:
        if not len(rows):
            return
        keys = self._keys(rows, batch)
        values: Sequence[bytes] = render_messages(rows)
        keyless = batch.partition % self._topic.partitions  # which keeps them in order
        partitions = [keyless if key is None else BY_KEY for key in keys]
        if self._topic.compacted:  # it refuses a message that has no key
            keys = [key or xxh3_64_hexdigest(value).encode() for key, value in zip(keys, values, strict=True)]
        if max(map(len, values)) + max(map(len, filter(None, keys)), default=0) > self._topic.message_bytes:
            keys, values = zip(*map(self._fitted, keys, values), strict=True)
        headers = [(FINGERPRINT_HEADER, self.fingerprint.encode())] if self.fingerprint else []
        messages = Outgoing(self.address.topic, partitions, keys, values, headers)
        if self._outbox is None:
            self._deliver(messages)
        else:
            self._outbox.setdefault(batch.partition, []).append(messages)

    def close(self, succeeded: bool) -> None:
        discard(self._writer)
        if self._cluster:
            self._cluster.close()

    def _ensure(self, cluster: Cluster, partitions: int, like: Topic | None = None) -> None:
        self._topic = cluster.ensure(self.address.topic, 1 if self.for_rejects else partitions, {}, like)

    def _keys(self, rows: Table, batch: Batch) -> Sequence[bytes | None]:
        if not self.for_rejects and batch.message_keys is not None:
            return batch.message_keys
        if not self.for_rejects and batch.keys is not None:
            return [key.encode(errors="backslashreplace") if key else None for key in batch.keys]
        return [None] * len(rows)

    def _fitted(self, key: bytes | None, value: bytes) -> tuple[bytes | None, bytes]:
        limit = self._topic.message_bytes
        if len(key or b"") + len(value) <= limit:
            return key, value
        key = key and key[: limit // 2]
        if (short := truncated(value, limit - len(key or b""))) is None:
            raise ConnectorError(
                f"a row of {len(value):,} bytes is too large for {self.address.topic}, even with its text cut short: "
                "raise the topic's max.message.bytes"
            )
        _log.warning("a row was too long for a message of %s; its text is cut short", self.address.topic)
        return key, short

    def _deliver(self, messages: Outgoing) -> None:
        """Waiting here is the back-pressure on the source."""
        assert self._cluster is not None
        while True:
            try:
                self._writer = self._writer or self._cluster.writer()
                self._writer.deliver([messages])
                self.problem = self._outages.note(None)
                return
            except Outage as error:
                self.problem = self._outages.note(error)
                discard(self._writer)
                self._writer = None
                if not self.carry_on():
                    raise
                time.sleep(RETRY_SECONDS)
