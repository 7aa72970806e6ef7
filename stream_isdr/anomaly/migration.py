"""State of version 1, in today's form. Signals that it did not have start afresh, beside those that go on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_isdr.anomaly.bank import columns_of
from stream_isdr.anomaly.kernels.categories import FAMILIAR_VISITS, MOST_CATEGORIES
from stream_isdr.anomaly.kernels.memory import KEY, LINK, LONG_MEMORY
from stream_isdr.anomaly.kernels.series import CATEGORICAL, COUNTER, MEASUREMENT, SERIES, SETTLED, WARMING
from stream_isdr.anomaly.kernels.signals import WARM_UP
from stream_isdr.anomaly.kernels.thresholds import THRESHOLD
from stream_isdr.compiling import Array

_AS_THEY_WERE = {
    "": ("", "epochs epoch_records epoch_start first_record last"),
    "ranges.": ("limits.", "count last step least_step low high creep widened"),
    "flats.": ("limits.", "run has_moved"),
    "scaled.calibration.": ("patterns.", "count centre scale step seen central lowest highest"),
    "scaled.spikes.": ("patterns.forecast.", "mean power miss lags weights"),
    "scaled.seasons.week.": ("patterns.seasons.", "total count hour mean"),
    "scaled.seasons.week.now.": ("patterns.seasons.hour_", "low high surprise"),
    "scaled.seasons.week.hours.": ("patterns.seasons.", "low high surprise"),
}
_RENAMED = {
    "stage": "mode",
    "counter.total": "last",
    "scaled.noise.count": "patterns.count",
    "bearing": "last",
    "flats.longest": "limits.longest_run",
    "scaled.seasons.offsets": "patterns.off_season",
}
_SPIKE, _NOISE, _DAY_AND_WEEK = 0, 2, slice(3, 5)  # among its thresholds
_LAST_MINUTE = 59


def from_version_1(state: Mapping[str, Any]) -> dict[str, Any]:
    firsts, watched = dict(state["fields"]["firsts"]), state["fields"]["watched"]
    numbers = {name: number for number, name in enumerate(firsts)}
    fields = np.array([numbers[name] for name, _ in watched], np.int64)
    is_text = np.array([text for _, text in watched], bool)
    places = state["places"][1:].copy()
    twins = np.flatnonzero(fields[1:] == fields[:-1])  # it kept a field's numbers and its text apart
    places[:, twins + 1] *= places[:, twins] == 0
    slots, columns = np.nonzero(places)
    places = places[slots, columns]
    has_series = places > 0

    keys = np.zeros(len(state["places"]) - 1, KEY)
    keys["records"], keys["has_returned"] = state["keys"]["records"][1:], state["keys"]["has_returned"][1:]
    keys["is_scored"], keys["seats"] = (
        keys["records"] > WARM_UP,
        np.bincount(slots[~is_text[columns]], minlength=len(keys)),
    )
    old = {name: column[places[has_series] - 1] for name, column in state["series"].items()}
    series = _series(old, is_text[columns[has_series]])
    before = np.cumsum(~is_text[columns]) - ~is_text[columns]
    series["covariance"]["seat"] = (before - before[np.searchsorted(slots, slots)])[has_series]
    np.maximum.at(keys["incident"]["calm"], slots[has_series], old["incident"])

    links = np.zeros(len(slots), LINK)
    links["field"], links["values"], links["category"] = fields[columns], keys["records"][slots], -places.clip(None, 0)
    links["category"][has_series] = series["shared"]["categories"]["codes"][:, 0] * is_text[columns[has_series]]
    missing = np.zeros(len(firsts), np.int64)
    missing[fields[~is_text]] = state["missing"][~is_text]
    holds_times = [first == "time" for first in firsts.values()]
    return {
        "fields": {"names": list(firsts), "holds_times": holds_times, "brought": []},
        "key_table": state["key_table"],
        "keys": dict(columns_of(keys)),
        "links": dict(columns_of(links)),
        "slots": slots,
        "has_series": has_series,
        "series": dict(columns_of(series)),
        "has_many_lags": np.zeros(len(series), bool),
        "many_lags": np.zeros(0, LONG_MEMORY)["lags"],
        "missing": missing,
    }


def _series(old: Mapping[str, Array], is_text: Array) -> Array:
    series = np.zeros(len(is_text), SERIES)
    new = dict(columns_of(series))
    for prefix, (old_prefix, names) in _AS_THEY_WERE.items():
        for name in names.split():
            new[prefix + name][...] = old[old_prefix + name]
    for name, old_name in _RENAMED.items():
        new[name][...] = old[old_name]
    for part in THRESHOLD.names or ():
        thresholds = old["patterns.bars." + part.replace("greatest", "height")]
        new[f"scaled.spikes.threshold.{part}"][...] = thresholds[:, _SPIKE]
        new[f"scaled.noise.threshold.{part}"][...] = thresholds[:, _NOISE]
        new[f"scaled.seasons.thresholds.{part}"][:, :2] = thresholds[:, _DAY_AND_WEEK]
    new["scaled.noise.fast"][...], new["scaled.noise.slow"][...] = old["patterns.noise"].T
    new["scaled.calibration.last"][...] = old["patterns.history"][:, 0, -1]
    new["scaled.seasons.week.hours.low_minute"][...] = new["scaled.seasons.week.hours.high_minute"][...] = _LAST_MINUTE
    series["settled"] = series["unbroken"] = SETTLED
    is_warming, sample = old["mode"] == WARMING, series["shared"]["sample"]
    series["gathered"] = old["gathered"] * is_warming
    sample["values"][is_warming], sample["times"][is_warming] = old["sample"][is_warming], np.nan

    counter, trouble = series["counter"], series["trouble"]
    counter["is_counter"], counter["falls"] = old["mode"] == COUNTER, old["mode"] == MEASUREMENT
    counter["increment"], counter["total"] = old["limits.last"][:, 0], old["last"] * counter["is_counter"]
    trouble["calm"], trouble["sudden"] = old["incident"], old["incident"] > 0

    text = np.zeros(is_text.sum(), SERIES)
    categories, text["stage"] = text["shared"]["categories"], CATEGORICAL
    categories["count"], categories["records"] = old["gathered"][is_text], old["epoch_records"][is_text]
    categories["codes"] = old["sample"][is_text, :MOST_CATEGORIES]
    categories["visits"] = FAMILIAR_VISITS * (categories["codes"] > 0)
    series[is_text] = text
    return series
