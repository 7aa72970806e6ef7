"""The `[input]` and `[output]` tables, and the limits on what is read."""

import codecs
from typing import Literal

import msgspec

from stream_isdr.errors import ConfigError
from stream_isdr.validation import Count, Settings

MAX_RECORD_BYTES = 4 << 20
MAX_RECORD_LINES = 1_000  # of a CSV record with line breaks in quotes
MAX_RECORDS_IN_MESSAGE = 100_000
MAX_FIELDS = 10_000
MAX_DOCUMENT_BYTES = 256 << 20  # of a file that can only be read whole
MAX_DEPTH = 32
MAX_NAME_LENGTH = 500

TOO_LARGE = f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MiB"
TOO_MANY = f"the message has more than the limit of {MAX_RECORDS_IN_MESSAGE:,} records"
NAME_REGISTRY = "add --set input.registry=URL"
NAME_ENCODING = "name its encoding with --encoding, such as cp1252 or utf-16"

DAY_SECONDS = 86_400
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

FileFormat = Literal["csv", "parquet", "arff", "prometheus"]
MessageFormat = Literal["jsonl", "json", "avro", "influx", "telegraf", "senml", "debezium"]


class InputSettings(Settings):
    """Whatever is left unset is worked out from the input."""

    format: Literal[FileFormat, MessageFormat] | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    header_line: Count | None = None
    sheet: str | None = None
    complete: bool = False  # nothing more will be written to the file, so a last line with no end is whole
    precision: Literal["s", "ms", "us", "ns"] | None = None  # of line protocol's timestamps
    missing: list[str | float] = msgspec.field(default_factory=list)
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    numeric_times: Literal["spreadsheet", "digits", "plain"] | None = None
    records: str | None = None  # the dotted path of a list of records inside each JSON value
    registry: str | None = None

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name == "utf-8"

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", r"\t"):
            self.delimiter = "\t"
        elif self.delimiter and (len(self.delimiter.encode()) > 1 or self.delimiter in '"\r\n\0'):
            raise ConfigError(f"--delimiter takes one ASCII character or 'tab', got {self.delimiter!r}")
        if self.header_line and self.header is False:
            raise ConfigError("--header-line and --no-header contradict each other")
        if self.format == "avro" and not self.registry:
            raise ConfigError(f"Avro needs its schema registry: {NAME_REGISTRY}")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise ConfigError(f"--encoding takes a name such as cp1252 or utf-16, got {self.encoding!r}") from None


class OutputSettings(Settings):
    format: Literal["jsonl", "csv", "tsv", "parquet", "bits"] | None = None
