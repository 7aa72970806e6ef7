"""How many messages to read at once."""

import time


class BatchSize:
    """Small enough that even a slow task comes back soon to commit and to its group."""

    SECONDS = 0.25
    MOST = 32_768
    GROWTH = 8  # at most, from one batch to the next
    BACK_OFF = 4
    RECOVERY = 50  # batches over which a lowered ceiling about triples

    def __init__(self) -> None:
        self.limit, self._ceiling = self.GROWTH, self.MOST
        self._count, self._since = 0, 0.0

    def handed_over(self, count: int) -> None:
        self._count, self._since = count, time.monotonic()

    def processed(self) -> None:
        if self._count:
            affordable = int(self._count * self.SECONDS / max(time.monotonic() - self._since, 1e-6))
            if affordable < self._count:
                self.limit = max(1, affordable)
            elif self._count >= self.limit:
                self._ceiling = min(self.MOST, self._ceiling + self._ceiling // self.RECOVERY + 1)
                self.limit = min(affordable, self.GROWTH * self.limit, self._ceiling)
            self._count = 0

    def back_off(self) -> None:
        """A batch of this size could not be committed in time."""
        self.limit = self._ceiling = max(1, self.limit // self.BACK_OFF)
