"""Finding a table's header in the first lines of its file.

The rule: the table is the shape of row that holds the most data, and its header is the row above that data which names
its columns best. Names that the user gave count for more than anything else.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice, pairwise, takewhile

import msgspec

from stream_isdr.errors import DataError
from stream_isdr.fields.times import named_like_time
from stream_isdr.fields.values import as_number, name_key
from stream_isdr_connectors.files.csv_lines import fits
from stream_isdr_connectors.files.shape import (
    NO_DELIMITER,
    Row,
    TableShape,
    find_delimiter,
    is_value,
    is_word,
    split_rows,
)
from stream_isdr_connectors.formats.settings import MAX_FIELDS, NAME_ENCODING, InputSettings

FENCE = "```"  # around a table that was copied from Markdown
NAME_HEADER = "name the header's line with --header-line"

_ENOUGH_ROWS = 20
_RUN = 3  # rows of data, one after another, that end the search for a header
_TABLE_ROWS = 10  # so many rows of values above the header are a table, and not notes
_MOST_ROWS_BELOW = 100  # that are looked at below the header, or in a table of text alone
_MOST_UNIT_ROWS = 8
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)
_COMMENT_MARK = re.compile(r"^#++(\s++|(?=[^\W\d_]))")
_UNLIKE_A_NAME = re.compile(r"[(\[].*|.*[,:]|\S{0,3}[/%°]\S{0,3}|deg ?[CF]")  # a unit, or a piece of a sentence
_UNNAMED = re.compile(r"column_\d+")


class TableLayout(msgspec.Struct):
    delimiter: str
    names: list[str]
    header: list[str]  # as it is written, to know it if it comes again; empty if there is none
    lines_above: int  # before the first row of data
    notes: list[str]  # what was decided, for the user
    beside_header: list[list[str]] = msgspec.field(default_factory=list)  # rows such as units, which come again with it
    has_comments: bool = False
    value_columns: list[int] = msgspec.field(default_factory=list)
    fewest_cells: int | None = None  # if rows may leave out their last columns
    sparse_cells: list[str] = msgspec.field(default_factory=list)  # ARFF: what a sparse row leaves out


def find_layout(lines: Sequence[str], first_line: int, settings: InputSettings, named: Collection[str]) -> TableLayout:
    """`lines` keep their ends, and hold undecodable bytes as surrogates. `named` are fields that the run expects."""
    hint = _EXCEL_HINT.fullmatch(lines[0].strip("\r\n")) if lines else None
    # Emptying a line keeps the numbers of the others.
    lines = ["\n" if (hint and not number) or line.startswith(FENCE) else line for number, line in enumerate(lines)]
    delimiter = settings.delimiter or (hint[1] if hint and hint[1].isascii() else find_delimiter(lines))
    head = _Head(lines, first_line, delimiter, {name_key(name) for name in named})
    if not head.shape.width:
        return TableLayout(delimiter, [], [], first_line + len(lines) - 1, [])
    if head.shape.length > MAX_FIELDS:
        raise DataError(f"it has more than the limit of {MAX_FIELDS:,} columns")
    header = head.rows[0] if settings.header_line else head.find_header(settings.header)
    start = (header or head.first_row).first_line
    if (table := _table_among([row for row in head.rows if row.first_line < start])) and not head.is_named(header):
        if table[-1].last_line - first_line > first_line + len(lines) - start:  # the lower one is a mere appendix
            return find_layout(lines[: table[-1].last_line - first_line + 1], first_line, settings, named)
        raise DataError(f"it has a table around line {table[0].first_line} and another at line {start}: {NAME_HEADER}")
    layout = head.below(header) if header else head.without_header(announce=settings.header is None)
    layout.lines_above = max(layout.lines_above, first_line if hint else 0)
    layout.has_comments = any(row.is_comment for row in head.rows if row.last_line <= layout.lines_above)
    if delimiter not in (",", NO_DELIMITER):
        layout.notes.insert(0, f"cells are separated by {delimiter!r}")
    return layout


def _table_among(rows: list[Row]) -> list[Row]:
    for length, alike in groupby(rows, lambda row: len(row.cells) * is_value(row.cells[0])):
        if length > 1 and len(table := list(alike)) >= _TABLE_ROWS:
            return table
    return []


class _Head:
    """The `rows` of a file, down to where its data has surely begun."""

    def __init__(self, lines: Sequence[str], first_line: int, delimiter: str, named: set[str]) -> None:
        self._lines, self._first_line, self._delimiter, self._named = lines, first_line, delimiter, named
        self.shape = TableShape(lines, delimiter)
        self.rows = list(self._down_to_data())

    def _down_to_data(self) -> Iterator[Row]:
        shape, run, labels = self.shape, 0, set()
        for row in split_rows(self._lines, self._delimiter, self._first_line):
            row = self._aligned(row) if self._delimiter == " " else row
            yield row
            run = run + 1 if (shape.is_data(row) if shape.values else shape.spans(row) and not row.is_comment) else 0
            # Rows such as `Serial,1234` look like data, but each begins with a word of its own.
            may_be_note = not shape.values or (is_word(row.cells[0]) and row.cells[0] not in labels)
            labels.add(row.cells[0])
            if run >= (_MOST_ROWS_BELOW if may_be_note else _RUN):
                return

    def _aligned(self, row: Row) -> Row:
        """Where spaces separate the cells, a single one may also stand within a name, or after a comment's mark."""
        if row.cells[0] == "#" and row.filled > 1:
            row = row._replace(cells=[f"# {row.cells[1]}", *row.cells[2:]])
        if row.filled > self.shape.width:
            cells = re.split(r" {2,}", self._lines[row.first_line - self._first_line].strip())
            return row._replace(cells=cells) if len(cells) == self.shape.width else row
        return row

    def _belongs(self, row: Row) -> bool:
        return self.shape.spans(row) and fits(row.cells, self.shape.length) and not row.is_comment

    @cached_property
    def first_row(self) -> Row:
        """The first of those that lead up to the data and have its length, be they names or data."""
        firsts = (row for test in (self.shape.is_data, self._belongs) for row in self.rows if test(row))
        index = self.rows.index(next(firsts, self.rows[0]))
        return [self.rows[index], *takewhile(self._belongs, reversed(self.rows[:index]))][-1]

    def is_named(self, row: Row | None) -> int:
        """How many of the row's cells are names that the run expects."""
        cells = [*row.cells, _COMMENT_MARK.sub("", row.cells[0])] if row and self._named else ()
        return len(self._named.intersection(map(name_key, cells)))

    def find_header(self, declared: bool | None) -> Row | None:
        if declared is False:
            return None
        ranks = dict(self._candidates())
        header = self.rows[max(ranks, key=ranks.__getitem__)] if ranks else None
        if declared:
            return header or self.first_row
        if self._named and all(map(_UNNAMED.fullmatch, self._named)) and not (header and "" in header.cells):
            return None
        if header and not self.is_named(header):
            self._refuse_if_far(header)
        return header or self._numbered_header(self.first_row)

    def _refuse_if_far(self, header: Row) -> None:
        """A line of prose may have a word for each column, but then more prose stands between it and the data."""
        start = self.first_row.first_line
        between = (row for row in self.rows if header.first_line < row.first_line < start and not row.is_comment)
        if sum(is_word(row.cells[0]) and not self._belongs(row) for row in between) >= _RUN:
            raise DataError(
                f"its data begins at line {start}, with no header near it: {NAME_HEADER}, or pass --no-header"
            )

    def _candidates(self) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each row that may be the header, with its rank. A blank line or a note begins a new block of rows."""
        shape, block, data_above, seen = self.shape, 0, 0, set()
        for index, (above, row) in enumerate(pairwise([self.rows[0], *self.rows])):
            if row.first_line > above.last_line + 1:
                block, data_above = block + 1, 0
            # Below a row of data, a row of words is more likely one whose readings failed.
            telling = len(set(row.cells)) >= len(shape.used) > 1 and (0 in shape.values or bool(shape.times))
            is_last = index == len(self.rows) - 1 and index > 0
            only_names = (telling or not data_above) and not is_last and self._could_be_names(row)
            named = self.is_named(row) if 2 * row.filled > len(shape.used) else 0
            if only_names or (named and not (data_above and shape.is_data(row))):
                block, data_above = block + bool(data_above and not shape.times), 0  # a row with a time is real data
                if tuple(row.cells) not in seen:
                    yield index, (named, only_names, not row.is_comment, *self._quality(row, block), -index)
                seen.add(tuple(row.cells))
            elif shape.is_data(row):
                data_above += 1
            elif not shape.spans(row) or any(is_value(row.cell(column)) for column in shape.values):
                block, data_above = block + 1, 0

    def _quality(self, row: Row, block: int) -> tuple[int, ...]:
        """The block nearest to the data has the header, and within it the row with most different names."""
        shape = self.shape
        names = {cell for cell in map(row.cell, shape.used) if cell and not _UNLIKE_A_NAME.fullmatch(cell)}
        count = len(names) + (not row.cells[0] and 0 in shape.used) - sum(map(bool, row.cells[shape.length :]))
        if not shape.values:
            return -block, count
        times = sum(len(name) > 2 and named_like_time(name) for name in map(row.cell, shape.times))  # "TS" is a unit
        return 2 * len(names) >= len(shape.used), block, count, not row.cells[0].startswith("#"), times

    def _could_be_names(self, row: Row) -> bool:
        """Words above the values, and a name for nearly every column. pandas and R leave out that of their index."""
        shape = self.shape
        if row.is_comment and not (shape.values and shape.spans(row) and fits(row.cells, shape.length)):
            return False
        if self._delimiter == " " and row.filled > shape.length:  # prose
            return False
        if len(row.cells) == shape.width - 1 > 0 and not any(map(is_value, row.cells)):
            row = row._replace(cells=["", *row.cells])
        cells = [row.cell(column) for column in shape.values]
        index = not row.cells[0] and 0 in shape.used
        named = sum(bool(row.cell(column)) for column in shape.used) + index
        if 4 * named < 3 * len(shape.used) or row.filled < min(2 - index, shape.width) or any(map(is_value, cells)):
            return False
        return not cells or ((any(map(is_word, cells)) or (index and shape.values == [0])) and not shape.recurs(row))

    def _numbered_header(self, row: Row) -> Row | None:
        """The first row holds numbers where the data does. Years, channels and positions come evenly spaced."""
        cells = [row.cell(column) for column in self.shape.values]
        numbers = [as_number(cell) for cell in cells if is_value(cell)]
        steps = {round(after - before, 6) for before, after in pairwise(numbers)}
        even = len(steps) == 1 and steps.pop() > 0
        has_words = any(map(is_word, cells)) and not self.shape.recurs(row)
        if not self.shape.values or (even and has_words):
            return row
        if has_words or (even and (len(numbers) > 2 or numbers[1] - numbers[0] == 1)):
            line = row.first_line
            raise DataError(
                f"line {line} could be the header or data: say which with --header-line {line} or --no-header"
            )
        return None

    def without_header(self, announce: bool) -> TableLayout:
        shape, start = self.shape, self.first_row.first_line
        # A few rows cannot tell a trailing delimiter from a last column that is empty so far.
        width = shape.width if shape.sampled >= _ENOUGH_ROWS else shape.length
        names = [f"column_{number + 1}" for number in range(width)]
        above = takewhile(lambda row: row.first_line < start and is_word(row.cells[0]), self.rows)
        skipped = max((row.last_line for row in above), default=0)
        notes = [f"there is no header, so the columns are named column_1 to {names[-1]}"] * announce
        notes += [f"the data begins after line {skipped}"] * bool(skipped)
        return TableLayout(self._delimiter, names, [], skipped, notes, value_columns=shape.values)

    def below(self, header: Row) -> TableLayout:
        start = header.last_line + 1
        rest = split_rows(self._lines[start - self._first_line :], self._delimiter, start)
        rows = list(islice(rest, _MOST_ROWS_BELOW))
        units = list(takewhile(self._describes_columns, rows[:-1]))
        if len(units) > _MOST_UNIT_ROWS or any(row.cells == after.cells for row, after in pairwise(units)):
            units = []  # records whose readings have failed
        last = (units or [header])[-1].last_line
        notes = []
        if header is not self.rows[0] or units:
            notes.append(f"the header is line {header.first_line}, and the data begins after line {last}")
        if len(header.cells) == 1 and re.search(r"[,;\t|~^]", header.cells[0]):
            notes.append(
                "it is read as one column: if it has more, remove the quotes around whole lines or pass --delimiter"
            )
        cells = self._name_cells(header, rows[len(units) :])
        above = [row for row in self.rows if row.first_line < header.first_line][-_MOST_UNIT_ROWS:]
        beside = [row.cells for row in (*above, *units) if self.shape.values and not self.shape.is_data(row)]
        beside = [row for row in beside if "".join(row).isprintable()]  # and so can be saved as text
        names = _unique_names(cells, notes)
        layout = TableLayout(self._delimiter, names, header.cells, last, notes, beside, value_columns=self.shape.values)
        # A delimiter with a space after it may stand within a name, and then the names do not match the cells.
        in_name = self._delimiter == " " or f"{self._delimiter} " in self._lines[header.first_line - self._first_line]
        if len(names) / 2 < self.shape.length < len(names) and self.shape.values and not in_name:
            layout.fewest_cells = self.shape.length
            notes.append(f"most rows end before the column {names[self.shape.length][:80]!r}, so it is missing in them")
        return layout

    def _describes_columns(self, row: Row) -> bool:
        """Rows of units or types, and ruled lines, may stand between the names and the data."""
        shape = self.shape
        if all(re.fullmatch(r"([-=:+_]{3,})?", cell) for cell in row.cells):
            return True
        words = [column for column in shape.values if is_word(row.cell(column))]
        if not words or shape.recurs(row) or (shape.width == 1 and not row.cells[0].startswith(("(", "["))):
            return False
        values = set(filter(is_value, row.cells))
        if shape.lacks_time(row):
            return len(row.cells) >= shape.width and values <= {"1"}  # the unit of a ratio
        return not values and 2 * len(words) > sum(cell[:1].isalnum() for cell in row.cells)

    def _name_cells(self, header: Row, data: list[Row]) -> list[str]:
        cells = list(header.cells)
        if name_key(cells[0]) not in self._named:
            cells[0] = _COMMENT_MARK.sub("", cells[0])
        while len(cells) > self.shape.width and not cells[-1]:
            cells.pop()
        firsts = [row.cells[0] for row in data if len(row.cells) == len(cells) + 1 and row.cells[-1]]
        if 2 * len(firsts) > len(data) and len(set(firsts)) == len(firsts):
            numbered = all(map(str.isdigit, firsts)) and firsts == sorted(firsts, key=lambda text: (len(text), text))
            if numbered or all(map(is_word, firsts)):
                return ["row_name", *cells]  # as R writes a table
        return cells


def _unique_names(cells: list[str], notes: list[str]) -> list[str]:
    """Settings match names regardless of letter case, so a name that comes again gets a number."""
    try:
        "".join(cells).encode()
    except UnicodeError:
        raise DataError(f"its header is not UTF-8 text: {NAME_ENCODING}") from None
    names = [cell or f"column_{number}" for number, cell in enumerate(cells, 1)]
    taken, seen = set(map(name_key, names)), Counter[str]()
    for index, name in enumerate(names):
        key = name_key(name)
        seen[key] += 1
        if seen[key] > 1:
            while f"{key}_{seen[key]}" in taken:
                seen[key] += 1
            names[index] = f"{name}_{seen[key]}"
            notes.append(f"column {index + 1} repeats the name {name[:80]!r}, so it is {names[index][:90]!r}")
    return names
