"""A spreadsheet's last row may sum up the others. Its label alone proves nothing: `average` may be a rating."""

import logging
import re

import numpy as np

from stream_isdr.contracts import Batch, Reject
from stream_isdr.fields.values import as_numbers
from stream_isdr_connectors.files.layout import TableLayout

_log = logging.getLogger(__name__)

_LABEL = re.compile(r"(?:grand )?(?:(?P<sum>totals?|sum|summe|gesamt)|average|mean)[:.]?", re.IGNORECASE)
_FEWEST_SUMMED = 2


def without_total(batch: Batch, layout: TableLayout) -> Batch:
    """The last row is rejected if its label stands where the others have a value, or if it holds their sums."""
    table = batch.table
    if not len(table):
        return batch
    lines, columns = batch.place["line"], [table[name] for name in table.names]
    cells = [column[-1].as_py() for column in columns]
    place, text = next((place, cell) for place, cell in enumerate(cells) if cell)
    if not (label := _LABEL.fullmatch(text)) or columns[place].to_pylist().count(text) > 1:
        return batch
    numbers = [as_numbers(columns[number]) for number in layout.value_columns if number < len(columns)]
    sums = [np.isclose(np.nansum(values[:-1]), values[-1]) for values in numbers if np.isfinite(values[-1])]
    if place not in layout.value_columns and not (label["sum"] and len(table) > _FEWEST_SUMMED and sums and all(sums)):
        _log.warning("the last row, line %d, is read as a record; if %r sums up the others, remove it", lines[-1], text)
        return batch
    raw = layout.delimiter.join(cells).encode()
    reject = Reject({"line": int(lines[-1])}, raw, "the last row holds totals, not a record")
    return Batch(table.head(len(table) - 1), {"line": lines[:-1]}, [*batch.rejects, reject], batch.skipped)
