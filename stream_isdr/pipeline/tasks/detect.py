"""`isdr detect`."""

import logging
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from stream_isdr.anomaly import WARM_UP, AnomalyDetector
from stream_isdr.anomaly.findings import Findings
from stream_isdr.anomaly.rules import Sensitivity
from stream_isdr.config import Config
from stream_isdr.contracts import Batch, Incident, State
from stream_isdr.errors import ConfigError
from stream_isdr.fields.declared import DeclaredFields
from stream_isdr.fields.times import zone_named
from stream_isdr.fields.values import name_matches
from stream_isdr.incidents.backtest import Backtest, sensitivities_around
from stream_isdr.incidents.report.page import Report
from stream_isdr.incidents.rules import HardLimits, read_rules
from stream_isdr.incidents.silence import SilenceWatch
from stream_isdr.incidents.tracker import IncidentTracker
from stream_isdr.pipeline.tasks.base import Task, TaskStatus
from stream_isdr.state.atomic import write_atomically
from stream_isdr.table import Column
from stream_isdr.validation import Settings

if TYPE_CHECKING:
    from stream_isdr.encoders.record import RecordEncoder

_MOST_NAMED = 10
_RECORDS_TO_MEET_A_RULE = 10_000  # before it is taken for a misspelling

_log = logging.getLogger(__name__)
# A run's partitions draw on one page, and are judged together.
_reports: "WeakValueDictionary[int, Report]" = WeakValueDictionary()
_backtests: "WeakValueDictionary[int, Backtest]" = WeakValueDictionary()


class DetectSettings(Settings):
    sensitivity: Sensitivity = 1.0
    report: str | None = None
    rules: dict[str, Any] = msgspec.field(default_factory=dict)
    silent_seconds: Annotated[float, msgspec.Meta(ge=0)] = 30
    label: str | None = None
    sensitivities: list[Sensitivity] | None = None


class IncidentFinder(NamedTuple):
    """A detector at one sensitivity, and the incidents that it has led to."""

    detector: AnomalyDetector
    tracker: IncidentTracker

    @classmethod
    def of(cls, config: Config, settings: DetectSettings, sensitivity: float) -> "IncidentFinder":
        rules = read_rules(settings.rules)
        detector = AnomalyDetector(
            sensitivity,
            key=config.key_column,
            time=config.time,
            zone=config.calibration.zone,
            fields=config.fields,
            infer=config.calibration.infer,
            ignore=[*config.calibration.ignore, *config.key_fields, *filter(None, [config.target, settings.label])],
            max_keys=config.keys.limit,
            idle_records=config.keys.idle_records,
            rules={name: rule.for_detector() for name, rule in rules.items() if rule.for_detector()},
        )
        silence = SilenceWatch(settings.silent_seconds, config.keys.idle_records)
        return cls(detector, IncidentTracker(HardLimits(rules, DeclaredFields(config.fields)), silence))

    def follow(self, batch: Batch) -> tuple[Findings, list[tuple[int, Incident]]]:
        findings = self.detector.judge(batch.table, keys=batch.keys, times=batch.times)
        return findings, self.tracker.follow(batch, findings)


