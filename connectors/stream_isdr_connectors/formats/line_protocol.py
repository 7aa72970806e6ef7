"""InfluxDB line protocol, read as the records that Telegraf's JSON gives for the same metrics."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import orjson

from stream_isdr.fields.times import as_time
from stream_isdr_connectors.formats.envelopes import telegraf_reading
from stream_isdr_connectors.formats.records import Flat, FlatRecords, Reading, UnreadableError
from stream_isdr_connectors.formats.settings import (
    MAX_FIELDS,
    MAX_NAME_LENGTH,
    MAX_RECORDS_IN_MESSAGE,
    PER_SECOND,
    TOO_MANY,
)

_TRUTH = {word: word[0] in "tT" for word in ("t", "T", "true", "True", "TRUE", "f", "F", "false", "False", "FALSE")}
_INTEGERS = {"i": range(-(2**63), 2**63), "u": range(2**64)}
_TIMESTAMP_DIGITS, _WHOLE_DIGITS = 19, 18
_QUICK_BYTES = 4096  # a longer line might pass a limit, which only the full parser checks

_NAME = r"(?:\\[ ,=]|[^ ,=\n])++"
_MEASUREMENT = re.compile(r"(?:\\[ ,]|[^ ,\n])++")
_TAG = re.compile(rf",({_NAME})=((?:\\[ ,]|[^ ,\n])++)")
_FIELD = re.compile(rf'({_NAME})=(?:"((?:[^"\\]|\\.)*+)"|([^ ,"\t\r\n]++))', re.DOTALL)
_GAP = re.compile(r" ++")
_END = re.compile(r"(?: ++(-?[0-9]{1,19}))?[ \t\r]*+(?:\n|\Z)")
_NO_POINT = re.compile(r"(?:\s|#.*)*+")
_FLOAT = re.compile(r"-?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_INTEGER = re.compile(r"-?[0-9]{1,20}[iu]")
_ESCAPE_IN_NAME = re.compile(r"\\([ ,=])")
_ESCAPE_IN_MEASUREMENT = re.compile(r"\\([ ,])")
_ESCAPE_IN_STRING = re.compile(r'\\(["\\])')

# One point without escapes, whose fields turn into JSON by plain replacement.
_PLAIN_HEAD = re.compile(rb"[\w.-]++[!-\[\]-~]*+")
_PLAIN_VALUE = rb"""(?:-?[0-9]{1,18}+(?:\.[0-9]++|i)?+|true|false|"[\w./:-]*+")"""
_PLAIN_FIELD = rb"[\w.-]{1,200}+=" + _PLAIN_VALUE
_PLAIN_POINT = re.compile(rb"(%b) (%b(?:,%b)*+) ([0-9]{1,19})\n?" % (_PLAIN_HEAD.pattern, _PLAIN_FIELD, _PLAIN_FIELD))
_PLAIN_VALUES = re.compile(rb"(?:,%b)*+" % _PLAIN_VALUE)
_ALL_BUT = {kept: bytes(range(256)).translate(None, kept + b"\n") for kept in (b" ", b",")}
_POINT_START = re.compile(rb'(?:\s|#.*)*+(?![{\["])(?:\\[ ,]|[^ ,=\n])++(?:,(?:\\ |[^ \n])++)? ++(?:\\ |[^ \n])+?=')


class _PlainSeries(NamedTuple):
    opening: bytes  # the JSON before the name of a point's first field
    separator: bytes  # and before those of the others
    shared: Flat  # the measurement's name and the tags
    key: bytes | None


def looks_like_points(text: bytes) -> bool:
    """Whether the text begins as line protocol does, however it goes on."""
    return _POINT_START.match(text) is not None


def read_points(payload: bytes, sent: float = math.nan, precision: str | None = None) -> list[Reading]:
    r"""A reading for each line. `timestamp` is in seconds; without a `precision`, its size tells its unit.

    >>> read_points(rb'disk,path=/my\ files used=0.5,files=7i 1700000000000000000')[0][0]
    {'disk.used': 0.5, 'disk.files': 7, 'name': 'disk', 'tags.path': '/my files', 'timestamp': 1700000000}
    """
    if reading := _plain_point(payload, precision):
        return [reading]
    if b'"' not in payload and b"\n" in payload.rstrip():  # only a string can run over a line's end
        lines = payload.split(b"\n", MAX_RECORDS_IN_MESSAGE)
        if lines[MAX_RECORDS_IN_MESSAGE:] not in ([], [b""]):
            raise UnreadableError(TOO_MANY)
        return [reading for line in lines for reading in read_points(line, sent, precision)]
    try:
        text = payload.decode()
    except UnicodeDecodeError:
        raise UnreadableError("line protocol: the text is not UTF-8") from None
    readings: list[Reading] = []
    position = 0
    while (position := _NO_POINT.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        if len(readings) == MAX_RECORDS_IN_MESSAGE:
            raise UnreadableError(TOO_MANY)
        metric, position = _metric(text, position, precision)
        readings.append(telegraf_reading(metric, sent))
    return readings


def read_alike_points(
    messages: Sequence[Any], precision: str | None
) -> tuple[FlatRecords, list[Any], list[float]] | None:
    """The records, keys and times of messages that are each one plain point with the same names, column by column."""
    if not (messages and _plain_point(messages[0] or b"", precision) and all(messages)):
        return None
    if max(map(len, messages)) > _QUICK_BYTES:
        return None
    parts = _split_alike(list(map(bytes.removesuffix, messages, repeat(b"\n"))), b" ")
    if not parts or not (cells := _split_alike(parts[1], b",")):
        return None
    heads, _, timestamps = parts
    series: dict[bytes, Any] = {head: _PLAIN_HEAD.fullmatch(head) and _plain_series(head) for head in set(heads)}
    if not all(series.values()) or len({(found.opening, *found.shared) for found in series.values()}) > 1:
        return None
    if not all(timestamp.isdigit() and len(timestamp) <= _TIMESTAMP_DIGITS for timestamp in set(timestamps)):
        return None
    shared, columns = series[heads[0]].shared, {}
    for column in cells:
        name = column[0].partition(b"=")[0]
        text, start = b"," + b",".join(column), b"," + name + b"="
        values = text.replace(start, b",")
        if len(text) - len(values) != len(column) * (len(start) - 1) or not _PLAIN_VALUES.fullmatch(values):
            return None
        listed = (values + b",").replace(b"i,", b",")[1:-1]
        try:
            columns[f"{shared['name']}.{name.decode()}"] = orjson.loads(b"[%b]" % listed)
        except orjson.JSONDecodeError:  # leading zeros
            return None
    rows = list(map(series.__getitem__, heads))
    columns |= {name: [row.shared[name] for row in rows] for name in shared}
    columns["timestamp"] = times = list(map(_seconds, timestamps, repeat(precision)))
    return FlatRecords(columns), [row.key for row in rows], times


def _split_alike(lines: list[bytes], separator: bytes) -> list[list[bytes]] | None:
    """The columns, if every line has as many as the first."""
    text, count = b"\n".join(lines), lines[0].count(separator)
    if text.translate(None, _ALL_BUT[separator]) != b"\n".join([separator * count] * len(lines)):
        return None
    cells = text.replace(b"\n", separator).split(separator)
    return [cells[column :: count + 1] for column in range(count + 1)]


def _plain_point(line: bytes, precision: str | None) -> Reading | None:
    """What the full parser gives, several times as fast; `None` if the line needs that parser."""
    match = _PLAIN_POINT.fullmatch(line) if len(line) <= _QUICK_BYTES else None
    if not match:
        return None
    head, fields, timestamp = match.groups()
    if not (series := _plain_series(head)):
        return None
    opening, separator, shared, key = series
    try:
        text = (fields + b"}").replace(b"i,", b",").replace(b"i}", b"}").replace(b",", separator).replace(b"=", b'":')
        record = orjson.loads(opening + text)
    except orjson.JSONDecodeError:  # leading zeros
        return None
    record.update(shared)
    record["timestamp"] = seconds = _seconds(timestamp, precision)
    return record, key, seconds


@lru_cache(1 << 14)
def _plain_series(head: bytes) -> _PlainSeries | None:
    name, tags, end = _series(head.decode(), 0)
    if end < len(head) or 2 * len(name) > MAX_NAME_LENGTH or '"' in name or "=" in name:
        return None
    shared, key, _ = telegraf_reading({"fields": {}, "name": name, "tags": tags}, math.nan)
    return _PlainSeries(f'{{"{name}.'.encode(), f',"{name}.'.encode(), shared, key)


def _series(text: str, position: int) -> tuple[str, dict[str, str], int]:
    measurement = _expect(_MEASUREMENT, text, position, "a measurement's name")
    tags: dict[str, str] = {}
    position = measurement.end()
    while len(tags) <= MAX_FIELDS and (tag := _TAG.match(text, position)):
        tags[_unescaped(tag[1])], position = _unescaped(tag[2]), tag.end()
    return _unescaped(measurement[0], _ESCAPE_IN_MEASUREMENT), tags, position


def _metric(text: str, position: int, precision: str | None) -> tuple[dict[str, Any], int]:
    """The point that begins at `position` as Telegraf's JSON has it, and where it ends."""
    name, tags, position = _series(text, position)
    fields: dict[str, Any] = {}
    metric: dict[str, Any] = {"fields": fields, "name": name, "tags": tags}
    if len(tags) <= MAX_FIELDS:
        position = _expect(_GAP, text, position, "tags as ,name=value and then a space").end()
    while len(tags) + len(fields) <= MAX_FIELDS:
        field = _expect(_FIELD, text, position, "a field as name=value")
        fields[_unescaped(field[1])] = _value(field[3]) if field[3] else _unescaped(field[2], _ESCAPE_IN_STRING)
        if not text.startswith(",", field.end()):
            end = _expect(_END, text, field.end(), "a timestamp or the line's end")
            if end[1]:
                metric["timestamp"] = _seconds(end[1], precision)
            return metric, end.end()
        position = field.end() + 1
    raise UnreadableError(f"line protocol: the point has more than the limit of {MAX_FIELDS:,} fields")


