"""An MQTT topic as a sink.

The library would resend for ever a message that the broker will never take, and keeps neither of the limits that a
broker announces. So the sink holds its own queue, and makes a new connection after each one that is lost.
"""

import logging
import time
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Sink
from stream_isdr.errors import ConfigError, ConnectorError
from stream_isdr.table import Table
from stream_isdr_connectors.formats import render_messages
from stream_isdr_connectors.mqtt.broker import MqttBroker, disconnect
from stream_isdr_connectors.outages import RETRY_SECONDS, OutageLog
from stream_isdr_connectors.truncation import truncated

_log = logging.getLogger(__name__)
_MOST_IN_FLIGHT = 20
_LARGEST_PACKET = (1 << 28) - 1  # in the protocol
_PACKET_OVERHEAD = 16  # beside the topic's name
_ANSWER_SECONDS, _CLOSE_SECONDS = 15, 2
# MQTT 3.1.1 announces no size limit. It is guessed from a large message that costs the connection time after time.
_LOSSES_TO_SHORTEN, _SURELY_FITS = 3, 1024


class _PublishingConnection:
    def __init__(self, broker: MqttBroker) -> None:
        self.in_flight: dict[int, bytes] = {}  # by message id
        self.answers: SimpleQueue[tuple[int | None, Any]] = SimpleQueue()  # an id and a reason; no id once it is lost
        self.client, self._outcomes = broker.client(reconnects=False), SimpleQueue[Any]()
        self.client.on_connect, self.client.on_disconnect = self._connected, self._lost
        self.client.on_publish = lambda _, __, mid, reason, properties: self.answers.put((mid, reason))
        broker.connect(self.client, self._outcomes)
        self.window = min(_MOST_IN_FLIGHT, getattr(self._limits, "ReceiveMaximum", _MOST_IN_FLIGHT))
        packet_bytes = getattr(self._limits, "MaximumPacketSize", _LARGEST_PACKET)
        self.payload_bytes = packet_bytes - _PACKET_OVERHEAD - len(broker.topic.encode())

    def _connected(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        self._limits = properties
        self._outcomes.put(reason if reason.is_failure else None)

    def _lost(self, client: Any, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        self._outcomes.put(f"the connection was lost ({reason})")
        self.answers.put((None, reason))


class MqttSink(Sink):
    """Publishes a message per row to `mqtt://host:port/topic`, at QoS 1.

    >>> MqttSink("mqtt://broker/alerts", Config()).rejects_url()
    'mqtt://broker/alerts/rejects'
    """

    def __init__(self, url: str, config: Config, **role: bool) -> None:
        super().__init__(url, config, **role)
        self.broker = MqttBroker(url, config)
        if not {"+", "#"}.isdisjoint(self.broker.topic):
            raise ConfigError(f"a sink's topic takes no + or #; got {url}")
        self._connection: _PublishingConnection | None = None
        self._outages = OutageLog(self.broker.name)
        self._unsent: deque[bytes] = deque()
        self._suspects = 0  # messages that were in flight at a loss; they go again one at a time
        self._losses = 0  # since the last answer
        self._guessed_bytes = _LARGEST_PACKET

    def rejects_url(self) -> str:
        return f"{self.url}/rejects"

    def open(self, position: Any = None) -> None:
        self._connection = _PublishingConnection(self.broker)

    def write(self, rows: Table, batch: Batch) -> None:
        self._unsent.extend(render_messages(rows))
        while self._unsent:
            self._advance()

    def checkpoint(self) -> None:
        while self._unsent or (self._connection and self._connection.in_flight):
            self._advance()

    def close(self, succeeded: bool) -> None:
        if connection := self._connection:
            with suppress(Empty):
                while connection.in_flight and (mid := connection.answers.get(timeout=_CLOSE_SECONDS)[0]):
                    del connection.in_flight[mid]
            disconnect(connection.client)

    def _advance(self) -> None:
        """Connect, publish a message or take an answer. Waiting here is the back-pressure on the source."""
        if (connection := self._connection) is None:
            try:
                self.open()
            except ConnectorError as error:
                self.problem = self._outages.note(error)
                if not self.carry_on():
                    raise
                time.sleep(RETRY_SECONDS)
        elif self._unsent and len(connection.in_flight) < (1 if self._suspects else connection.window):
            payload = self._fitted(self._unsent.popleft(), connection.payload_bytes)
            connection.in_flight[connection.client.publish(self.broker.topic, payload, qos=1).mid] = payload
        else:
            self._take_answer(connection)

    def _take_answer(self, connection: _PublishingConnection) -> None:
        try:
            mid, reason = connection.answers.get(timeout=_ANSWER_SECONDS)
        except Empty:
            mid, reason = None, f"no answer within {_ANSWER_SECONDS} s"
        if mid is None:
            self._recover(connection, reason)
        elif reason.is_failure:
            raise ConnectorError(f"the broker refused a message for {self.url}: {reason}")
        else:
            del connection.in_flight[mid]
            self._suspects, self._losses = max(0, self._suspects - 1), 0
            self.problem = self._outages.note(None)

    def _recover(self, lost: _PublishingConnection, reason: object) -> None:
        cause = f"{self.broker.name}: the connection was lost while writing to {self.broker.topic} ({reason})"
        self.problem = self._outages.note(cause)
        disconnect(lost.client)
        self._connection = None
        self._unsent.extendleft(reversed(lost.in_flight.values()))
        self._suspects, self._losses = max(self._suspects, len(lost.in_flight)), self._losses + 1
        if self._losses >= _LOSSES_TO_SHORTEN and len(self._unsent[0]) > _SURELY_FITS:
            self._guessed_bytes = min(self._guessed_bytes, len(self._unsent[0]) // 2)
        if self._losses > _LOSSES_TO_SHORTEN and not self.carry_on():
            raise ConnectorError(cause)
        if self._losses > 1:
            time.sleep(RETRY_SECONDS)

    def _fitted(self, payload: bytes, announced_bytes: int) -> bytes:
        if len(payload) <= (limit := min(announced_bytes, self._guessed_bytes)):
            return payload
        if short := truncated(payload, limit):
            _log.warning("a row was too long for a message of %s; its text is cut short", self.url)
        elif len(payload) > announced_bytes:
            raise ConnectorError(
                f"a row of {len(payload):,} bytes is too large for {self.broker.name}, even with its text cut short: "
                "raise the broker's maximum packet size"
            )
        return short or payload
