"""One set of measurements of a running pipeline, shown on the terminal, as Prometheus metrics and on a page."""

from stream_isdr.monitor.monitor import Monitor

__all__ = ["Monitor"]
