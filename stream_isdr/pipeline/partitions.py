"""What a worker holds in memory for each of its partitions."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import msgspec

from stream_isdr.config import Config
from stream_isdr.contracts import Batch, State
from stream_isdr.errors import DataError
from stream_isdr.pipeline.encoder import encoder_of
from stream_isdr.pipeline.intake import with_key_column
from stream_isdr.pipeline.lateness import Lateness
from stream_isdr.pipeline.tasks import task_type
from stream_isdr.pipeline.tasks.base import Task
from stream_isdr.state.keys import KeyTable
from stream_isdr.table import Column

# Saved beside a task's state, so that it can be rebuilt without the config file. None of these holds a secret.
_TASK_SETTINGS = ("task", "target", "key", "time", "fields", "calibration", "keys")


class Partition:
    """A task, its encoder and the counts of all that the partition has ever held."""

    def __init__(self, config: Config, calibration: State, state: State | None = None) -> None:
        self._config = config
        self.counts: Counter[str] = Counter(state["counts"] if state else {})
        self._lateness = Lateness(config)
        self.task: Task | None = None  # none if the source had no record to calibrate on
        if calibration["plan"] is not None:
            self.task = task_type(config.task)(config, encoder_of(calibration, config), calibration["plan"])
        if self.task and state and "task" in state:
            if self.task.encoder is not None:
                self.task.encoder.restore(state["encoder"])
            self.task.restore(state["task"])
            self._lateness.restore(state["lateness"])

    def start_from(self, states: Sequence[State], shared: bool) -> None:
        """Take over what another run's partitions have learned, but not their counts."""
        states = sorted(
            (state for state in states if "task" in state), key=lambda state: -state["counts"].get("out", 0)
        )
        if self.task and states:
            states = deepcopy(states)
            if self.task.encoder is not None:
                self.task.encoder.restore(states[0]["encoder"])
            self.task.start_from([state["task"] for state in states], shared)

    def process(self, batch: Batch) -> tuple[dict[str, Column], Counter[str]]:
        """The task's results, and what the batch adds to the counts."""
        counts = Counter(out=len(batch.table), rejected=len(batch.rejects), skipped=batch.skipped)
        counts["in"], results = counts.total(), {}
        if len(batch.table):
            if self.task is None:
                raise DataError("records arrived only after the source was found to have none; run the command again")
            batch.table = with_key_column(
                batch.table, self._config, self.task.encoder.inputs if self.task.encoder else ()
            )
            results = self.task.process(batch)
            batch.incidents, self.task.incidents = self.task.incidents, []
            batch.notices, self.task.notices = self.task.notices, []
            if self._config.time and batch.times is not None:
                counts["late"] = self._lateness.count(batch.keys or [None] * len(batch.table), batch.times)
        self.counts.update(counts)
        return results, counts

    def state(self) -> State:
        state: dict[str, Any] = {"counts": dict(sorted((+self.counts).items()))}
        if self.task:
            config = self._config
            settings = {name: msgspec.to_builtins(getattr(config, name)) for name in _TASK_SETTINGS}
            state["settings"] = settings | {config.task: config.sections.get(config.task, {})}
            state["encoder"] = None if self.task.encoder is None else self.task.encoder.state()
            state["task"], state["lateness"] = self.task.state(), self._lateness.state()
        return state


class PartitionSet:
    """This worker's partitions, and the counts of this run. It fulfils `contracts.Partitions`."""

    def __init__(self, config: Config, calibration: State, history: Sequence[State] = (), shared: bool = False) -> None:
        """A partition with no state of its own starts from the states in `history`."""
        self._config, self._calibration, self._history, self._shared = config, calibration, history, shared
        self.fingerprint: str = (calibration["encoder"] or {}).get("fingerprint", "")
        self.held: dict[int, Partition] = {}
        self._committed: Counter[str] = Counter()
        self._uncommitted: dict[int, Counter[str]] = {}

    @property
    def counts(self) -> Counter[str]:
        """`in` is always `out` + `rejected` + `skipped`."""
        return sum(self._uncommitted.values(), +self._committed)

    @property
    def tasks(self) -> dict[int, Task]:
        return {number: partition.task for number, partition in sorted(self.held.items()) if partition.task}

    @property
    def changed(self) -> bool:
        """Whether any work waits to be committed."""
        return bool(self._uncommitted)

    def keys_of(self, partition: int) -> KeyTable | None:
        """If the task keeps memory by key."""
        task = self._partition(partition).task
        return task.keys if task else None

    def _partition(self, number: int) -> Partition:
        if number not in self.held:
            self.restore(number, None)
        return self.held[number]

    def process(self, batch: Batch) -> dict[str, Column]:
        results, counts = self._partition(batch.partition).process(batch)
        if not batch.replay:
            self._uncommitted.setdefault(batch.partition, Counter()).update(counts)
        return results

    def restore(self, partition: int, state: State | None) -> None:
        self.held[partition] = Partition(self._config, self._calibration, state)
        if state is None:
            self.held[partition].start_from(self._history, self._shared)

    def state(self, partition: int) -> State:
        return self.held[partition].state()

    def confirm(self) -> None:
        self._committed, self._uncommitted = self.counts, {}

    def drop(self, partition: int) -> None:
        self.held.pop(partition, None)
        self._uncommitted.pop(partition, None)
