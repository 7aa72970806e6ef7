"""A Kafka topic as a sink."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Sink
from stream_isdr.table import Table
from stream_isdr_connectors.formats import render_messages
from stream_isdr_connectors.kafka.client import BY_KEY, Outage, Parcel, Writer, discard
from stream_isdr_connectors.kafka.cluster import Cluster
from stream_isdr_connectors.kafka.settings import Address, KafkaSettings

FINGERPRINT_HEADER = "isdr-fingerprint"

_log = logging.getLogger(__name__)
_BROKERS_DEFAULT = -1
_MESSAGE_BYTES = 1_000_000  # a little under what a broker takes by default
_CUT_CHARACTERS = 16_384


class KafkaSink(Sink):
    """Writes a message per row to `kafka://host:port/topic`, under its input's key.

    >>> KafkaSink("kafka://broker/alerts", Config()).rejects_url()
    'kafka://broker/alerts.rejects'
    """

    def __init__(self, url: str, config: Config, *, for_rejects: bool = False) -> None:
        super().__init__(url, config, for_rejects=for_rejects)
        self.address, self._settings = Address.parse(url), KafkaSettings.of(config)
        self._cluster: Cluster | None = None
        self._writer: Writer | None = None
        self._outbox: dict[int, list[Parcel]] | None = None
        self._partitions = _BROKERS_DEFAULT

    def rejects_url(self) -> str:
        return f"{self.url}.rejects"

    def open(self, position: Any = None) -> None:
        self._cluster = Cluster(self.address.servers, self._settings)
        self._create(self._cluster)

    def open_beside(self, source: Cluster, partitions: int, outbox: dict[int, list[Parcel]]) -> bool:
        """Open for a Kafka source. On its cluster, messages go to `outbox`, by input partition, and this is true."""
        self._partitions = partitions
        if self.address.servers == source.client.servers:
            self._create(source)
        else:
            self.open()
        if self._cluster is None or self._cluster.id == source.id:
            self._outbox = outbox
        return self._outbox is not None

    def write(self, rows: Table, batch: Batch) -> None:
        if not len(rows):
            return
        keys, values = self._keys(batch, len(rows)), render_messages(rows, self.config)
        if max(map(len, values)) + max(map(len, filter(None, keys)), default=0) > _MESSAGE_BYTES:
            keys, values = self._shortened(rows, keys, values)
        keyless = batch.partition % self._partitions  # which keeps them in order
        partitions = [keyless if key is None else BY_KEY for key in keys]
        headers = [(FINGERPRINT_HEADER, self.fingerprint.encode())] if self.fingerprint else []
        parcel = Parcel(self.address.topic, partitions, keys, values, headers)
        if self._outbox is None:
            self._deliver(parcel)
        else:
            self._outbox.setdefault(batch.partition, []).append(parcel)

    def close(self, succeeded: bool) -> None:
        discard(self._writer)
        if self._cluster:
            self._cluster.close()

    def _create(self, cluster: Cluster) -> None:
        self._partitions = cluster.ensure(self.address.topic, 1 if self.for_rejects else self._partitions, {})

    def _keys(self, batch: Batch, count: int) -> Sequence[bytes | None]:
        if not self.for_rejects and batch.message_keys is not None:
            return batch.message_keys
        if not self.for_rejects and batch.keys is not None:
            return [key.encode(errors="backslashreplace") if key else None for key in batch.keys]
        return [None] * count

    def _shortened(
        self, rows: Table, keys: Sequence[bytes | None], values: list[bytes]
    ) -> tuple[list[bytes | None], list[bytes]]:
        """An input that fits a message may give a row that does not. It must not stop the stream for good."""
        keys = list(keys)
        for row, (key, value) in enumerate(zip(keys, values, strict=True)):
            if len(key or b"") + len(value) > _MESSAGE_BYTES:
                (record,) = rows.take(np.array([row])).records()
                cut = {name: cell[:_CUT_CHARACTERS] for name, cell in record.items() if isinstance(cell, str | bytes)}
                short = {name: [cell] for name, cell in {**record, **cut, "truncated": True}.items()}
                (values[row],) = render_messages(Table(short), self.config)
                keys[row] = key and key[: _MESSAGE_BYTES // 2]
                _log.warning("a row was too long for a message of %s; its text is cut short", self.address.topic)
        return keys, values

    def _deliver(self, parcel: Parcel) -> None:
        """Waiting here is the back-pressure on the source."""
        assert self._cluster is not None
        warned = False
        while True:
            try:
                self._writer = self._writer or self._cluster.client.writer()
                return self._writer.deliver([parcel])
            except Outage as error:
                if not warned:
                    _log.warning("%s; waiting for it", error)
                discard(self._writer)
                self._writer, warned = None, True
                time.sleep(0.5)
