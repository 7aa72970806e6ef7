"""Weka's ARFF: declared attributes above rows that are CSV but for their quotes, comments and sparse form."""

import re
from collections.abc import Iterator, Sequence

from stream_isdr.errors import DataError
from stream_isdr.fields.values import name_key
from stream_isdr_connectors.files.csv_reader import CsvReader
from stream_isdr_connectors.files.layout import TableLayout
from stream_isdr_connectors.formats.settings import MAX_FIELDS, NAME_ENCODING

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.rstrip()
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"""\s*+({_QUOTED}|(?!['"])[^,\t%]*+) *+(?:([,\t])|\s*+(?:%.*)?$)""")
_SPARSE_ROW = re.compile(r"\{(.*?)\}(?:\s*+,\s*+\{[\d.]++\})?\s*+(?:%.*)?")
_SPARSE_CELL = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({_QUOTED}|(?!['"])[^,]*+)\s*+(?:,|$)""")
_SPACED = re.compile(rf"""({_QUOTED}|['"].*|\s*+%.*)|\s++""")
_WEIGHT = re.compile(r"\{[\d.]+\}")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NOT_CSV = re.compile(rb"""['"%{\t]""")


class ArffReader(CsvReader):
    def _find_layout(self, lines: Sequence[str], final: bool) -> TableLayout | None:
        blanks: dict[str, str] = {}
        keys: set[str] = set()
        for number, line in enumerate(map(str.strip, lines), self._feed.line):
            if line.lower().startswith("@data") and blanks:
                return TableLayout(",", list(blanks), [], number, [], sparse_cells=list(blanks.values()))
            if attribute := _ATTRIBUTE.fullmatch(line):
                name, kind = _unquoted(attribute[1]).strip(), attribute[2]
                if problem := _problem(name, kind, keys):
                    raise DataError(f"line {number}: {problem}")
                keys.add(name_key(name))
                blanks[name] = _left_out(kind)
            elif line and not line.lower().startswith(("%", "@relation")):
                raise DataError(f"line {number}: expected @attribute or @data, as ARFF has them, got {line[:60]!r}")
        if final:
            raise DataError("ARFF needs a line with @data, and none was found")
        return None

    def _is_plain(self, data: bytes, layout: TableLayout) -> bool:
        return not _NOT_CSV.search(data)

    def _split(
        self, lines: Sequence[str], layout: TableLayout, final: bool
    ) -> Iterator[tuple[int, int, list[str] | None]]:
        for index, line in enumerate(map(str.strip, lines)):
            sparse = _SPARSE_ROW.fullmatch(line)
            cells = _sparse(sparse[1], layout.sparse_cells) if sparse else _dense(line)
            if not sparse and "," not in line and len(cells or ()) != len(layout.names):
                cells = _dense(_SPACED.sub(lambda match: match[1] or ",", line))
            yield index, index + 1, cells


def _left_out(kind: str) -> str:
    """What a sparse row means by leaving out an attribute of this type."""
    if kind.startswith("{") and (categories := _dense(kind[1:].rpartition("}")[0])):
        return categories[0]
    return "" if kind.lower().startswith(("string", "date")) else "0"


def _problem(name: str, kind: str, earlier: set[str]) -> str | None:
    if len(earlier) == MAX_FIELDS:
        return f"there are more than the limit of {MAX_FIELDS:,} columns"
    if kind.lower().startswith("relational"):
        return "relational attributes are not read: convert them with Weka's MultiInstanceToPropositional filter"
    if re.search("[\udc80-\udcff]", name + kind):
        return f"it is not UTF-8 text: {NAME_ENCODING}"
    return f"a second attribute is named {name[:80]!r}: rename one" if name_key(name) in earlier else None


def _dense(line: str) -> list[str] | None:
    cells: list[str] = []
    position = 0
    while cell := _CELL.match(line, position):
        if not cell[2]:
            return cells if cells and _WEIGHT.fullmatch(cell[1].strip()) else [*cells, _unquoted(cell[1])]
        cells.append(_unquoted(cell[1]))
        position = cell.end()
    return None


def _sparse(text: str, blanks: list[str]) -> list[str] | None:
    cells, position, text = list(blanks), 0, text.strip()
    while position < len(text):
        cell = _SPARSE_CELL.match(text, position)
        if not cell or int(cell[1]) >= len(cells):
            return None
        cells[int(cell[1])], position = _unquoted(cell[2]), cell.end()
    return cells


def _unquoted(cell: str) -> str:
    if not cell.startswith(("'", '"')):
        return cell.strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1])
