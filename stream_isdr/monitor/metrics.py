"""A snapshot as Prometheus metrics. Their names are public; no label holds a key."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_isdr.config import Config
from stream_isdr.monitor.limits import FIELD_LIMITS, LIMITS
from stream_isdr.monitor.snapshot import FieldHealth, MonitorSnapshot

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BY_FIELD: dict[str, tuple[str, Callable[[FieldHealth], float | None]]] = {
    "width_bits": ("The field's width.", lambda field: field.size),
    "missing_total": ("Values that got the missing code.", lambda field: field.missing),
    "missing_ratio": ("Of recent records, those without a usable value.", lambda field: field.missing_share),
    "beyond_range_total": ("Values outside the range.", lambda field: field.beyond if field.range else None),
    "beyond_range_ratio": ("Of recent values, those outside the range.", lambda field: field.beyond_share),
    "buckets_added": ("Buckets by which the range has been extended.", lambda field: field.buckets_added),
    "buckets_per_bit": ("Buckets that recent values span, by width.", lambda field: field.buckets_per_bit),
    "bit_usage_ratio": ("Of the field's bits, those that recent values set.", lambda field: field.bit_usage),
    "false_match_ratio": ("Odds that unrelated values share half their bits.", lambda field: field.false_match_odds),
    "drift_ranges": ("From the range's middle to the recent median.", lambda field: field.drift),
}


@dataclass
class _Collector:
    snapshot: MonitorSnapshot
    config: Config
    trouble: str | None

    def collect(self) -> Iterator[Metric]:
        snapshot = self.snapshot
        crossed = Counter(warning.limit for warning in snapshot.warnings)
        yield _one("healthy", "1 unless the loop is blocked or the source or a sink has a problem.", not self.trouble)
        yield _many("limit_crossed", "Standing warnings.", "limit", {limit: crossed[limit] for limit in LIMITS})
        yield _many("time_left_seconds", "At the present growth.", "until", snapshot.seconds_until)
        yield from _flow(snapshot, self.config.task == "detect")
        yield from _encoding(snapshot, self.config)
        yield from _host(snapshot)


def render(snapshot: MonitorSnapshot, config: Config, trouble: str | None) -> bytes:
    return generate_latest(_Collector(snapshot, config, trouble))


def _flow(snapshot: MonitorSnapshot, detects: bool) -> Iterator[Metric]:
    counts, work = snapshot.counts, snapshot.work
    outcomes = {outcome: counts[outcome] for outcome in ("out", "rejected", "skipped")}
    yield _many("records_total", "Records read, by what became of them.", "outcome", outcomes)
    yield _one("late_records_total", "Records older than the one before them of the same key.", counts["late"])
    yield _one("records_per_second", "Over the last few seconds.", snapshot.records_per_second)
    yield _one("quiet_seconds", "Since a record last arrived.", snapshot.quiet_seconds)
    yield _one("lag_records", "Records that wait to be read.", snapshot.lag)
    yield _one("progress_ratio", "The share read of a source with an end.", snapshot.progress)
    yield _one("partitions", "Partitions that this worker holds.", snapshot.partitions)
    yield _one("alerts_total", "Anomaly alerts raised.", counts["alerts"])
    yield _one("open_incidents", "Incidents that have not ended.", work.open_incidents if detects else None)
    worst = work.worst_incident.severity if work.worst_incident else None
    yield _one("incident_severity", "Of the worst open incident, in multiples of the least that alerts.", worst)
    yield _one("warming_keys", "Keys that are not scored yet.", work.warming_keys if detects else None)
    yield _many("task_score", "The model's scores, averaged over partitions.", "name", work.scores)
    yield _many("task_baseline", "The same scores for a naive rule.", "name", work.baselines)
    yield _many("field_importance_ratio", "How far the model leans on the field.", "field", work.importances)
    yield _many("task_count", "The task's own counts, over the partitions held.", "name", work.counts)
    yield _one("stuck_sensors", "Series that have stopped changing.", work.stuck.total)
    yield _one("silent_sensors", "Keys that have stopped reporting.", snapshot.silent.total)


def _encoding(snapshot: MonitorSnapshot, config: Config) -> Iterator[Metric]:
    encoding, hardware = snapshot.encoding, config.hardware
    yield _one("width_bits", "A record's total width.", encoding and encoding.width)
    yield _one("width_budget_bits", "The accelerator's budget, inclusive.", hardware.budget_bits)
    yield _one("width_limit_bits", "The width from which there is no acceleration.", hardware.limit_bits)
    yield _one("new_fields", "Fields that appeared after calibration.", encoding and len(encoding.new_fields))
    yield _one("new_fields_bits", "What encoding them would add to the width.", encoding and encoding.new_field_bits)
    fields = encoding.fields if encoding else ()
    for name, (about, read) in _BY_FIELD.items():
        yield _many(f"field_{name}", about, "field", {field.name: read(field) for field in fields})
    warned = GaugeMetricFamily("isdr_field_warning", "1 for each standing warning.", labels=["field", "limit"])
    for warning in snapshot.warnings:
        if warning.limit in FIELD_LIMITS:
            warned.add_metric([warning.subject, warning.limit], 1)
    yield warned


def _host(snapshot: MonitorSnapshot) -> Iterator[Metric]:
    resources = snapshot.resources
    yield _one("memory_bytes", "The process's own memory.", resources.memory)
    yield _one("memory_needed_bytes", "The same, with room to save its state.", resources.memory_needed)
    yield _one("memory_limit_bytes", "The least of the setting, container and machine.", resources.memory_limit)
    yield _one("memory_available_bytes", "What all processes leave, page cache included.", resources.memory_available)
    yield _one("cpu_seconds_total", "The process's CPU time.", resources.cpu_seconds)
    yield _one("cpu_limit_cores", "The container's quota, or the cores that may be used.", resources.cpu_limit)
    yield _one("state_bytes", "The size of the saved state.", snapshot.state_bytes)
    yield _one("checkpoint_age_seconds", "How long work has waited to be saved.", snapshot.checkpoint_age)
    yield _one("keys", "Keys that have state.", snapshot.keys)
    yield _one("keys_limit_ratio", "How full the fullest partition is.", snapshot.fullest_keys / snapshot.key_limit)
    yield _one("key_evictions_total", "Keys whose state was dropped.", snapshot.counts["evictions"])


def _kind(name: str) -> type[CounterMetricFamily | GaugeMetricFamily]:
    return CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily


def _one(name: str, about: str, value: float | None) -> Metric:
    return _kind(name)(f"isdr_{name}", about, value=value)


def _many(name: str, about: str, label: str, values: Mapping[str, float | None]) -> Metric:
    family = _kind(name)(f"isdr_{name}", about, labels=[label])
    for each, value in values.items():
        if value is not None:
            family.add_metric([each], value)
    return family
