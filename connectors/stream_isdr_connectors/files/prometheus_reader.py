"""The answers of Prometheus' query API: a record for each sample, in the order of time, keyed by its series."""

import math
import re
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from stream_isdr.contracts import Batch
from stream_isdr.errors import DataError
from stream_isdr.table import Table, take
from stream_isdr_connectors.files.feed import BATCH_ROWS, FileFeed, changed_since
from stream_isdr_connectors.formats.records import JSON_ERRORS
from stream_isdr_connectors.formats.settings import MAX_DOCUMENT_BYTES, MAX_FIELDS

PROMETHEUS_START = re.compile(rb'\s*+\{[^\[]*?"data"\s*+:\s*+\{\s*+"resultType"\s*+:\s*+"(?:matrix|vector)"')

_NAME = "__name__"
_TAIL_BYTES = 10  # in which the end of a whole answer is looked for


class _Series(msgspec.Struct):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"[]")  # of a range query; parsed one series at a time, to save memory
    value: tuple[float, str] | None = None  # of an instant query

    @property
    def key(self) -> bytes:
        pairs = sorted(self.metric.items())
        labels = (f"{name}={msgspec.json.encode(text).decode()}" for name, text in pairs if name != _NAME)
        return f"{self.metric.get(_NAME, '')}{{{','.join(labels)}}}".encode()

    def samples(self) -> Any:
        pairs = [self.value] if self.value else msgspec.json.decode(self.values, type=list[tuple[float, str]])
        return np.array([(time, float(value)) for time, value in pairs]).reshape(-1, 2)


class _Result(msgspec.Struct):
    result: list[_Series]


class _QueryAnswer(msgspec.Struct):
    data: _Result


class PrometheusReader:
    """An answer lists one series after another, so it is read whole. Several answers may follow one another."""

    def __init__(self, feed: FileFeed, state: dict[str, Any] | None) -> None:
        self._feed = feed
        # `size` and `digest` are those of the text that is being handed out, and `given` counts its samples.
        self._state = dict(state or {"items": 0, "given": 0, "size": 0, "digest": ""})
        self._series: list[_Series] | None = None

    def state(self) -> dict[str, Any]:
        return dict(self._state)

    def read(self) -> Batch | None:
        """`None` if nothing has arrived."""
        if self._series is None:
            self._load()
        if self._series is None:
            return None
        state = self._state
        rows = self._order[state["given"] : state["given"] + BATCH_ROWS]
        present, owners = np.unique(self._owners[rows], return_inverse=True)
        series = take(self._series, present)
        times, values = self._samples[rows].T
        columns = {
            "name" if label == _NAME else f"labels.{label}": take([one.metric.get(label) for one in series], owners)
            for label in sorted({label for one in series for label in one.metric})
        }
        columns["timestamp"] = times.tolist()
        columns["value"] = [value if math.isfinite(value) else None for value in values.tolist()]
        place = {"item": state["items"] + 1 + np.arange(len(rows))}
        state["items"] += len(rows)
        state["given"] += len(rows)
        if state["given"] == len(self._order):
            self._feed.take(state["size"])
            self._series, state["given"] = None, 0
        return Batch(Table(columns), place, message_keys=take([one.key for one in series], owners), message_times=times)

    def _load(self) -> None:
        feed, state = self._feed, self._state
        feed.fill(MAX_DOCUMENT_BYTES + 1)
        if len(feed.buffer) > MAX_DOCUMENT_BYTES:
            raise DataError(f"{feed.name} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB: query a shorter range")
        if not (feed.ended or (feed.quiet and feed.buffer[-_TAIL_BYTES:].rstrip().endswith(b"}"))):
            return
        text = feed.buffer[: state["size"]] if state["given"] else feed.buffer
        if state["given"] and xxh3_64_hexdigest(text) != state["digest"]:
            raise changed_since(feed.name)
        try:
            answers = msgspec.json.Decoder(_QueryAnswer).decode_lines(text)
            series = [one for answer in answers for one in answer.data.result]
            samples = [one.samples() for one in series]
        except JSON_ERRORS as error:
            if not feed.ended:
                return
            raise DataError(f"{feed.name} is not an answer of Prometheus' query API: {error}") from None
        if len({label for one in series for label in one.metric}) > MAX_FIELDS:
            raise DataError(f"{feed.name} has more than the limit of {MAX_FIELDS:,} different labels")
        if series and not any(map(len, samples)):
            raise DataError(f"{feed.name} has series but no samples; for histograms, query histogram_quantile")
        self._series, self._samples = series, np.concatenate([np.empty((0, 2)), *samples])
        self._owners = np.repeat(np.arange(len(series)), [len(part) for part in samples])
        self._order = np.argsort(self._samples[:, 0], kind="stable")
        state["size"], state["digest"] = len(text), xxh3_64_hexdigest(text)
