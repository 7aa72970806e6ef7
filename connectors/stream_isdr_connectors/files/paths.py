"""What a source or sink names on this machine."""

import os
import re
import stat
from pathlib import Path
from urllib.parse import unquote, urlsplit

STANDARD_STREAM = "-"


def is_local(url: str) -> bool:
    return not re.match(r"(?!file:)[A-Za-z][\w+.-]+://", url)


def local_path(url: str) -> Path:
    return Path(unquote(urlsplit(url).path) if url.startswith("file://") else url).expanduser()


def ending(url: str) -> str:
    """The format that a name suggests: "csv" for "Data.CSV.gz"."""
    return Path(url.lower().removesuffix(".gz")).suffix.removeprefix(".")


def regular_file(url: str, standard_descriptor: int) -> os.stat_result | None:
    """The file behind a name, through any links or redirection. `None` for pipes, devices, topics and new files."""
    try:
        status = os.fstat(standard_descriptor) if url == STANDARD_STREAM else local_path(url).stat()
    except (OSError, ValueError):
        return None
    return status if is_local(url) and stat.S_ISREG(status.st_mode) else None
