"""Payloads in and rows out, for every connector."""

from stream_isdr_connectors.formats.avro import RegistryUnavailable
from stream_isdr_connectors.formats.bits import BitsFile, read_bits
from stream_isdr_connectors.formats.json_rows import render_messages
from stream_isdr_connectors.formats.payloads import PayloadReader

__all__ = ["BitsFile", "PayloadReader", "RegistryUnavailable", "read_bits", "render_messages"]
