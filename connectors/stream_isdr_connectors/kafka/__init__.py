"""Kafka topics as sources and sinks, exactly once from one to another."""

from stream_isdr_connectors.kafka.sink import KafkaSink
from stream_isdr_connectors.kafka.source import KafkaSource

__all__ = ["KafkaSink", "KafkaSource"]
