"""Lines of CSV to cells, in such a way that a stray quote costs one line and no more."""

import csv
from collections.abc import Iterator, Sequence

from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, MAX_RECORD_LINES

SPACES = " \t"


class LineSplitter:
    """Iterates over `(start, end, cells)`, with `None` for the cells of a line whose quote is never closed.

    Unless the lines are `final`, it stops before a record that later lines may complete. A record over several lines
    must be well formed, and have `width` cells if that is given.
    """

    def __init__(self, lines: Sequence[str], delimiter: str, width: int | None = None, final: bool = True) -> None:
        self._lines, self._delimiter, self._width, self._final = lines, delimiter, width, final
        csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_RECORD_BYTES))

    def __iter__(self) -> Iterator[tuple[int, int, list[str] | None]]:
        lines = self._lines
        start = single_until = 0
        while start < len(lines):
            cells, end = self._one_line(lines[start]), start + 1
            if cells is None and start >= single_until:
                cells, reach = self._several_lines(start)
                small = reach - start <= MAX_RECORD_LINES and sum(map(len, lines[start:reach])) <= MAX_RECORD_BYTES
                if reach > len(lines) and small and not self._final:
                    return
                if cells is not None and small and (self._width is None or fits(cells, self._width)):
                    end = reach
                else:
                    # The lines that the quote ran over get no long try of their own, which would take quadratic time.
                    cells, single_until = None, reach - 1
            yield start, end, cells
            start = end

    def _one_line(self, line: str) -> list[str] | None:
        if '"' not in line and self._delimiter != " ":
            cells = line.rstrip("\r\n").split(self._delimiter)
            return [cell.strip(SPACES) for cell in cells] if " " in line or "\t" in line else cells
        reader = csv.reader([line, ""], delimiter=self._delimiter, skipinitialspace=True)
        cells = next(reader)
        return [cell.strip(SPACES) for cell in cells] if reader.line_num == 1 else None

    def _several_lines(self, start: int) -> tuple[list[str] | None, int]:
        """The record, if it is well formed, and the index after the last line that was asked for."""
        reach = start

        def rest() -> Iterator[str]:
            nonlocal reach
            while (reach := reach + 1) <= min(len(self._lines), start + MAX_RECORD_LINES):
                yield self._lines[reach - 1]

        try:
            cells = next(csv.reader(rest(), delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            return None, reach
        return [cell.strip(SPACES) for cell in cells], reach


def split_line(line: bytes, delimiter: str) -> list[str] | None:
    return next(iter(LineSplitter([line.decode(errors="replace")], delimiter)))[2]


def fits(cells: list[str], width: int) -> bool:
    """Empty cells may follow the last column."""
    return len(cells) == width or (len(cells) > width and not any(cells[width:]))
