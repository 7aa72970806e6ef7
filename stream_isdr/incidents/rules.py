"""`[detect.rules]`, and the hard limits among them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_isdr.anomaly.findings import Findings
from stream_isdr.anomaly.rules import FieldRule
from stream_isdr.errors import ConfigError
from stream_isdr.fields.declared import DeclaredFields
from stream_isdr.fields.values import Floats, as_numbers, name_key, name_matches
from stream_isdr.table import Table
from stream_isdr.validation import convert


class Rule(FieldRule):
    above: float | None = None
    below: float | None = None

    def for_detector(self) -> dict[str, Any]:
        return {name: value for name in FieldRule.__struct_fields__ if (value := getattr(self, name)) is not None}


def read_rules(tables: Mapping[str, Any], prefix: str = "") -> dict[str, Rule]:
    """TOML reads `[detect.rules.motor.heat]` as nested tables; a field is named by the whole path.

    >>> read_rules({"motor": {"heat": {"above": 90}}})["motor.heat"].above
    90.0
    """
    rules = {}
    for name, table in tables.items():
        path = f"detect.rules.{prefix}{name}"
        if not isinstance(table, Mapping):
            raise ConfigError(f"{path}: expected a field's name with a table of its rules, got {table!r}")
        inner = {key: value for key, value in table.items() if isinstance(value, Mapping)}
        if own := {key: value for key, value in table.items() if key not in inner}:
            rules[prefix + name] = rule = convert(own, Rule, path)
            limits = [limit for limit in (rule.below, rule.above) if limit is not None]
            if any(map(math.isnan, limits)) or limits != sorted(limits):
                raise ConfigError(f"{path}: expected numbers with `below` no greater than `above`, got {own}")
        rules |= read_rules(inner, f"{prefix}{name}.")
    return rules


class LimitedField(NamedTuple):
    """One field of a batch, with its limits; an absent one is infinite."""

    name: str
    values: Floats
    below: float
    above: float

    def rows_outside(self) -> list[int]:
        return np.flatnonzero((self.values < self.below) | (self.values > self.above)).tolist()


class HardLimits:
    """A name holds for its field even if that is not watched, and goes before patterns, which hold for watched ones."""

    def __init__(self, rules: Mapping[str, Rule], declared: DeclaredFields) -> None:
        self._rules = {name: rule for name, rule in rules.items() if (rule.above, rule.below) != (None, None)}
        self._declared = declared

    def read(self, table: Table, findings: Findings) -> list[LimitedField]:
        """In order of name, since a batch's own order depends on where it begins."""
        if not self._rules:
            return []
        watched = {findings.names[number] for number in np.bincount(findings.readings["field"]).nonzero()[0]}
        fields = []
        for name in sorted(table.names):
            rules = [rule for own, rule in self._rules.items() if name_key(own) == name_key(name)]
            rules += [rule for own, rule in self._rules.items() if name_matches(name, [own]) and name in watched]
            if rules:
                below = next((rule.below for rule in rules if rule.below is not None), -math.inf)
                above = next((rule.above for rule in rules if rule.above is not None), math.inf)
                declared = self._declared.get(name)
                values = declared.missing.read_numbers(table[name]) if declared else as_numbers(table[name])
                fields.append(LimitedField(name, np.where(np.isfinite(values), values, math.nan), below, above))
        return fields
