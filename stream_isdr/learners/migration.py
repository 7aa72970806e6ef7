"""Opening what release 0.1.0 saved. Its weights carry over, and its long-term memory is made up from them."""

from typing import Any

import numpy as np

from stream_isdr.compiling import Array
from stream_isdr.encoders.record import RecordEncoder
from stream_isdr.encoders.targets import PeriodicTarget
from stream_isdr.learners.columns import NumberColumn, hashed
from stream_isdr.learners.ensemble import Ensemble, Records, overlaid
from stream_isdr.learners.kernels.arithmetic import HASH_BITS
from stream_isdr.learners.kernels.classification import PROFILES, SIMPLE
from stream_isdr.learners.kernels.ensemble import LABEL, PREDICT
from stream_isdr.learners.kernels.forest import EXAMPLE
from stream_isdr.learners.kernels.mixing import CHANGE_RECORDS, JUMPED, USUAL
from stream_isdr.learners.kernels.tiles import STEADY
from stream_isdr.learners.kernels.view import CATEGORY, MISSING, NUMBER, TRIPLES, as_name, name_in
from stream_isdr.learners.reading import RowReader
from stream_isdr.learners.review import Reviewer

# The layout of that release.
_COUNTS = ("learned", "outputs", "trees_grown", "next_growth", "changed_at", "crept")
_MEASURES = ("usual_step", "recent_loss", "usual_loss", "simple_lead", "origin", "mean", "spread", "error")
_MEASURES += ("peak_error", "line_error")  # type: ignore[assignment]
_MIXTURES = {0: USUAL, 3: JUMPED, 4: SIMPLE}
_NOWHERE, _POINT_BITS = -(2**30), 29
_ZONES_PER_RANGE, _ZONES_BELOW, _KNOWN_ZONE = 3.999, 8, 20  # where it counted visits, and how many made a zone known
_MADE_UP_SHARE = 0.5  # of the memory


def reader_state(encoder: RecordEncoder, model: dict[str, Any]) -> dict[str, Any]:
    """For the fields that a model had. It read a mixed field by its bits, and goes on doing so."""
    generations, fields, parts = model["tiles.generations"].tolist(), [], 0
    for name, field in encoder.fields.items():
        if parts < len(generations):
            fields.append({"name": name, "generation": generations[parts]})
        parts += len(field.parts)
    return {"fields": fields, "candidates": {}, "mixed_by_bits": True}


def upgraded_estimator(
    state: dict[str, Any], encoder: RecordEncoder, classifies: bool, period: float | None
) -> dict[str, Any]:
    records, outputs = state["held"]
    targets = PeriodicTarget(period).decode_many(outputs).tolist() if period and outputs else [y[0] for y in outputs]
    held = [[record, target, 1.0] for record, target in zip(records, targets, strict=True)]
    fields = reader_state(encoder, state["models"][0]) if state["models"] else None
    models = [upgraded_model(model, RowReader(encoder, None, fields), classifies) for model in state["models"]]
    return state | {"version": 2, "reader": fields, "models": models, "held": held}


def upgraded_model(old: dict[str, Any], reader: RowReader, classifies: bool) -> dict[str, Any]:
    columns = reader.columns[: len(old["tiles.generations"])].copy()
    columns["generation"] = old["tiles.generations"]
    ensemble = Ensemble(columns, classifies, 8 * len(old["tiles.table"][0]))
    ensemble.make_room(len(old["linear.weights"]) - 1, 0)
    same = ("tiles.table", "tiles.regions", "histories", "linear.weights", "linear.covariance", "linear.reach")
    renamed = {"recent.relevance": old["forest.relevance"]} | (
        {"profiles": old["mixer.profiles"]} if classifies else {}
    )
    renamed["recent.gains"], renamed["recent.tries"] = old["forest.gains"]
    ensemble.restore(ensemble.state() | {name: old[name] for name in same} | renamed)
    mixer, totals, saved = ensemble.experts.mixer, ensemble.totals, old["mixer.totals"].reshape(-1)
    for before, now in _MIXTURES.items():
        if now < len(mixer.weights):
            overlaid(mixer.weights[now], old["mixer.weights"][before])
            overlaid(mixer.covariance[now], old["mixer.covariance"][before])
    for mixture in (USUAL, JUMPED) if classifies else ():  # the other experts take over what the profiles said
        weights, covariance = mixer.weights[mixture], mixer.covariance[mixture]
        gain = covariance[PROFILES] / covariance[PROFILES, PROFILES]
        weights -= gain * weights[PROFILES]
        covariance -= np.outer(gain, gain) * covariance[PROFILES, PROFILES]
    counts = dict(zip(_COUNTS, saved.tolist(), strict=False))
    for name, value in zip(_MEASURES, saved[len(_COUNTS) :].view(np.float64), strict=True):
        totals[name] = value
    totals["serial"] = totals["learned"] = counts["learned"]
    totals["outputs"], totals["changed_at"], totals["usual_weight"] = counts["outputs"], counts["changed_at"], 1.0
    totals["review_at"] = counts["learned"] + ensemble.review_interval
    _merge_missing_triples(ensemble, reader)

    places = np.arange(max(counts["learned"] - ensemble.ring, 0), counts["learned"])
    points, (targets, errors) = (
        old["forest.points"][places % ensemble.ring],
        old["forest.targets"][places % ensemble.ring].T,
    )
    recent = _records(ensemble, _rows(points, ensemble, reader), targets, places)
    recent.examples["line_error"] = errors
    valid = counts["learned"] - counts["changed_at"] + CHANGE_RECORDS // 2
    ensemble.fill(ensemble.experts.recent, recent.only(slice(-valid, None)))
    if len(places):
        ensemble.fill(ensemble.experts.memory, _memory(old, ensemble, reader, recent, points, counts["crept"]))
        if not classifies:
            known = np.concatenate([targets, ensemble.remembered().examples["target"]])
            totals["lowest"], totals["highest"] = known.min(), known.max()
    return {"ensemble": ensemble.state(), "reviewer": Reviewer().state()}


