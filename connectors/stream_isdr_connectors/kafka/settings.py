"""The `[kafka]` table, and `kafka://` addresses."""

import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

import msgspec

from stream_isdr.config import Config
from stream_isdr.errors import ConfigError
from stream_isdr.table import flatten
from stream_isdr.validation import Seconds
from stream_isdr_connectors.security import VARIABLE, SecuritySettings, expand

PASSWORD = "ISDR_KAFKA_PASSWORD"
KEY_PASSWORD = "ISDR_KAFKA_KEY_PASSWORD"
_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")

_PORT = 9092
_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?")
_RESERVED = frozenset(  # the guarantees rest on these
    {
        *("acks", "enable.idempotence", "transactional.id", "bootstrap.servers"),
        *("auto.offset.reset", "enable.auto.commit", "enable.partition.eof", "isolation.level"),
        *("group.id", "group.protocol", "partition.assignment.strategy"),
    }
)


class Address(NamedTuple):
    """A topic, and the servers that lead to it.

    >>> Address.parse("kafka://a,b:9093/readings")
    Address(servers='a:9092,b:9093', topic='readings')
    """

    servers: str
    topic: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        if "@" in url or "?" in url:
            raise ConfigError(f"a kafka:// address takes no credentials or options: use [kafka] and {PASSWORD}")
        hosts, _, topic = url.partition("://")[2].partition("/")
        servers = [_SERVER.fullmatch(host) for host in hosts.split(",")]
        valid = [f"{server[1]}:{server[2] or _PORT}" for server in servers if server and int(server[2] or 0) < 1 << 16]
        if len(valid) < len(servers) or not _TOPIC.fullmatch(topic):
            raise ConfigError(f"expected kafka://host:port/topic, with letters, digits and ._- in the topic; got {url}")
        return cls(",".join(valid), topic)


class KafkaSettings(SecuritySettings):
    client: Literal["confluent-kafka", "kafka-python"] | None = None  # by default the first, if it is installed
    connect_seconds: Seconds = 5
    batch_seconds: Seconds = 0.1
    snapshot_seconds: Seconds = 600
    on_gap: Literal["stop", "continue"] = "stop"
    on_spread_keys: Literal["stop", "continue"] = "stop"
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    token_url: str | None = None
    token_scope: str | None = None
    token_file: str | None = None
    token_extensions: dict[str, str] = msgspec.field(default_factory=dict)
    common: dict[str, Any] = msgspec.field(default_factory=dict)
    consumer: dict[str, Any] = msgspec.field(default_factory=dict)
    producer: dict[str, Any] = msgspec.field(default_factory=dict)

    @classmethod
    def of(cls, config: Config) -> "KafkaSettings":
        settings = config.section("kafka", cls)
        if settings.client == "confluent-kafka" and not find_spec("confluent_kafka"):
            raise ConfigError("kafka.client: confluent-kafka is not installed; install stream-isdr's `fast` extra")
        settings._check_sasl()
        for name in ("ca_file", "certificate_file", "key_file", "token_file"):
            if (path := getattr(settings, name)) and not os.access(path, os.R_OK):
                raise ConfigError(f"kafka.{name}: cannot read {path}")
        for table in ("common", "consumer", "producer"):
            settings.passed(table)
        return settings

    def _check_sasl(self) -> None:
        if bool(self.token_url) + bool(self.token_file) != (self.sasl == "OAUTHBEARER"):
            raise ConfigError('kafka.sasl = "OAUTHBEARER" goes with one of kafka.token_url and kafka.token_file')
        schemes = ("https://", "http://") if self.tls is False else ("https://",)
        if self.token_url and (not self.token_url.startswith(schemes) or "@" in self.token_url):
            raise ConfigError("kafka.token_url: expected https://host/path, since the secret is sent to it")
        if self.token_file:
            return
        if bool(self.sasl) != bool(self.username):
            raise ConfigError("kafka.sasl and kafka.username: give both or neither")
        if self.sasl and not os.environ.get(PASSWORD):
            raise ConfigError(f"kafka.sasl: put the password in the environment variable {PASSWORD}")

    @property
    def protocol(self) -> str:
        tls = bool(self.sasl or self.ca_file or self.certificate_file) if self.tls is None else self.tls
        return ("SASL_" if self.sasl else "") + ("SSL" if tls else "PLAINTEXT")

    def passed(self, table: str) -> dict[str, Any]:
        """A table of the client's own settings, by dotted name, with each `${NAME}` taken from the environment."""
        passed = {name.replace("_", "."): value for name, value in flatten(getattr(self, table)).items()}
        for name, value in passed.items():
            if name in _RESERVED:
                raise ConfigError(f"kafka.{table}.{name}: isdr sets this itself, to keep its guarantees")
            if isinstance(value, str):
                passed[name] = expand(value, f"kafka.{table}.{name}", may_be_empty=True)
        return passed

    def redact(self, text: str) -> str:
        """A client's message, without whatever came from the environment."""
        names = VARIABLE.findall(str([self.common, self.consumer, self.producer]))
        for name in (PASSWORD, KEY_PASSWORD, *names):
            if secret := os.environ.get(name, "").strip():
                text = text.replace(secret, f"${{{name}}}")
        return text


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
