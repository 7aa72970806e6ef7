"""The input topic, once connected."""

import time
from contextlib import ExitStack, closing

from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.kafka.client import Outage
from stream_isdr_connectors.kafka.cluster import Bounds, Cluster, Watch, patiently
from stream_isdr_connectors.kafka.feed import Feed
from stream_isdr_connectors.kafka.sample import sample
from stream_isdr_connectors.kafka.settings import Address, KafkaSettings


class Input:
    def __init__(self, url: str, config: Config) -> None:
        self.servers, self.topic = Address.parse(url)
        self.settings = KafkaSettings.of(config)
        self.is_open = self.resumed = False
        self._config = config
        self._opened = ExitStack()

    def open(self) -> None:
        self.cluster = self._opened.enter_context(closing(Cluster(self.servers, self.settings)))
        if not self.cluster.partitions(self.topic):
            raise ConnectorError(f"Kafka at {self.servers} has no topic {self.topic}: check its name, or create it")
        self.watch = self._opened.enter_context(closing(Watch(self.cluster, self.topic)))
        self.bounds_at_start = self.watch.bounds
        self.partitions = len(self.bounds_at_start)
        self._ends = {partition: held.stop for partition, held in self.bounds_at_start.items()}
        self.feed = self._opened.enter_context(closing(self._new_feed()))
        self.is_open = True

    def sample(self, records: int, timeout_seconds: float) -> list[Batch]:
        """From the start of each partition; or, to calibrate a field appended to saved state, from near its end."""
        if self._config.until_end:
            return patiently(lambda: self._sample(self.bounds_at_start, records, 0))
        try:
            batches = self._sample(self.cluster.bounds(self.topic), records, timeout_seconds)
        except Outage as error:  # the loop asks again
            batches, self.feed.problem = [], str(error)
            time.sleep(0.5)
        else:
            self.feed.problem = None
        return batches

    def _sample(self, bounds: Bounds, records: int, timeout_seconds: float) -> list[Batch]:
        if self.resumed:
            bounds = {partition: held[-records:] for partition, held in bounds.items()}
        with closing(self._new_feed()) as feed:
            feed.problem = self.feed.problem  # so that a lasting one is logged once
            return sample(feed, bounds, records, timeout_seconds)

    def close(self) -> None:
        self.is_open = False
        self._opened.close()

    def _new_feed(self) -> Feed:
        return Feed(self.cluster, self.topic, self._config, self._ends if self._config.until_end else None)
