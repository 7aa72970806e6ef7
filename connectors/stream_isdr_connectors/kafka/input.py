"""The input topic, once connected."""

import time
from contextlib import ExitStack, closing, suppress

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, SavedReading
from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.formats import PayloadReader
from stream_isdr_connectors.kafka.client import Outage
from stream_isdr_connectors.kafka.cluster import Bounds, BoundsWatch, Cluster, patiently
from stream_isdr_connectors.kafka.feed import TopicFeed
from stream_isdr_connectors.kafka.placement import SURVEY_RECORDS, KeyPlacement
from stream_isdr_connectors.kafka.sample import sample
from stream_isdr_connectors.kafka.settings import Address, KafkaSettings
from stream_isdr_connectors.outages import RETRY_SECONDS, OutageLog


class InputTopic:
    def __init__(self, url: str, config: Config, saved: SavedReading) -> None:
        self.servers, self.name = Address.parse(url)
        self.settings = KafkaSettings.of(config)
        self.placement = KeyPlacement(config, self.name)
        self.is_open = self.resumed = False
        self._config, self._payloads = config, PayloadReader(config, saved)
        self._opened = ExitStack()
        self._sampling = OutageLog("Kafka")

    @property
    def problem(self) -> str | None:
        return self.watch.problem or self._sampling.problem or self.feed.problem

    def open(self) -> None:
        self.cluster = self._opened.enter_context(closing(Cluster(self.servers, self.settings)))
        if not self.cluster.exists(self.name):
            raise ConnectorError(f"Kafka at {self.servers} has no topic {self.name}: check its name, or create it")
        self.topic = self.cluster.describe(self.name)
        self.watch = self._opened.enter_context(closing(BoundsWatch(self.cluster, self.name)))
        self.bounds_at_start = self.watch.bounds
        self.placement.matters &= self.topic.partitions > 1
        self.feed = self._opened.enter_context(closing(self._new_feed(self.placement)))
        self.is_open = True

    def survey_keys(self, found_key: str | list[str] | None, *, first_start: bool) -> None:
        """No one worker may ever see that a key spans partitions, so each begins with a look at all of them."""
        if found_key and not self.placement.fields:
            self.placement.fields = found_key if isinstance(found_key, list) else [found_key]
        if self.placement.matters:
            part = slice(SURVEY_RECORDS) if first_start else slice(-SURVEY_RECORDS, None)
            with suppress(Outage):  # what comes later is watched in any case
                bounds = self.bounds_at_start if self._config.until_end else self.cluster.bounds(self.name)
                batches = self._sample({partition: held[part] for partition, held in bounds.items()}, SURVEY_RECORDS, 0)
                self.placement.survey(batches, refuse_spread=first_start and self.settings.on_spread_keys == "stop")

    def sample(self, records: int, timeout_seconds: float) -> list[Batch]:
        """From the start of each partition; or, to calibrate a field appended to saved state, from near its end."""
        if self._config.until_end:
            return patiently(lambda: self._sample(self.bounds_at_start, records, 0))
        try:
            batches = self._sample(self.cluster.bounds(self.name), records, timeout_seconds)
        except Outage as error:  # the loop asks again
            self._sampling.note(error)
            time.sleep(RETRY_SECONDS)
            return []
        self._sampling.note(None)
        return batches

    def _sample(self, bounds: Bounds, records: int, timeout_seconds: float) -> list[Batch]:
        if self.resumed:
            bounds = {partition: held[-records:] for partition, held in bounds.items()}
        with closing(self._new_feed(None)) as feed:
            return sample(feed, bounds, records, timeout_seconds)

    def close(self) -> None:
        self.is_open = False
        self._opened.close()

    def _new_feed(self, placement: KeyPlacement | None) -> TopicFeed:
        ends = {partition: held.stop for partition, held in self.bounds_at_start.items()}
        return TopicFeed(self.cluster, self.name, self._payloads, ends if self._config.until_end else None, placement)
