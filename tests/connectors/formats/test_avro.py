import base64
import datetime
import decimal
import io
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_isdr.errors import ConnectorError
from stream_isdr_connectors.formats import PayloadReader, RegistryUnavailable
from tests.connectors.helpers import configured, read_messages

PLACE = {"type": "record", "name": "Place", "fields": [{"name": "room", "type": "string"}]}
FIELDS = {
    "t": ["null", "double"],
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    "place": "Place",
}
READING = {
    "type": "record",
    "name": "Reading",
    "fields": [{"name": name, "type": kind} for name, kind in FIELDS.items()],
}
CHAIN = {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}
PARTS = [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]
DECIMAL = {"type": "record", "name": "io.debezium.data.VariableScaleDecimal", "fields": PARTS}
PRICED = {"type": "record", "name": "Row", "fields": [{"name": "price", "type": DECIMAL}]}
GUID = uuid.UUID(int=2**100)
ANSWERS = {
    "/schemas/ids/5": {"schema": '["null", "Place"]', "references": [{"subject": "place", "version": 3}]},
    "/schemas/ids/6": {"schema": json.dumps(PRICED)},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(PLACE)},
    "/schemas/ids/1": {"schema": json.dumps(READING), "references": [{"subject": "place", "version": 3}]},
    "/subjects/place/versions/3": {"schema": json.dumps(PLACE)},
    "/schemas/ids/2": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/3": {"schema": "", "schemaType": "PROTOBUF"},
    "/schemas/ids/4": {"schema": json.dumps(CHAIN)},
}


def framed(number, body):
    return b"\0" + number.to_bytes(4) + body


def reading():
    named, body = {}, io.BytesIO()
    fastavro.parse_schema(PLACE, named)
    at = datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC)
    record = {"t": 1.5, "at": at, "price": decimal.Decimal("2.25"), "place": {"room": "lab"}}
    fastavro.schemaless_writer(body, fastavro.parse_schema(READING, named), record)
    return framed(1, body.getvalue())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.send_response(self.server.failure or (200 if self.path in ANSWERS else 404))
        self.end_headers()
        # An id is a signed 32-bit integer, and older registries know no GUIDs.
        has_route = "/ids/" in self.path and int(self.path.rpartition("/")[2]) < 2**31
        self.wfile.write(json.dumps(ANSWERS.get(self.path, {"error_code": 40403 if has_route else 404})).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.failure, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_avro_is_read_with_its_schema_fetched_once(registry):
    result = read_messages([reading(), reading(), framed(2, b'{"t":2}'), {"t": 3}], registry=registry.url)
    expected = {"t": 1.5, "at": "2024-01-02T00:00:00+00:00", "price": 2.25, "place.room": "lab"}
    assert result.records == [expected, expected, {"t": 2}, {"t": 3}]
    assert len(registry.requests) == 3


def test_avro_sent_to_the_json_reader_is_named():
    assert "schema-registry Avro (schema id 1); add --set input.registry=URL" in read_messages([reading()]).reasons[0]


def test_bad_avro_is_rejected(registry):
    messages = [reading()[:-2], reading() + b"x", framed(9, b""), framed(9, b""), framed(3, b""), b"{}"]
    reasons = read_messages(messages, registry=registry.url, format="avro").reasons
    expected = ["not valid Avro", "left over", "does not know", "does not know", "PROTOBUF", "zero byte"]
    assert all(words in reason for words, reason in zip(expected, reasons, strict=True))
    assert registry.requests.count(("/schemas/ids/9", None)) == 1


def test_avro_that_unfolds_without_end_is_rejected(registry):
    deep = framed(4, b"\x02" * 1_000_000 + b"\0")
    result = read_messages([framed(4, b"\x02\0"), deep], registry=registry.url)
    assert (result.records, len(result.rejects)) == ([{"next.next": None}], 1)


def test_an_outage_is_never_bad_data(registry):
    reader = PayloadReader(configured(registry=registry.url))
    registry.failure = 503
    with pytest.raises(RegistryUnavailable, match="HTTP 503"):
        reader.read([reading()], {"offset": [0]})
    registry.failure = None
    assert len(reader.read([reading()], {"offset": [0]}).table) == 1
    registry.shutdown()
    registry.server_close()
    assert len(reader.read([reading()], {"offset": [0]}).table) == 1
    with pytest.raises(RegistryUnavailable, match="does not answer"):
        reader.read([framed(2, b"{}")], {"offset": [0]})


def test_a_wrong_password_fails_at_once_and_is_not_shown(registry):
    registry.failure = 401
    with pytest.raises(ConnectorError, match="user and password") as failure:
        read_messages([reading()], registry=registry.url.replace("//", "//ann:se%40cret@"))
    assert not isinstance(failure.value, RegistryUnavailable)
    assert "cret" not in str(failure.value)
    assert registry.requests[0][1] == "Basic " + base64.b64encode(b"ann:se@cret").decode()


def test_any_bytes_are_accounted_for(registry):
    reader = PayloadReader(configured(registry=registry.url))

    @given(st.lists(st.builds(framed, st.sampled_from([1, 2, 4]), st.binary(max_size=40)), max_size=8))
    def check(payloads):
        batch = reader.read(payloads, {"offset": list(range(len(payloads)))})
        assert len(set(batch.place["offset"])) + len(batch.rejects) + batch.skipped == len(payloads)

    check()


def written(schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return body.getvalue()


def test_a_union_of_references(registry):
    message = framed(5, written(["null", PLACE], {"room": "lab"}))
    assert read_messages([message], registry=registry.url).records == [{"room": "lab"}]


def test_a_schema_named_by_its_guid_before_the_data_or_in_a_header(registry):
    prefix, body = b"\1" + GUID.bytes, written(PLACE, {"room": "lab"})
    headers = [None, [("__value_schema_id", prefix), ("__key_schema_id", prefix)], [("trace", b"\1")]]
    reader = PayloadReader(configured(registry=registry.url))
    batch = reader.read(
        [prefix + body, body, b'{"room":"x"}'], {"offset": [0, 1, 2]}, 0, [b"k", body, None], None, headers
    )
    assert (batch.table["room"], batch.message_keys) == (["lab", "lab", "x"], [b"k", b'{"room":"lab"}', None])
    assert f"GUID {GUID}); add --set input.registry" in read_messages([prefix + body]).reasons[0]


def test_a_key_outlasts_its_schema_id(registry):
    place = written(PLACE, {"room": "lab"})
    keys = [framed(5, b"\2" + place), b"\1" + GUID.bytes + place, (7).to_bytes(8)]
    result = read_messages([{"t": 1}] * 3, keys=keys, registry=registry.url)
    assert result.keys == [b'{"room":"lab"}', b'{"room":"lab"}', keys[2]]
    assert read_messages([{"t": 1}] * 3, keys=keys, version=1, registry=registry.url).keys == keys


def test_binary_that_only_begins_like_a_schemas_name_stops_nothing(registry):
    binary = [b"\0" + b"\xff" * 15, b"\1" * 20]
    result = read_messages([{"t": 1}, {"t": 2}, *binary], keys=binary * 2, registry=registry.url)
    assert (result.keys, len(result.rejects)) == (binary, 2)


def test_a_decimal_that_carries_its_scale(registry):
    message = framed(6, written(PRICED, {"price": {"scale": 2, "value": b"\x12\x34"}}))
    assert read_messages([message], registry=registry.url).records == [{"price": 46.6}]
