"""Finding connectors by URL scheme, through entry points."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from stream_isdr.config import Config
from stream_isdr.contracts import Sink, Source
from stream_isdr.errors import ConfigError
from stream_isdr.state.urls import scheme_of
from stream_isdr.validation import suggest


def schemes(*kinds: str) -> set[str]:
    return {entry.name for kind in kinds or ("sources", "sinks") for entry in _installed(kind)}


def make_source(config: Config) -> Source:
    if not config.source:
        raise ConfigError("source: not given; expected a path, -, kafka://host:port/topic or mqtt://host:port/topic")
    source: Source = _connector("source", config.source)(config.source, config)
    return source


def make_sink(url: str, config: Config, **role: bool) -> Sink:
    sink: Sink = _connector("sink", url)(url, config, **role)
    return sink


def _connector(kind: str, url: str) -> Any:
    known, scheme = _installed(f"{kind}s"), scheme_of(url)
    if scheme not in known.names:
        raise ConfigError(f"{kind}: no connector handles {scheme}://; {suggest(scheme, sorted(known.names))}")
    return known[scheme].load()


@cache  # each search reads the metadata of every installed package
def _installed(kind: str) -> EntryPoints:
    return entry_points(group=f"stream_isdr.{kind}")
