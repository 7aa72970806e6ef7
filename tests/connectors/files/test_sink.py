import csv
import gzip
import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.errors import ConfigError, ConnectorError, DataError, StateError
from stream_isdr.pipeline.loop import Pipeline
from stream_isdr.table import Table
from stream_isdr_connectors.files import FileSink
from stream_isdr_connectors.formats import read_bits
from tests.connectors.helpers import saved

LIVE = "kafka://broker:9092/topic"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(name, position=None, width=64, for_rejects=False, **config):
    sink = FileSink(name, Config.from_dict(config), for_rejects=for_rejects)
    sink.open(position)
    sink.width, sink.fingerprint = width, "abc"
    return sink


def write(sink, *lines, **columns):
    place = {"line": np.array(lines)}
    bits = np.array([[line, line + 9] for line in lines], np.int32)
    rows = Table(place | (columns or {"bits": bits}))
    sink.write(rows, Batch(rows, place))
    return sink


def files():
    return sorted(path.name for path in Path().iterdir())


def test_text_formats():
    for name in ("out.jsonl", "out.CSV", "out.tsv.gz"):
        write(opened(name), 1, 2, bits=np.array([[1, 5], [2, 6]]), x=np.array([0.5, np.nan]), k=["a,b", None]).close(
            True
        )
    assert json.loads(Path("out.jsonl").read_text().splitlines()[1]) == {
        "line": 2,
        "bits": [2, 6],
        "x": None,
        "k": None,
    }
    assert Path("out.CSV").read_text() == 'line,bits,x,k\n1,1 5,0.5,"a,b"\n2,2 6,,\n'
    assert gzip.decompress(Path("out.tsv.gz").read_bytes()).startswith(b"line\tbits\tx\tk\n1\t1 5\t")


def test_text_in_csv_never_becomes_a_formula():
    cells = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1", "a;=1", "-2.5", -3, "a=b"]
    write(opened("out.csv"), *range(10), **{"=name": cells}).close(True)
    with Path("out.csv").open(newline="") as file:
        assert [row[1] for row in csv.reader(file)] == [
            *("'=name", "'=1+1", "'+cmd", "'-2+3", "'@SUM(A1)", "' =1", "'\t'=1", "a;'=1"),
            *("-2.5", "-3", "a=b"),
        ]


def test_parquet_types_suit_all_rows_and_not_only_the_first():
    sink = opened("out.parquet")
    write(sink, 1, guess=[None], n=[1], mixed=[1], text=pa.array(["a"]), bits=np.array([[1, 2]], np.int16))
    write(sink, 2, guess=["up"], n=[2.5], mixed=["x"], text=pa.array(["b"]), bits=np.array([[3, 4]], np.int32))
    sink.close(True)
    assert pq.read_table("out.parquet").to_pylist() == [
        {"line": 1, "guess": None, "n": 1.0, "mixed": "1", "text": "a", "bits": [1, 2]},
        {"line": 2, "guess": "up", "n": 2.5, "mixed": "x", "text": "b", "bits": [3, 4]},
    ]


@pytest.mark.parametrize(("width", "row_bytes"), [(20, 3), (2000, 4), (100_000, 8)])
def test_bits_come_back_from_their_smallest_layout(width, row_bytes):
    write(opened("one.bits", width=width), 1).close(True)
    write(write(opened("out.bits", width=width), 1), 2, 7).close(True)
    assert Path("out.bits").stat().st_size - Path("one.bits").stat().st_size == 2 * (8 + row_bytes)
    bits = read_bits("out.bits")
    assert (bits.width, bits.fingerprint, bits.place["line"].tolist()) == (width, "abc", [1, 2, 7])
    assert bits.indices.tolist() == [[1, 10], [2, 11], [7, 16]]
    assert np.flatnonzero(bits[2:].dense()).tolist() == [7, 16]


def test_the_bits_layout_is_pinned():
    header = b'{"width":20,"set_bits":2,"fingerprint":"abc","layout":"packed","place":["line"]}'
    content = b"ISDRBITS\1\0\0\0\x50\0\0\0" + header + b"\1\0\0\0\0\0\0\0\x40\x20\0"
    write(opened("out.bits", width=20), 1).close(True)
    assert Path("out.bits").read_bytes() == content
    Path("out.bits").write_bytes(content[:-1])
    with pytest.raises(DataError, match="cut short"):
        read_bits("out.bits")


def test_no_records_give_an_empty_result_and_no_rejects_no_file():
    Path("out.rejects.jsonl").write_text("of an earlier run")
    for name in ("out.jsonl", "out.bits", "out.parquet"):
        opened(name).close(True)
    opened("out.rejects.jsonl", for_rejects=True).close(True)
    assert files() == ["out.bits", "out.jsonl", "out.parquet"]
    assert len(read_bits("out.bits")) == len(pq.read_table("out.parquet")) == 0


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_a_failed_run_leaves_the_earlier_result(name):
    Path(name).write_text("earlier")
    write(opened(name), 1).close(False)
    assert (files(), Path(name).read_text()) == ([name], "earlier")


def test_a_run_that_was_stopped_early_keeps_the_earlier_result_too():
    Path("out.csv").write_text("earlier")
    sink = write(opened("out.csv"), 1)
    sink.interrupted = True
    sink.close(True)
    assert [Path(name).read_text() for name in files()] == ["line,bits\n1,1 10\n", "earlier"]


def test_a_new_result_keeps_the_link_and_the_permissions():
    Path("real.jsonl").touch(0o600)
    Path("out.jsonl").symlink_to("real.jsonl")
    write(opened("out.jsonl"), 1).close(True)
    assert Path("out.jsonl").is_symlink()
    assert (Path("real.jsonl").stat().st_mode & 0o777, json.loads(Path("real.jsonl").read_text())["line"]) == (0o600, 1)


