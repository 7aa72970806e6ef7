"""The open incidents of one partition, and the events that open, escalate and resolve them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import numpy as np

from stream_isdr.anomaly.findings import OPENED, RESOLVED, Findings, Reading
from stream_isdr.contracts import Batch, Incident, State
from stream_isdr.errors import StateError
from stream_isdr.fields.values import as_category
from stream_isdr.incidents.events import LIMIT, SILENT, measures, time_text
from stream_isdr.incidents.rules import HardLimits, LimitedField
from stream_isdr.incidents.silence import FELL_SILENT, RETURNED, SilenceWatch
from stream_isdr.table import as_list, take

Key: TypeAlias = str | None

_VERSION = 1
_CALM_VALUES = 10  # within the limits, before a breach is over: a value that hovers at its limit is one incident
_CLEARLY_WORSE = 2  # times the severity last told
_SHARE_OF_LIMIT = 0.1  # the unit of a breach's severity, for a field that has no band yet
_GREATEST_SEVERITY = 1e9  # JSON has no infinity


@dataclass
class OpenIncident:
    """It lasts while the detector or a limit holds it open, or while its key is silent."""

    event: Incident
    is_anomaly: bool = False
    calm_needed: int = 0  # values within the limits
    breach_unit: float = 0.0

    @property
    def severity(self) -> float:
        return self.event.severity or 1


class IncidentTracker:
    """Each field of a key has at most one incident at a time, whatever the causes. Silence is that of no field."""

    def __init__(self, limits: HardLimits, silence: SilenceWatch) -> None:
        self._limits, self._silence = limits, silence
        self._open: dict[Key, dict[str | None, OpenIncident]] = {}
        self._unheard: set[Key] = set()  # keys with inherited incidents, which may belong to another partition
        self._key_of: dict[int, Key] = {}  # by slot
        self._records = 0
        self.opened_at: dict[str, float] = {}  # by incident, in the records' time

    def open_incidents(self) -> list[Incident]:
        return [each.event for key, own in self._open.items() if key not in self._unheard for each in own.values()]

    def follow(self, batch: Batch, findings: Findings) -> list[tuple[int, Incident]]:
        """The events of a batch in order, each with the row that brought it."""
        table, keys = batch.table, batch.keys
        self._table, self._findings = table, findings
        self._keyless = f"partition-{batch.partition}" if batch.partition else None  # or their ids could be equal
        verdicts, changes = findings.verdicts, defaultdict(list)
        if keys is not None:
            found = self._silence.follow(verdicts["slot"], verdicts["is_new"], findings.times, self._records)
            for row, *change in found.tolist():
                changes[row].append(change)
        else:
            keys = [None] * len(table)
        limited = self._limits.read(table, findings)
        rows = {*np.flatnonzero(verdicts["event"] | verdicts["is_new"]).tolist(), *changes}
        if followed := self._keys_to_follow(keys, limited):
            rows.update(row for row, key in enumerate(keys) if key in followed)
        events = [
            (row, event) for row in sorted(rows) for event in self._visit(row, keys[row], limited, changes.get(row, []))
        ]
        self._records += len(table)
        del self._table, self._findings
        return events

    def _keys_to_follow(self, keys: Sequence[Key], limited: list[LimitedField]) -> set[Key]:
        """Those whose every record matters."""
        if not limited:
            return self._unheard
        breached = {key for key, own in self._open.items() for each in own.values() if each.calm_needed}
        return {keys[row] for field in limited for row in field.rows_outside()} | breached | self._unheard

    def _visit(self, row: int, key: Key, limited: list[LimitedField], changes: list[Any]) -> Iterator[Incident]:
        verdict = self._findings.verdicts[row]
        slot = int(verdict["slot"])
        if slot < 0:
            return
        self._unheard.discard(key)
        if verdict["is_new"]:  # the detector has forgotten this key, and the one that had the slot
            yield from self._forget(self._key_of.get(slot, key), row)
            yield from self._forget(key, row)
            self._key_of[slot] = key
        for other, kind, time in changes:
            yield from self._silence_changed(self._key_of.get(other), kind, time, row)
        told: dict[str | None, Incident] = {}  # a limit and the detector that agree make one event
        for field in limited:
            self._check_limit(key, field, row, told)
        if event := verdict["event"]:
            self._take_verdict(key, event, row, told)
        yield from told.values()
        for name, each in list(self._open.get(key, {}).items()):
            if name is not None and not (each.is_anomaly or each.calm_needed):
                yield self._resolve(key, name, row, self._measures(row, name, limited))

    def _forget(self, key: Key, row: int) -> Iterator[Incident]:
        for name in list(self._open.get(key, ())):
            event = self._resolve(key, name, row, measures(None))
            if key not in self._unheard:
                yield event
        self._unheard.discard(key)

    def _silence_changed(self, key: Key, kind: int, time: float, row: int) -> Iterator[Incident]:
        if kind == FELL_SILENT:
            if key is not None:  # records without a key are no device
                yield self._raise(key, None, row, time, SILENT, 1.0, measures(None), []).event
        elif kind != RETURNED:
            yield from self._forget(key, row)
        elif None in self._open.get(key, ()):
            yield self._resolve(key, None, row, measures(None))

    def _check_limit(self, key: Key, field: LimitedField, row: int, told: dict[str | None, Incident]) -> None:
        value, held = float(field.values[row]), self._open.get(key, {}).get(field.name)
        if not (value < field.below or value > field.above):
            if held and held.calm_needed and not math.isnan(value):
                held.calm_needed -= 1
            return
        limit = field.above if value > field.above else field.below
        reason = f"{'below' if value < limit else 'above'} {LIMIT} of {limit:.15g}"
        unit = held.breach_unit if held and held.breach_unit else self._breach_unit(field, limit, row)
        severity = 1 + abs(value - limit) / unit
        if not held or held.event.reason != reason or severity >= _CLEARLY_WORSE * held.severity:
            found = self._measures(row, field.name, [field])
            held = self._raise(key, field.name, row, self._findings.times[row], reason, severity, found, [field.name])
            told[field.name] = held.event
        held.calm_needed, held.breach_unit = _CALM_VALUES, unit

    def _breach_unit(self, field: LimitedField, limit: float, row: int) -> float:
        found = self._measures(row, field.name, [field])
        half_band = 0 if found["low"] is None or found["high"] is None else (found["high"] - found["low"]) / 2
        return half_band or _SHARE_OF_LIMIT * abs(limit) or 1.0

    def _take_verdict(self, key: Key, event: int, row: int, told: dict[str | None, Incident]) -> None:
        findings, own = self._findings, self._open.get(key, {})
        if event in (OPENED, RESOLVED):
            for each in own.values():
                each.is_anomaly = False
        if event == RESOLVED:
            return
        reading, (fields, _) = findings.reading(findings.verdicts["leader"][row]), findings.explain(row)
        name, held = reading.field, own.get(reading.field)
        if held and name in told:
            severity = max(held.severity, _severity(reading.severity))
            held.event = told[name] = held.event._replace(severity=severity, fields=fields)
        elif not (held and held.calm_needed and reading.severity < _CLEARLY_WORSE * held.severity):
            reason = reading.reason
            if held and held.breach_unit:
                reason = held.event.reason if held.calm_needed == _CALM_VALUES else f"{reason}, after passing {LIMIT}"
            found = self._measures(row, name, [], reading)
            held = self._raise(key, name, row, findings.times[row], reason, reading.severity, found, fields)
            told[name] = held.event
        held.is_anomaly = True

    def _measures(
        self, row: int, name: str, limited: list[LimitedField], reading: Reading | None = None
    ) -> dict[str, Any]:
        """A limit is about the value as it came, where the detector may judge its rate."""
        found = measures(reading or self._findings.reading_of(row, name))
        value = next((float(field.values[row]) for field in limited if field.name == name), math.nan)
        if not math.isnan(value) and value != found["value"]:
            return measures(None) | {"value": value}
        if found["value"] is None:
            found["value"] = as_category(as_list(take(self._table[name], np.array([row])))[0])
        return found

    def _raise(
        self,
        key: Key,
        name: str | None,
        row: int,
        time: float,
        reason: str,
        severity: float,
        found: dict[str, Any],
        fields: list[str],
    ) -> OpenIncident:
        """Open an incident, or escalate the one that is open."""
        own = self._open.setdefault(key, {})
        label = "/".join(filter(None, [key or self._keyless, name or SILENT, str(self._records + row)]))
        found = found | {"reason": reason, "severity": _severity(severity), "fields": fields}
        event = Incident(label, "opened", key, time_text(time), name, **found)
        if held := own.get(name):
            worst = max(held.severity, _severity(severity))
            held.event = event._replace(incident=held.event.incident, state="escalated", severity=worst)
        else:
            own[name], self.opened_at[label] = OpenIncident(event), float(time)
        return own[name]

    def _resolve(self, key: Key, name: str | None, row: int, found: dict[str, Any]) -> Incident:
        held = self._open[key].pop(name)
        del self.opened_at[held.event.incident]
        if not self._open[key]:
            del self._open[key]
        return held.event._replace(state="resolved", time=time_text(self._findings.times[row]), **found)

    def state(self) -> State:
        held = [each for own in self._open.values() for each in own.values()]
        return {
            "version": _VERSION,
            "records": self._records,
            "open": [asdict(each) | {"event": each.event._asdict()} for each in held],
            "opened_at": dict(self.opened_at),
            "unheard": [key for key in self._open if key in self._unheard],
            "slots": list(self._key_of),
            "keys": list(self._key_of.values()),
            "silence": self._silence.state(),
        }

    def restore(self, state: State | None, slots: Mapping[Key, int]) -> None:
        """`slots` are the restored detector's, whose state may be from before incidents were kept."""
        self._key_of = {slot: key for key, slot in slots.items()}
        if state is not None:
            self._open, self._unheard = _saved_incidents(state), set(state["unheard"])
            self._records, self._key_of = state["records"], dict(zip(state["slots"], state["keys"], strict=True))
            self.opened_at = dict(state["opened_at"])
            self._silence.restore(state["silence"])

    def start_from(self, states: Sequence[State], slots: Mapping[Key, int], shared: bool) -> None:
        """`slots` are the merged detector's. If other partitions share the keys, a key is theirs until it is heard."""
        self.restore(None, slots)
        self._records = max((state["records"] for state in states), default=0)
        taken: set[Key] = set()
        for state, incidents in zip(states, map(_saved_incidents, states), strict=True):
            present = self._silence.present_slots(state["silence"])
            theirs = {key: slot for slot, key in zip(state["slots"], state["keys"], strict=True) if slot in present}
            theirs = {key: slot for key, slot in theirs.items() if key in slots and key not in taken}
            ours = [slots[key] for key in theirs]
            self._silence.adopt(state["silence"], list(theirs.values()), ours, self._records, not shared)
            wanted = slots.keys() - taken - set(state["unheard"])
            for key in filter(wanted.__contains__, incidents):
                self._open[key] = incidents[key]
                labels = [each.event.incident for each in incidents[key].values()]
                self.opened_at |= {label: state["opened_at"][label] for label in labels}
                taken.add(key)
            taken.update(theirs)
        self._unheard = set(self._open) if shared else set()


def _severity(value: float) -> float:
    return round(min(value, _GREATEST_SEVERITY), 2) if value > 1 else 1.0


def _saved_incidents(state: State) -> dict[Key, dict[str | None, OpenIncident]]:
    if state["version"] > _VERSION:
        raise StateError("the open incidents were saved by a later release: upgrade stream-isdr")
    incidents: dict[Key, dict[str | None, OpenIncident]] = {}
    for saved in state["open"]:
        event = Incident(**saved["event"])
        incidents.setdefault(event.key, {})[event.field] = OpenIncident(**saved | {"event": event})
    return incidents
