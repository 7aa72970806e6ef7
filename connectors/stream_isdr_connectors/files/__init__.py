"""Files and standard streams."""

from stream_isdr_connectors.files.sink import FileSink
from stream_isdr_connectors.files.source import FileSource

__all__ = ["FileSink", "FileSource"]
