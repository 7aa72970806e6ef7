"""Deciding from the first records whether the target holds classes or numbers, and noticing a wrong guess."""

import json
import logging
import math
import re
from typing import Any

import numpy as np

from stream_isdr.bits.cells import has_bits
from stream_isdr.compiling import Array
from stream_isdr.config import Config
from stream_isdr.contracts import State
from stream_isdr.errors import ConfigError
from stream_isdr.fields.kinds import look_alikes
from stream_isdr.fields.values import as_category, as_key, as_number, as_numbers, map_cells, name_words
from stream_isdr.learners.sizes import SIZES_APART
from stream_isdr.pipeline.tasks.learn.settings import Kind, LearnSettings
from stream_isdr.table import Table, as_list
from stream_isdr.validation import suggest

log = logging.getLogger(__name__)

_CLASS_WORDS = frozenset({"class", "label", "category", "type", "kind", "code", "status", "state", "digit", "id"})
_AMOUNT_WORDS = frozenset({"count", "cnt", "total", "sum", "amount", "quantity", "qty"})
_TRUTHS = frozenset({"true", "false"})
_MOST_NUMBERED_CLASSES = 30  # enough for digits and letters
_MOST_UNNAMED_CLASSES, _MOST_FRACTIONS = 100, 2  # a stray fraction or two does not make amounts
_MOST_UNSEEN_CLASSES = 10  # for a target that was constant throughout the sample
_MANY_CLASSES = 500  # from which learning is slow enough to warn
_NEIGHBOURS_AGREE, _UNORDERED = 0.4, 0.6  # see `_act_like_ids`
_MOST_COMPARED, _MOST_FIELDS = 1000, 50  # records and fields on which that is judged
_VALUES_PER_KEY = 3  # whose median no single wrong one decides
_JSON_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,9}[1-9])?")


def plan(config: Config, sample: Table) -> State:
    settings, target = config.section("learn", LearnSettings), str(config.target)
    for setting, name in (("learn.id", settings.id), ("target", None if settings.id else target)):
        if name and name not in sample.names and not (setting == "target" and settings.kind):
            raise ConfigError(f"{setting}: the first records have no field {name!r}; {suggest(name, sample.names)}")
    if has_bits(sample) and not config.encoder:
        raise ConfigError("encoder: these records are already encoded; give --encoder FILE, as saved by `isdr encode`")
    cells = [cell for cell in as_list(sample[target]) if as_category(cell) is not None]
    implied = [(kind, f"as {name} asks") for name, kind in settings.implied_kinds(config).items()]
    kind, reason = implied[0] if implied else guess_kind(target, cells)
    if not implied and kind == "regression" and not settings.horizon and _act_like_ids(sample, target):
        kind, reason = "classification", "whole numbers that the fields tell apart like names"
    log.info("learning %r by %s (%s)%s", target, kind, reason, "" if implied else "; learn.kind sets this")
    # In a source such as CSV, which has nothing but text, "1" and "true" stand for a number and a truth value.
    text = all(isinstance(cell, str | None) for name in sample.names for cell in as_list(sample[name]))
    text = text or (has_bits(sample) and all(isinstance(cell, str) for cell in cells))
    text = text and all(natural(cell) is not cell for cell in cells)
    classes = _two_classes(settings, cells, text) if kind == "classification" and _is_binary(settings, config) else []
    in_doubt = not implied and not any(math.isnan(as_number(cell)) or as_category(cell) in _TRUTHS for cell in cells)
    by_size = kind == "regression" and settings.per_key is None and not settings.model and _sizes_differ(config, sample)
    if by_size and not settings.suits_forecaster:
        log.info("each key gets a model of its own, as their targets differ widely in size; learn.per_key sets this")
    decided = {"kind": kind, "text": text, "classes": classes, "bits": has_bits(sample), "in_doubt": in_doubt}
    decided["forecasts"] = kind == "regression" and settings.suits_forecaster and not has_bits(sample)
    return decided | {"per_key": by_size, "values": len(set(map(as_category, cells))), "names": sorted(sample.names)}


def guess_kind(name: str, cells: list[Any]) -> tuple[Kind, str]:
    """The kind of task, and why.

    >>> [guess_kind("y", cells * 10)[0] for cells in (["a", "b"], ["0", "1", "2"], [20, 21, 22], [0.5, 1.0])]
    ['classification', 'classification', 'regression', 'regression']
    """
    if not cells:
        raise ConfigError(f"learn.kind: the first records have no value of {name!r}; set classification or regression")
    names = [as_category(cell) for cell in cells]
    numbers = [number for number in map(as_number, cells) if not math.isnan(number)]
    different = sorted(set(numbers))
    words = {name for name in names if math.isnan(as_number(name))}
    if _TRUTHS.issuperset(names):
        return "classification", "true or false"
    if len(numbers) < len(cells) / 2 or (len(different) <= 2 * len(words) and len(numbers) < 0.95 * len(cells)):
        return "classification", f"{len(set(names))} different names{look_alikes(map(str, dict.fromkeys(names)))}"
    if not all(number.is_integer() for number in different):
        return "regression", "numbers with fractions"
    count, with_point = len(different), any("." in str(cell) for cell in cells)
    named = _names_classes(name) and count <= max(2, len(numbers) / 2)
    if not _AMOUNT_WORDS.isdisjoint(name_words(name)[-1:]):
        return "regression", "named like an amount"
    if count == 1:  # classes can still become amounts, but not the other way round
        return "classification", "one whole number so far"
    repeats = count <= max(2, len(numbers) / 3)
    numbered = different[0] >= -1 and different[0] <= 1 and different[-1] <= min(2 * count, _MOST_NUMBERED_CLASSES)
    codes = 2 <= count <= 5 and different[-1] - different[0] >= count and not with_point
    if named or (repeats and (numbered or codes)):
        return "classification", f"{count} different whole numbers"
    return "regression", "whole numbers that look like amounts"


