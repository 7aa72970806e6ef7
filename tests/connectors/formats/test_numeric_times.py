import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_isdr.errors import DataError
from tests.connectors.helpers import drain, opened, read_messages, saved

HOURS = ["2024-03-13T00:00:00", "2024-03-13T01:00:00"]


def table(name, cells):
    return f"{name};x\n" + "".join(f"{cell};1\n" for cell in cells)


@pytest.mark.parametrize(
    ("name", "cells", "times"),
    [
        ("MESS_DATUM", [2024031300, 2024031301], HOURS),
        ("time", [2024031224, 2024031301], HOURS),
        ("TIMESTAMP_START", [202403130000, 202403130100], HOURS),
        ("ts", [20240313000000, 20240313010000], HOURS),
        ("YYYYMMDD", [20240312, 20240313], ["2024-03-12T00:00:00", HOURS[0]]),
        ("time", [45364, "45364,04167"], HOURS),
        ("Date", [45363.5, "", 45364], ["2024-03-12T12:00:00", "", HOURS[0]]),
    ],
)
def test_dates_that_are_written_as_numbers(read, name, cells, times):
    assert read(table(name, cells)).column(name) == times


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("time", [1710288000, 1710288001]),
        ("time", [2024031323, 2024031324, 2024031325]),
        ("time", [45000.1, 45000.2, 45000.3]),
        ("time", [900, 45000, 45001]),
        ("lap_time", [45000, 41230, 47011]),
        ("invoice", [2024031300, 2024031301]),
    ],
)
def test_other_numbers_stay(read, name, cells):
    assert read(table(name, cells)).column(name) == list(map(str, cells))


def test_days_that_could_be_seconds_ask(read):
    content, config = table("when", [45000.5, 45001]), {"time": "when"}
    with pytest.raises(DataError, match=r"45000.5 in 'when' could be .*2023-03-15T12.*numeric_times=spreadsheet"):
        read(content, config=config)
    assert read(content, config=config, numeric_times="spreadsheet").column("when")[0] == "2023-03-15T12:00:00"
    assert read(content, config=config, numeric_times="plain").column("when")[0] == "45000.5"


def test_digits_that_turn_out_to_be_epoch_seconds_stop(read, small_batches):
    with pytest.raises(DataError, match=r"2024031325 in 'time' is no date.*numeric_times=plain"):
        read(table("time", range(2024031310, 2024031330)))


@pytest.mark.parametrize("earlier", [{"version": 1}, {"fields": {"date": {"type": "scalar"}}}])
def test_an_encoder_that_took_them_for_numbers_goes_on_so(read, earlier):
    assert read(table("date", [20240313, 20240314]), saved_reading=earlier).column("date") == ["20240313", "20240314"]


def test_a_later_run_reads_the_column_as_the_first_did(tmp_path):
    path, config = tmp_path / "data.csv", {"state": "state"}
    path.write_text(table("time", [45363, 45363.04167]))
    drain(source := opened(path, config))
    path.write_text(table("time", [45363, 45363.04167, 45364]))
    assert drain(opened(path, config, saved(source.position()))).column("time") == HOURS[:1]


def test_typed_files(read, tmp_path):
    pq.write_table(pa.table({"time": [2024031300, 2024031301]}), tmp_path / "data.parquet")
    assert drain(opened(tmp_path / "data.parquet")).column("time") == HOURS
    assert read('{"time": 2024031300}\n{"time": 2024031301}\n').column("time") == HOURS


def test_messages_name_the_setting_and_follow_it(caplog):
    messages = [{"time": 2024031300}, {"time": 2024023000}, {"time": 1710288000}]
    assert read_messages(messages[:1]).records == messages[:1]
    assert "input.numeric_times=digits" in caplog.text
    assert read_messages(messages, numeric_times="digits").column("time") == [HOURS[0], None, 1710288000]
