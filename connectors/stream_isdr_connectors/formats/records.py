"""One JSON text to flat records, within the limits."""

import codecs
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
import orjson

from stream_isdr.contracts import SavedReading
from stream_isdr.table import Table, add_flat
from stream_isdr_connectors.formats.settings import MAX_DEPTH, MAX_FIELDS, MAX_NAME_LENGTH, NAME_ENCODING, NAME_REGISTRY

Flat = dict[str, Any]
Reading = tuple[Flat, bytes | None, float]  # a record, its series, and its time in epoch seconds or NaN
JSON_ERRORS = (msgspec.DecodeError, ValueError, TypeError, RecursionError)
GUID_PATH = "/schemas/guids/"

# Python and microcontrollers write these words, which JSON lacks. Strings are matched only to pass over them.
_NOT_FINITE = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:infinity|inf|nan)\b', re.IGNORECASE | re.DOTALL)
_NESTED = frozenset({dict, list})
_EXACT = msgspec.json.Decoder().decode
_REMEMBERED_NAMES = 100
_ID_BYTES, _GUID_BYTES = 5, 17  # with the byte before them
_TOO_MANY_FIELDS = (
    f"the record has more than the limit of {MAX_FIELDS:,} fields; name any list of records with input.records"
)
_SIGNATURES = {
    b"\x1f\x8b": "gzip data",
    b"BZh": "bzip2 data",
    b"\xfd7zXZ": "xz data",
    b"\x28\xb5\x2f\xfd": "Zstandard data",
    b"PK\x03\x04": "a ZIP archive or a workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "Parquet",
    b"Obj\x01": "an Avro container",
    b"ISDRBITS": "isdr's own bits, which `read_bits` reads",
}


class UnreadableError(Exception):
    """One message cannot be read. The text is the reject's reason."""


class FlatRecords(Table):
    """A table of JSON's own values that are known to be flat, so that they need no second check."""


class SchemaName(NamedTuple):
    label: str
    path: str  # in the registry
    size: int  # in bytes


def schema_named(data: bytes) -> SchemaName | None:
    """The schema that a message or a header begins with: a zero byte and an id, or a one and a GUID."""
    if len(data) >= _ID_BYTES and data[0] == 0 and (number := int.from_bytes(data[1:_ID_BYTES], signed=True)) > 0:
        return SchemaName(f"schema id {number}", f"/schemas/ids/{number}", _ID_BYTES)
    if len(data) >= _GUID_BYTES and data[0] == 1:
        guid = UUID(bytes=data[1:_GUID_BYTES])
        return SchemaName(f"schema GUID {guid}", f"{GUID_PATH}{guid}", _GUID_BYTES)
    return None


def signature(data: bytes) -> str | None:
    """What binary data is, by its first bytes."""
    return next((name for magic, name in _SIGNATURES.items() if data.startswith(magic)), None)


def strict_parser(saved: SavedReading) -> Callable[[bytes], Any]:
    """The first release rounded integers of more than 64 bits, and its encoders go on seeing them so."""
    return orjson.loads if saved.is_legacy else _EXACT


def parse_json(text: bytes, strict: Callable[[bytes], Any] = _EXACT) -> Any:
    """Like a strict parser, except that NaN and Infinity are null, and stray bytes around the value are passed over."""
    try:
        return strict(text)
    except JSON_ERRORS as error:
        problem = f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')}"
    try:
        # Firmware may send the NUL that ends a C string, and a line taken from an array keeps its comma.
        bare = text.removeprefix(codecs.BOM_UTF8).rstrip(b"\0, \t\r\n")
        return strict(_NOT_FINITE.sub(lambda match: match[1] or b"null", bare))
    except JSON_ERRORS:
        pass
    if schema := schema_named(text):
        problem = f"not JSON: it looks like schema-registry Avro ({schema.label}); {NAME_REGISTRY}"
    elif kind := signature(text):
        problem = f"not JSON: it looks like {kind}"
    elif not is_utf8(text):
        problem = f"not JSON, nor UTF-8 text; if it is Avro, {NAME_REGISTRY}; if it is text, {NAME_ENCODING}"
    raise UnreadableError(problem)


def is_json(text: bytes) -> bool:
    try:
        parse_json(text)
    except UnreadableError:
        return False
    return True


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def flat_record(nested: dict[str, Any]) -> Flat:
    """Name values by dotted path, without spaces around the names, or raise at the first limit that is passed."""
    try:
        flat = add_flat({}, nested, _paths_within_limits, "", 1)
    except KeyError as path:
        raise UnreadableError(f"the record has two fields named {path}") from None
    if len(flat) > MAX_FIELDS:
        raise UnreadableError(_TOO_MANY_FIELDS)
    return flat


def _paths_within_limits(prefix: str, names: tuple[str, ...] | range, depth: int, fields: int) -> list[str]:
    if depth > MAX_DEPTH:
        raise UnreadableError(f"the record is nested deeper than the limit of {MAX_DEPTH} levels")
    if fields + len(names) > MAX_FIELDS:
        raise UnreadableError(_TOO_MANY_FIELDS)
    return _remembered_paths(prefix, names) if len(names) <= _REMEMBERED_NAMES else _paths(prefix, names)


def _paths(prefix: str, names: tuple[str, ...] | range) -> list[str]:
    if any(len(prefix) + len(str(name)) > MAX_NAME_LENGTH for name in names):
        raise UnreadableError(f"a field's name is over the limit of {MAX_NAME_LENGTH} characters")
    return [prefix + str(name).strip() for name in names]


_remembered_paths = lru_cache(256)(_paths)


def flat_table(objects: list[dict[str, Any]], names: Collection[str]) -> FlatRecords | None:
    """`flat_record` of many objects at once, if they are flat already or all have one shape. `names` are their keys."""
    try:
        if _NESTED.isdisjoint(map(type, chain.from_iterable(map(dict.values, objects)))):
            as_they_are = len(names) <= MAX_FIELDS and _paths("", tuple(names)) == list(names)
            return FlatRecords.of_flat(objects, names) if as_they_are else None
        columns: dict[str, list[Any]] = {}
        _add_columns(columns, objects, "", 1)
    except (UnreadableError, LookupError):
        return None
    return FlatRecords(columns, len(objects))


def _add_columns(columns: dict[str, list[Any]], parts: list[Any], prefix: str, depth: int) -> None:
    """Raises `LookupError` where the parts differ in shape, or one by one they would be refused."""
    if depth > MAX_DEPTH or len(set(map(len, parts))) > 1 or len(parts[0]) > MAX_FIELDS:
        raise LookupError
    names = tuple(parts[0]) if type(parts[0]) is dict else range(len(parts[0]))
    for name, path in zip(names, _paths(prefix, names), strict=True):
        column = list(map(itemgetter(name), parts))
        kinds = set(map(type, column))
        if kinds in ({dict}, {list}):
            _add_columns(columns, column, path + ".", depth + 1)
        elif path in columns or len(columns) >= MAX_FIELDS or not _NESTED.isdisjoint(kinds):
            raise LookupError
        else:
            columns[path] = column