class DetectTask(Task):
    """Writes each record's anomaly score, and tells of incidents. The monitor reads `findings` and `events`."""

    has_encoder = False

    def __init__(self, config: Config, encoder: "RecordEncoder | None", plan: State) -> None:
        super().__init__(config, encoder, plan)
        self._settings = settings = config.section("detect", DetectSettings)
        self._detector, self._tracker = own = IncidentFinder.of(config, settings, settings.sensitivity)
        self._finders = {settings.sensitivity: own}
        self.keys = self._detector.keys
        self.findings: Findings | None = None  # of the latest batch
        self.events: list[tuple[int, Incident]] = []  # the same, each with its row
        self._counts = {"scored": 0, "alerts": 0, "incidents": 0}
        self._unmet_rules, self._records_seen = list(read_rules(settings.rules)), 0
        zone = zone_named(config.calibration.zone)
        self._report = _reports.setdefault(id(config), Report(zone)) if settings.report else None
        self.backtest: Backtest | None = None
        if settings.label:
            others = {*(settings.sensitivities or sensitivities_around(settings.sensitivity))} - {settings.sensitivity}
            self._finders |= {each: IncidentFinder.of(config, settings, each) for each in others}
            self.backtest = _backtests.setdefault(id(config), Backtest(settings.label, self._finders))

    @classmethod
    def check(cls, config: Config) -> None:
        settings = config.section("detect", DetectSettings)
        read_rules(settings.rules)
        if settings.sensitivities and not settings.label:
            raise ConfigError("detect.sensitivities: they are for a backtest, which needs --label")
        if settings.label and settings.label in [*config.key_fields, config.time, *config.fields]:
            raise ConfigError(f"detect.label: {settings.label!r} is also the key, the time or a watched field")

    def process(self, batch: Batch) -> dict[str, Column]:
        found = {sensitivity: finder.follow(batch) for sensitivity, finder in self._finders.items()}
        self.findings, self.events = findings, events = found[self._settings.sensitivity]
        self.incidents += [event for _, event in events]
        results = findings.columns()
        self._counts["scored"] += int(np.isfinite(results["anomaly_score"]).sum())
        self._counts["alerts"] += int(results["anomaly"].sum())
        self._counts["incidents"] += sum(event.state == "opened" for _, event in events)
        self._meet_rules(batch)
        if self._report and not batch.replay:
            self._report.add(batch.keys, findings, events)
        if self.backtest and not batch.replay:
            self.backtest.add(batch, findings.times, {sensitivity: own for sensitivity, (_, own) in found.items()})
        if batch.keys is None:
            del results["recalibrated"]
        return results

    def _meet_rules(self, batch: Batch) -> None:
        names = batch.table.names
        self._unmet_rules = [rule for rule in self._unmet_rules if not any(name_matches(x, [rule]) for x in names)]
        self._records_seen += len(batch.table)
        if self._records_seen >= _RECORDS_TO_MEET_A_RULE:
            self._warn_of_unmet_rules()

    def _warn_of_unmet_rules(self) -> None:
        for rule in self._unmet_rules if self._records_seen else ():
            _log.warning("detect.rules.%s: no field of that name came in %s records", rule, f"{self._records_seen:,}")
        self._unmet_rules = []

    def open_incidents(self) -> list[Incident]:
        return self._tracker.open_incidents()

    def opened_at(self, incident: str) -> float | None:
        """When an open incident began, in epoch seconds by the records' times."""
        seconds = self._tracker.opened_at.get(incident, math.nan)
        return None if math.isnan(seconds) else seconds

    def state(self) -> State:
        return {"detector": self._detector.state(), "incidents": self._tracker.state(), "counts": dict(self._counts)}

    def restore(self, state: State) -> None:
        for detector, tracker in self._finders.values():
            detector.restore(state["detector"])
            tracker.restore(state.get("incidents"), detector.keys.slots)
        self._counts |= state["counts"]

    def start_from(self, states: Sequence[State], shared: bool) -> None:
        for detector, tracker in self._finders.values():
            for state in states:
                detector.merge(state["detector"])
            tracker.start_from(
                [each["incidents"] for each in states if "incidents" in each], detector.keys.slots, shared
            )

    def export(self) -> AnomalyDetector:
        return self._detector

    def status(self) -> TaskStatus:
        detector = self._detector
        stuck = [field if key is None else f"{key}/{field}" for key, field in detector.stuck()]
        counts = dict(self._counts)
        if detector.refused:
            counts["records of keys beyond keys.limit"] = detector.refused
        worst = Counter(detector.missing()).most_common(_MOST_NAMED)
        counts |= {f"missing values of {name}": count for name, count in worst}
        return TaskStatus(counts=counts, stuck=stuck, warming_keys=detector.warming_keys())

    @classmethod
    def summary(cls, tasks: Sequence[Self]) -> str | None:
        return next((task.backtest.table() for task in tasks if task.backtest), None)

    def finish(self) -> None:
        self._warn_of_unmet_rules()
        if self._records_seen and not self._counts["scored"]:
            _log.warning(
                f"no record was scored: a key needs over {WARM_UP} numbers in a field that is not a time, "
                "an id or a row number; declare a field to have it watched regardless"
            )
        if self._report and self._settings.report:
            write_atomically(Path(self._settings.report), self._report.render().encode(errors="backslashreplace"))
