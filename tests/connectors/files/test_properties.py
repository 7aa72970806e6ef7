import csv
import io
import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stream_isdr.errors import DataError
from stream_isdr.table import Table
from stream_isdr_connectors.formats import render_messages
from tests.connectors.helpers import read_messages

reuses_a_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])

LABELS = "a a.a b bn bt bv n v vs t s fields tags name timestamp metrics op after before source schema payload"
names = st.sampled_from([*LABELS.split(), " a", ""])
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.sampled_from(["c", "d", "1,5", "1/2/2024"]),
    st.text(max_size=4),
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4), max_leaves=8
)


def shaped(*labels, **fixed):
    return st.fixed_dictionaries(
        {label: st.just(value) | values for label, value in fixed.items()}, optional=dict.fromkeys(labels, values)
    )


metrics = shaped("tags", "timestamp", name="m", fields={"x": 1})
envelopes = st.one_of(
    metrics,
    st.fixed_dictionaries({"metrics": st.lists(metrics, max_size=2)}),
    st.lists(shaped("bn", "bt", "bv", "t", "u", "vs", n="t", v=1), max_size=3),
    shaped("before", op="c", after={"x": 1}, source={}),
    shaped(schema={"fields": []}, payload={"x": "y"}),
    shaped(a={"b": [1, 2]}),
)
texts = (values | envelopes).map(lambda value: json.dumps(value).encode())
messages = st.lists(st.one_of(texts, texts, st.binary(max_size=12), st.none()), max_size=6)

OPTIONS = [
    {},
    {"format": "telegraf"},
    {"format": "senml"},
    {"format": "debezium"},
    {"records": "a.b"},
    {"encoding": "utf-16"},
    {"decimal": ",", "date_order": "day-first", "missing": [0, "c"]},
]


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(map(str, options.values())))
@given(messages)
def test_every_message_is_accounted_for_whatever_its_neighbours(options, messages):
    whole = read_messages(messages, **options)
    rejected = [reject.place["offset"] for reject in whole.rejects]
    assert len(set(whole.places)) + len(rejected) + whole.skipped == len(messages)
    assert not set(rejected) & set(whole.places)
    singles = [read_messages([message], **options) for message in messages]
    for part in ("records", "keys", "times", "reasons"):
        assert repr(_sorted(getattr(whole, part))) == repr(_sorted([x for one in singles for x in getattr(one, part)]))
    rows = Table.from_records(whole.records)
    assert len([json.loads(message) for message in render_messages(rows)]) == len(rows)


def _sorted(items):
    return [sorted(item.items()) if isinstance(item, dict) else item for item in items]


@reuses_a_folder
@given(st.lists(texts | st.binary(max_size=12), max_size=8))
def test_every_json_line_is_accounted_for(read, lines):
    content = b'{"a":1}\n' + b"".join(line + b"\n" for line in lines)
    with suppress(DataError):
        result = read(content, format="jsonl")
        assert len(set(result.places)) + len(result.rejects) + result.skipped == len(content.splitlines())


pieces = st.sampled_from([b",", b",", b";", b'"', b"\n", b"\n", b"\r", b" ", b"1", b"2.5", b"x", b"\xff", b"\0"])


@settings(reuses_a_folder, max_examples=150)
@given(st.lists(pieces, max_size=30).map(b"".join))
def test_every_csv_line_is_accounted_for_on_either_route(read, body):
    start = b"a,b\n" + b"1,x\n" * 120
    result = read(start + body, decimal=".")
    spanned = sum(len((cell + ".").encode().splitlines()) - 1 for record in result.records for cell in record.values())
    assert len(result.records) + spanned + len(result.rejects) + result.skipped == 120 + len(body.splitlines())
    assert read(start + b"\n" + body, decimal=".").records == result.records  # a blank line takes the slow route


more_pieces = pieces | st.sampled_from([b"[", b"]", b"{", b"}", b":", b"\\", b"\t", b"#", b'"a"', b"1/2/24", b"sep="])


@settings(reuses_a_folder, max_examples=400)
@given(st.lists(more_pieces, max_size=25).map(b"".join) | st.binary(max_size=40), st.sampled_from(["data", "a.json"]))
def test_any_file_is_read_or_refused(read, content, name):
    with suppress(DataError):
        result = read(content, name)
        assert result.places == sorted(result.places)


@reuses_a_folder
@given(st.lists(st.tuples(st.text('ab," \n;é', max_size=6).map(str.strip), st.integers()), min_size=1, max_size=9))
def test_whatever_a_csv_writer_wrote_comes_back(read, rows):
    text = io.StringIO()
    csv.writer(text).writerows([("note", "n"), *rows])
    assert read(text.getvalue()).records == [{"note": note, "n": str(number)} for note, number in rows]


def test_rendered_rows_are_plain_json():
    rows = {
        "bits": np.array([[1, 20], [3, 400]], np.int16)[::-1],
        "x": np.array([np.nan, 0.5]),
        'a"': [np.int8(1), "\n"],
    }
    assert list(map(json.loads, render_messages(Table(rows)))) == [
        {"bits": [3, 400], "x": None, 'a"': 1},
        {"bits": [1, 20], "x": 0.5, 'a"': "\n"},
    ]
