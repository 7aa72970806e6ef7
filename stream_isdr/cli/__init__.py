"""The `isdr` command. It imports only what the chosen subcommand needs."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from stream_isdr.cli import terminal
from stream_isdr.cli.arguments import parser
from stream_isdr.errors import ConfigError, IsdrError

_OBJECTS_PER_COLLECTION = 50_000  # imports and batches make many objects, and few cycles


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    terminal.report_to_standard_error()
    try:
        parsed = parser().parse_args(arguments)
        import_module(f"{__name__}.{'samples' if getattr(parsed, 'write', None) else parsed.module}").main(parsed)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would try to flush again
    except KeyboardInterrupt:
        sys.exit(130)
    except IsdrError as error:
        terminal.fail(str(error), 2 if isinstance(error, ConfigError) else 1)
    except OSError as error:
        terminal.fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
