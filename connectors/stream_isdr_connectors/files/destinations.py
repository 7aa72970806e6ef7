"""Where a sink's bytes go, and what becomes of an earlier result there."""

import logging
import mmap
import os
import secrets
import sys
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from xxhash import xxh3_64_hexdigest

from stream_isdr.errors import StateError
from stream_isdr.state.atomic import create_like, sync_name

_log = logging.getLogger(__name__)

_TAIL_BYTES = 1 << 16
_NAME_CHARACTERS = 200  # which leaves room for an ending within a file system's limit


class Destination:
    """A file is opened at the first write, so that a run that fails before then leaves nothing behind."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.begun = False  # whether it holds the start of this output already
        self.complete = True  # false if the run was stopped before the end of its input
        self._file: BinaryIO | None = None

    def _open(self) -> BinaryIO:
        return self.path.open("ab", buffering=0)

    def write(self, data: bytes) -> None:
        self._file = self._file or self._open()
        self.begun = True
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) or 0 :]

    def checkpoint(self) -> dict[str, Any] | None:
        return None

    def close(self, succeeded: bool) -> None:
        if self._file:
            self._file.close()


class StandardOutput(Destination):
    def _open(self) -> BinaryIO:
        sys.stdout.flush()
        return open(1, "wb", buffering=0, closefd=False)


class _File(Destination):
    _entry_synced = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._earlier = path.stat() if path.exists() else None

    def _open(self) -> BinaryIO:
        return super()._open() if self.path.exists() else create_like(self.path, self._earlier)

    def _sync(self) -> None:
        if self._file:
            os.fsync(self._file.fileno())
            if not self._entry_synced:
                sync_name(self.path)
            self._entry_synced = True

    def _move_aside(self, why: str) -> None:
        if self.path.exists() and self.path.stat().st_size:
            names = (self.path.with_name(f"{self.path.name}.earlier{number or ''}") for number in count())
            aside = self.path.rename(next(name for name in names if not name.exists()))
            _log.warning("%s, so the earlier %s is kept as %s", why, self.path.name, aside)

    def _follow_rotation(self) -> None:
        """A file that was moved away or removed is begun again, as log rotation expects."""
        if self._file:
            own = os.fstat(self._file.fileno())
            if not (self.path.exists() and os.path.samestat(self.path.stat(), own)):
                _log.info("%s was moved or removed, so it begins again", self.path)
                self._file.close()
                self._file, self.begun, self._entry_synced, self._earlier = None, False, False, own

    def checkpoint(self) -> dict[str, Any] | None:
        self._sync()
        return None


class Replacement(_File):
    """Takes the place of an earlier result only on success.

    `precious` output could not be made again, as from a pipe. It is written in place if that is free, and outlives a
    failure under a name of its own if not.
    """

    def __init__(self, path: Path, precious: bool) -> None:
        super().__init__(path)
        self._precious = precious
        self._partial: Path | None = None

    def _open(self) -> BinaryIO:
        if self._precious and not (self.path.exists() and self.path.stat().st_size):
            return super()._open()
        self._partial = self.path.with_name(f"{self.path.name[:_NAME_CHARACTERS]}.{secrets.token_hex(4)}.partial")
        return create_like(self._partial, self._earlier)

    def checkpoint(self) -> dict[str, Any] | None:
        return super().checkpoint() if self._precious else None

    def close(self, succeeded: bool) -> None:
        finished = False
        try:
            if succeeded and self.path.exists():
                self._sync()  # or a power cut could leave neither result
            super().close(succeeded)
            if succeeded and not self.complete and (self._partial or not self._file):
                self._move_aside("the run was stopped early")
            if succeeded and self._partial:
                self._partial.replace(self.path)
            elif succeeded and not self._file:
                self.path.unlink(missing_ok=True)
            finished = succeeded
        finally:
            if self._partial and not finished and self._precious:
                _log.warning("%s is as it was; what this run wrote is in %s", self.path, self._partial)
            elif self._partial and not finished:
                self._partial.unlink(missing_ok=True)


class Resumable(_File):
    """Written in place, and cut back to the last checkpoint after a crash."""

    def __init__(self, path: Path, position: dict[str, Any] | None) -> None:
        super().__init__(path)
        if position and position["bytes"] and not path.exists():
            _log.warning("%s is gone since the last run, so it begins again with the next record", path)
        elif position and position["bytes"]:
            if self._mark(position["bytes"]) != position:
                raise StateError(
                    f"{path} was changed or replaced since the state was saved: move it away to begin anew"
                )
            self._file = path.open("r+b", buffering=0)
            self._file.truncate(self._file.seek(position["bytes"]))
            self.begun = True
        elif position and not position["taken"] and path.exists():
            path.unlink()  # the name was free at the checkpoint, so this is what the crashed run wrote after it

    def _mark(self, size: int) -> dict[str, Any]:
        with self.path.open("rb") as file:
            head = file.read(min(size, _TAIL_BYTES))
            file.seek(max(0, size - _TAIL_BYTES))
            return {"bytes": size, "digest": xxh3_64_hexdigest(head + file.read(min(size, _TAIL_BYTES)))}

    def _open(self) -> BinaryIO:
        self._move_aside("this state has no output there")
        return super()._open()

    def checkpoint(self) -> dict[str, Any]:
        self._sync()
        self._follow_rotation()
        size = self._file.tell() if self._file else 0
        return self._mark(size) if size else {"bytes": 0, "taken": self.path.exists()}


class Appended(_File):
    """For a source that keeps its own position, as a consumer group does: each run adds to the last one's lines."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        if path.exists() and path.stat().st_size:
            with path.open("r+b") as file:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    end = content.rfind(b"\n") + 1
                if end:  # a crash may have left half a line, whose record will come again
                    self.begun = file.truncate(end) > 0
            if not end:
                self._move_aside("it holds no whole line to go on from")

    def checkpoint(self) -> None:
        self._sync()
        self._follow_rotation()
