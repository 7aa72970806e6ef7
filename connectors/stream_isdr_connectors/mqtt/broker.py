"""The `[mqtt]` table, `mqtt://` addresses, and connecting to their broker."""

import os
import re
import socket
import uuid
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, Literal

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from stream_isdr.config import Config
from stream_isdr.errors import ConfigError, ConnectorError
from stream_isdr.validation import Seconds
from stream_isdr_connectors.security import SecuritySettings

PASSWORD = "ISDR_MQTT_PASSWORD"

_URL = re.compile(r"(?i:mqtt)://(?:\[(?P<ip>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d{1,5}))?/(?P<topic>.+)")
_FILTER = re.compile(r"(?:(?:[^/+#\0]*|\+)/)*(?:[^/+#\0]*|\+|#)")
_PLAIN_PORT, _TLS_PORT = 1883, 8883
_RECONNECT_SECONDS = 1, 4  # at first, and at most


class MqttSettings(SecuritySettings):
    version: Literal[3, 5] = 5  # 3 is MQTT 3.1.1
    connect_seconds: Seconds = 5


class MqttBroker:
    """The broker and topic that an address names."""

    def __init__(self, url: str, config: Config) -> None:
        found = _URL.fullmatch(url)
        if "@" in url and not found:
            raise ConfigError(f"an mqtt:// address takes no credentials: use mqtt.username and {PASSWORD}")
        if not found or not 0 < int(found["port"] or 1) < 1 << 16 or not _FILTER.fullmatch(found["topic"]):
            raise ConfigError(f"expected mqtt://host:port/topic, with + and # only as whole levels; got {url}")
        self.settings = settings = config.section("mqtt", MqttSettings)
        secured = settings.username or settings.ca_file or settings.certificate_file or found["port"] == str(_TLS_PORT)
        self._tls = bool(secured) if settings.tls is None else settings.tls
        self.server = found["ip"] or found["host"], int(found["port"] or (_TLS_PORT if self._tls else _PLAIN_PORT))
        self.topic: str = found["topic"]
        self.name = "MQTT at {}:{}".format(*self.server)

    def addresses(self) -> set[Any]:
        """What its name resolves to."""
        with suppress(OSError, UnicodeError):
            return {found[-1] for found in socket.getaddrinfo(*self.server)}
        return set()

    def client(self, session: str | None = None, *, reconnects: bool) -> paho.Client:
        settings = self.settings
        client = paho.Client(
            CallbackAPIVersion.VERSION2,
            session or f"isdr-{uuid.uuid4().hex[:16]}",
            clean_session=None if settings.version == 5 else not session,
            protocol=paho.MQTTv5 if settings.version == 5 else paho.MQTTv311,
            reconnect_on_failure=reconnects,
            manual_ack=True,
        )
        client.connect_timeout = settings.connect_seconds
        client.reconnect_delay_set(*_RECONNECT_SECONDS)
        client.username_pw_set(settings.username, os.environ.get(PASSWORD) if settings.username else None)
        return client

    def connect(self, client: paho.Client, outcomes: SimpleQueue[Any], **session: Any) -> None:
        """Returns once the client's callbacks have put `None` in `outcomes`. Anything else there is why it failed."""
        settings = self.settings
        try:
            if self._tls:
                client.tls_set(settings.ca_file, settings.certificate_file, settings.key_file)
            client.connect(*self.server, **session)
            client.loop_start()
            cause = outcomes.get(timeout=settings.connect_seconds)
        except (OSError, ValueError) as error:
            cause = error
        except Empty:
            cause = "no answer"
        if cause is not None:
            disconnect(client)
            raise ConnectorError(
                f"cannot reach {self.name}: {cause}; check the address, mqtt.tls, mqtt.version and {PASSWORD}"
            )


def disconnect(client: paho.Client) -> None:
    client.disconnect()
    client.loop_stop()
