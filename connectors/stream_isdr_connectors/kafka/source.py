"""A Kafka topic as a source."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Ledger, Sink, Source, SourceStatus, State
from stream_isdr.errors import ConfigError, StateError
from stream_isdr.state.urls import scheme_of
from stream_isdr_connectors.kafka.client import QUIET_SECONDS
from stream_isdr_connectors.kafka.cluster import Cluster
from stream_isdr_connectors.kafka.input import InputTopic
from stream_isdr_connectors.kafka.ledger import GroupLedger
from stream_isdr_connectors.kafka.settings import Address
from stream_isdr_connectors.kafka.sink import KafkaSink
from stream_isdr_connectors.kafka.store import GroupStore


class KafkaSource(Source):
    """Reads `kafka://host:port/topic`: as one worker of a group, or else every partition, committing nothing.

    >>> KafkaSource("kafka://broker/readings", Config(task="detect", sink="kafka://broker/alerts")).group
    'isdr-detect-readings-alerts'
    """

    partitioned = True

    def __init__(self, url: str, config: Config) -> None:
        super().__init__(url, config)
        self._input = InputTopic(url, config, self.saved_reading)
        self._ledger: GroupLedger | None = None
        self.group = config.group
        for sink in (config.sink, None if config.state else config.alerts):
            if not self.group and sink and scheme_of(sink) == "kafka":
                self.group = f"isdr-{config.task}-{self._input.name}-{Address.parse(sink).topic}"

    def ledger(self, sinks: Sequence[Sink]) -> Ledger | None:
        for sink in sinks:
            if isinstance(sink, KafkaSink) and sink.address == (self._input.servers, self._input.name):
                raise ConfigError(f"{sink.url} is the source too, so the pipeline would read its own output")
        if not self.group:
            return None
        if self.config.state:
            raise ConfigError("state: with a group or a Kafka sink the state is kept in Kafka, so leave out --state")
        self._ledger = GroupLedger(self._input, self.group, sinks, self.config)
        return self._ledger

    def open(self, position: Any = None) -> None:
        source = self._input
        source.open()
        if position is None:
            offsets = [held.start for held in source.bounds_at_start.values()]
        elif position.get("topic") != source.name:
            raise StateError(f"the saved state is not from the topic {source.name}: use another state folder")
        else:
            offsets = position["offsets"]
            source.resumed = any(offsets)
        for partition, offset in enumerate(offsets):
            source.feed.start(partition, offset)
        self._check_partition_count()
        source.survey_keys(None, first_start=not source.resumed)

    def sample(self, records: int, timeout_seconds: float) -> list[Batch]:
        return self._input.sample(records, timeout_seconds)

    def poll(self) -> list[Batch] | None:
        if self._ledger:
            return self._ledger.poll()
        self._check_partition_count()
        if self._input.feed.finished:
            return None
        if self._input.watch.problem:
            time.sleep(QUIET_SECONDS)
            return []
        return self._input.feed.read(self._input.settings.batch_seconds)

    def partition_count(self) -> int:
        return self._input.topic.partitions

    def position(self) -> Any:
        return {"topic": self._input.name, "offsets": list(self._input.feed.positions.values())}

    def acknowledge(self) -> None:
        for partition, offset in self._input.feed.positions.items():
            self._input.placement.forget(partition, before=offset)

    def saved(self) -> tuple[State | None, dict[int, State]]:
        """The group's calibration, and each partition's last snapshot. It needs no `open`, and changes nothing."""
        if not self.group:
            raise ConfigError("group: name the group whose state is wanted, with --group")
        with closing(Cluster(self._input.servers, self._input.settings)) as cluster:
            return GroupStore(cluster, self.group, self._input.name).saved()

    def status(self) -> SourceStatus:
        source = self._input
        if not source.is_open:
            return SourceStatus()
        bounds, positions = source.watch.bounds, source.feed.positions
        status = SourceStatus(problem=source.problem or (self._ledger.problem if self._ledger else None))
        # Lag is unknown without the brokers' word, and until this worker knows where its partitions stand.
        if not source.watch.problem and (self._ledger is None or self._ledger.settled):
            status.lag = sum(len(range(offset, bounds.get(each, range(0)).stop)) for each, offset in positions.items())
        spans = {partition: source.bounds_at_start[partition] for partition in positions}
        if self.config.until_end and (total := sum(map(len, spans.values()))):
            status.progress = 1 - sum(len(range(positions[each], span.stop)) for each, span in spans.items()) / total
        return status

    def close(self) -> None:
        self._input.close()

    def _check_partition_count(self) -> None:
        before, now = len(self._input.feed.positions), len(self._input.watch.bounds)
        if before != now:
            raise StateError(
                f"{self._input.name} had {before} partitions and now has {now}, so keys have moved away from their "
                "state: start afresh"
            )
