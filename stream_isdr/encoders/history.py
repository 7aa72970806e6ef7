"""What an encoder remembers of each key, in bounded memory."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_hexdigest

from stream_isdr.stats import MAX_NAME_LENGTH

Rows = NDArray[np.intp]


class History(OrderedDict[str | None, Any]):
    """A value for each of at most `limit` keys. When it is full, the key unseen for longest is forgotten."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit, self.evictions = limit, 0

    def put(self, key: str | None, value: Any) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self.limit:
            self._trim()

    def put_many(self, keys: Sequence[str | None], values: Sequence[Any]) -> None:
        """`put` for each of different keys in turn, if it `holds_throughout`."""
        deque(map(self.__setitem__, keys, values), maxlen=0)
        deque(map(self.move_to_end, keys), maxlen=0)
        self._trim()

    def _trim(self) -> None:
        while len(self) > self.limit:
            self.popitem(last=False)
            self.evictions += 1

    def holds_throughout(self, keys: Sequence[str | None]) -> bool:
        """Whether a batch with these keys forgets none of them, so that each need only be put once, at its end."""
        if len(self) + len(keys) <= self.limit:
            return True
        forgotten = len(self) + len(keys) - sum(map(self.__contains__, keys)) - self.limit
        return forgotten <= 0 or (len(keys) <= self.limit and set(islice(self, forgotten)).isdisjoint(keys))

    def state(self) -> dict[str, Any]:
        return {"keys": list(self), "values": list(self.values()), "evictions": self.evictions}

    def restore(self, state: dict[str, Any]) -> None:
        self.clear()
        self.put_many(state["keys"], list(map(tuple, state["values"])))
        self.evictions = state["evictions"]


def short(key: str | None) -> str | None:
    """A long key is remembered by its hash."""
    return xxh3_128_hexdigest(key.encode()) if key and len(key) > MAX_NAME_LENGTH else key


class Groups:
    """The rows of a batch, gathered by key and otherwise in order."""

    def __init__(self, names: Sequence[str | None], rows: NDArray[np.integer[Any]]) -> None:
        # NumPy sorts the narrow types by radix.
        self.order: Rows = np.argsort(rows.astype(np.min_scalar_type(len(names))), kind="stable")
        sizes = np.bincount(rows, minlength=len(names))
        present = np.flatnonzero(sizes)
        self.keys = list(map(names.__getitem__, present.tolist()))
        self.sizes = sizes[present]
        self.lasts = self.sizes.cumsum() - 1
        self.firsts = self.lasts - self.sizes + 1

    def remember(self, history: History, values: Sequence[Any]) -> None:
        """Put each key's value, in the order in which the keys were last seen."""
        order = np.argsort(self.order[self.lasts]).tolist()
        history.put_many(list(map(self.keys.__getitem__, order)), list(map(values.__getitem__, order)))

    def in_row_order(self, gathered: NDArray[Any]) -> NDArray[Any]:
        values = np.empty_like(gathered)
        values[self.order] = gathered
        return values
