"""The guard that stops a run before it runs out of memory."""

from collections import deque
from collections.abc import Callable

from stream_isdr.config import Config
from stream_isdr.monitor.host import passing_memory

STOP_AT_SHARE = 0.9  # the run finishes its batch and commits
ABANDON_AT_SHARE = 0.97  # it drops the batch, which a restart reads again

_COPIES_FOR_KAFKA, _COPIES_FOR_A_FOLDER = 3, 2  # a snapshot is held whole; a file is written as it is compressed
_REMEMBERED_STEPS = 32


def copies_to_save(config: Config, partitioned: bool) -> int:
    """How often the state is copied while it is saved or restored. A forecaster's goes to a folder in place."""
    if config.state:
        return 0 if config.task == "forecast" else _COPIES_FOR_A_FOLDER
    return _COPIES_FOR_KAFKA * partitioned


class MemoryNeed:
    """The process's memory, with room for one more step and for `copies` of what it has gained since the last save."""

    def __init__(self, memory: Callable[[], int], copies: int) -> None:
        self._memory, self._copies = memory, copies
        self.stopping = False
        self._own = self._at_save = self._memory()
        self._rises, self._saving = deque([0, 0], maxlen=_REMEMBERED_STEPS), 0

    def step(self, saved: bool) -> int:
        own = self._memory()
        self._rises.append(max(0, own - self._own))
        self._own = own
        if saved:
            self._at_save, self._saving = own, passing_memory()
        return self.read()

    def read(self) -> int:
        # One rise alone may be a compilation, which must not stop a run. Once it is stopping, caution costs little.
        ahead = self._own + (max(self._rises) if self.stopping else min(self._rises[-1], self._rises[-2]))
        return ahead + self._saving + self._copies * max(0, ahead - self._at_save)