def _names_classes(name: str) -> bool:
    return not _CLASS_WORDS.isdisjoint(name_words(name)[-1:])


def _act_like_ids(sample: Table, target: str) -> bool:
    """Whether records that are alike mostly share their whole number, as with many numbered classes.

    Amounts can do so too, but then they are not numbered evenly from 0 or 1, and the misses are near ones.
    """
    sample = sample.head(_MOST_COMPARED)
    labels = as_numbers(sample[target])
    sample, labels = sample.take(np.flatnonzero(np.isfinite(labels))), labels[np.isfinite(labels)]
    values, counts = np.unique(labels, return_counts=True)
    if (values % 1).any() or not _MOST_UNSEEN_CLASSES < len(values) <= len(labels) / 3:
        return False
    is_numbered = values[0] in (0, 1) and values[-1] <= 1.1 * len(values) and counts.max() <= 3 * counts.mean()
    each = [_distances(sample[name]) for name in sample.names[:_MOST_FIELDS] if name != target]
    for distances in [sum(each), *each] if each else ():
        misses = abs(labels - labels[np.argmin(distances + np.diag(np.full(len(labels), np.inf)), axis=1)])
        if (misses == 0).mean() > max(_NEIGHBOURS_AGREE, 2 * counts.max() / len(labels)):
            by_chance = abs(labels - labels[:, None]).mean()
            is_steady = (
                np.diff(labels) == 0
            ).mean() > _NEIGHBOURS_AGREE  # a slow reading, which neighbours in time share
            if not is_steady and (is_numbered or (misses.any() and misses[misses > 0].mean() > _UNORDERED * by_chance)):
                return True
    return False


def _distances(column: Any) -> Array:
    """Between every two cells: in standard deviations, or 1 between different names."""
    numbers = as_numbers(column)
    if np.isfinite(numbers).all() and 0 < (deviation := np.abs(numbers - numbers.mean()).mean()) < math.inf:
        return (abs(numbers - numbers[:, None]) / deviation).astype(np.float32)  # type: ignore[no-any-return]
    names = np.unique(map_cells(lambda cell: str(as_category(cell)), column), return_inverse=True)[1]
    return (names != names[:, None]).astype(np.float32)  # type: ignore[no-any-return]


def _sizes_differ(config: Config, sample: Table) -> bool:
    """Whether one model's errors on the large keys would drown the small ones."""
    sizes: dict[tuple[str | None, ...], list[float]] = {}
    keys = zip(*(map_cells(as_key, sample[name]).tolist() for name in config.key_fields), strict=True)
    for key, size in zip(keys, abs(as_numbers(sample[str(config.target)])).tolist(), strict=False):
        if 0 < size < math.inf:
            sizes.setdefault(key, []).append(size)
    typical = [sorted(own)[len(own) // 2] for own in sizes.values() if len(own) >= _VALUES_PER_KEY]
    return bool(typical) and max(typical) > SIZES_APART * min(typical)


def first_amount(name: str, classes: list[Any], known: int, plan: State) -> int | None:
    """The first of the classes after the `known` ones to show that a guess at classes was wrong, if one does."""
    planned = plan.get("values", _MOST_NUMBERED_CLASSES)
    most = _MOST_UNSEEN_CLASSES if planned == 1 else max(_MOST_UNNAMED_CLASSES, 2 * planned)
    found = [max(most, known)] if len(classes) > most and not _names_classes(name) else []
    if any(as_number(label) % 1 > 0 for label in classes[known:]):
        found += [number for number, label in enumerate(classes) if as_number(label) % 1 > 0][_MOST_FRACTIONS:]
    numbers = [number for number in found if number >= known]
    return min(numbers) if numbers else None


def warn_of_many_classes(name: str, before: int, now: int) -> None:
    if before <= _MANY_CLASSES < now:
        log.warning("%r has over %d classes; if they are amounts, set learn.kind=regression", name, _MANY_CLASSES)


def natural(label: Any) -> Any:
    """A text cell as the JSON value that it spells.

    >>> natural("1.0"), natural("TRUE"), natural("007")
    (1, True, '007')
    """
    name = as_category(label)
    return json.loads(name) if name and _JSON_VALUE.fullmatch(name) else label


def _is_binary(settings: LearnSettings, config: Config) -> bool:
    return settings.model is not None and not settings.estimator(config)._multiclass


def _two_classes(settings: LearnSettings, cells: list[Any], text: bool) -> list[Any]:
    """A binary model's classes so far, the negative one first."""
    by_name = {str(as_category(cell)): natural(cell) if text else cell for cell in cells}
    if len(by_name) > 2:
        raise ConfigError(
            f"learn.model: {settings.model} tells two classes apart, and the first records have {len(by_name)}; "
            "choose one for many, such as linear_model.SoftmaxRegression"
        )
    if len(by_name) == 1:  # a positive class must not take the negative one's place
        by_name |= {"false": False} if "true" in by_name else {"0": 0} if "1" in by_name else {}
    return [by_name[name] for name in sorted(by_name)]