def _expect(pattern: re.Pattern[str], text: str, position: int, what: str) -> re.Match[str]:
    if match := pattern.match(text, position):
        return match
    raise UnreadableError(f"line protocol: expected {what} at {text[position : position + 40]!r}")


def _unescaped(text: str, escape: re.Pattern[str] = _ESCAPE_IN_NAME) -> str:
    return escape.sub(r"\1", text) if "\\" in text else text


def _value(text: str) -> float | bool:
    if _FLOAT.fullmatch(text):
        # Telegraf's JSON, too, has no point in a whole float.
        if len(text) <= _WHOLE_DIGITS and text.lstrip("-").isdigit():
            return int(text)
        if math.isfinite(number := float(text)):
            return number
    elif _INTEGER.fullmatch(text) and int(text[:-1]) in _INTEGERS[text[-1]]:
        return int(text[:-1])
    elif text in _TRUTH:
        return _TRUTH[text]
    raise UnreadableError(f"line protocol: {text[:40]!r} is not a 64-bit number, a boolean or a quoted string")


@lru_cache(64)  # the points of one collection share their time
def _seconds(timestamp: str | bytes, precision: str | None) -> float:
    seconds = int(timestamp) / PER_SECOND[precision] if precision else as_time(int(timestamp))
    return int(seconds) if seconds.is_integer() else seconds
