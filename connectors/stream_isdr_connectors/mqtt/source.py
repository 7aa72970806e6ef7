"""An MQTT topic filter as a source."""

import queue
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Ledger, Sink, Source, SourceStatus
from stream_isdr.errors import ConfigError
from stream_isdr_connectors.formats import PayloadReader, RegistryUnavailable
from stream_isdr_connectors.mqtt.broker import MqttBroker, disconnect
from stream_isdr_connectors.mqtt.sink import MqttSink
from stream_isdr_connectors.outages import RETRY_SECONDS, OutageLog

_SHARING = re.compile(r"^\$(share/[^/]+|queue)/")  # no part of the topics that a filter matches
_INBOX, _RECEIVE_MAXIMUM = 10_000, 65_535
_SESSION_SECONDS, _RECONNECT_SECONDS = 7 * 24 * 3600, 300
_QUIET_SECONDS = 0.2
_STALL_SECONDS = 0.01  # of quiet, after which the broker may be waiting for acknowledgements
_BURST_SECONDS = 0.002  # for the rest of a burst to arrive


class _Subscription:
    """Fails quickly at first, and afterwards waits out any outage."""

    def __init__(self, broker: MqttBroker, session: str | None) -> None:
        self.client = broker.client(session, reconnects=True)
        self.is_open = False
        self.outages = OutageLog(broker.name)
        self.connections = 0
        self._broker, self._session = broker, session
        self._first_outcome = queue.SimpleQueue[Any]()

    def open(self) -> None:
        client = self.client
        client.on_connect, client.on_subscribe, client.on_disconnect = self._connected, self._subscribed, self._lost
        session: dict[str, Any] = {}
        if self._broker.settings.version == 5:
            properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = _SESSION_SECONDS if self._session else _RECONNECT_SECONDS
            properties.ReceiveMaximum = _RECEIVE_MAXIMUM
            session = {"clean_start": False, "properties": properties}
        self._broker.connect(client, self._first_outcome, **session)
        self.is_open = True

    def close(self) -> None:
        self.is_open = False
        disconnect(self.client)

    def _connected(self, client: paho.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        self.connections += 1
        if reason.is_failure:
            self._report(reason)
        elif self._broker.settings.version == 5:
            options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
            client.subscribe(self._broker.topic, options=options)
        else:
            client.subscribe(self._broker.topic, 1)

    def _subscribed(self, client: paho.Client, _: Any, mid: int, reasons: Any, properties: Any) -> None:
        self._report(f"cannot subscribe to {self._broker.topic}: {reasons[0]}" if reasons[0].is_failure else None)

    def _lost(self, client: paho.Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if not self.outages.problem:
            self._report(f"the connection was lost ({reason})")

    def _report(self, cause: object) -> None:
        if self.is_open:
            self.outages.note(None if cause is None else f"{self._broker.name}: {cause}")
        else:
            self._first_outcome.put(cause)


class _Arrival(NamedTuple):
    message: paho.MQTTMessage
    time: float
    connection: int


class MqttSource(Source):
    """Subscribes to `mqtt://host:port/filter`. A message's topic is its key.

    With a group, the broker keeps a session of that name, and a message is acknowledged once its output is safe.

    >>> MqttSource("mqtt://broker/plant/+/temperature", Config()).position() is None
    True
    """

    def __init__(self, url: str, config: Config) -> None:
        super().__init__(url, config)
        self._broker = MqttBroker(url, config)
        self._filter = _SHARING.sub("", self._broker.topic)
        self._matches = lru_cache(_INBOX)(partial(paho.topic_matches_sub, self._filter))
        self._payloads = PayloadReader(config, self.saved_reading, bare_words=True)
        self.subscription = _Subscription(self._broker, config.group)
        self._matched_sinks: list[MqttBroker] = []  # whose topics the filter matches, on whichever broker
        self._inbox: queue.Queue[_Arrival] = queue.Queue(_INBOX)
        self._unread: list[_Arrival] = []
        self._receipts: list[tuple[int, int]] = []  # connection and message id
        self._outages = OutageLog("the schema registry")
        self._closed = False

    def ledger(self, sinks: Sequence[Sink]) -> Ledger | None:
        if self.config.until_end:
            raise ConfigError("until_end: an MQTT topic has no end; stop the run with Ctrl-C or SIGTERM")
        brokers = [sink.broker for sink in sinks if isinstance(sink, MqttSink)]
        self._matched_sinks = [broker for broker in brokers if self._matches(broker.topic)]
        self._refuse_loop([broker for broker in self._matched_sinks if broker.server == self._broker.server])
        return None

    def open(self, position: Any = None) -> None:
        self._refuse_loop([broker for broker in self._matched_sinks if broker.addresses() & self._broker.addresses()])
        self.subscription.client.on_message = self._arrived
        self.subscription.open()

    def _refuse_loop(self, sinks: Sequence[MqttBroker]) -> None:
        if sinks:
            raise ConfigError(f"{self.url} takes in {sinks[0].topic}, so the pipeline would read its own output")

    def poll(self) -> list[Batch]:
        arrivals = self._unread
        if not arrivals:
            with suppress(queue.Empty):
                arrivals.append(self._inbox.get(timeout=_STALL_SECONDS if self._receipts else _QUIET_SECONDS))
                time.sleep(_BURST_SECONDS)
                arrivals += [self._inbox.get_nowait() for _ in range(self._inbox.qsize())]
        self.awaits_checkpoint = bool(self._receipts) and not arrivals
        if not arrivals:
            return []
        topics = [arrival.message.topic for arrival in arrivals]
        try:
            batch = self._payloads.read(
                [bytes(each.message.payload) if self._is_wanted(each.message) else None for each in arrivals],
                {"topic": topics},
                message_keys=[topic.encode() for topic in topics],
                message_times=np.array([arrival.time for arrival in arrivals]),
            )
        except RegistryUnavailable as error:
            self._outages.note(error)
            time.sleep(RETRY_SECONDS)
            return []
        self._unread = []
        self._outages.note(None)
        self._receipts += [(arrival.connection, arrival.message.mid) for arrival in arrivals if arrival.message.qos]
        if not self.config.group:
            self.acknowledge()  # no later run could have them again
        return [batch]

    def _is_wanted(self, message: paho.MQTTMessage) -> bool:
        """A retained message is an old one, which MQTT 3.1.1 cannot decline. A session keeps its earlier filters."""
        may_be_stale = self.config.group and not self._filter.startswith("$")  # `$` begins a broker's own forms
        return not message.retain and (not may_be_stale or self._matches(message.topic))

    def acknowledge(self) -> None:
        for connection, mid in self._receipts:
            if connection == self.subscription.connections:  # an earlier connection's id may now be another message's
                self.subscription.client.ack(mid, 1)
        self._receipts = []

    def status(self) -> SourceStatus:
        away = self.subscription.outages.problem
        return SourceStatus(lag=None if away else self._inbox.qsize(), problem=away or self._outages.problem)

    def close(self) -> None:
        self._closed = True
        self.subscription.close()

    def _arrived(self, client: paho.Client, _: Any, message: paho.MQTTMessage) -> None:
        """While the inbox is full the socket is not read, which holds the broker back."""
        arrival = _Arrival(message, round(time.time(), 3), self.subscription.connections)
        while not self._closed:
            with suppress(queue.Full):
                return self._inbox.put(arrival, timeout=_QUIET_SECONDS)
        return None
