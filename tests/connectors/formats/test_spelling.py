import json

import pytest

from stream_isdr.errors import DataError
from stream_isdr.fields.values import as_number
from tests.connectors.helpers import read_messages


@pytest.fixture(params=["csv", "jsonl"])
def column(request, read):
    """The cells, as they are read from one column of a file."""

    def run(cells, config=None, **settings):
        lines = [json.dumps({"k": "a", "x": cell}) for cell in cells]
        if request.param == "csv":
            lines = ["k;x", *(f"a;{cell}" for cell in cells)]
        return read("\n".join(lines), f"data.{request.param}", config, **settings).column("x")

    return run


@pytest.mark.parametrize(
    "cells",
    [
        ["-1234,5", "2,25", "1000"],
        ["-1.234,5", "2,25", "1.000"],
        ["-1,234.5", "2.25", "1,000"],
        ["-1\u00a0234,5", "2,25", "1\u202f000"],
        ["-1'234.5", "2.25", "1'000"],
        ["(1234.5)", "2.25", "1000"],
        ["1234.5-", "2.25", "1000"],
        ["-$1,234.50", "$2.25", "$1,000"],
        ["-1234,5 kg", "2,25 kg", "1000 kg"],
        ["-1234.5°C", "2.25 °C", "1000"],
        ["-1,2345E+03", "2,25", "1e3"],
        ["\uff0d\uff11234\uff0e5", "2.25", "1000"],
    ],
)
def test_local_numbers(column, cells):
    assert list(map(as_number, column(cells))) == [-1234.5, 2.25, 1000]


def test_a_number_that_could_be_either_asks(column):
    with pytest.raises(DataError, match=r"line \d: '1,234' in 'x' could be 1.234 or 1234; .*--decimal"):
        column(["1,234", "5"])
    assert column(["1,234", "5"], decimal=",") == ["1.234", "5"]
    assert column(["1,234", "5"], decimal=".") == ["1234", "5"]


def test_other_columns_settle_the_decimal_mark(read):
    assert read("a;b\n1,5;1.234\n2,5;7\n").column("b") == ["1234", "7"]
    assert read("a;b\n1.5;1,234\n2.5;7\n").column("b") == ["1234", "7"]
    assert read("a;b\n1,5;1.25\n2,5;1.234\n").column("b") == ["1.25", "1.234"]


def test_decimals_may_come_late(column, small_batches):
    assert column(["1"] * 30 + ["1,234"] + ["2"] * 30 + ["0,5"])[30] == "1.234"


def test_late_proof_of_a_misreading_stops(column, small_batches):
    with pytest.raises(DataError, match=r"'1,5' in 'x' is not written like.*--decimal"):
        column(["1.234"] * 30 + ["1,5"])


def test_one_odd_cell_changes_no_other(column):
    assert column(["0.125", "2.5", "1.234", "12,5", "broken"]) == ["0.125", "2.5", "1.234", "12.5", "broken"]


@pytest.mark.parametrize(
    "cells",
    [["192.168.100.200", "192.168.100.201"], ["1.2.10", "1.3.11"], ["4G", "5G"], ["5 kg", "7 g"], ["a, b", "1,5", "c"]],
)
def test_text_stays_text(column, cells):
    assert column(cells) == cells


@pytest.mark.parametrize("config", [{"key": "X"}, {"fields": {"x": {"type": "category"}}}])
def test_keys_and_declared_categories_are_left_alone(column, config):
    assert column(["1,5", "1,234"], config) == ["1,5", "1,234"]


@pytest.mark.parametrize(
    "cells",
    [
        ["02/01/2024 15:04", "31/01/2024 00:30"],
        ["1/2/2024 3:04 PM", "1/31/2024 12:30 AM"],
        ["1/2/24 15:04", "1/31/24 0:30"],
        ["2.1.2024 15:04", "31.01.2024 00:30"],
        ["2024/01/02 15:04", "2024/1/31 0:30"],
        ["2 Jan 2024 15:04", "31-JAN-24 00:30"],
        ["Tue, January 2, 2024, 3:04\u202fpm", "Jan 31 2024 00:30"],
    ],
)
def test_local_dates(column, cells):
    assert column(cells) == ["2024-01-02T15:04", "2024-01-31T00:30"]


def test_dates_that_could_be_either_ask(column):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(DataError, match=r"'01/02/2024' in 'x' could be 2024-01-02 or 2024-02-01; .*--date-order"):
        column(cells)
    assert column(cells, date_order="month-first") == ["2024-01-01", "2024-01-02"]


def test_a_short_year_could_be_first(column):
    with pytest.raises(DataError, match="2015-01-24 or 2024-01-15"):
        column(["24/01/15"] * 2)
    assert column(["24/01/15"] * 2, date_order="year-first")[0] == "2024-01-15"


def test_the_date_order_is_found_far_ahead(column, small_batches):
    assert column(["02/01/2024"] * 2000 + ["13/01/2024"])[0] == "2024-01-02"


def test_dates_in_both_orders_stop(column):
    with pytest.raises(DataError, match="'01/31/2024' in 'x' is not written like"):
        column(["31/01/2024", "02/01/2024", "01/31/2024"])


def test_declared_sentinels_are_missing_in_any_spelling(column):
    cells = ["1,5", "-127", "-127,0", "ERR", "true", "-12"]
    assert column(cells, missing=["-127", "ERR", 1]) == ["1.5", None, None, None, "true", "-12"]


def test_a_key_is_never_a_sentinel(column):
    assert column(["-127", "3"], {"key": "x"}, missing=[-127]) == ["-127", "3"]


def test_messages_follow_only_what_is_declared():
    message = {"n": "1.234", "d": "01/02/2024", "t": -127}
    assert read_messages([message]).records == [message]
    declared = read_messages([message], decimal=",", date_order="day-first", missing=["-127"])
    assert declared.records == [{"n": "1234", "d": "2024-02-01", "t": None}]
