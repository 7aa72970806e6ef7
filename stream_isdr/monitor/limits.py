"""Which measurements are past a limit, and what to do about each.

A limit has two levels. Past the higher it is crossed; a warning then stands until the measurement is below the lower.
"""

from collections.abc import Iterator
from typing import NamedTuple

from stream_isdr.config import Config
from stream_isdr.monitor.snapshot import Encoding, FieldHealth, LimitWarning, MonitorSnapshot, Resources
from stream_isdr.monitor.trends import growth
from stream_isdr.pages.wording import amount, duration, listing, percent, size

FIELD_LIMITS = ("missing", "beyond_range", "too_coarse", "too_fine")
SENSOR_LIMITS = {"stuck": "check the sensor", "silent": "check the sensor and its connection"}  # with the remedy
WIDTH_LIMITS = ("width_budget", "width_limit")
_RUN_LIMITS = ("source", "sink", "quiet", "memory", "memory_shared", "cpu", "lag", "checkpoint", "keys", "rejects")
LIMITS = (*_RUN_LIMITS, "new_fields", *WIDTH_LIMITS, *FIELD_LIMITS, *SENSOR_LIMITS)  # the gravest first


class Levels(NamedTuple):
    near: float
    crossed: float


_MEMORY_SHARE, _FREE_MEMORY_SHARE = Levels(0.7, 0.8), Levels(0.1, 0.05)
_CPU_SHARE, _KEYS_SHARE = Levels(0.7, 0.9), Levels(0.8, 0.9)
_REJECTED_SHARE, _LEAST_REJECTS = Levels(0.01, 0.05), 20
_LAG_SECONDS, _HARMLESS_LAG = Levels(10, 60), 100  # of work; records
_UNSAVED_SECONDS, _UNSAVED_INTERVALS = 300, 3
_MISSING_RISE = Levels(0.25, 0.5)
# Values beyond a range are what the encoders are made for, unless they clip. Most of them means a stale range.
_BEYOND_SHARE, _CLIPPED_SHARE = Levels(0.25, 0.75), Levels(0.05 / 3, 0.05)
_FAR_DRIFT, _FAR_BUCKETS_A_BIT = 1, 3
_COARSE_BUCKETS, _COARSE_VALUES = Levels(6, 3), Levels(50, 100)
_ISOLATED_SHARE, _ISOLATED_VALUES = Levels(0.25, 0.5), Levels(100, 400)
_QUIET_PAUSES = 3


def warnings_in(snapshot: MonitorSnapshot, config: Config, silent_seconds: float) -> Iterator[LimitWarning]:
    yield from _of_memory(snapshot.resources, config)
    yield from _of_flow(snapshot, silent_seconds)
    yield from _of_state(snapshot, config)
    if snapshot.encoding:
        yield from _of_width(snapshot.encoding, config)
        yield from _of_fields(snapshot.encoding, config)
    for name in snapshot.work.stuck.shown:
        yield LimitWarning("stuck", name, f"{name} has stopped changing", SENSOR_LIMITS["stuck"])
    for name in snapshot.silent.shown:
        yield LimitWarning("silent", name, f"{name} has stopped reporting", SENSOR_LIMITS["silent"])


def is_quiet(snapshot: MonitorSnapshot, least_seconds: float) -> bool:
    """Whether a live feed has paused for much longer than it usually does."""
    patience = max(least_seconds, _QUIET_PAUSES * snapshot.usual_quiet_seconds)
    return snapshot.calibrated and snapshot.progress is None and snapshot.quiet_seconds > patience


def mends_itself(config: Config) -> bool:
    """The built-in learner takes a fresh view of a stale field, and takes up new ones where fields are inferred."""
    return config.task == "learn" and not config.sections.get("learn", {}).get("model")


def memory_warning(resources: Resources, config: Config) -> LimitWarning:
    needed, limit = resources.memory_needed, resources.memory_limit
    problem = f"the run needs {size(needed)} of memory, and has {size(limit)} by {resources.memory_limited_by}"
    less = "lower keys.limit" if config.task in ("detect", "forecast") else "encode fewer fields"
    remedy = f"give it more, {less}, or add workers"
    return LimitWarning("memory", "", problem, remedy, needed >= _MEMORY_SHARE.crossed * limit)


def _of_memory(resources: Resources, config: Config) -> Iterator[LimitWarning]:
    if resources.memory_needed >= _MEMORY_SHARE.near * resources.memory_limit:
        yield memory_warning(resources, config)
    elif (free := resources.memory_available / resources.memory_limit) < _FREE_MEMORY_SHARE.near:
        problem = f"other processes leave only {size(resources.memory_available)} of memory free"
        crossed = free < _FREE_MEMORY_SHARE.crossed
        yield LimitWarning("memory_shared", "", problem, "give this one memory of its own", crossed)


