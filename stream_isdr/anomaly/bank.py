"""The memory of all keys and fields, in a few arrays that grow as series appear."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from stream_isdr.anomaly.kernels.batches import forget_keys, judge_batch
from stream_isdr.anomaly.kernels.memory import KEY, LINK, LONG_MEMORY, MOST_LONG_MEMORIES, USAGE, Pools
from stream_isdr.anomaly.kernels.ranges import RAW
from stream_isdr.anomaly.kernels.readings import READING
from stream_isdr.anomaly.kernels.records import VERDICT, new_work
from stream_isdr.anomaly.kernels.series import FIELD, SERIES
from stream_isdr.compiling import Array, unchecked
from stream_isdr.series.columns import plain_columns
from stream_isdr.series.stuck import is_stuck

_GROWTH, _LARGEST_STEP_BYTES = 1 / 8, 4 << 20
_PLACES = {"slot", "first", "fields", "next", "next_free", "place", "many_lags"}  # these are not saved, but rebuilt
_ALIASES = ("shared.sample", "shared.categories", "shared.few_lags")  # these are saved as `shared.words`


class SeriesBank:
    """Keys are known by slot, and fields by number."""

    def __init__(self) -> None:
        self._memory, self._scratch, self._work = _new_pools(), _new_pools(), new_work()

    def judge(
        self, fields: Array, first_record: int, learns: bool, verdicts: Array, starts: Array, readings: Array
    ) -> None:
        """Fill in the rest of the verdicts and readings."""
        memory, done = self._memory if learns else self._scratch, 0
        while True:
            done = _kernel()(
                self._memory, memory, learns, fields, first_record, verdicts, starts, readings, *self._work, done
            )
            if done == len(verdicts):
                return
            values = starts[done + 1] - starts[done]
            links, series, long_memories = memory.usage["held"] + values
            _grow(memory.links, links + 1)
            _grow(memory.series, series + 1)
            _grow(memory.long_memories, min(long_memories, MOST_LONG_MEMORIES) + 1)

    def make_room(self, slots: int, fields: int) -> None:
        _grow(self._memory.keys, slots)
        _grow(self._memory.missing, fields)

    def records_of(self, slot: int) -> int:
        return int(self._memory.keys["records"][slot])

    def scored_keys(self, slots: list[int]) -> int:
        return int(self._memory.keys["is_scored"][slots].sum())

    def stuck(self) -> list[tuple[int, int]]:
        """The slot and field of each series that has stopped moving."""
        series, links = self._memory.series, self._links()
        flats, ranges = series["flats"], series["ranges"]
        changes = np.where(flats["has_moved"] & ~flats["is_off"], np.inf, 0)
        extremes = ranges["low"][:, RAW].min(axis=1), ranges["high"][:, RAW].max(axis=1)
        stuck = is_stuck(flats["run"], flats["longest"].max(axis=1), changes, ranges["last"][:, RAW], *extremes)
        return links[stuck[links["place"]]][["slot", "field"]].tolist()  # type: ignore[no-any-return]

    def missing(self) -> Counter[int]:
        """By field, the records that lacked a number although their key had had one."""
        links, counts = self._links(), self._memory.missing.copy()
        links = links[links["category"] == 0]
        np.add.at(
            counts,
            links["field"],
            self._memory.keys["records"][links["slot"]] - links["first_record"] - links["values"],
        )
        return Counter({field: int(counts[field]) for field in np.flatnonzero(counts).tolist()})

    def _links(self) -> Array:
        """Those in use, by slot and then by field."""
        links: Array = self._memory.links[self._memory.links["values"] > 0]
        return links[np.lexsort((links["field"], links["slot"]))]

    def state(self, slots: int, fields: int) -> dict[str, Any]:
        """A copy, column by column and in order of slot and field, whatever the layout in memory."""
        memory, links = self._memory, self._links()
        places = links["place"][links["place"] > 0]
        long_places = memory.series["many_lags"][places]
        return {
            "keys": {name: column[:slots].copy() for name, column in columns_of(memory.keys)},
            "links": {name: column.copy() for name, column in columns_of(links)},
            "slots": links["slot"].copy(),
            "has_series": links["place"] > 0,
            "series": {name: column[places] for name, column in columns_of(memory.series)},
            "has_many_lags": long_places > 0,
            "many_lags": memory.long_memories["lags"][long_places[long_places > 0]],
            "missing": memory.missing[:fields].copy(),
        }

    def add(self, state: Mapping[str, Any], slots: Array, fields: Array, is_kept: Array) -> None:
        """Take in saved keys, in place of whatever their new slots hold.

        `slots` and `fields` give the new number for each saved one, or -1. `is_kept` says which links to take.
        """
        memory, saved = self._memory, state["links"]
        if memory.usage["end"].any():
            forget_keys(memory, slots[slots >= 0])
        memory.missing[fields[fields >= 0]] += state["missing"][fields >= 0]
        _fill(memory.keys, slots[slots >= 0], state["keys"], slots >= 0)
        memory.keys["slot"][slots[slots >= 0]] = slots[slots >= 0]

        new_slots, new_fields = slots[state["slots"]], fields[saved["field"]]
        kept = np.flatnonzero(is_kept & (new_slots >= 0) & (new_fields >= 0))
        kept = kept[np.lexsort((new_fields[kept], new_slots[kept]))]
        owners, links = new_slots[kept], _append(memory, 0, len(kept))
        _fill(memory.links, links, saved, kept)
        memory.links["slot"][links], memory.links["field"][links] = owners, new_fields[kept]
        memory.links["next"][links[:-1]] = links[1:] * (owners[1:] == owners[:-1])
        keys, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
        memory.keys["first"][keys], memory.keys["fields"][keys] = links[firsts], counts

        has_series = state["has_series"][kept]
        rows = (np.cumsum(state["has_series"]) - 1)[kept[has_series]]
        memory.links["place"][links[has_series]] = places = _append(memory, 1, len(rows))
        _fill(memory.series, places, state["series"], rows)

        is_long = state["has_many_lags"][rows]
        fits = is_long & (np.cumsum(is_long) + memory.usage["held"][2] <= MOST_LONG_MEMORIES)
        memory.series["many_lags"][places[fits]] = long_places = _append(memory, 2, fits.sum())
        memory.long_memories["lags"][long_places] = state["many_lags"][
            (np.cumsum(state["has_many_lags"]) - 1)[rows[fits]]
        ]
        memory.series["scaled"]["shapes"][places[is_long & ~fits]] = 0  # they start again, with few lags


@cache
def _kernel() -> Callable[..., int]:
    batch = np.zeros(0, VERDICT), np.zeros(0, np.int64), np.zeros(0, READING)
    return unchecked(judge_batch, _new_pools(), _new_pools(), True, np.zeros(0, FIELD), 0, *batch, *new_work(), 0)


def _new_pools() -> Pools:
    pools = (np.zeros(1, kind) for kind in (KEY, LINK, SERIES, LONG_MEMORY))
    return Pools(*pools, np.zeros(3, USAGE), np.zeros(0, np.int64))  # type: ignore[call-arg]


def _grow(pool: Array, size: int) -> None:
    """In place, since a copy would briefly double the largest thing in the process."""
    if size > len(pool):
        pool.resize(size + int(min(size * _GROWTH, _LARGEST_STEP_BYTES / pool.itemsize)), refcheck=False)


def _append(memory: Pools, pool: int, count: int) -> Array:
    """The places of so many items after all that the pool has given out."""
    usage = memory.usage[pool]
    start = usage["end"] + 1
    usage["end"] += count
    usage["held"] += count
    items = (memory.links, memory.series, memory.long_memories)[pool]
    _grow(items, start + count)
    return np.arange(start, start + count)


def _fill(pool: Array, places: Array, saved: Mapping[str, Array], rows: Array) -> None:
    for name, column in columns_of(pool):
        column[places] = saved[name][rows]


def columns_of(array: Array) -> Iterator[tuple[str, Array]]:
    """Those that are saved."""
    columns = plain_columns(array)
    return ((name, column) for name, column in columns if name not in _PLACES and not name.startswith(_ALIASES))
