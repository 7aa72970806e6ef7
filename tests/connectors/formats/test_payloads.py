import json
import math

import pytest

from stream_isdr.config import Config
from stream_isdr.contracts import SavedReading
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.errors import ConfigError
from stream_isdr.fields.values import as_number
from stream_isdr_connectors.formats import PayloadReader
from tests.connectors.helpers import read_messages

METRIC = {"fields": {"used": 0.5}, "name": "disk", "tags": {"path": "/", "host": "a"}, "timestamp": 1700000000000}
CHANGE = {"before": None, "after": {"id": 1, "t": 2.5}, "source": {"db": "x"}, "op": "c", "ts_ms": 5}


def test_bad_messages_are_rejected_and_empty_ones_skipped():
    result = read_messages([{"a": 1}, b"{", b"\xff", None, b"", {"a": 2}], keys=[b"k", b"l", b"m", b"n", b"o", b"p"])
    assert (result.column("a"), result.places, result.keys, result.skipped) == ([1, 2], [0, 5], [b"k", b"p"], 2)
    assert [(reject.place, reject.raw) for reject in result.rejects] == [
        ({"offset": 1}, b"{"),
        ({"offset": 2}, b"\xff"),
    ]


def test_shapes_of_plain_messages():
    result = read_messages([b" 21.5\n", b"true", [1, 2], [{"a": 1}, {" a ": 2}], b'{"a":3}\0'], times=[1, 2, 3, 4, 5])
    assert result.records == [
        {"value": 21.5},
        {"value": True},
        {"value.0": 1, "value.1": 2},
        *({"a": n} for n in (1, 2, 3)),
    ]
    assert (result.places, result.times) == ([0, 1, 2, 3, 3, 4], [1, 2, 3, 4, 4, 5])


def test_unusable_values_are_missing_and_leave_the_statistics_alone():
    messages = [b'{"t":1}', b'{"t":NaN}', b'{"t":"not available"}', b'{"t":-127}', b'{"t":-inf,"s":"NaN"}', b'{"t":3}']
    result = read_messages(messages, missing=[-127])
    assert result.records[4] == {"t": None, "s": "NaN"}
    assert [math.isnan(as_number(cell)) for cell in result.column("t")] == [False, True, True, True, True, False]
    encoder = RecordEncoder({"t": {"type": "scalar", "resolution": 1}})
    encoder.update_many(result.records)
    stats = encoder.fields["t"].stats
    assert (stats.count, stats.missing, stats.mean, stats.minimum) == (2, 4, 2, 1)


def test_telegraf_and_its_batch_form():
    other = {**METRIC, "name": "mem", "tags": {"host": "a"}}
    result = read_messages([METRIC, {"metrics": [METRIC, other]}])
    disk = {"name": "disk", "tags.path": "/", "tags.host": "a", "timestamp": 1700000000000, "disk.used": 0.5}
    assert result.records[:2] == [disk, disk]
    assert result.records[2]["mem.used"] == 0.5
    assert result.keys == [b"disk,host=a,path=/", b"disk,host=a,path=/", b"mem,host=a"]
    assert (result.places, result.times) == ([0, 1, 1], [1700000000] * 3)


def test_senml_gives_a_record_for_each_reading():
    result = read_messages([b'[{"bn":"d/","n":"t","v":1,"t":-5},{"n":"h","v":2}]'], times=[1700000000])
    assert result.records == [
        {"name": "d/t", "value": 1, "time": 1699999995},
        {"name": "d/h", "value": 2, "time": 1700000000},
    ]
    assert (result.keys, result.times) == ([b"d/t", b"d/h"], [1699999995, 1700000000])


def test_senml_bases_last_until_replaced_and_no_longer_than_the_message():
    pack = [
        {"bn": "a/", "bt": 1.7e9, "bu": "Cel", "bv": 10},
        {"n": "t", "v": 1},
        {"bn": "b/", "n": "door", "vs": "open"},
    ]
    result = read_messages([pack, [{"n": "t", "v": 1}]], keys=[b"one", b"two"])
    assert result.records == [
        {"name": "a/t", "value": 11, "unit": "Cel", "time": 1.7e9},
        {"name": "b/door", "text": "open", "unit": "Cel", "time": 1.7e9},
        {"name": "t", "value": 1},
    ]
    assert result.keys == [b"a/t", b"b/door", b"two/t"]


