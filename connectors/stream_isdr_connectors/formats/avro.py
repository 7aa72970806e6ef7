"""Messages whose schema is in a registry, and is named by their first bytes or by a header."""

import io
from decimal import Decimal
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec
import orjson

from stream_isdr.contracts import SavedReading
from stream_isdr.errors import ConfigError, ConnectorError
from stream_isdr_connectors.formats.debezium import with_variable_decimals
from stream_isdr_connectors.formats.records import (
    GUID_PATH,
    SchemaName,
    UnreadableError,
    parse_json,
    schema_named,
    strict_parser,
)
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, TOO_LARGE
from stream_isdr_connectors.security import basic_authorization

_TIMEOUT_SECONDS = 5
_MAX_SCHEMAS = 1_000
_MAX_SCHEMA_BYTES, _ERROR_BYTES = 16 << 20, 4096
_BUSY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes for a subject, a version and a schema
_JSON = object()  # in place of a schema, for messages that hold JSON


class RegistryUnavailable(ConnectorError):
    """The schema registry is down. The messages are not at fault: read them again later."""


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] = msgspec.field(default_factory=list)


class Registry:
    """Decodes messages with schemas that it fetches once each. A login in the URL is sent as basic auth."""

    def __init__(self, url: str, saved: SavedReading) -> None:
        try:
            import fastavro
        except ImportError:
            raise ConfigError("input.registry: Avro needs fastavro: install stream-isdr's `avro` extra") from None
        self._avro, self._saved = fastavro, saved
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ConfigError("input.registry: expected a URL such as http://localhost:8081")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        self._authorization = user and basic_authorization(user, password)
        self._schema = lru_cache(_MAX_SCHEMAS)(self._load)
        self._refused: dict[SchemaName, str] = {}

    def forget_refusals(self) -> None:
        """An id that the registry did not know is asked for again, in case it has been registered since."""
        self._refused.clear()

    def decode(self, payload: bytes, header: bytes | None = None) -> Any:
        """The message as JSON data. `header` names its schema, if it does not do so itself."""
        name = schema_named(header or payload)
        if name is None:
            raise UnreadableError("not schema-registry Avro: it does not begin with a zero byte and a schema id")
        schema, text = self._schema(name), payload if header else payload[name.size :]
        if schema is not _JSON:
            body = io.BytesIO(text)
            try:
                value = self._avro.schemaless_reader(body, schema)["value"]  # type: ignore[call-overload, index]
                text = orjson.dumps(value if self._saved.is_legacy else with_variable_decimals(value), _as_json)
            except Exception as error:  # fastavro raises many built-in errors on bad bytes
                raise UnreadableError(f"not valid Avro for {name.label} ({type(error).__name__})") from None
            if body.read(1):
                raise UnreadableError(f"not valid Avro for {name.label} (bytes are left over)")
            if len(text) > MAX_RECORD_BYTES:
                raise UnreadableError(TOO_LARGE)
        return parse_json(text, strict_parser(self._saved))

    def _load(self, name: SchemaName) -> Any:
        if name not in self._refused:
            try:
                return self._parse(self._fetch(name.path), {}, set())
            except UnreadableError as error:
                self._refused[name] = f"{name.label}: {error}"
        raise UnreadableError(self._refused[name])

    def _parse(self, answer: _Answer, named: dict[str, Any], fetched: set[str]) -> Any:
        if answer.schema_type == "JSON":
            return _JSON
        if answer.schema_type != "AVRO":
            raise UnreadableError(f"its type is {answer.schema_type}, and only Avro and JSON are read")
        for reference in answer.references:
            path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            if path not in fetched:
                fetched.add(path)
                self._parse(self._fetch(path), named, fetched)
        try:
            # A record of one field has the same bytes as the field, and unlike a bare union it keeps its references.
            field = {"name": "value", "type": orjson.loads(answer.schema)}
            holder = {"type": "record", "name": f"Holder{len(named)}_{len(fetched)}_", "fields": [field]}
            return self._avro.parse_schema(holder, named)
        except Exception as error:
            raise UnreadableError(f"it is not a valid Avro schema ({error})") from None

    def _fetch(self, path: str) -> _Answer:
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        request = Request(self.url + path)
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            try:
                with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                    return msgspec.json.decode(response.read(_MAX_SCHEMA_BYTES), type=_Answer)
            except HTTPError as error:
                with error:
                    raise self._failure(path, error.code, error.read(_ERROR_BYTES)) from None
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            reason = getattr(error, "reason", error)
            raise RegistryUnavailable(f"the schema registry at {self.url} does not answer: {reason}") from None

    def _failure(self, path: str, status: int, body: bytes) -> Exception:
        # An older registry has no GUIDs at all, and any binary message may begin as one does.
        is_unknown = path.startswith(GUID_PATH) or any(b"%d" % code in body for code in _NOT_FOUND)
        if status == HTTPStatus.NOT_FOUND and is_unknown:
            return UnreadableError("the registry does not know it")
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _BUSY:
            return RegistryUnavailable(f"the schema registry at {self.url} answers with HTTP {status}")
        remedy = "check the user and password in" if status in _DENIED else "check"
        return ConnectorError(f"the schema registry at {self.url} answers with HTTP {status}: {remedy} input.registry")


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value))
    if isinstance(value, bytes):
        return value.hex()
    raise TypeError(type(value).__name__)
