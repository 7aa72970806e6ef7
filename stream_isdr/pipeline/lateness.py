"""Counting the records that are older than the one before them of the same key."""

import numpy as np

from stream_isdr.config import Config
from stream_isdr.contracts import State
from stream_isdr.fields.values import Floats
from stream_isdr.state.keys import KNOWN, KeyTable


class Lateness:
    def __init__(self, config: Config) -> None:
        self._keys = KeyTable(config.keys.limit, config.keys.idle_records)
        self._latest: Floats = np.empty(0)  # by slot

    def count(self, keys: list[str | None], times: Floats) -> int:
        slots, statuses = self._keys.assign(keys)
        if (new := self._keys.capacity - len(self._latest)) > 0:
            self._latest = np.append(self._latest, np.empty(new))
        order = slots.argsort(kind="stable")
        slots, times, is_known = slots[order], times[order], statuses[order] == KNOWN
        follows = slots[1:] == slots[:-1]
        before = self._latest[slots]
        before[1:][follows] = times[:-1][follows]
        is_last = np.append(~follows, True)
        self._latest[slots[is_last]] = times[is_last]
        return int(np.count_nonzero(is_known & (times < before)))

    def state(self) -> State:
        return {"keys": self._keys.state(), "latest": self._latest.copy()}

    def restore(self, state: State) -> None:
        self._keys.restore(state["keys"])
        self._latest = state["latest"].copy()
