"""Peeking at a source's next records without losing them."""

import logging
import math
import time
from collections.abc import Callable

from stream_isdr.contracts import Batch, Source
from stream_isdr.table import Table

log = logging.getLogger(__name__)

_MAX_HELD_WITHOUT_RECORDS = 10_000


class Peek:
    """Batches that had to be taken from the source wait in `held`, to be processed first."""

    def __init__(self, source: Source, timeout_seconds: float, keep_waiting: Callable[[], bool] = lambda: True) -> None:
        self._source, self._timeout, self._keep_waiting = source, timeout_seconds, keep_waiting
        self.held: list[Batch] = []
        self.seen: list[Batch] = []
        self.ended = False

    def __call__(self, records: int) -> Table:
        """At least `records` records, unless the source ends or stays quiet. It waits for the first however long."""
        began = time.monotonic()
        while (sampled := self._source.sample(records, self._timeout)) == []:
            if self._source.config.until_end or not self._keep_waiting():
                break
        self.seen = self._hold(records) if sampled is None else sampled
        # Further records than were asked for still show which field names exist.
        sample = Table.concatenate(batch.table.head(max(records, 500)) for batch in self.seen)
        if 0 < len(sample) < records and time.monotonic() - began >= self._timeout:
            log.warning(
                "only %d of %d records came within calibration.timeout_seconds = %g, so going on with those",
                *(len(sample), records, self._timeout),
            )
        return sample

    def _hold(self, records: int) -> list[Batch]:
        deadline, count, rejected = math.inf, 0, 0
        while count < records and rejected < _MAX_HELD_WITHOUT_RECORDS and time.monotonic() < deadline:
            batches = self._source.poll() if self._keep_waiting() else None
            if batches is None:
                self.ended = True
                break
            self.held.extend(batches)
            count += sum(len(batch.table) for batch in batches)
            rejected += sum(len(batch.rejects) + bool(batch.skipped) for batch in batches)
            if count:
                deadline = min(deadline, time.monotonic() + self._timeout)
        return self.held
