"""Replacing a file whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedWriter, FileIO
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

_OWNER_ONLY, _AS_UMASK_ALLOWS = 0o600, 0o666


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(content)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file to write to. After a crash or a power cut, `path` holds either its old content or all of the new.

    A link stays a link, and a file keeps its mode and owner. A `private` file is its owner's alone.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name}.{token_hex(4)}.tmp")
    try:
        old = target.stat() if target.exists() else None
        with BufferedWriter(create_like(draft, old, private=private, flags=0)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    sync_name(target)


def sync_name(path: Path) -> None:
    """Make a new file's entry in its folder outlast a power cut."""
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def create_like(path: Path, old: os.stat_result | None, *, private: bool = False, flags: int = os.O_APPEND) -> FileIO:
    """A new file with the mode and owner of an `old` one. It is at no moment open to more users than that was."""
    mode = _OWNER_ONLY if private or old else _AS_UMASK_ALLOWS
    file = FileIO(path, "x", opener=lambda name, usual: os.open(name, usual | flags, mode))
    if old:
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(PermissionError, AttributeError):  # only root may give a file away; Windows has no owners
                os.chown(path, *owner)
        for_others = 0 if path.stat().st_gid == old.st_gid else stat.S_IRWXG  # rights that were another group's
        with suppress(PermissionError):  # some file systems have no modes
            path.chmod(mode if private else stat.S_IMODE(old.st_mode) & ~for_others)
    return file
