"""An equal share of records from the start of each partition."""

import time
from bisect import bisect_right
from collections.abc import Collection

import numpy as np

from stream_isdr.contracts import Batch
from stream_isdr_connectors.kafka.client import Outage
from stream_isdr_connectors.kafka.cluster import Bounds
from stream_isdr_connectors.kafka.feed import TopicFeed

_STALL_SECONDS = 30  # messages that exist may lie behind a dead producer's open transaction
_PROBLEM_SECONDS, _READ_SECONDS = 2, 0.05
_FEWEST_MESSAGES = 100  # that are read at once


def sample(feed: TopicFeed, bounds: Bounds, records: int, timeout_seconds: float) -> list[Batch]:
    """Short partitions leave their share to the others. Only messages that have yet to arrive are subject to timing."""
    found: dict[int, list[Batch]] = {partition: [] for partition in bounds}
    counts = dict.fromkeys(bounds, 0)
    positions = {partition: held.start for partition, held in bounds.items()}
    feed.batch_size.limit = min(max(records, _FEWEST_MESSAGES), feed.batch_size.MOST)
    began = last_read = time.monotonic()
    while True:
        unread = {partition: len(range(positions[partition], held.stop)) for partition, held in bounds.items()}
        level = _level([counts[partition] + unread[partition] for partition in bounds], records)
        wanted = {partition for partition in bounds if counts[partition] <= level}
        now = time.monotonic()
        if feed.problem and now > last_read + _PROBLEM_SECONDS:
            raise Outage(feed.problem)
        behind = any(unread[partition] for partition in wanted) and now < last_read + _STALL_SECONDS
        if not behind and (sum(counts.values()) >= records or now >= began + timeout_seconds):
            break
        for partition in feed.positions.keys() - wanted:
            feed.stop(partition)
        for partition in wanted - feed.positions.keys():
            feed.start(partition, positions[partition])
        for batch in feed.read(_READ_SECONDS):
            last_read = time.monotonic()
            if len(batch.table) or not found[batch.partition]:  # one batch of rejects shows what is wrong with them
                found[batch.partition].append(batch)
                counts[batch.partition] += len(batch.table)
        positions |= feed.positions
    batches = []
    for partition, share in _shares(counts, records).items():
        for batch in found[partition]:
            if share or not len(batch.table):
                batches.append(batch if share >= len(batch.table) else batch.take(np.arange(share)))
                share -= len(batches[-1].table)
    return batches


def _level(counts: Collection[int], total: int) -> int:
    """The most that can be taken from each count without passing the total."""
    return bisect_right(range(total + 1), total, key=lambda level: sum(min(count, level) for count in counts)) - 1


def _shares(counts: dict[int, int], total: int) -> dict[int, int]:
    level = _level(counts.values(), total)
    shares = {partition: min(count, level) for partition, count in counts.items()}
    for partition in [partition for partition in counts if counts[partition] > level][: total - sum(shares.values())]:
        shares[partition] += 1
    return shares
