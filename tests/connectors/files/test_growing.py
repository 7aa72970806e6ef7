"""Files that are written, and rotated, between the runs of one state."""

import gzip
import json
import os
from pathlib import Path

import pytest

from stream_isdr.config import Config
from stream_isdr.errors import StateError
from stream_isdr.pipeline.loop import Pipeline
from tests.connectors.helpers import Read, drain, opened, saved

CONTENTS = {
    "csv": 'pump,heat\n"a, b",21.5\nb,23.5\n',
    "quoted lines": 'note,heat\r\n"a\r\nb, c\n",21.5\r\nb,22\r\nc,23\r\n"d\n\ne",23.5\r\n',
    "jsonl": '{"heat":21.5}\n{"heat":23.5}\n',
    "array": '[{"heat":21.5},\n{"heat":23.5}]',
    "points": "m,a=b heat=21.5 1700000000\nm,a=b heat=23.5 1700000001\n",
    "arff": "@relation r\n@attribute heat real\n@data\n21.5\n23.5\n",
}


@pytest.mark.parametrize("kind", CONTENTS)
def test_a_file_read_after_every_byte_gives_each_record_once_and_whole(tmp_path, kind):
    path, content = tmp_path / "data", CONTENTS[kind]
    result, position = Read(), None
    for size in range(len(content) + 1):
        path.write_text(content[:size])
        source = opened(path, {"state": "state"}, position)
        drain(source, result)
        position = saved(source.position())
    assert (result.records, result.rejects) == (drain(opened(path)).records, [])


def test_a_loggers_file_that_has_no_rows_yet(tmp_path):
    path, head = tmp_path / "data", '"TOA5","Mast","4242"\n"when","n","temp"\n"TS","RN","C"\n"","","Avg"\n'
    path.write_text(head)
    source = opened(path, {"state": "state"})
    assert drain(source).records == []
    path.write_text(head + '"2024-03-13 00:00",0,1.5\n' * 5)
    assert drain(opened(path, {"state": "state"}, saved(source.position()))).column("temp") == ["1.5"] * 5


def test_a_last_line_that_waits_is_announced_and_the_advice_works(read, caplog):
    content, config = "pump,heat\na,21.5\nb,23", {"state": "state"}
    assert read(content, config=config).column("heat") == ["21.5"]
    assert "line 3" in caplog.text and "input.complete=true" in caplog.text
    assert read(content, config=config, complete=True).column("heat") == ["21.5", "23"]
    assert read('{"a":1}\n{"a":2}', config=config).column("a") == [1, 2]


def test_a_stray_quote_does_not_hold_up_the_rows_of_a_growing_file(read):
    result = read('pump,heat\na,1\n"b,2\nc,3\nd,4\ne,5\n', config={"state": "state"})
    assert (result.column("heat"), [reject.raw for reject in result.rejects]) == (["1", "3", "4", "5"], [b'"b,2'])


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add("log.csv", 1, 2)
    run("log.csv")
    add("log.csv", 3)


def add(name, *numbers):
    with Path(name).open("a") as file:
        file.write("n,x\n" * (not file.tell()) + "".join(f"{number},5\n" for number in numbers))
    os.utime(name, (max(numbers), max(numbers)))


def run(name):
    """All the numbers that have come out so far."""
    fields = {"x": {"type": "scalar", "minimum": 0, "maximum": 9}}
    Pipeline(Config(source=name, sink="out.jsonl", state="state", keep=["n"], fields=fields)).run()
    return [int(json.loads(line)["n"]) for line in Path("out.jsonl").read_text().splitlines()]


def compress(source, target):
    Path(target + ".gz").write_bytes(gzip.compress(Path(source).read_bytes()))
    Path(source).unlink()


def copy_and_truncate(source, target):
    Path(target).write_bytes(Path(source).read_bytes())
    Path(source).write_bytes(b"")


@pytest.mark.parametrize("rotate", [os.rename, compress, copy_and_truncate])
@pytest.mark.parametrize("order", [["new", "old"], ["old", "new"]])
def test_rotation_loses_and_doubles_nothing(log, rotate, order):
    rotate("log.csv", "log.csv.1")
    add("log.csv", 4, 5)
    for which in order * 2:
        numbers = run("log.csv" if which == "new" else next(Path().glob("log.csv.1*")).name)
    assert numbers == [1, 2, 3, 4, 5]


def test_several_rotations_between_two_runs(log):
    Path("log.csv").rename("log.csv.2")
    add("log.csv.3", 0)
    add("log.csv.1", 4)
    add("log.csv", 5)
    assert run("log.csv") == run("log.csv.1") == run("log.csv.2") == [1, 2, 3, 4, 5]


def test_a_writer_that_goes_on_in_the_renamed_file(log):
    Path("log.csv").rename("old.csv")
    Path("log.csv").touch()
    run("log.csv")
    add("old.csv", 4)
    add("log.csv", 5)
    assert run("log.csv") == [1, 2, 3, 4, 5]


def test_a_file_that_was_moved_away_must_be_finished_first(log):
    Path("archive").mkdir()
    Path("log.csv").rename("archive/log.csv")
    add("log.csv", 4)
    with pytest.raises(StateError, match="run on it there first"):
        run("log.csv")
    run("archive/log.csv")
    assert run("log.csv") == [1, 2, 3, 4]


def test_a_copy_beside_its_original_is_new_input(log):
    Path("again.csv").write_bytes(Path("log.csv").read_bytes())
    assert run("again.csv") == [1, 2, 1, 2, 3]
