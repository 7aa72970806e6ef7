"""The input topic, once connected."""

from contextlib import ExitStack, closing

from stream_isdr.config import Config
from stream_isdr.errors import ConnectorError
from stream_isdr.pipeline.contracts import Batch
from stream_isdr_connectors.kafka.cluster import Cluster, Watch, patiently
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
        bounds = self.bounds_at_start if self._config.until_end else patiently(lambda: self.cluster.bounds(self.topic))
        if self.resumed:
            bounds = {partition: held[-records:] for partition, held in bounds.items()}
        with closing(self._new_feed()) as feed:
            return sample(feed, bounds, records, 0 if self._config.until_end else timeout_seconds)

    def close(self) -> None:
        self.is_open = False
        self._opened.close()

    def _new_feed(self) -> Feed:
        return Feed(self.cluster, self.topic, self._config, self._ends if self._config.until_end else None)