def _of_flow(snapshot: MonitorSnapshot, silent_seconds: float) -> Iterator[LimitWarning]:
    if problem := snapshot.problem:
        yield LimitWarning("source", "", f"the source is unhealthy: {problem}", "the run goes on once it recovers")
    if problem := snapshot.sink_problem:
        yield LimitWarning("sink", "", f"output is held up: {problem}", "it is sent once that recovers")
    if is_quiet(snapshot, silent_seconds) and not (snapshot.problem or snapshot.sink_problem):
        problem = f"no record has arrived for {duration(snapshot.quiet_seconds)}"
        yield LimitWarning("quiet", "", problem, "check what feeds the source")
    if (share := snapshot.rejected_share or 0) > _REJECTED_SHARE.near:
        problem = f"{percent(share)} of recent records are rejected"
        crossed = share > _REJECTED_SHARE.crossed and snapshot.counts["rejected"] >= _LEAST_REJECTS
        yield LimitWarning("rejects", "", problem, "see the reasons in the rejects", crossed)
    behind, rate, resources = (snapshot.lag or 0) - _HARMLESS_LAG, snapshot.records_per_second, snapshot.resources
    if snapshot.progress is None and behind > _LAG_SECONDS.near * rate:
        known = {point.clock: point.lag for point in snapshot.history if point.lag is not None}
        crossed = behind > _LAG_SECONDS.crossed * rate and growth(list(known), list(known.values())) > 0
        problem = f"the run is {snapshot.lag:,} records behind its source"
        yield LimitWarning("lag", "", problem, "add workers, up to one for each partition", crossed)
        if resources.cpu_quota and (used := snapshot.cpu_cores / resources.cpu_limit) > _CPU_SHARE.near:
            problem = f"the run uses {percent(used)} of the container's {resources.cpu_limit:g} CPU cores and is behind"
            yield LimitWarning("cpu", "", problem, "raise that limit", used > _CPU_SHARE.crossed)


def _of_state(snapshot: MonitorSnapshot, config: Config) -> Iterator[LimitWarning]:
    keys, limit = snapshot.fullest_keys, snapshot.key_limit
    if keys >= _KEYS_SHARE.near * limit:
        problem = f"{keys:,} of at most {limit:,} keys are held, and past that some are evicted or left out"
        crossed = keys >= _KEYS_SHARE.crossed * limit
        yield LimitWarning("keys", "", problem, "raise keys.limit, or set keys.idle_records", crossed)
    age, most = snapshot.checkpoint_age or 0, max(_UNSAVED_SECONDS, _UNSAVED_INTERVALS * config.checkpoint_seconds)
    if age > most / 2:
        problem = f"work has waited {duration(age)} to be saved"
        yield LimitWarning("checkpoint", "", problem, "check the disk or broker that keeps the state", age > most)


def _of_width(encoding: Encoding, config: Config) -> Iterator[LimitWarning]:
    hardware, width = config.hardware, encoding.width
    remedy = "`isdr advise` shows which fields to shrink or remove"
    if width >= hardware.limit_bits:
        problem = f"the record is {width:,} bits wide, and from {hardware.limit_bits:,} it is not accelerated"
        yield LimitWarning("width_limit", "", problem, remedy)
    elif width > hardware.budget_bits:
        problem = f"the record is {width:,} bits wide, over the budget of {hardware.budget_bits:,}"
        yield LimitWarning("width_budget", "", problem, remedy)
    if encoding.new_fields:
        wider = width + encoding.new_field_bits
        remedy = (
            f"append them under [fields], which takes about {wider:,} bits in all ({hardware.status(wider)}), "
            "or list them in calibration.ignore"
        )
        yield LimitWarning("new_fields", "", f"new fields are not encoded: {listing(encoding.new_fields)}", remedy)


def _of_fields(encoding: Encoding, config: Config) -> Iterator[LimitWarning]:
    # Of the calibrations of one input, only the latest is judged: appending one is the remedy.
    latest = {field.input: field.name for field in encoding.fields if field.buckets_added is not None}
    for field in encoding.fields:
        name, missing, usual = field.name, field.missing_share or 0, field.usual_missing_share
        if usual is not None and missing > usual + _MISSING_RISE.near:
            problem = f"{name} is missing from {percent(missing)} of recent records, up from {percent(usual)}"
            remedy = "check the sensor, and the field's name and type"
            yield LimitWarning("missing", name, problem, remedy, missing > usual + _MISSING_RISE.crossed)
        if latest.get(field.input, name) == name and (field.clips or not mends_itself(config)):
            wider = encoding.width + field.size
            cost = f"{field.size:,} more bits, {wider:,} in all ({config.hardware.status(wider)})"
            yield from _of_calibration(field, f'append a fresh field with input = "{field.input}", which takes {cost}')


def _of_calibration(field: FieldHealth, afresh: str) -> Iterator[LimitWarning]:
    name, spread, lasting = field.name, field.spread, field.lasting_spread
    beyond, levels = field.beyond_share or 0, _CLIPPED_SHARE if field.clips else _BEYOND_SHARE
    if field.range and beyond > levels.near:
        low, high = map(amount, field.range)
        problem = f"{percent(beyond)} of recent values of {name} lie beyond its range of {low} to {high}"
        far = not spread or abs(spread.drift or 0) > _FAR_DRIFT or spread.buckets > _FAR_BUCKETS_A_BIT * field.size
        crossed = beyond > levels.crossed and (field.clips or far)
        yield LimitWarning("beyond_range", name, problem + " and are clipped" * field.clips, afresh, crossed)
        if crossed:
            return  # the remedy for the rest is the same
    if spread and lasting:
        buckets, values = max(spread.buckets, lasting.buckets), lasting.different
        if buckets <= _COARSE_BUCKETS.near and values >= _COARSE_VALUES.near:
            problem = f"{name} is too coarse: {values} different values span only {buckets:.0f} of its buckets"
            crossed = buckets <= _COARSE_BUCKETS.crossed and values >= _COARSE_VALUES.crossed
            yield LimitWarning("too_coarse", name, problem, afresh, crossed)
    if spread and (share := spread.isolated_share) > _ISOLATED_SHARE.near and spread.different >= _ISOLATED_VALUES.near:
        problem = f"{name} is too fine: {percent(share)} of its recent values share no bit with their neighbours"
        crossed = share > _ISOLATED_SHARE.crossed and spread.different >= _ISOLATED_VALUES.crossed
        yield LimitWarning("too_fine", name, problem, afresh, crossed)
