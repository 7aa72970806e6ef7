"""The readings of a SenML pack (RFC 8428, with LwM2M's additions)."""

import math
import re
from functools import cached_property
from typing import Any

from stream_isdr.fields.values import as_number, name_matches
from stream_isdr_connectors.formats.expected import ExpectedInput
from stream_isdr_connectors.formats.records import Reading, UnreadableError, flat_record
from stream_isdr_connectors.formats.settings import MAX_NAME_LENGTH

_BASES = frozenset({"bn", "bt", "bu", "bv", "bs", "bver"})
_VALUES = frozenset({"v", "vs", "vb", "vd", "vlo", "s"})
_BASE_VALUES = frozenset({"bv", "bs"})
_LABELS = _BASES | _VALUES | {"n", "u", "t", "ut"}
_ANY = "any"
_RELATIVE_BELOW = 2**28  # seconds; section 4.5.3
_OBJECT_PATH = re.compile(r"/|\d{1,5}/")  # LwM2M names a resource within its device, and not the device


def is_senml(pack: list[Any]) -> bool:
    """Whether a list uses SenML's labels: a base, or else only its labels and a name with a value."""
    if not pack or any(type(item) is not dict for item in pack):
        return False
    if isinstance(pack[0].get("bn"), str):
        return all(not item.keys().isdisjoint(_LABELS) for item in pack)
    return all(item.keys() <= _LABELS for item in pack) and any(
        isinstance(item.get("n"), str) and not item.keys().isdisjoint(_VALUES | _BASE_VALUES) for item in pack
    )


class SenmlPacks:
    """All readings whose names match a declared field such as `*/temp` share a field `any/temp`."""

    def __init__(self, expected: ExpectedInput) -> None:
        self._expected = expected

    @cached_property
    def _fields(self) -> dict[str, str]:
        """By pattern. A saved encoder has only the fields' names."""
        declared = {pattern: pattern.replace("*", _ANY) for pattern in self._expected.config.fields}
        saved = (name for name in self._expected.saved.fields if _ANY in name and name not in declared.values())
        return declared | {name.replace(_ANY, "*"): name for name in saved}

    def read(self, pack: list[dict[str, Any]], key: bytes | None, sent: float) -> list[Reading]:
        readings = []
        base: dict[str, Any] = {}
        for item in pack:
            if unknown := next((label for label in item if label.endswith("_")), None):
                raise UnreadableError(f"SenML: the label {unknown[:40]!r} must be understood, and is not known")
            base.update({label: item[label] for label in _BASES.intersection(item)})
            if _VALUES.isdisjoint(item):
                if not item.keys() <= _LABELS:
                    raise UnreadableError("SenML: a reading has no value")
                only_sets_bases = item.keys() <= _BASES and len(pack) > 1
                if only_sets_bases or _BASE_VALUES.isdisjoint(base):
                    continue
                item = item | {"v" if "bv" in base else "s": 0}  # section 4.5.4
            readings.append(self._reading(item, base, key, sent))
        return readings

    def _reading(self, item: dict[str, Any], base: dict[str, Any], key: bytes | None, sent: float) -> Reading:
        parts = base.get("bn", ""), item.get("n", "")
        if not all(type(part) is str for part in parts) or sum(map(len, parts)) > MAX_NAME_LENGTH:
            raise UnreadableError(f"SenML: a name must be text of at most {MAX_NAME_LENGTH} characters")
        name, current = "".join(parts), not self._expected.saved.is_legacy
        time = _plus(base.get("bt", 0), item.get("t", 0))
        if time < _RELATIVE_BELOW:
            time += sent
        value = _plus(base.get("bv", 0), item["v"]) if "v" in item else item.get("vb")
        text = item.get("vs", item.get("vlo"))
        record = {
            "name": name,
            "value": value,
            "text": text,
            "data": item.get("vd"),
            "sum": _plus(base.get("bs", 0), item.get("s", 0)) if "s" in item or (current and "bs" in base) else None,
            "unit": item.get("u", base.get("bu")),
            "time": time if math.isfinite(time) else None,
        }
        for pattern, field in self._fields.items():
            if field not in record and name_matches(name, [pattern]):
                record[field] = value if text is None else text
        series = name.encode()
        if key and ("bn" not in base or (current and _OBJECT_PATH.match(name))):
            series = key + b"/" + (series.removeprefix(b"/") if current else series)  # many devices use this name
        return flat_record({label: cell for label, cell in record.items() if cell is not None}), series or None, time


def _plus(base: Any, value: Any) -> float:
    return as_number(base) + as_number(value)
