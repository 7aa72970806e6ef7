import gzip

import pytest

from stream_isdr.errors import ConfigError, ConnectorError, DataError
from tests.connectors.helpers import opened

HEADER = "time,room name,temp,count\n"
ROWS = """2024-03-13 08:00:00,north hall,-1.5,1200
2024-03-14 09:30:00,lab,20.25,7
2024-03-15 21:00:00,north hall,1234.5,0
2024-03-16 00:15:00,lab,3.0,15
"""
CLEAN = HEADER + ROWS


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


TWINS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("7\n", "7\n\n  \n,,,\n") + "\n\n",
    "title": "Readings, March\n\n" + CLEAN,
    "padded title": "Readings,,,\n,,,\n" + CLEAN,
    "title with commas over semicolons": "Readings, March\nSite 4, north\n" + CLEAN.replace(",", ";"),
    "export details": "Exported,2024-04-01\nRows,4\n" + CLEAN,
    "comments": "# a, b, c, d\n# more\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "group names": ",place,measured,\n" + CLEAN,
    "units": HEADER + ",,°C,n\n" + ROWS,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "Markdown fence": "```csv\n" + CLEAN + "```\n",
    "spaces": CLEAN.replace(",", " , "),
    "letter case": HEADER.upper() + ROWS,
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "spaces before quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing delimiter": each_line(lambda line: line + ","),
    "trailing delimiter in the data": HEADER + ROWS.replace("\n", ",\n"),
    "header again": CLEAN.replace("7\n", "7\n" + HEADER),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in parts": gzip.compress(HEADER.encode()) + gzip.compress(ROWS.encode()),
}


@pytest.mark.parametrize("twin", TWINS)
def test_a_file_saved_another_way_means_the_same(read, twin):
    other = read(TWINS[twin])
    assert (other.meaning, other.rejects) == (read(CLEAN).meaning, [])


def test_places_are_the_files_own_line_numbers(read):
    result = read('Title\n\na,b\n1,"two\nlines"\n\n3,x\nshort\n5,y\n')
    assert result.places == [4, 7, 9]
    assert result.column("b") == ["two\nlines", "x", "y"]
    assert [(reject.place, reject.raw) for reject in result.rejects] == [({"line": 8}, b"short")]
    assert result.skipped == 1


def test_a_file_without_a_header_loses_no_row(read):
    assert read(ROWS).column("column_3") == ["-1.5", "20.25", "1234.5", "3.0"]
    assert read("1,5;2,5\n3,5;1,5\n").column("column_2") == ["2.5", "1.5"]
    assert read("a,b\nc,d\n", header=False).column("column_1") == ["a", "c"]


def test_a_stray_word_in_a_file_without_a_header_is_no_header(read):
    assert read("ann,4\nbob,9\ncy,unknown\ndi,3\ned,5\nfay,1\n").places == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("first", ["city,2019,2020,2021", "x,error,7,2"])
def test_a_first_row_that_could_be_either_asks(read, first):
    content = first + "\nOslo,5,1,8\nRome,2,9,4\nBern,1,1,3\n"
    with pytest.raises(DataError, match=r"line 1 could be the header or data.*--no-header"):
        read(content)
    assert (len(read(content, header=True).records), len(read(content, header=False).records)) == (3, 4)


def test_a_first_row_of_words_is_not_taken_for_units(read):
    assert read("who,age\nann,unknown\nbob,4\ncy,9\n").column("who") == ["ann", "bob", "cy"]


def test_a_damaged_first_line_is_rejected_and_not_dropped(read):
    assert [reject.place for reject in read('"a,b\n1.5,7\n2.5,4\n').rejects] == [{"line": 1}]


def test_one_column(read):
    assert read("value\n1,5\n2,25\n").column("value") == ["1.5", "2.25"]
    assert read("value\nbroken\n1\n2\n").column("value") == ["broken", "1", "2"]
    assert read("when\n2024-01-01 10:00\n2024-01-02 11:00\n").column("when")[0] == "2024-01-01 10:00"


def test_numbers_lined_up_with_spaces(read):
    assert read("a    b\n1.5  20\n-3   4\n").records == [{"a": "1.5", "b": "20"}, {"a": "-3", "b": "4"}]


def test_a_pandas_index_gets_a_name(read):
    assert read(",a\n0,x\n1,y\n").records[1] == {"column_1": "1", "a": "y"}


def test_a_stray_quote_costs_one_line(read):
    result = read('a,b\n"1,x\n2,y\n3,"z"\n4,"w\n')
    assert result.column("a") == ["2", "3"]
    assert [reject.raw for reject in result.rejects] == [b'"1,x', b'4,"w']


def test_quoted_line_breaks_survive_the_edges_of_batches(read, small_batches):
    notes = ["\n".join("x" * (number % 11)) + "." for number in range(900)]
    result = read("n,note\n" + "".join(f'{number},"{note}"\n' for number, note in enumerate(notes)))
    assert (result.column("note"), result.rejects) == (notes, [])


def test_a_row_of_totals_is_no_record(read):
    result = read(CLEAN + "Total,,1256.25,1222\n")
    assert (len(result.records), result.reasons) == (4, ["the last row holds totals, not a record"])


def test_a_row_of_totals_is_no_record_in_a_batch_of_its_own(read, small_batches):
    result = read("n,sold\n" + "".join(f"{number},2\n" for number in range(14)) + "Total,28\n")
    assert (len(result.records), len(result.rejects)) == (14, 1)


def test_totals_under_a_label_are_known_by_their_sums(read):
    assert read("shop,sold\na,1\nb,5\nc,2\nTotal,8\n").column("shop") == ["a", "b", "c"]


@pytest.mark.parametrize("last", ["average,2", "total,7"])
def test_a_valid_last_row_is_not_dropped_for_its_label(read, last):
    result = read(f"rating,price\ngood,3\npoor,1\ngood,2\n{last}\n")
    assert (len(result.records), result.rejects) == (4, [])


def test_a_name_that_comes_again_gets_a_number(read):
    assert read("temp,temp_2,Temp \n1,2,3\n").records == [{"temp": "1", "temp_2": "2", "Temp_3": "3"}]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_one_option(read, encoding):
    content = "größe,ort\n1,Köln\n".encode(encoding)
    assert read(content, encoding=encoding).records == [{"größe": "1", "ort": "Köln"}]
    with pytest.raises(DataError, match="--encoding"):
        read(content)


def test_a_line_that_is_not_utf8_is_rejected_with_its_bytes(read):
    result = read(b"a,b\n1,x\n2,\xff\n3,y\n")
    assert (result.places, result.rejects[0].raw) == ([2, 4], b"2,\xff")
    assert "--encoding" in result.reasons[0]


@pytest.mark.parametrize("content", ["", "\n\n", "a,b\n", "\ufeff", ",,\n"])
def test_files_with_no_rows(read, content):
    assert read(content).records == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04rest", "as a workbook"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (b"PAR1\x15", "Parquet"),
    ],
    ids=["workbook", "gzip", "parquet"],
)
def test_other_and_damaged_files_are_named(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_wrong_paths_and_options(tmp_path):
    with pytest.raises(ConnectorError, match=r"cannot read .*absent\.csv: No such file"):
        opened(tmp_path / "absent.csv")
    with pytest.raises(ConnectorError, match="Is a directory"):
        opened(tmp_path).poll()
    with pytest.raises(ConfigError, match="--encoding"):
        opened(tmp_path, encoding="rot13")
    with pytest.raises(ConfigError, match="--delimiter"):
        opened(tmp_path, delimiter="::")
