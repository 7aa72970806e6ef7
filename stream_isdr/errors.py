"""Errors that users can act on. The command prints them as one line, with no traceback."""


class IsdrError(Exception):
    """The base of every error that is the input's or the environment's fault, not the program's."""


class ConfigError(IsdrError, ValueError):
    """A setting is wrong. The message names it, what it accepts and what arrived."""


class DataError(IsdrError, ValueError):
    """The input as a whole cannot be read, or is ambiguous. One bad record is a reject instead."""


class StateError(IsdrError):
    """Saved state is damaged, too new, in use, or does not match the settings."""


class ConnectorError(IsdrError):
    """A source or sink cannot be reached, read or written."""
