"""A workbook's sheet as CSV text, so that its header and its values are found as in any other table."""

import csv
import io
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from stream_isdr.errors import ConfigError, DataError
from stream_isdr.validation import suggest
from stream_isdr_connectors.formats.settings import MAX_DOCUMENT_BYTES, MAX_FIELDS

WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a ZIP archive, and Excel's older container

_MAX_UNZIPPED_BYTES = 4 * MAX_DOCUMENT_BYTES
_BLOCK_CELLS = 1 << 16


def sheet_as_csv(file: io.BufferedIOBase, name: str, sheet: str | None) -> Iterator[bytes]:
    """The named sheet, or else the first one that is visible and not empty."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise ConfigError(f"{name} looks like a workbook: to read it, install stream-isdr's `excel` extra") from None
    content = file.read(MAX_DOCUMENT_BYTES + 1)
    try:
        _check_size(content, name)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise ConfigError(f"--sheet: {name} has no sheet {sheet!r}; {suggest(sheet, book.sheet_names)}")
        visible = [item.name for item in book.sheets_metadata if item.visible == calamine.SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in ([sheet] if sheet else visible))
        found = next((cells for cells in sheets if cells.height), None)
    except (calamine.CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise DataError(f"{name} cannot be read as a workbook ({error}); if it is an archive, unpack it") from None
    if found is None:
        return
    if found.width > MAX_FIELDS:
        raise DataError(f"{name} has more than the limit of {MAX_FIELDS:,} columns")
    rows = found.iter_rows()
    while block := list(islice(rows, _BLOCK_CELLS // found.width)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_plain, row) for row in block)
        yield text.getvalue().encode()


def _check_size(content: bytes, name: str) -> None:
    is_whole_zip = content.startswith(WORKBOOK_STARTS[0]) and len(content) <= MAX_DOCUMENT_BYTES
    parts = zipfile.ZipFile(io.BytesIO(content)).infolist() if is_whole_zip else []
    if len(content) > MAX_DOCUMENT_BYTES or sum(part.file_size for part in parts) > _MAX_UNZIPPED_BYTES:
        raise DataError(
            f"{name} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for a workbook, "
            f"or {_MAX_UNZIPPED_BYTES >> 20:,} MiB unzipped: save the sheet as CSV"
        )


def _plain(cell: Any) -> Any:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    return int(cell) if type(cell) is float and cell.is_integer() else cell
