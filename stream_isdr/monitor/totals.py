"""Counts of this run alone, though partitions come and go with counts of their own."""

from collections import Counter
from weakref import WeakKeyDictionary

from stream_isdr.pipeline.partitions import Partition

Count = tuple[str, str]  # what is counted, and in which field

EVICTIONS = ("evictions", "")


class RunTotals:
    """Adds up how far each partition's statistics move after its first live batch, so no total ever jumps or falls."""

    def __init__(self) -> None:
        self.counts: Counter[Count] = Counter()
        self._last: WeakKeyDictionary[Partition, dict[Count, int]] = WeakKeyDictionary()

    def follow(self, partition: Partition) -> None:
        """Before a live batch. Whatever a partition holds before its first was restored or replayed."""
        if partition not in self._last:
            self._last[partition] = _read(partition)

    def collect(self) -> Counter[Count]:
        """What has been added since the last call."""
        added: Counter[Count] = Counter()
        for partition, last in list(self._last.items()):
            self._last[partition] = now = _read(partition)
            added.update({count: max(0, value - last.get(count, 0)) for count, value in now.items()})
        self.counts.update(added)
        return added


def _read(partition: Partition) -> dict[Count, int]:
    task, counts = partition.task, {}
    if task and task.keys is not None:
        counts[EVICTIONS] = task.keys.evictions
    for name, stats in (task.encoder.stats if task and task.encoder else {}).items():
        counts["given", name], counts["missing", name] = stats.count, stats.missing
        counts["beyond", name] = getattr(stats, "beyond_range", 0)
    return counts
