"""A bounded set of keys, each with a slot number for its state."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

KNOWN, NEW, RETURNED = 0, 1, 2

_EVICTION_FILTER_BITS = 1 << 23


class KeyTable:
    """Gives each key a slot below `limit`, evicting the key unseen for longest when it is full.

    Time is counted in records, so the result is the same under any batching and under replay. A slot may change hands
    within a batch: handle records in order, and reset a slot wherever its status is not `KNOWN`.

    With `patience`, a key that has come more than once is evicted only after so many records without it. If none can
    give way, a newcomer gets slot -1. Without it, one key too many that report in turn would evict all the others.

    >>> slots, status = KeyTable(limit=2).assign(["a", "b", "c", "a", "c"])
    >>> slots.tolist(), status.tolist()
    ([0, 1, 0, 1, 0], [1, 1, 1, 2, 0])
    """

    def __init__(self, limit: int = 100_000, idle_records: int | None = None, patience: int = 0) -> None:
        self.limit, self.idle_records, self.patience = limit, idle_records, patience
        self.slots: OrderedDict[str | None, int] = OrderedDict()  # the key unseen for longest comes first
        self.records = self.evictions = self.refused = 0
        self._last_seen: list[int] = []
        self._free: list[int] = []
        self._seen_once: OrderedDict[str | None, None] = OrderedDict()  # oldest first; kept only with patience
        # Evicted keys are remembered as one bit each. A return is never missed; a new key may pass for one.
        self._evicted = bytearray()

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def capacity(self) -> int:
        """One more than the highest slot given out."""
        return len(self._last_seen)

    def assign(self, keys: Sequence[str | None]) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
        """Each record's slot, and whether its key is `KNOWN`, `NEW` or `RETURNED` after an eviction."""
        status = np.zeros(len(keys), np.int8)
        slots, latest = self.slots, dict(zip(keys, count(self.records + 1)))
        if self.idle_records is not None or not slots.keys() >= latest.keys():
            return np.array([self.assign_one(key, status, row) for row, key in enumerate(keys)], np.int64), status
        # No slot changes hands, so only each key's last record matters.
        for key in latest if len(latest) == len(keys) else sorted(latest, key=latest.__getitem__):
            slots.move_to_end(key)
            self._last_seen[slots[key]] = latest[key]
        for key in latest if self._seen_once else ():
            self._seen_once.pop(key, None)
        self.records += len(keys)
        return np.fromiter(map(slots.__getitem__, keys), np.int64, len(keys)), status

    def assign_one(self, key: str | None, status: NDArray[np.int8], row: int = 0) -> int:
        """The key's slot. Writes to `status[row]` only if the key is not `KNOWN`."""
        self.records = now = self.records + 1
        slots = self.slots
        if self.idle_records is not None:
            while slots and now - self._last_seen[next(iter(slots.values()))] > self.idle_records:
                self._evict()
        slot = slots.get(key)
        if slot is None:
            if len(slots) == self.limit and now - self._last_seen[next(iter(slots.values()))] <= self.patience:
                if not self._seen_once:
                    self.refused += 1
                    return -1
                slots.move_to_end(next(iter(self._seen_once)), last=False)
            byte, bit = self._filter_place(key)
            has_returned = bool(self._evicted and self._evicted[byte] & bit)
            status[row] = RETURNED if has_returned else NEW
            while len(slots) >= self.limit:
                self._evict()
            slot = self.adopt(key)
            if self.patience and not has_returned:
                self._seen_once[key] = None
        else:
            slots.move_to_end(key)
            if self._seen_once:
                self._seen_once.pop(key, None)
        self._last_seen[slot] = now
        return slot

    def adopt(self, key: str | None) -> int:
        """A slot for a key that is known from elsewhere, or -1 if the table is full. It counts as no record."""
        if key not in self.slots and len(self.slots) < self.limit:
            if not self._free:
                self._free.append(len(self._last_seen))
                self._last_seen.append(0)
            slot = self.slots[key] = self._free.pop()
            self._last_seen[slot] = self.records
        return self.slots.get(key, -1)

    def _evict(self) -> None:
        key, slot = self.slots.popitem(last=False)
        self._seen_once.pop(key, None)
        self._evicted = self._evicted or bytearray(_EVICTION_FILTER_BITS // 8)
        byte, bit = self._filter_place(key)
        self._evicted[byte] |= bit
        self._free.append(slot)
        self.evictions += 1

    @staticmethod
    def _filter_place(key: str | None) -> tuple[int, int]:
        place = xxh3_64_intdigest(str(key).encode(errors="surrogatepass")) % _EVICTION_FILTER_BITS
        return place // 8, 1 << place % 8

    def state(self) -> dict[str, Any]:
        return {
            "keys": list(self.slots),
            "slots": list(self.slots.values()),
            "last_seen": list(self._last_seen),
            "free": list(self._free),
            "evicted": bytes(self._evicted),
            "records": self.records,
            "evictions": self.evictions,
            "refused": self.refused,
            "seen_once": list(self._seen_once),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.slots = OrderedDict(zip(state["keys"], state["slots"], strict=True))
        self._last_seen, self._free = list(state["last_seen"]), list(state["free"])
        self._evicted = bytearray(state["evicted"])
        self.records, self.evictions = state["records"], state["evictions"]
        # The first release saved neither of these.
        self.refused = state.get("refused", 0)
        self._seen_once = OrderedDict.fromkeys(state.get("seen_once", ()))
