"""Noticing a new key whose targets are so much larger or smaller than the others' that one model cannot serve both."""

import math
from typing import Any

import numpy as np

from stream_isdr.compiling import Array, entry_kernel
from stream_isdr.learners.ensemble import overlaid
from stream_isdr.series.columns import plain_columns

SIZES_APART = 30.0  # from this factor on, a model's errors on the large targets drown the small ones
SHARED = 0  # the number of the model that keys begin with

_KEY = np.dtype([("model", np.int64), ("labels", np.int64), ("largest", np.float64)])
# Of the shared model: its labels, and running estimates of their median size and of the upper decile.
_TOTALS = np.dtype([("last_model", np.int64), ("labels", np.int64), ("middle", np.float64), ("high", np.float64)])

_FIRST_LABELS = 8  # on which a key is judged; so many are not all small by chance
_KNOWN_LABELS = 200  # of the shared model, before which its sizes are too unsure to judge by
_FIRST_STEP, _LEAST_STEP = 4.0, 0.01  # of the estimates, as shares; the steps shrink until they only follow drift
_DECILE_ODDS = 9  # labels below the upper decile, for each one above


class KeySizes:
    """Gives such keys a model number of their own. Targets of 0 say nothing of size."""

    def __init__(self) -> None:
        self._keys, self._totals = np.zeros(1, _KEY), np.zeros(1, _TOTALS)

    def route(self, labels: Array) -> tuple[Array, Array, bool]:
        """Each row's model, whether that row moved its key there, and whether an evicted key has left a model."""
        owners, models, moved = labels["owner"], np.empty(len(labels), np.int64), np.zeros(len(labels), bool)
        self._make_room(int(np.maximum(owners, ~owners).max(initial=0)))
        return models, moved, _route(np.ascontiguousarray(labels), self._keys, self._totals, models, moved)

    def _make_room(self, slot: int) -> None:
        if slot >= len(self._keys):
            self._keys = overlaid(np.zeros(2 * slot, _KEY), self._keys)

    def model_of(self, slot: int) -> int:
        return int(self._keys["model"][slot]) if slot < len(self._keys) else SHARED

    def set_apart(self, slot: int) -> int:
        """Returns the key's new model number."""
        self._make_room(slot)
        self._totals["last_model"] += 1
        self._keys[slot] = self._totals["last_model"][0], _FIRST_LABELS, 0.0
        return self.model_of(slot)

    def models(self) -> set[int]:
        return {SHARED, *np.unique(self._keys["model"]).tolist()}

    def state(self) -> dict[str, Any]:
        keys = self._keys[: 1 + np.flatnonzero(self._keys["labels"]).max(initial=0)]
        return {"keys": dict(plain_columns(keys.copy())), "totals": list(self._totals.item())}

    def restore(self, state: dict[str, Any]) -> None:
        self._keys, self._totals[0] = np.zeros(len(state["keys"]["model"]), _KEY), tuple(state["totals"])
        for name, values in state["keys"].items():
            self._keys[name] = values


@entry_kernel
def _route(labels: Array, keys: Array, all_totals: Array, models: Array, moved: Array) -> bool:
    totals, has_left = all_totals[0], False
    for row in range(len(labels)):
        owner, size = labels[row].owner, abs(labels[row].target)
        key = keys[max(owner, ~owner)]
        if owner < 0:
            has_left |= key.model != SHARED
            key.model, key.labels, key.largest = SHARED, 0, 0.0
        if 0 < size < math.inf and key.model == SHARED:
            if key.labels < _FIRST_LABELS:
                key.labels, key.largest = key.labels + 1, max(key.largest, size)
                is_small = key.labels == _FIRST_LABELS and SIZES_APART * key.largest < totals.middle
                moved[row] = totals.labels >= _KNOWN_LABELS and (is_small or size > SIZES_APART * totals.high)
            if moved[row]:
                key.model = totals.last_model = totals.last_model + 1
            else:
                if not totals.labels:
                    totals.middle = totals.high = size
                totals.labels += 1
                step = max(_FIRST_STEP / totals.labels, _LEAST_STEP)
                totals.middle *= 1 + step if size > totals.middle else 1 / (1 + step)
                totals.high *= 1 + step if size > totals.high else 1 / (1 + step / _DECILE_ODDS)
        models[row] = key.model
    return has_left
