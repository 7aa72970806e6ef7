"""What an encoder remembers of each key, in bounded memory."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from stream_isdr.keys import KeyTable
from stream_isdr.stats import MAX_NAME_LENGTH

Rows = NDArray[np.intp]


class History:
    """A value for each of at most `limit` keys. When it is full, the key unseen for longest is forgotten."""

    def __init__(self, limit: int) -> None:
        self.keys = KeyTable(limit)
        self._values: list[Any] = []
        self._status = np.zeros(1, np.int8)

    def get(self, key: str | None, default: Any) -> Any:
        slot = self.keys.slots.get(key if key is None or len(key) <= MAX_NAME_LENGTH else _short(key))
        return default if slot is None else self._values[slot]

    def put(self, key: str | None, value: Any) -> None:
        slot = self.keys.assign_one(key if key is None or len(key) <= MAX_NAME_LENGTH else _short(key), self._status)
        if slot < len(self._values):
            self._values[slot] = value
        else:
            self._values.append(value)

    def holds_throughout(self, keys: Sequence[str | None]) -> bool:
        """Whether a batch with these keys forgets none of them, so that each need only be put once, at its end."""
        slots, limit = self.keys.slots, self.keys.limit
        if len(slots) + len(keys) <= limit:
            return True
        wanted = {key and _short(key) for key in keys}
        forgotten = len(slots) + sum(key not in slots for key in wanted) - limit
        return len(wanted) <= limit and wanted.isdisjoint(islice(slots, max(0, forgotten)))

    def state(self) -> dict[str, Any]:
        """Without the slots, whose numbers depend on batching."""
        slots = self.keys.slots
        values = [self._values[slot] for slot in slots.values()]
        return {"keys": list(slots), "values": values, "evictions": self.keys.evictions}

    def restore(self, state: dict[str, Any]) -> None:
        self.keys, self._values = KeyTable(self.keys.limit), []
        for key, value in zip(state["keys"], state["values"], strict=True):
            self.put(key, tuple(value))
        self.keys.evictions = state["evictions"]


def _short(key: str) -> str:
    return key if len(key) <= MAX_NAME_LENGTH else xxh3_128_hexdigest(key.encode(errors="surrogatepass"))


class Groups:
    """The rows of a batch, gathered by key and otherwise in order."""

    def __init__(self, names: Sequence[str | None], rows: NDArray[np.integer[Any]]) -> None:
        # NumPy sorts the narrow types by radix.
        self.order: Rows = np.argsort(rows.astype(np.min_scalar_type(len(names))), kind="stable")
        sizes = np.bincount(rows, minlength=len(names))
        present = np.flatnonzero(sizes)
        self.keys = [names[number] for number in present.tolist()]
        self.sizes = sizes[present]
        self.lasts = self.sizes.cumsum() - 1
        self.firsts = self.lasts - self.sizes + 1

    def remember(self, history: History, values: Sequence[Any]) -> None:
        """Put each key's value, in the order in which the keys were last seen."""
        for group in np.argsort(self.order[self.lasts]).tolist():
            history.put(self.keys[group], values[group])

    def in_row_order(self, gathered: NDArray[Any]) -> NDArray[Any]:
        values = np.empty_like(gathered)
        values[self.order] = gathered
        return values
