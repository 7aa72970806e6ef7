"""The measurements of one moment. They are immutable, so any thread may read them."""

from collections.abc import Mapping
from typing import NamedTuple

from stream_isdr.contracts import Incident
from stream_isdr.fields.values import Floats
from stream_isdr.incidents.report.log import Episode
from stream_isdr.pages.traces import Points


class LimitWarning(NamedTuple):
    """A measurement near or past a limit."""

    limit: str
    subject: str  # the field or sensor, if any
    problem: str
    remedy: str
    crossed: bool = True  # if not, it is only near: too near for a standing warning to clear

    def __str__(self) -> str:
        return "; ".join(filter(None, [self.problem, self.remedy]))


class MonitorEvent(NamedTuple):
    time: float  # epoch seconds
    state: str  # "crossed", "cleared", or "noticed" for what a task did by itself
    warning: LimitWarning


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
    def drift(self) -> float | None:
        return self.spread.drift if self.spread else None

    @property
    def buckets_per_bit(self) -> float | None:
        return self.spread.buckets / self.size if self.spread else None


class Encoding(NamedTuple):
    width: int
    fields: tuple[FieldHealth, ...]
    new_fields: tuple[str, ...]
    new_field_bits: int  # what they would add, each as wide as a typical field


class SensorNames(NamedTuple):
    """The first few of many sensors."""

    total: int = 0
    shown: tuple[str, ...] = ()


class ScorePoint(NamedTuple):
    time: float  # epoch seconds
    score: float
    baseline: float


class TaskSummary(NamedTuple):
    """What the tasks of this worker's partitions report."""

    counts: Mapping[str, int] = {}
    scores: Mapping[str, float] = {}
    baselines: Mapping[str, float] = {}
    baseline: str = ""  # its name
    importances: Mapping[str, float] = {}  # the greatest first
    charted: str = ""  # the score that `course` follows
    course: tuple[ScorePoint, ...] = ()
    stuck: SensorNames = SensorNames()
    silent: frozenset[str] = frozenset()  # the keys whose silence is an incident
    open_incidents: int = 0
    worst_incident: Incident | None = None
    warming_keys: int = 0

    def scored(self) -> list[str]:
        """Each score, beside the baseline's."""
        beside = {name: f" ({self.baseline}: {score:.4g})" for name, score in self.baselines.items()}
        return [f"{name} {score:.4g}{beside.get(name, '')}" for name, score in self.scores.items()]

    def leaned_on(self) -> list[str]:
        return [f"{name} {share:.0%}" for name, share in self.importances.items() if share >= 0.01]


class Outlook(NamedTuple):
    """A key's latest forecast, and the values that led up to it."""

    key: str | None
    forecast: Floats
    lower: Floats
    upper: Floats
    past: Points


class Resources(NamedTuple):
    memory: int  # this process's own
    memory_needed: int  # the same, with room for another step and for saving its state
    memory_limit: int
    memory_available: int  # also after other processes, with the page cache counted as free
    memory_limited_by: str
    cpu_seconds: float
    cpu_limit: float  # in cores
    cpu_quota: bool  # whether a container sets that limit


class TrendPoint(NamedTuple):
    """What is kept of each measurement, for rates and trends."""

    clock: float
    records: int
    lag: int | None
    memory_needed: int
    keys: int
    cpu_seconds: float
    progress: float


class MonitorSnapshot(NamedTuple):
    clock: float  # by the monitor's monotonic clock
    seconds: float  # since the start
    calibrated: bool
    counts: Mapping[str, int]  # `in`, `out`, `rejected`, `skipped`, `late`, `alerts` and `evictions`; none ever falls
    records_per_second: float
    rejected_share: float | None
    quiet_seconds: float  # since a record last arrived
    usual_quiet_seconds: float
    lag: int | None  # `None` if unknown
    progress: float | None
    problem: str | None  # the source's
    sink_problem: str | None
    partitioned: bool
    partitions: int
    encoding: Encoding | None
    work: TaskSummary
    silent: SensorNames
    resources: Resources
    cpu_cores: float
    keys: int | None
    fullest_keys: int  # in one partition, since the limit applies to each
    key_limit: int
    state_bytes: int | None
    checkpoint_age: float | None  # how long work has waited to be saved
    seconds_until: Mapping[str, float]  # `memory` and `keys` reach their limits and the source its `end`, if they do
    history: tuple[TrendPoint, ...]
    warnings: tuple[LimitWarning, ...] = ()
    events: tuple[MonitorEvent, ...] = ()
    incidents: tuple[Episode, ...] = ()  # these two only while the page is served
    outlooks: tuple[Outlook, ...] = ()
