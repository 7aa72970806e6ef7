"""Messages framed for a schema registry: a zero byte, a schema's id, and the data."""

import base64
import io
from decimal import Decimal
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec
import orjson

from stream_isdr.errors import ConfigError, ConnectorError
from stream_isdr_connectors.formats.records import UnreadableError, parse_json
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, TOO_LARGE

_TIMEOUT_SECONDS = 5
_MAX_SCHEMAS = 1_000
_MAX_SCHEMA_BYTES = 16 << 20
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

    def __init__(self, url: str) -> None:
        try:
            import fastavro
        except ImportError:
            raise ConfigError("input.registry: Avro needs fastavro: install stream-isdr's `avro` extra") from None
        self._avro = fastavro
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ConfigError("input.registry: expected a URL such as http://localhost:8081")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        self._authorization = f"Basic {base64.b64encode(login.encode()).decode()}" if parts.username else None
        self._schemas: dict[int, Any] = {}
        self._refused: dict[int, str] = {}

    def forget_refusals(self) -> None:
        """An id that the registry did not know is asked for again, in case it has been registered since."""
        self._refused.clear()

    def decode(self, payload: bytes) -> Any:
        """The message as JSON data."""
        if len(payload) < 5 or payload[0] != 0:
            raise UnreadableError("not schema-registry Avro: it does not begin with a zero byte and a schema id")
        number = int.from_bytes(payload[1:5])
        schema = self._schema(number)
        if schema is _JSON:
            return parse_json(payload[5:])
        body = io.BytesIO(payload[5:])
        try:
            value = self._avro.schemaless_reader(body, schema)
            text = orjson.dumps(value, default=_as_json)
        except Exception as error:  # fastavro raises many built-in errors on bad bytes
            raise UnreadableError(f"not valid Avro for schema {number} ({type(error).__name__})") from None
        if body.read(1):
            raise UnreadableError(f"not valid Avro for schema {number} (bytes are left over)")
        if len(text) > MAX_RECORD_BYTES:
            raise UnreadableError(TOO_LARGE)
        return parse_json(text)

    def _schema(self, number: int) -> Any:
        if number in self._refused:
            raise UnreadableError(self._refused[number])
        if number not in self._schemas:
            if len(self._schemas) >= _MAX_SCHEMAS:
                del self._schemas[next(iter(self._schemas))]
            try:
                self._schemas[number] = self._parse(self._fetch(f"/schemas/ids/{number}"), {}, set())
            except UnreadableError as error:
                self._refused[number] = f"schema {number}: {error}"
                raise UnreadableError(self._refused[number]) from None
        return self._schemas[number]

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
            return self._avro.parse_schema(orjson.loads(answer.schema), named)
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
                    raise self._failure(error.code, error.read(4096)) from None
        except (OSError, HTTPException, msgspec.DecodeError) as error:
            reason = getattr(error, "reason", error)
            raise RegistryUnavailable(f"the schema registry at {self.url} does not answer: {reason}") from None

    def _failure(self, status: int, body: bytes) -> Exception:
        if status == 404 and any(b"%d" % code in body for code in _NOT_FOUND):
            return UnreadableError("the registry does not know it")
        if status >= 500 or status in (408, 429):
            return RegistryUnavailable(f"the schema registry at {self.url} answers with HTTP {status}")
        remedy = "check the user and password in" if status in (401, 403) else "check"
        return ConnectorError(f"the schema registry at {self.url} answers with HTTP {status}: {remedy} input.registry")


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, bytes):
        return value.hex()
    raise TypeError(type(value).__name__)
