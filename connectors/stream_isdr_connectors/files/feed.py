"""The bytes of a file or pipe, unzipped and in UTF-8, with a position that a later run can go on from."""

import codecs
import gzip
import io
import logging
import queue
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np
from xxhash import xxh3_64

from stream_isdr.contracts import Reject
from stream_isdr.errors import ConnectorError, DataError, StateError
from stream_isdr.state.urls import STANDARD_STREAM, local_path, regular_file
from stream_isdr_connectors.files.workbook import WORKBOOK_STARTS, sheet_as_csv
from stream_isdr_connectors.formats.settings import MAX_RECORD_BYTES, TOO_LARGE, InputSettings

_log = logging.getLogger(__name__)

BATCH_BYTES = 1 << 20
BATCH_ROWS = 16_384
QUIET_SECONDS = 0.2
EXCERPT_BYTES = 1024  # what a reject keeps of a record that is too large

_GZIP = b"\x1f\x8b"
_LINE_FEED, _CARRIAGE_RETURN = b"\n\r"
_WAITING_BLOCKS = 32
_PAUSE_SECONDS = 0.05  # after which a pipe has shown all that it has for now


class FileFeed:
    """Readers look at `buffer`, and `take` what they have dealt with. `line` is the number of its first line.

    If it is `resumable`, a later run can read what a writer has not finished yet.
    """

    def __init__(self, url: str, settings: InputSettings, resumable: bool = False) -> None:
        self.name = "standard input" if url == STANDARD_STREAM else url
        self.buffer, self.ended, self.line = b"", False, 1
        self.quiet = False  # whether the last `fill` found nothing waiting
        self.is_workbook = False
        self._url, self._settings = url, settings
        self._taken, self._digest, self._last = 0, xxh3_64(), b"\n"
        self._resumed_within_line = self._dropping = False
        self._read_bytes = 0  # from the file, before unzipping
        self._given_bytes = 0
        status = regular_file(url, 0)
        self.size = status.st_size if status else None
        self.can_reopen = status is not None and url != STANDARD_STREAM
        self.may_grow = resumable and self.can_reopen and not settings.complete
        self._blocks = self._read()
        self._waiting: queue.Queue[bytes | Exception] | None = None
        if status is None:
            # A thread, because nothing else waits for a pipe with a timeout on every system.
            self._waiting = queue.Queue(_WAITING_BLOCKS)
            threading.Thread(target=self._pump, args=[self._waiting], daemon=True).start()

    def _read(self) -> Generator[bytes, None, None]:
        standard = self._url == STANDARD_STREAM
        try:
            with open(0 if standard else local_path(self._url), "rb", closefd=not standard) as file:
                stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
                read = stream.read1 if self.size is None else stream.read
                blocks: Iterator[bytes] = iter(lambda: read(BATCH_BYTES), b"")
                self.is_workbook = file.peek(4).startswith(WORKBOOK_STARTS)
                self.may_grow &= stream is file and not self.is_workbook
                if self.is_workbook:
                    blocks = sheet_as_csv(file, self.name, self._settings.sheet)
                elif not self._settings.is_utf8:
                    blocks = map(str.encode, codecs.iterdecode(blocks, self._settings.encoding))
                for block in blocks:
                    self._given_bytes += len(block)
                    self._read_bytes = 0 if self.size is None else file.tell()
                    yield block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name} is damaged or cut short: {error}") from None
        except UnicodeError as error:
            raise DataError(f"{self.name} is not {self._settings.encoding} text ({error}): check --encoding") from None
        except OSError as error:
            raise ConnectorError(f"cannot read {self.name}: {error.strerror}") from None

    def _pump(self, waiting: "queue.Queue[bytes | Exception]") -> None:
        try:
            for block in self._blocks:
                waiting.put(block)
            waiting.put(b"")
        except Exception as error:
            waiting.put(error)

    def fill(self, size: int = BATCH_BYTES, *, wait_seconds: float = QUIET_SECONDS) -> None:
        """Read until the buffer holds `size` bytes. A pipe is waited for only until something arrives."""
        blocks, held = [self.buffer], len(self.buffer)
        while held < size and not self.ended:
            try:
                waiting = self._waiting
                block = next(self._blocks, b"") if waiting is None else waiting.get(len(blocks) == 1, wait_seconds)
            except queue.Empty:
                break
            if isinstance(block, Exception):
                raise block
            blocks.append(block)
            held += len(block)
            self.ended = not block
        self.quiet = len(blocks) == 1 and held < size and not self.ended
        self.buffer = b"".join(blocks)
        if not self._taken and self.buffer.startswith(codecs.BOM_UTF8):
            self.take(len(codecs.BOM_UTF8), 0)
            self._last = b"\n"

    def fill_head(self) -> None:
        """Read more of a start that does not yet show how to read the rest."""
        self.fill(len(self.buffer) + BATCH_BYTES, wait_seconds=_PAUSE_SECONDS if self.buffer else QUIET_SECONDS)

    def take(self, size: int, line_ends: int | None = None) -> bytes:
        taken, self.buffer = self.buffer[:size], self.buffer[size:]
        self._taken += len(taken)
        self._digest.update(taken)
        self.line += count_line_ends(taken) if line_ends is None else line_ends
        self._last = taken[-1:] or self._last
        return taken

    def lines(self, beyond: int = 0, is_whole: Callable[[bytes], bool] | None = None) -> tuple[bytes, list[Reject]]:
        """A batch of whole lines, longer than `beyond` bytes, from the start of the buffer; or a line's rejection.

        `is_whole` can tell of a last line with no end that nothing is missing from it.
        """
        ready = max(self.buffer.rfind(b"\n"), self.buffer.rfind(b"\r", 0, -1)) >= beyond
        self.fill(BATCH_BYTES + (0 if ready else len(self.buffer)), wait_seconds=0 if ready else QUIET_SECONDS)
        if self._resumed_within_line and self.buffer:
            return b"", self._finish_line()
        started = time.monotonic()
        while self._dropping and self.buffer and time.monotonic() < started + QUIET_SECONDS:
            end = self._first_line_end()
            self._dropping = not end
            self.take(end or len(self.buffer) - self.buffer.endswith(b"\r"))
            self.fill(wait_seconds=0)
        if self._dropping:
            return b"", []
        if len(self.buffer) > MAX_RECORD_BYTES and not 0 < self._first_line_end() <= MAX_RECORD_BYTES + 2:
            self._dropping = True
            return b"", [Reject({"line": self.line}, self.buffer[:EXCERPT_BYTES], TOO_LARGE)]
        end = self._end_of_lines(beyond + 2 * BATCH_BYTES)
        if end <= beyond:
            end = self._end_of_lines(len(self.buffer))
        if end <= beyond and self.is_unfinished:
            if not (is_whole and is_whole(self.buffer)):
                self.leave_rest()
            return self.buffer, []
        line_end = _LINE_FEED if b"\n" in self.buffer else _CARRIAGE_RETURN
        ends = np.flatnonzero(np.frombuffer(self.buffer, np.uint8, end) == line_end)
        rows = BATCH_ROWS + int(np.searchsorted(ends, beyond))
        return self.buffer[: ends[rows - 1] + 1 if len(ends) > rows else end], []

    @property
    def is_unfinished(self) -> bool:
        """Whether the file ends within a line that may still be being written."""
        return self.may_grow and self.ended and self.buffer[-1:] not in b"\r\n"

    def leave_rest(self) -> None:
        """End here, and leave what is in the buffer to a later run."""
        if self.buffer.strip():
            _log.warning(
                "%s may still be being written, so line %d and anything after it wait for the next run; "
                "if the file is whole, add --set input.complete=true",
                *(self.name, self.line),
            )
        self.buffer = b""

    def _end_of_lines(self, within: int) -> int:
        if self.ended and len(self.buffer) <= within and not self.is_unfinished:
            return len(self.buffer)
        within = min(within, len(self.buffer))
        # A carriage return at the very end may yet be followed by its line feed.
        feed = self.buffer.rfind(b"\n", 0, within)
        return max(feed, self.buffer.rfind(b"\r", feed + 1, max(within - 1, 0))) + 1

    def _first_line_end(self) -> int:
        feed = self.buffer.find(b"\n")
        carriage = self.buffer.find(b"\r", 0, max(feed - 1, 0) if feed >= 0 else len(self.buffer) - (not self.ended))
        return (carriage if carriage >= 0 else feed) + 1

    def _finish_line(self) -> list[Reject]:
        """An earlier run read a last line that had no end. What was appended to that line is no record."""
        self._resumed_within_line = False
        if self._last == b"\r":
            self.take(self.buffer.startswith(b"\n"), 0)
            return []
        self._dropping = True
        rest = self.buffer[: self._first_line_end() or None].strip()
        reason = "the rest of a line that was incomplete when an earlier run read it"
        return [Reject({"line": self.line}, rest, reason)] if rest else []

    @property
    def exhausted(self) -> bool:
        return self.ended and not self.buffer

    @property
    def progress(self) -> float | None:
        if not self.size:
            return None
        return min(1.0, self._read_bytes / self.size * self._taken / max(self._given_bytes, 1))

    def position(self) -> dict[str, Any]:
        return {"bytes": self._taken, "digest": self._digest.hexdigest(), "line": self.line, "dropping": self._dropping}

    def holds(self, position: dict[str, Any]) -> bool:
        """Whether the position is one of this file. It reads up to there, so ask for the nearest position first."""
        while self._taken < position["bytes"] and not self.exhausted:
            self.fill()
            self.take(position["bytes"] - self._taken, 0)
        return (self._taken, self._digest.hexdigest()) == (position["bytes"], position["digest"])

    def go_to(self, position: dict[str, Any]) -> None:
        """Reads all that came before, which works through gzip and shows any change to it."""
        if not self.holds(position):
            raise changed_since(self.name)
        self.line, self._dropping = position["line"], position["dropping"]
        self._resumed_within_line = self._last != b"\n" and not self._dropping

    def close(self) -> None:
        if self._waiting is None:
            self._blocks.close()


def count_line_ends(data: bytes) -> int:
    ends = int(np.count_nonzero(np.frombuffer(data, np.uint8) == _LINE_FEED))
    return ends + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else ends


def changed_since(name: str) -> StateError:
    return StateError(
        f"{name} was changed or replaced since the state was saved: put it back, or give the new file another name; "
        "if it was moved to another folder, run on it there first"
    )
