"""Running counts of values and of categories."""

from collections.abc import Iterable
from typing import Any

MAX_NAMES = 1024
MAX_NAME_LENGTH = 256


class UsableCount:
    """How many values were usable (`count`), and how many were `missing`."""

    def __init__(self) -> None:
        self.count = self.missing = 0

    def add(self, values: int, usable: int) -> None:
        self.count += usable
        self.missing += values - usable

    def state(self) -> dict[str, Any]:
        return {"count": self.count, "missing": self.missing}

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self.missing = state["count"], state["missing"]


class CategoryStats:
    """How many categories were given or missing, with exact `counts` for the first 1,024 different ones.

    `counts` is always the same dict, and to add 1 to an item of it is a whole update.
    """

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.missing = self._others = 0

    @property
    def count(self) -> int:
        return sum(self.counts.values()) + self._others

    def update(self, name: str | None, times: int = 1) -> None:
        if name is None:
            self.missing += times
        elif name in self.counts:
            self.counts[name] += times
        elif len(self.counts) < MAX_NAMES and len(name) <= MAX_NAME_LENGTH:
            self.counts[name] = times
        else:
            self._others += times

    def update_many(self, names: Iterable[str | None], times: Iterable[int]) -> None:
        for name, count in zip(names, times, strict=True):
            self.update(name, count)

    def state(self) -> dict[str, Any]:
        return {"count": self.count, "missing": self.missing, "counts": dict(self.counts)}

    def restore(self, state: dict[str, Any]) -> None:
        self.counts.clear()
        self.counts.update(state["counts"])
        self.missing, self._others = state["missing"], state["count"] - sum(self.counts.values())