def _records(ensemble: Ensemble, rows: Array, targets: Array, serials: Any) -> Records:
    examples = np.zeros(len(rows), EXAMPLE)
    examples["target"], examples["label"] = targets, targets + ensemble.totals["origin"]
    examples["weight"], examples["serial"] = 1.0, serials
    return Records(rows, examples)


def _rows(points: Array, ensemble: Ensemble, reader: RowReader) -> Array:
    """A point held a bucket, or the first bits of a name."""
    rows = np.full((len(points), ensemble.experts.recent.rows.shape[1]), MISSING)
    for own, column, source in zip(points.T.astype(np.int64), ensemble.columns, reader.sources, strict=False):
        if isinstance(source, NumberColumn):
            cells = np.where(own == _NOWHERE, source.missing, source.centres(own * (own != _NOWHERE)))
        else:
            is_name = (column["kind"] == CATEGORY) | (own > column["span"])
            cells = np.where(is_name, as_name(own << HASH_BITS - _POINT_BITS), own)
        rows[:, column["start"] : column["start"] + TRIPLES] = cells[:, None]
    return rows


def _memory(
    old: dict[str, Any], ensemble: Ensemble, reader: RowReader, recent: Records, points: Array, crept: int
) -> Records:
    """Only the steady tiles knew the ranges that the stream has left, so they label records made up there.

    A slow pass through a range had a sample of real records.
    """
    room, totals = ensemble.ring - ensemble.review_interval, ensemble.totals
    count, visits = int(_MADE_UP_SHARE * room), old["mixer.visits"][..., 0]
    draws = hashed(np.arange(count * (1 + 2 * len(visits))), 1).reshape(-1, count) / (1 << HASH_BITS)
    made_up = points[(draws[0] * len(points)).astype(int)]
    for index, column in enumerate(ensemble.columns):
        if (known := np.flatnonzero(visits[index] >= _KNOWN_ZONE)).size and column["kind"] != CATEGORY:
            zones = known[(draws[1 + 2 * index] * len(known)).astype(int)] + draws[2 + 2 * index] - _ZONES_BELOW
            buckets = np.rint(zones / _ZONES_PER_RANGE * column["span"])
            made_up[:, index] = buckets if column["kind"] >= NUMBER else buckets.clip(0, column["span"])
    rows = _rows(
        made_up[((made_up < points.min(axis=0)) | (made_up > points.max(axis=0))).any(axis=1)], ensemble, reader
    )
    targets, scores = np.zeros(len(rows)), ensemble.experts.mixer.scores[STEADY, : totals["outputs"]]
    for number, row in enumerate(rows):
        ensemble.call(PREDICT, row[None], np.zeros(1, LABEL), np.zeros((1, 2)))
        targets[number] = scores.argmax() if ensemble.classifies else scores[0]
    passed = min(crept, len(old["forest.kept_targets"]), room - len(rows))
    passed_rows = reader.from_bits(reader.padded_bits(old["forest.kept_bits"][:passed]))[:, : rows.shape[1]]
    latest = recent.only(slice(0, None, -(-len(recent.rows) // max(room - len(rows) - passed, 1))))
    rows = np.concatenate([rows, passed_rows, latest.rows])[:room]
    targets = np.concatenate([targets, old["forest.kept_targets"][:passed], latest.examples["target"]])[:room]
    memory = _records(ensemble, rows, targets, 0)
    totals["admission"] = min(room / totals["learned"], 1.0)
    memory.examples["draw"] = hashed(np.arange(len(rows)), 2) / (1 << HASH_BITS) * totals["admission"]
    return memory


def _merge_missing_triples(ensemble: Ensemble, reader: RowReader) -> None:
    """A missing number had a weight for each of several triples of its bits. Now it has one, which gets their sum."""
    tiles, outputs, mask = ensemble.experts.tiles, np.arange(ensemble.totals["outputs"]), ensemble.slots - 1
    for index, source in enumerate(reader.sources[: len(ensemble.columns)]):
        if isinstance(source, NumberColumn):
            name = hashed(np.array([index]), 1)
            slots = [hashed(name, name_in.py_func(each)) for each in (source.missing, *source.missing_triples())]  # type: ignore[attr-defined]
            regions = [hashed(np.arange(len(ensemble.columns)), side) for side in (2, 3)]
            for table, shifts in ((tiles.table, np.zeros(1, int)), (tiles.regions, np.concatenate(regions))):
                places = (np.array(slots)[..., None] + shifts[:, None] + outputs) & mask
                triples = table[places[1:]]
                learned = triples.any(axis=-1).all(axis=0)  # and not merely hit by other features
                table[places[0][learned], ::2] += triples[..., ::2].sum(axis=0)[learned]