def test_senml_settings_apply_by_pattern():
    config = {"fields": {"*/temp": {"type": "scalar"}}}
    pack = [{"n": "a/temp", "v": 1}, {"n": "b/temp", "v": 2}, {"n": "a/hum", "v": 3}]
    assert read_messages([pack], config).column("any/temp") == [1, 2, None]
    reader = PayloadReader(Config(), SavedReading({"any/temp": {"type": "scalar"}}))  # as an encoder file has it
    assert reader.read([json.dumps(pack).encode()], {}).table["any/temp"] == [1, 2, None]


def test_debezium_gives_the_row_after_and_nothing_for_a_delete():
    delete = {**CHANGE, "op": "d", "before": CHANGE["after"], "after": None}
    messages = [CHANGE, {"schema": {}, "payload": {**CHANGE, "op": "u"}}, delete, None, {"id": 1, "__deleted": "true"}]
    result = read_messages(messages)
    assert (result.records, result.skipped, result.rejects) == ([{"id": 1, "t": 2.5}] * 2, 3, [])


def test_debezium_decimals_are_numbers():
    price = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
    schema = {"fields": [{"field": "after", "fields": [price]}]}
    message = {"schema": schema, "payload": {**CHANGE, "after": {"price": "z8c="}}}
    assert read_messages([message]).records == [{"price": -123.45}]


@pytest.mark.parametrize(
    "record", [{"op": "d", "before": 1, "after": 2}, {"name": "x", "fields": 3}, {"payload": 1, "metrics": 2}]
)
def test_records_that_only_share_names_with_an_envelope_are_plain(record):
    assert read_messages([record]).records == [record]


def test_a_named_format_rejects_other_shapes():
    assert read_messages([METRIC, {"a": 1}], format="telegraf").reasons == [
        "not a telegraf message, which --format asks for"
    ]
    with pytest.raises(ConfigError, match="is for files"):
        read_messages([], format="csv")


def test_records_listed_inside_a_message():
    message = {"device": "a", "readings": [{"t": 1}, {"t": 2}]}
    result = read_messages([message, {"device": "b"}], records="readings")
    assert result.records == [{"device": "a", "t": 1}, {"device": "a", "t": 2}]
    assert "no list at 'readings'" in result.reasons[0]


def test_bare_words_are_values_where_they_are_asked_for():
    payloads = [b"ON", b"Not connected\n", b"21.5", b'{"a":', b"\xff", b"cpu load=", b"x" * 200]
    batch = PayloadReader(Config(), bare_words=True).read(payloads, {"offset": list(range(len(payloads)))})
    assert (batch.table["value"], len(batch.rejects)) == (["ON", "Not connected", 21.5], 4)
    assert len(read_messages([b"ON"]).rejects) == 1


def test_long_integers_are_exact_unless_the_first_release_saved_the_encoder():
    ids = [89_440_000_000_000_000_001 + step for step in range(2)]
    messages = [{"id": ids[0]}, b'{"id":%d,"t":NaN}' % ids[1]]
    assert read_messages(messages).column("id") == ids
    assert read_messages(messages, version=1).column("id") == [8.944e19] * 2


def test_debezium_decimals_that_carry_their_scale():
    row = {"price": {"scale": 2, "value": "EjQ="}, "gauge": {"scale": 2, "value": 7}}
    messages = [{**CHANGE, "after": row}, {"schema": None, "payload": row}]
    assert read_messages(messages).records == [{"price": 46.6, "gauge.scale": 2, "gauge.value": 7}] * 2
    assert read_messages(messages, version=1).column("price.value") == ["EjQ="] * 2


def test_a_key_does_not_change_with_the_schema_around_it():
    keys = [b'{"schema":{"version":%d},"payload":{"id":7}}' % version for version in (1, 2)]
    assert read_messages([CHANGE] * 3, keys=[*keys, b"plain"]).keys == [b'{"id":7}', b'{"id":7}', b"plain"]


def test_lwm2m_paths_belong_to_their_device():
    pack = [{"bn": "/3303/0/", "n": "5700", "v": 20}, {"n": "9", "vlo": "3:0"}]
    result = read_messages([pack, pack], keys=[b"a", b"b"])
    assert result.keys == [b"a/3303/0/5700", b"a/3303/0/9", b"b/3303/0/5700", b"b/3303/0/9"]
    assert result.records[1] == {"name": "/3303/0/9", "text": "3:0"}


@pytest.mark.parametrize("pack", [[{"bn": "t", "bv": 5}], [{"n": "t", "bv": 5}], [{"bn": "", "bv": 5}, {"n": "t"}]])
def test_a_senml_base_value_alone_is_the_value(pack):
    assert read_messages([pack]).records == [{"name": "t", "value": 5}]
