import logging

import pytest

from stream_isdr.monitor import host
from tests.browser import browser  # noqa: F401
from tests.monitor.running import Running


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes files of a made-up /proc and /sys, so that no test depends on the limits of the real ones."""
    monkeypatch.setattr(host, "ROOT", tmp_path / "root")

    def write(files):
        for name, content in files.items():
            (host.ROOT / name).parent.mkdir(parents=True, exist_ok=True)
            (host.ROOT / name).write_text(f"{content}\n")

    return write


@pytest.fixture
def start(tmp_path, machine, caplog, monkeypatch):
    logger = logging.getLogger("stream_isdr")
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.INFO, logger.name)
    monkeypatch.setattr("time.thread_time", lambda: 0)  # so that no paced job is put off on a slow machine
    started = []

    def start(**settings):
        started.append(Running(tmp_path, **settings))
        return started[-1]

    yield start
    for running in started:
        running.source.steps.put(None)
        running.outcome.exception(60)
