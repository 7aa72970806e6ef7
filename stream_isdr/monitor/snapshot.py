"""The measurements of one moment. They are immutable, so any thread may read them, and their text is safe to print."""

from collections.abc import Mapping
from typing import NamedTuple


class Finding(NamedTuple):
    """A measurement near or past a limit."""

    limit: str
    subject: str  # the field or sensor, if any
    problem: str
    remedy: str
    crossed: bool = True  # if not, it is only near: too near for a standing warning to clear

    def __str__(self) -> str:
        return f"{self.problem}; {self.remedy}"


class Event(NamedTuple):
    time: float  # epoch seconds
    state: str  # "crossed" or "cleared"
    finding: Finding


class Alert(NamedTuple):
    time: str
    key: str
    score: float
    reason: str


class Spread(NamedTuple):
    """Where a sample of a number's recent values lies among its buckets."""

    buckets: float  # that the middle 98% of them span
    different: int
    isolated_share: float  # of the different values, those that share no bit with the next
    drift: float | None  # from the middle of the range to their median, in lengths of the range


class FieldHealth(NamedTuple):
    """Shares are of recent records; counts are of this run."""

    name: str
    type: str
    input: str
    size: int
    set_bits: int
    false_match_odds: float
    range: tuple[float, float] | None
    clips: bool
    missing: int
    beyond: int
    buckets_added: int | None
    missing_share: float | None
    usual_missing_share: float | None  # the lowest so far, once there are enough records to judge by
    beyond_share: float | None
    bit_usage: float | None
    bit_profile: tuple[float, ...]  # how busy each stretch of the bits is, from 0 to 1
    spread: Spread | None
    lasting_spread: Spread | None  # over up to a day

    @property
    def buckets_per_bit(self) -> float | None:
        return self.spread.buckets / self.size if self.spread else None


class Encoding(NamedTuple):
    width: int
    fields: tuple[FieldHealth, ...]
    new_fields: tuple[str, ...]
    new_field_bits: int  # what they would add, each as wide as a typical field


class Names(NamedTuple):
    """The first few of many sensors."""

    total: int = 0
    shown: tuple[str, ...] = ()


class Work(NamedTuple):
    """What the tasks of this worker's partitions report."""

    counts: Mapping[str, int] = {}
    scores: Mapping[str, float] = {}
    stuck: Names = Names()


class Resources(NamedTuple):
    memory: int  # this process's own, without files that it has mapped
    memory_needed: int  # the same, with room for another batch and for saving its state
    memory_limit: int
    memory_available: int  # also after other processes, with the page cache counted as free
    memory_limited_by: str
    cpu_seconds: float
    cpu_limit: float  # in cores
    cpu_quota: bool  # whether a container sets that limit


class Point(NamedTuple):
    """What is kept of each measurement, for rates and trends."""

    clock: float
    records: int
    lag: int
    memory: int
    memory_needed: int
    keys: int
    cpu_seconds: float
    progress: float


class Snapshot(NamedTuple):
    clock: float  # by the monitor's monotonic clock
    seconds: float  # since the start
    calibrated: bool
    counts: Mapping[str, int]  # `in`, `out`, `rejected`, `skipped`, `late`, `alerts` and `evictions`; none ever falls
    records_per_second: float
    rejected_share: float | None
    lag: int | None
    progress: float | None
    problem: str | None  # the source's
    partitions: int
    encoding: Encoding | None
    work: Work
    silent: Names
    alerts: tuple[Alert, ...]
    resources: Resources
    cpu_cores: float
    keys: int | None
    fullest_keys: int  # in one partition, since the cap applies to each
    state_bytes: int | None
    checkpoint_age: float | None  # how long work has waited to be saved
    seconds_until: Mapping[str, float]  # `memory` and `keys` reach their limits and the source its `end`, if they do
    history: tuple[Point, ...]
    warnings: tuple[Finding, ...] = ()
    events: tuple[Event, ...] = ()
