"""The records inside a parsed message: plain JSON, Telegraf, SenML, Debezium and Kafka Connect."""

import math
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from stream_isdr.fields.times import as_time
from stream_isdr_connectors.formats import debezium
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.records import (
    Flat,
    Reading,
    UnreadableError,
    flat_record,
    parse_json,
    strict_parser,
)
from stream_isdr_connectors.formats.senml import SenmlPacks, is_senml
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, MAX_RECORDS_IN_MESSAGE, TOO_LARGE, TOO_MANY

# Every envelope has all the names of one of these.
_MARKS = (
    {"fields", "name"},
    {"metrics"},
    {"op", "after"},
    {"op", "before"},
    {"op", "source"},
    {"schema", "payload"},
    {"__deleted"},
)
_ANY_MARK = frozenset({"fields", "metrics", "op", "payload", "__deleted"})
_TELEGRAF = frozenset({"fields", "name", "tags", "timestamp"})
_as_time = lru_cache(64)(as_time)  # the metrics of one collection share their time


class Envelopes:
    """Recognises each message by its own shape, unless `input.format` names the one to expect."""

    def __init__(self, expected: ExpectedInput) -> None:
        form, self._records_path = expected.settings.format, expected.settings.records
        self._form = form if form in ("telegraf", "senml", "debezium") else None
        self._saved, self._senml = expected.saved, SenmlPacks(expected).read

    def are_plain(self, names: Collection[str]) -> bool:
        """Whether objects with only these names are records as they stand."""
        return not (self._form or self._records_path or any(all(name in names for name in mark) for mark in _MARKS))

    def open(self, value: Any, key: bytes | None, time: float) -> list[Reading]:
        """All of a message's records, or `UnreadableError`. `key` and `time` are the message's own."""
        if self._records_path:
            return [(record, key, time) for record in _listed(value, self._records_path)]
        if self._form == "senml":
            return self._senml(_objects(value if type(value) is list else [value], "SenML"), key, time)
        if type(value) is dict:
            return self._object(value, key, time)
        if value is None:
            return []
        if type(value) is list:
            if is_senml(value):
                return self._senml(_objects(value, "SenML"), key, time)
            if not value or any(type(item) is dict for item in value):
                return self._each(_objects(value, "a list of records"), key, time)
        return self._object({"value": value}, key, time)

    def _each(self, items: list[dict[str, Any]], key: bytes | None, time: float) -> list[Reading]:
        return [reading for item in items for reading in self._object(item, key, time, inner=True)]

    def _object(self, item: dict[str, Any], key: bytes | None, time: float, inner: bool = False) -> list[Reading]:
        if not _ANY_MARK.isdisjoint(item):
            if debezium.is_wrapped(item) and not inner:
                if item["payload"] is None:
                    return []
                if type(item["payload"]) is dict:
                    payload = debezium.with_decimals(item["payload"], item["schema"], exact=not self._saved.is_legacy)
                    return self._object(self._with_variable_decimals(payload), key, time, inner=True)
            if _is_telegraf(item) and self._form != "debezium":
                return [telegraf_reading(item, time)]
            metrics = item.get("metrics")
            if len(item) == 1 and type(metrics) is list and not inner and all(map(_is_telegraf, metrics)):
                return self._each(_objects(metrics, "Telegraf"), key, time)
            if debezium.is_change(item) and self._form != "telegraf":
                return [(self._changed_row(item), key, time)] if debezium.has_row(item) else []
            if item.get("__deleted") in (True, "true"):
                return []
        if self._form:
            raise UnreadableError(f"not a {self._form} message, which --format asks for")
        return [(flat_record(item), key, time)]

    def _changed_row(self, change: dict[str, Any]) -> Flat:
        row = change["after"]
        if type(row) is str:  # as the MongoDB connector sends it
            row = parse_json(row.encode(), strict_parser(self._saved))
        if type(row) is not dict:
            raise UnreadableError("Debezium: the change has no row in `after`")
        return flat_record(self._with_variable_decimals(row))

    def _with_variable_decimals(self, row: Flat) -> Flat:
        return row if self._saved.is_legacy else debezium.with_variable_decimals(row)


def _objects(items: list[Any], kind: str) -> list[dict[str, Any]]:
    if len(items) > MAX_RECORDS_IN_MESSAGE:
        raise UnreadableError(TOO_MANY)
    if any(type(item) is not dict for item in items):
        raise UnreadableError(f"{kind}: every item must be an object")
    return items


def _listed(value: Any, path: str) -> list[Flat]:
    """The records in the list at `path`, each with the fields that stand beside the list."""
    holder, items = None, value
    for step in path.split("."):
        holder, items = items, items.get(step) if type(items) is dict else None
    if holder is None or type(items) is not list:
        raise UnreadableError(f"there is no list at {path!r}, which input.records names")
    del holder[step]
    shared = flat_record(value)
    if len(shared) * len(items) > MAX_RECORD_BYTES:
        raise UnreadableError(f"{TOO_LARGE}, once the fields beside {path!r} are repeated for each of its items")
    return [shared | flat_record(item) for item in _objects(items, repr(path))]


def _is_telegraf(item: Any) -> bool:
    return (
        type(item) is dict
        and item.keys() <= _TELEGRAF
        and type(item.get("fields")) is dict
        and type(item.get("name")) is str
        and type(item.get("tags", {})) is dict
    )


def telegraf_reading(metric: dict[str, Any], sent: float) -> Reading:
    name, tags = metric["name"], metric.get("tags", {})
    # The measurement's name is the path, so that `used` in `disk` and in `mem` are two fields.
    flat = flat_record({label: value for label, value in metric.items() if label != "fields"})
    flat = flat_record({name: metric["fields"]}) | flat
    series = ",".join([name, *[f"{tag}={tags[tag]}" for tag in sorted(tags)]])
    time = _as_time(flat.get("timestamp"))
    return flat, series.encode(), sent if math.isnan(time) else time
