"""Files of messages in batches: one on each line, or a JSON array or indented values, cut apart as they stream."""

import re
from itertools import islice
from typing import Any

import numpy as np

from stream_isdr.contracts import Batch, Reject
from stream_isdr.errors import DataError
from stream_isdr.table import Table
from stream_isdr_connectors.files.feed import BATCH_BYTES, BATCH_ROWS, QUIET_SECONDS, FileFeed
from stream_isdr_connectors.formats import PayloadReader
from stream_isdr_connectors.formats.records import is_json, parse_json
from stream_isdr_connectors.formats.senml import is_senml
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, TOO_LARGE

_LINES, _ARRAY, _VALUES = "lines", "array", "values"
_HEAD_LINES = 5
_LISTED = re.compile(r"((?:(?!\.\d+\.).)+)\.2\.\D")  # a field of the third object in a list
_FIRST_OBJECT = re.compile(rb"\s*\[\s*(\{[^{}]*\})")

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_STRUCTURE = bytes(byte in b'"[]{},' for byte in range(256))


class JsonReader:
    def __init__(self, feed: FileFeed, payloads: PayloadReader, form: str | None, state: dict[str, Any] | None) -> None:
        self._feed, self._payloads, self._form = feed, payloads, form
        self._shape: str | None = state["shape"] if state else _LINES if form in ("jsonl", "influx") else None
        self._depth: int = state["depth"] if state else 0  # of brackets, at the start of the buffer
        self._items: int = state["items"] if state else 0
        self._starved = False

    def state(self) -> dict[str, Any]:
        return {"shape": self._shape, "depth": self._depth, "items": self._items}

    def read(self) -> Batch | None:
        """`None` if nothing has arrived."""
        self._shape = self._shape or self._find_shape()
        if self._shape is None:
            return None
        at_start = self._feed.line == 1 and not self._items
        batch = self._read_lines() if self._shape == _LINES else self._read_values()
        if batch and at_start and len(batch.table) == 1 and self._shape != _ARRAY and not self._form:
            self._refuse_wrapper(batch.table.names)
        return batch

    def _refuse_wrapper(self, names: list[str]) -> None:
        """A file that is one object around a list of objects is hardly meant as a single record."""
        feed = self._feed
        if feed.ended and not feed.buffer.strip() and (match := next(filter(None, map(_LISTED.match, names)), None)):
            raise DataError(
                f"{feed.name} is one object with a list in {match[1]!r}: to read that list as the records, "
                f"add --set input.records={match[1]}; to read it as one record, add --format json"
            )

    def _find_shape(self) -> str | None:
        feed = self._feed
        feed.fill_head()
        head = feed.buffer.lstrip()
        lines = list(islice(filter(bytes.strip, head.splitlines(keepends=True)), _HEAD_LINES))
        settled = feed.ended or len(feed.buffer) > MAX_RECORD_BYTES
        is_one_line = lines and lines[0].endswith(b"\n") and feed.quiet and is_json(lines[0])
        if not (settled or len(lines) > 1 or is_one_line):
            return None
        if not head.startswith((b"[", b"{")):
            return _LINES
        if head.startswith(b"{"):
            # A damaged first line does not make the rest one indented value.
            whole = any(line.startswith(b"{") and is_json(line) for line in lines)
            return _LINES if whole or len(lines[0]) > MAX_RECORD_BYTES else _VALUES
        if is_json(lines[0]) and (len(lines) > 1 or not feed.ended):
            return _LINES
        # A SenML pack is read whole, since its readings depend on those before them.
        first = _FIRST_OBJECT.match(head)
        pack = self._form == "senml" or (first and is_json(first[1]) and is_senml([parse_json(first[1])]))
        return _VALUES if pack else _ARRAY

    def _read_lines(self) -> Batch | None:
        data, rejects = self._feed.lines(is_whole=_is_closed)
        if not data:
            return Batch(Table({}), {}, rejects) if rejects else None
        lines = data.splitlines() if b"\r" in data else data.removesuffix(b"\n").split(b"\n")
        batch = self._payloads.unpack(lines, {"line": np.arange(self._feed.line, self._feed.line + len(lines))})
        self._feed.take(len(data), len(lines) - (data[-1] not in b"\r\n"))
        return batch

    def _read_values(self) -> Batch | None:
        feed = self._feed
        feed.fill(BATCH_BYTES + self._starved * len(feed.buffer), wait_seconds=QUIET_SECONDS * self._starved)
        pieces, end, depth = self._cut(feed.buffer)
        if not end and feed.ended:
            if feed.may_grow:
                feed.leave_rest()
                return None
            if self._depth:
                reason = "the array is cut short, or a quote or bracket is not closed"
                return Batch(Table({}), {}, [Reject({"item": self._items + 1}, feed.take(len(feed.buffer)), reason)])
            pieces, end = [feed.buffer], len(feed.buffer)
        self._starved = not end
        if self._starved and len(feed.buffer) > MAX_RECORD_BYTES:
            raise DataError(
                f"{feed.name}, item {self._items + 1} near line {feed.line}: {TOO_LARGE}, or a quote or bracket is "
                "not closed; write the records as an array, or one to a line"
            )
        pieces = [piece for piece in map(bytes.strip, pieces) if piece]
        first = self._items + 1
        batch = self._payloads.unpack(pieces, {"item": np.arange(first, first + len(pieces))}) if pieces else None
        feed.take(end)
        self._items, self._depth = self._items + len(pieces), depth
        return batch

    def _cut(self, data: bytes) -> tuple[list[bytes], int, int]:
        """The values that are complete, where they end, and the depth there."""
        plain = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
        places = np.flatnonzero(np.frombuffer(plain.translate(_STRUCTURE), bool))
        marks = np.frombuffer(plain, np.uint8)[places]
        outside = ~np.logical_xor.accumulate(marks == ord('"'))
        places, marks = places[outside], marks[outside]
        steps = _STEPS[marks]
        depths = self._depth + np.cumsum(steps)
        depths -= np.minimum.accumulate(np.minimum(depths, 0))  # a stray closing bracket costs no later value
        is_cut = (steps < 0) & (depths == 0)
        if self._shape == _ARRAY:
            is_cut |= (depths == 1) & ((marks == ord(",")) | (steps > 0))
        cuts = np.flatnonzero(is_cut)[:BATCH_ROWS]
        if not len(cuts):
            return [], 0, self._depth
        ends = (places[cuts] + 1).tolist()
        separator = self._shape == _ARRAY
        pieces = [data[start : end - separator] for start, end in zip([0, *ends], ends, strict=False)]
        return pieces, ends[-1], int(depths[cuts[-1]])


def _is_closed(line: bytes) -> bool:
    return line.rstrip().endswith((b"}", b"]")) and is_json(line)
