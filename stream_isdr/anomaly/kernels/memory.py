"""Where the series of all keys lie. Each key has a chain of links, one for each of its fields."""

from typing import NamedTuple

import numpy as np

from stream_isdr.anomaly.kernels.incidents import INCIDENT
from stream_isdr.anomaly.kernels.machines import MACHINE
from stream_isdr.anomaly.kernels.shapes import LAG_ROWS, MANY_LAGS
from stream_isdr.compiling import Array, Struct, kernel

MOST_FIELDS = 1000  # of one key
MOST_LONG_MEMORIES = 512  # series with `MANY_LAGS`; later ones make do with few

KEY = np.dtype(
    [
        ("records", "i8"),
        ("slot", "i4"),
        ("first", "i4"),  # link
        ("fields", "i4"),
        ("seats", "i4"),  # series of numbers
        ("machine", MACHINE),
        ("incident", INCIDENT),
        ("has_returned", "?"),
        ("is_scored", "?"),
    ],
    align=True,
)

LINK = np.dtype(
    [
        ("values", "i8"),  # 0 while the link is free
        ("first_record", "i8"),  # of its key
        ("slot", "i4"),  # of its key
        ("next_free", "i4"),
        ("next", "i4"),
        ("field", "i4"),
        ("place", "i4"),  # of the series; a field that has held one category only needs none
        ("category", "i4"),  # that one
    ],
    align=True,
)

LONG_MEMORY = np.dtype([("lags", "f4", (LAG_ROWS, MANY_LAGS)), ("next_free", "i4"), ("padding", "i4", 15)])

# Item 0 of a pool is never given out, so that 0 can mean none. It stays blank.
LINKS, SERIES_POOL, LONG_MEMORIES = range(3)
USAGE = np.dtype(
    [("end", "i8"), ("free", "i8"), ("held", "i8")]
)  # the last item ever given out, and a chain of returned ones


class Pools(NamedTuple):
    keys: Array
    links: Array
    series: Array
    long_memories: Array
    usage: Array  # of those three pools
    missing: Array  # by field: the values that keys which are now forgotten had lacked


@kernel
def take(pool: Array, usage: Struct) -> int:
    usage.held += 1
    if not usage.free:
        usage.end += 1
        return usage.end  # type: ignore[no-any-return]
    place: int = usage.free
    usage.free = pool[place].next_free
    return place


@kernel
def _give_back(pool: Array, usage: Struct, place: int) -> None:
    pool[place].next_free, usage.free = usage.free, place
    usage.held -= 1


@kernel
def has_room(memory: Pools, values: int) -> bool:
    usage = memory.usage
    return (
        usage[LINKS].held + values < len(memory.links)
        and usage[SERIES_POOL].held + values < len(memory.series)
        and min(usage[LONG_MEMORIES].held + values, MOST_LONG_MEMORIES) < len(memory.long_memories)
    )


@kernel
def find_link(memory: Pools, key: Struct, field: int, after: int) -> int:
    """The field's link, made if need be, or 0 if the key has too many. Chains are in order of field, as records are."""
    links = memory.links
    following: int = links[after].next if after else key.first
    while following and links[following].field < field:
        after, following = following, links[following].next
    if following and links[following].field == field:
        return following
    if key.fields == MOST_FIELDS:
        return 0
    place = take(links, memory.usage[LINKS])
    link, key.fields = links[place], key.fields + 1
    link.values, link.first_record, link.next, link.field = 0, key.records, following, field
    link.place, link.category, link.slot = 0, 0, key.slot
    if after:
        links[after].next = place
    else:
        key.first = place
    return place


@kernel
def new_series(memory: Pools, link: Struct) -> None:
    link.place = link.place or take(memory.series, memory.usage[SERIES_POOL])
    memory.series[link.place] = memory.series[0]


@kernel
def lengthen_memory(memory: Pools, series: Struct) -> None:
    """Give the series many lags, if any are left."""
    if not series.many_lags and memory.usage[LONG_MEMORIES].held < MOST_LONG_MEMORIES:
        series.many_lags = take(memory.long_memories, memory.usage[LONG_MEMORIES])
        lags = memory.long_memories[series.many_lags].lags
        for row in range(LAG_ROWS):
            for lag in range(MANY_LAGS):
                lags[row, lag] = 0


_BLANK_KEY = np.zeros(1, KEY)


@kernel
def forget_key(memory: Pools, slot: int) -> None:
    key = memory.keys[slot]
    place = key.first
    while place:
        link = memory.links[place]
        if link.place:
            series = memory.series[link.place]
            if not link.category and link.field < len(memory.missing):
                memory.missing[link.field] += key.records - link.first_record - link.values
            if series.many_lags:
                _give_back(memory.long_memories, memory.usage[LONG_MEMORIES], series.many_lags)
            _give_back(memory.series, memory.usage[SERIES_POOL], link.place)
        _give_back(memory.links, memory.usage[LINKS], place)
        place, link.values = link.next, 0
    memory.keys[slot] = _BLANK_KEY[0]
    key.slot = slot


@kernel
def copy_key(source: Pools, slot: int, readings: Array, target: Pools) -> None:
    """Copy a key into the target's empty slot 0, with the series of the fields that the readings have."""
    target.keys[0] = source.keys[slot]
    key, place, copied = target.keys[0], source.keys[slot].first, 0
    fields, key.first, key.fields = key.fields, 0, 0
    for reading in readings:
        while place and source.links[place].field < reading.field:
            place = source.links[place].next
        if not place or source.links[place].field != reading.field:
            continue
        copied = find_link(target, key, reading.field, copied)
        link, original = target.links[copied], source.links[place]
        link.values, link.first_record, link.category = original.values, original.first_record, original.category
        if original.place:
            link.place = take(target.series, target.usage[SERIES_POOL])
            target.series[link.place] = source.series[original.place]
            series = target.series[link.place]
            if series.many_lags:
                long_memory = take(target.long_memories, target.usage[LONG_MEMORIES])
                target.long_memories[long_memory] = source.long_memories[series.many_lags]
                series.many_lags = long_memory
    key.fields = fields
