"""Telling the user of an outage once, however often it is tried again, and of its end."""

import logging
import re

RETRY_SECONDS = 0.5

_log = logging.getLogger(__name__)


class OutageLog:
    """`subject` is what answers again in the end."""

    def __init__(self, subject: str) -> None:
        self.problem: str | None = None
        self._subject, self._told = subject, set[str]()

    def note(self, cause: object) -> str | None:
        """`None` says that all is well. Returns the problem as text."""
        if cause is None and self._told:
            _log.warning("%s answers again", self._subject)
            self._told.clear()
        self.problem = None if cause is None else str(cause)
        # The libraries' messages hold times and counts, which differ at each try.
        if self.problem and (kind := re.sub(r"\d+", "", self.problem)) not in self._told:
            _log.warning("%s; waiting for it", self.problem)
            self._told.add(kind)
        return self.problem
