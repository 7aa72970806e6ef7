"""Messages to batches of records."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Reject, SavedReading
from stream_isdr.errors import ConfigError
from stream_isdr.fields.values import as_key, plain
from stream_isdr.table import Column, Table, take
from stream_isdr_connectors.formats.avro import Registry
from stream_isdr_connectors.formats.debezium import is_wrapped
from stream_isdr_connectors.formats.envelopes import Envelopes
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.line_protocol import looks_like_points, read_alike_points, read_points
from stream_isdr_connectors.formats.numeric_times import NumericTimes
from stream_isdr_connectors.formats.records import (
    JSON_ERRORS,
    FlatRecords,
    Reading,
    UnreadableError,
    flat_table,
    parse_json,
    schema_named,
    strict_parser,
)
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, TOO_LARGE, FileFormat
from stream_isdr_connectors.formats.spelling import MessageSpelling

Headers = Sequence[tuple[str, bytes | None]] | None

_UNPARSED = object()
_BARE_WORD = re.compile(r'[^\x00-\x1f{}\[\]"=<>\ufffd]{1,100}')
_VALUE_SCHEMA, _KEY_SCHEMA = "__value_schema_id", "__key_schema_id"  # Confluent's headers
_WRAPPED_KEY = b'{"schema":'


class PayloadReader:
    """Reads messages as records. What a message gives depends on that message and the settings alone.

    With `bare_words`, a short text that is not JSON, such as `ON`, is a value as a bare number is.

    >>> batch = PayloadReader(Config()).read([b'{"a": {"b": 1}}', None, b"2.5", b"{"], {"offset": [0, 1, 2, 3]})
    >>> batch.table.records(), batch.place, batch.skipped, len(batch.rejects)
    ([{'a.b': 1}, {'value': 2.5}], {'offset': [0, 2]}, 1, 1)
    """

    def __init__(self, config: Config, saved: SavedReading | None = None, bare_words: bool = False) -> None:
        expected = ExpectedInput(config, saved or SavedReading())
        self._saved, self._settings = saved, settings = expected.saved, expected.settings
        if settings.format in get_args(FileFormat):
            raise ConfigError(f"input.format: {settings.format} is for files, and messages are JSON, Avro or influx")
        self._envelopes, self._spelling = Envelopes(expected), MessageSpelling(expected)
        self._numeric_times = NumericTimes(expected)
        self._registry = Registry(settings.registry, saved) if settings.registry else None
        self.wants_headers = self._registry is not None
        self._bare_words = bare_words and not settings.format
        self._transcodes = not settings.is_utf8

    def read(
        self,
        payloads: Sequence[bytes | None],
        place: Mapping[str, Column],
        partition: int = 0,
        message_keys: Sequence[bytes | None] | None = None,
        message_times: NDArray[np.float64] | None = None,
        headers: Sequence[Headers] | None = None,
    ) -> Batch:
        """Every argument but `partition` has an item per message. Raises `RegistryUnavailable` during an outage."""
        if self._registry:
            self._registry.forget_refusals()
        if message_keys and not self._saved.is_legacy:
            message_keys = self._plain_keys(message_keys, _header_values(headers, _KEY_SCHEMA))
        batch = self.unpack(payloads, place, message_keys, message_times, _header_values(headers, _VALUE_SCHEMA))
        batch.partition = partition
        batch.table = self._numeric_times.in_messages(self._spelling.apply(batch.table))
        return batch

    def unpack(
        self,
        payloads: Sequence[bytes | None],
        place: Mapping[str, Column],
        keys: Sequence[bytes | None] | None = None,
        times: NDArray[np.float64] | None = None,
        schemas: Mapping[int, bytes] | None = None,
    ) -> Batch:
        """`read`, with every value as it was written. `schemas` are those that headers name, by message."""
        may_be_points = self._settings.format in (None, "influx") and not (self._transcodes or schemas)
        if may_be_points and (points := read_alike_points(payloads, self._settings.precision)):
            return Batch(points[0], place, message_keys=points[1], message_times=np.array(points[2], np.float64))
        values = self._parse_plain_json(payloads)
        for index, schema in schemas.items() if schemas and self._registry else ():
            values[index] = schema  # no JSON value is of this type
        regular = set(map(type, values)) <= {dict}
        others: Sequence[int] = [] if regular else [row for row, value in enumerate(values) if type(value) is not dict]
        table = self._plain_table(values if regular else [value for value in values if type(value) is dict])
        if table is not None and regular:
            return Batch(table, place, message_keys=keys, message_times=times)
        batch = self._one_by_one(range(len(values)) if table is None else others, values, payloads, place, keys, times)
        if table is None or not len(table):
            return batch
        if len(batch.table):
            return self._one_by_one(range(len(values)), values, payloads, place, keys, times)
        # Tombstones and rejects do not slow their neighbours down.
        rows = np.delete(np.arange(len(values)), others)
        batch.table, batch.place = table, {name: take(column, rows) for name, column in place.items()}
        batch.message_keys = None if keys is None else take(list(keys), rows)
        batch.message_times = None if times is None else times[rows]
        return batch

    def _plain_table(self, objects: list[dict[str, Any]]) -> Table | None:
        """All objects at once, if none can be an envelope."""
        names = dict.fromkeys(chain.from_iterable(objects))
        return flat_table(objects, names) if self._envelopes.are_plain(names) else None

    def _one_by_one(
        self,
        indices: Sequence[int],
        values: list[Any],
        payloads: Sequence[bytes | None],
        place: Mapping[str, Column],
        keys: Sequence[bytes | None] | None,
        times: NDArray[np.float64] | None,
    ) -> Batch:
        readings: list[Reading] = []
        sources: list[int] = []
        rejects, skipped = [], 0
        sent = [math.nan] * len(payloads) if times is None else times.tolist()
        for index in indices:
            try:
                found = self._open(values[index], payloads[index], keys[index] if keys else None, sent[index])
            except UnreadableError as error:
                where = {name: plain(column[index]) for name, column in place.items()}
                rejects.append(Reject(where, payloads[index] or b"", str(error)))
                continue
            readings += found
            sources += [index] * len(found)
            skipped += not found
        records, found_keys, found_times = (list(map(itemgetter(part), readings)) for part in range(3))
        rows, moments = np.array(sources, np.intp), np.array(found_times, np.float64)
        return Batch(
            FlatRecords.of_flat(records),
            {name: take(column, rows) for name, column in place.items()},
            rejects,
            skipped,
            message_keys=found_keys if keys is not None or any(found_keys) else None,
            message_times=None if times is None and np.isnan(moments).all() else moments,
        )

    def _parse_plain_json(self, payloads: Sequence[Any]) -> list[Any]:
        """The value of each message that is strict JSON, with no Python step per message."""
        too_large = max(map(len, filter(None, payloads)), default=0) > MAX_RECORD_BYTES
        if too_large or self._transcodes or self._settings.format in ("avro", "influx"):
            return [_UNPARSED] * len(payloads)
        values: list[Any] = []
        rest = map(strict_parser(self._saved), payloads)
        while len(values) < len(payloads):
            try:
                values.extend(rest)
            except JSON_ERRORS:
                values.append(_UNPARSED)
        return values

    def _open(self, value: Any, payload: bytes | None, key: bytes | None, sent: float) -> list[Reading]:
        if not payload:
            return []
        if len(payload) > MAX_RECORD_BYTES:
            raise UnreadableError(TOO_LARGE)
        form = self._settings.format
        if self._registry and type(value) is bytes:
            value = self._registry.decode(payload, value)
        elif self._registry and value is _UNPARSED and (payload[0] <= 1 or form == "avro"):
            value = self._registry.decode(payload)
        elif value is _UNPARSED:
            text = self._as_utf8(payload) if self._transcodes else payload
            if form == "influx" or (not form and looks_like_points(text)):
                return read_points(text, sent, self._settings.precision)
            value = self._parse(text)
        return [] if value is None else self._envelopes.open(value, key, sent)

    def _as_utf8(self, payload: bytes) -> bytes:
        try:
            return payload.decode(self._settings.encoding).encode()
        except UnicodeError:
            raise UnreadableError(f"not {self._settings.encoding} text, which --encoding asks for") from None

    def _parse(self, text: bytes) -> Any:
        try:
            return parse_json(text, strict_parser(self._saved)) if text.strip() else None
        except UnreadableError:
            if self._bare_words and _BARE_WORD.fullmatch(word := text.rstrip(b"\0").decode(errors="replace").strip()):
                return word
            raise

    def _plain_keys(self, keys: Sequence[bytes | None], schemas: Mapping[int, bytes]) -> Sequence[bytes | None]:
        """A key that carries its schema would change with it, and so is replaced by its content."""
        if not self._registry and _WRAPPED_KEY not in b"".join(filter(None, keys)):
            return keys
        named = [(key, schemas.get(index)) for index, key in enumerate(keys)]
        plain_keys = {pair: self._plain_key(*pair) for pair in set(named)}
        return [plain_keys[pair] for pair in named]

    def _plain_key(self, key: bytes | None, schema: bytes | None) -> bytes | None:
        with suppress(UnreadableError):  # a key of another kind may begin with the same bytes
            if key and self._registry and (schema or schema_named(key)):
                return _key_text(self._registry.decode(key, schema))
            if key and key.startswith(_WRAPPED_KEY) and is_wrapped(wrapper := parse_json(key)):
                return _key_text(wrapper["payload"])
        return key


def _header_values(headers: Sequence[Headers] | None, wanted: str) -> dict[int, bytes]:
    return {
        index: value
        for index, pairs in enumerate(headers or ())
        for name, value in pairs or ()
        if name == wanted and value
    }


def _key_text(content: Any) -> bytes | None:
    """Fields that are null are left out, since a later schema may add such fields."""
    if type(content) is dict:
        given = {name: cell for name, cell in content.items() if cell is not None}
        return msgspec.json.encode(given, order="sorted")
    text = msgspec.json.encode(content).decode() if type(content) is list else as_key(content)
    return text.encode() if text else None
