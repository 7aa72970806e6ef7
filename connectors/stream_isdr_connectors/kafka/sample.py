"""An equal share of records from the start of each partition."""

import time
from dataclasses import replace

import numpy as np

from stream_isdr.pipeline.contracts import Batch
from stream_isdr.table import take
from stream_isdr_connectors.kafka.cluster import Bounds
from stream_isdr_connectors.kafka.feed import Feed

_STALL_SECONDS = 30  # messages that exist may lie behind a dead producer's open transaction


def sample(feed: Feed, bounds: Bounds, records: int, timeout_seconds: float) -> list[Batch]:
    """Short partitions leave their share to the others. Only messages that have yet to arrive are subject to timing."""
    found: dict[int, list[Batch]] = {partition: [] for partition in bounds}
    counts = dict.fromkeys(bounds, 0)
    for partition, held in bounds.items():
        feed.start(partition, held.start)
    feed.pace.limit = records * len(bounds)
    deadline, last_read = time.monotonic() + timeout_seconds, time.monotonic()
    while feed.positions:
        behind = any(offset < bounds[partition].stop for partition, offset in feed.positions.items())
        if behind and time.monotonic() > last_read + _STALL_SECONDS:
            break
        if not behind and (sum(counts.values()) >= records or time.monotonic() >= deadline):
            break
        for batch in feed.read(0.05):
            last_read = time.monotonic()
            if len(batch.table) or not found[batch.partition]:
                found[batch.partition].append(batch)
                counts[batch.partition] += len(batch.table)
        for partition in [partition for partition in feed.positions if counts[partition] >= records]:
            feed.stop(partition)
    batches = []
    for partition, share in _shares(counts, records).items():
        for batch in found[partition]:
            if share or not len(batch.table):
                batches.append(_head(batch, share))
                share -= len(batches[-1].table)
    return batches


def _shares(counts: dict[int, int], total: int) -> dict[int, int]:
    """
    >>> _shares({0: 500, 1: 20, 2: 500}, 100)
    {0: 40, 1: 20, 2: 40}
    """
    shares = dict.fromkeys(counts, 0)
    for served, partition in enumerate(sorted(counts, key=counts.__getitem__)):
        shares[partition] = min(counts[partition], total // (len(counts) - served))
        total -= shares[partition]
    return shares


def _head(batch: Batch, count: int) -> Batch:
    if count >= len(batch.table):
        return batch
    return replace(
        batch,
        table=batch.table.head(count),
        place={name: take(column, np.arange(count)) for name, column in batch.place.items()},
        message_keys=None if batch.message_keys is None else batch.message_keys[:count],
        message_times=None if batch.message_times is None else batch.message_times[:count],
    )