def test_output_from_a_live_source_shows_at_once_and_outlives_a_failure():
    sink = write(opened("out.csv", source=LIVE), 1)
    assert Path("out.csv").read_text() == "line,bits\n1,1 10\n"
    sink.close(False)
    write(opened("out.csv", source=LIVE), 2).close(False)
    assert [Path(name).read_text() for name in files()] == ["line,bits\n1,1 10\n", "line,bits\n2,2 11\n"]


def test_a_consumer_group_appends_after_the_last_whole_line():
    Path("out.csv").write_text("line,bits\n1,1 10\n2,2")
    write(opened("out.csv", source=LIVE, group="g"), 2).close(False)
    assert Path("out.csv").read_text() == "line,bits\n1,1 10\n2,2 11\n"


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize("role", ["source", "encoder"])
def test_output_never_overwrites_the_input(link, role):
    Path("in.csv").write_text("a\n1\n")
    link("in.csv", "other.csv")
    with pytest.raises(ConfigError, match="would overwrite"):
        Pipeline(Config(sink="other.csv", **{"source": "-", role: "in.csv"})).run()


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.csv.gz", "out.bits"])
def test_a_resumed_output_drops_what_came_after_the_checkpoint(name):
    write(write(opened(f"whole-{name}"), 1), 3).close(True)
    sink = write(opened(name, state="s"), 1)
    position = saved(sink.checkpoint())
    write(sink, 2).close(False)
    write(opened(name, position, state="s"), 3).close(True)
    assert Path(name).read_bytes() == Path(f"whole-{name}").read_bytes()


def test_a_replaced_output_is_noticed_and_left_alone():
    sink = write(opened("out.jsonl", state="s"), 1)
    position = saved(sink.checkpoint())
    sink.close(True)
    Path("out.jsonl").write_text("someone else's, and longer than ours was\n")
    with pytest.raises(StateError, match="changed or replaced"):
        opened("out.jsonl", position, state="s")
    assert Path("out.jsonl").read_text().endswith("was\n")


def test_new_state_keeps_an_earlier_result():
    Path("out.jsonl").write_text("earlier")
    write(opened("out.jsonl", state="s"), 1).close(False)
    assert Path("out.jsonl.earlier").read_text() == "earlier"


def test_a_rotated_output_begins_again_with_its_header():
    sink = write(opened("out.csv", state="s"), 1)
    Path("out.csv").rename("old.csv")
    sink.checkpoint()
    write(sink, 2).close(True)
    assert Path("out.csv").read_text() == "line,bits\n2,2 11\n"


@pytest.mark.parametrize(
    ("name", "config", "message"),
    [
        ("out.parquet", {"state": "s"}, "cannot resume"),
        ("out.bits", {"source": LIVE, "group": "g"}, "appends"),
        ("out.bits", {"task": "detect"}, "isdr encode"),
    ],
)
def test_formats_that_do_not_suit_are_refused(name, config, message):
    with pytest.raises(ConfigError, match=message):
        opened(name, **config)


def test_a_missing_folder_is_found_before_any_work():
    with pytest.raises(ConnectorError, match=r"cannot write absent/out\.csv: No such file"):
        opened("absent/out.csv")


def test_where_rejects_go():
    def url(name, **config):
        return FileSink(name, Config.from_dict(config)).rejects_url()

    assert (url("a/out.jsonl"), url("a/out.csv")) == ("a/out.rejects.jsonl", "a/out.csv.rejects.jsonl")
    assert str(os.getpid()) in url("-")
    assert url(os.devnull, state="s") == url("-", state="s") != url("-", state="t")


@pytest.mark.parametrize("state", [None, "state"])
def test_a_sink_that_is_told_to_append_keeps_earlier_lines(tmp_path, state):
    for number in (1, 2):
        sink, rows = FileSink(str(tmp_path / "events.jsonl"), Config(state=state)), Table({"n": [number]})
        sink.appends = True
        sink.open()
        sink.write(rows, Batch(rows, {}))
        sink.close(succeeded=True)
    assert (tmp_path / "events.jsonl").read_text() == '{"n":1}\n{"n":2}\n'


def test_a_group_does_not_take_a_file_with_no_line_end_for_half_a_record():
    Path("out.jsonl").write_text('{"notes": "mine"}')
    write(opened("out.jsonl", source=LIVE, group="g"), 1).close(True)
    assert Path("out.jsonl.earlier").read_text() == '{"notes": "mine"}'


@pytest.mark.parametrize("config", [{}, {"state": "state"}, {"source": LIVE}])
def test_a_rewritten_output_keeps_its_mode(config):
    Path("out.csv").write_text("earlier")
    Path("out.csv").chmod(0o640)
    write(opened("out.csv", **config), 1).close(True)
    assert (Path("out.csv").stat().st_mode & 0o777, Path("out.csv").read_text()[:4]) == (0o640, "line")


def test_a_list_of_nothing_but_nan_is_one_null():
    for name in ("out.jsonl", "out.csv", "out.parquet"):
        write(opened(name), 1, 2, ahead=np.array([[np.nan, np.nan], [1.5, 2]])).close(True)
    assert Path("out.jsonl").read_text() == '{"line":1,"ahead":null}\n{"line":2,"ahead":[1.5,2.0]}\n'
    assert Path("out.csv").read_text() == "line,ahead\n1,\n2,1.5 2.0\n"
    assert pq.read_table("out.parquet")["ahead"].to_pylist() == [None, [1.5, 2]]
