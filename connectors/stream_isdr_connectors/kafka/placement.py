"""Keeping watch that each key stays in one partition. State is per partition, so a key in two has two partial models.

No worker sees every partition, so a verdict cannot be reached again in a replay. The offsets of rejected strays are
therefore committed with the group's, until a snapshot has passed them.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from stream_isdr.config import Config
from stream_isdr.contracts import Batch
from stream_isdr.errors import DataError
from stream_isdr.table import as_list

SURVEY_RECORDS = 2000

_log = logging.getLogger(__name__)
_SETTLED_RECORDS = 3  # in a row in one partition, which is then the key's own
_FORGIVEN_RECORDS = 1000  # in a row, after which an earlier stray no longer counts against the key
_MOST_STRAYS = 100  # of a partition between snapshots: they must fit a committed offset's metadata
_SPREAD_RECORDS, _SPREAD_SHARE = 5, 0.1  # of a survey, outside their key's main partition
_MOST_WARNINGS = 10
_SHOWN_CHARACTERS = 200


@dataclass(slots=True)
class _KeyHome:
    partition: int
    run: int  # records in a row that came there
    departures: int = 0


class KeyPlacement:
    def __init__(self, config: Config, topic: str) -> None:
        self.strays: defaultdict[int, dict[int, str]] = defaultdict(dict)  # partition, offset, reason
        self.fields, self._limit, self._topic = config.key_fields, config.keys.limit, topic
        per_key = config.task in ("detect", "forecast") or config.sections.get(config.task, {}).get("per_key")
        self.matters = bool(self.fields or per_key)
        self._homes: dict[Hashable, _KeyHome] = {}
        self._warnings = 0

    def survey(self, batches: Sequence[Batch], *, refuse_spread: bool) -> None:
        """Learn from a sample of every partition where keys belong."""
        found: defaultdict[Hashable, Counter[int]] = defaultdict(Counter)
        for batch in batches:
            for key, count in self._counts(self._keys(batch)).items():
                found[key][batch.partition] += count
        self._homes = {key: _KeyHome(*counts.most_common(1)[0]) for key, counts in found.items()}
        astray = {key: counts.total() - self._homes[key].run for key, counts in found.items()}
        repeated = sum(counts.total() for counts in found.values() if counts.total() > 1)
        if refuse_spread and sum(astray.values()) >= max(_SPREAD_RECORDS, _SPREAD_SHARE * repeated):
            worst = max(astray, key=astray.__getitem__)
            raise DataError(
                f"{self._spread(worst, sorted(found[worst]))}; to go on regardless, use "
                "--set kafka.on_spread_keys=continue"
            )

    def check(self, batch: Batch) -> None:
        """Note in `strays` each lone message of a key that has settled in another partition."""
        if len(self._homes) > self._limit:
            self._homes.clear()
        keys, partition, lone_offsets = self._keys(batch), batch.partition, None
        for key, count in self._counts(keys).items():
            if (home := self._homes.get(key)) is None:
                self._homes[key] = _KeyHome(partition, count)
            elif home.partition == partition:
                home.run += count
            else:
                lone_offsets = self._lone_offsets(batch, keys) if lone_offsets is None else lone_offsets
                self._depart(key, home, partition, lone_offsets.get(key) if count == 1 else None, count)

    def forget(self, partition: int, before: int) -> None:
        """Nothing before this offset will be read again."""
        self.strays[partition] = {offset: why for offset, why in self.strays[partition].items() if offset >= before}

    @staticmethod
    def _lone_offsets(batch: Batch, keys: Sequence[Hashable]) -> dict[Hashable, int]:
        """By key, of the messages that hold one record, so that no other goes down with a stray."""
        offsets = as_list(batch.place["offset"])
        records = Counter(offsets)
        return {key: offset for key, offset in zip(keys, offsets, strict=True) if records[offset] == 1}

    def _depart(self, key: Hashable, home: _KeyHome, partition: int, offset: int | None, count: int) -> None:
        """`offset` is that of the key's message, if it is the only one and holds nothing else."""
        home.departures = 1 if home.run >= _FORGIVEN_RECORDS else home.departures + 1
        strays = self.strays[partition]
        if offset is not None and home.departures == 1 and home.run >= _SETTLED_RECORDS and len(strays) < _MOST_STRAYS:
            strays[offset] = f"the key {_shown(key)} belongs in partition {home.partition}"
            home.run = 0
            return
        if home.departures <= 2 and (home.departures == 2 or count > 1) and self._warnings < _MOST_WARNINGS:
            self._warnings += 1
            _log.warning("%s", self._spread(key, sorted([home.partition, partition])))
        home.partition, home.run = partition, count

    def _keys(self, batch: Batch) -> Sequence[Hashable]:
        columns = [as_list(batch.table[field]) for field in self.fields]
        return list(zip(*columns, strict=True)) if len(columns) > 1 else [*columns, batch.message_keys or []][0]

    def _counts(self, keys: Sequence[Hashable]) -> Counter[Hashable]:
        counts = Counter(keys)
        for absent in (None, "", b"", (None,) * len(self.fields)):
            del counts[absent]
        return counts

    def _spread(self, key: Hashable, partitions: Sequence[int]) -> str:
        remedy = f"with {' and '.join(self.fields)} as the message key" if self.fields else "with a message key"
        return (
            f"the key {_shown(key)} is in partitions {', '.join(map(str, partitions))} of {self._topic}, and each "
            f"would learn from a part of it: produce each key to one partition, {remedy} (in Telegraf, `routing_tag`)"
        )


def _shown(key: Hashable) -> str:
    return repr(key.decode(errors="backslashreplace") if isinstance(key, bytes) else key)[:_SHOWN_CHARACTERS]
