"""The parts of the report that show the records themselves, coloured by their group: the classes `g0` to `g8`."""

import math
from collections.abc import Sequence

import numpy as np

from stream_isdr.advisor import ideas
from stream_isdr.advisor.information import Bins, bin_names
from stream_isdr.advisor.layout import COARSE, MEDIUM, STANDARD, Layout, encoder_of
from stream_isdr.advisor.profiles import Profile, evenness
from stream_isdr.advisor.sample import shuffled_rows
from stream_isdr.advisor.search import Study
from stream_isdr.advisor.summary import explains
from stream_isdr.bits.patterns import Indices, SDRBatch
from stream_isdr.encoders.buckets import robust_range
from stream_isdr.fields.values import Floats
from stream_isdr.pages import charts
from stream_isdr.pages.axes import ChartAxis, number_axis
from stream_isdr.pages.html import Html, join, note, section, tag
from stream_isdr.pages.wording import figures

_MAX_NAMES, _MAX_TRANSFORMS, _MAX_PAIRS, _MAX_POINTS = 7, 4, 4, 600
_PATTERN_FIELDS, _PATTERN_ROWS = 4, 12
_PATTERN_WIDTH, _FIELD_GAP, _ROW_PITCH = 1000, 16, 11
_COLOURS = 8  # further groups share a grey
_KINDS = [f"g{group}" for group in range(_COLOURS + 1)]
_MAX_BINS, _MAX_LEVELS, _MAX_TICKS, _LONGEST_TICK = 36, 12, 4, 10
_POINTS_A_TURN = 100


def legend(found: Study) -> Html:
    if not found.target:
        return Html()
    labels = dict(enumerate(found.target.labels[:_COLOURS]))
    if (_groups(found) == _COLOURS).any():
        labels[_COLOURS] = "(other or missing)"
    return charts.legend(((_KINDS[group], label[:60]) for group, label in labels.items()), f"{found.target.name}:")


def field_cards(found: Study, names: Sequence[str]) -> Html:
    groups = _groups(found)

    def card(profile: Profile) -> Html:
        if profile.names is None:
            picture = _histogram(profile.name, profile.finite, groups[np.isfinite(profile.numbers)])
        else:
            picture = _named_bars(*bin_names(profile.names, _MAX_NAMES), groups)
        notes = {
            f"by {profile.derived}": profile.derived,
            explains(found, profile.name): True,
            f"skewness {profile.skewness:+.1f}": profile.continuous and abs(profile.skewness) > 1,
            f"{profile.outliers:.1%} outliers, drawn at the ends": profile.outliers,
            f"{profile.missing:.1%} missing": profile.missing,
            "moving into a new range": profile.drifts,
            "removed": profile.name not in found.layout,
        }
        caption = "; ".join(text for text, applies in notes.items() if applies)
        return tag("div", tag("h3", profile.name), picture, tag("p", caption))

    return tag("div", *(card(found.profiles[name]) for name in names), class_="cards")


def transforms(found: Study) -> Html:
    """Before and after, also for a transform that validation did not bear out."""
    skewed = ideas.unskewed(found.before, found.profiles, found.sample.table)
    names = [name for name in found.before if skewed[name] is not found.before[name] and name in found.layout]
    parts = []
    for name in names[:_MAX_TRANSFORMS]:
        profile, adopted = found.profiles[name], found.layout[name].settings["type"] != "scalar"
        choice = found.layout[name] if adopted else skewed[name]
        groups, kind = _groups(found)[np.isfinite(profile.numbers)], choice.settings["type"]
        shapes = {"As it is": profile.finite, f"After {kind}": ideas.after_transform(choice, profile)}
        sides = (
            tag(
                "div",
                _histogram(f"{name}: {label}", numbers, groups, profile.finite),
                tag("p", f"{label}: {evenness(numbers):.0%} of the buckets are in effect used"),
            )
            for label, numbers in shapes.items()
        )
        if ideas.evens_out(choice, profile):
            verdict = f"{kind} is advised" if adopted else f"{kind} would even it out, but showed no clear gain"
        else:
            same = np.unique(profile.finite, return_counts=True)[1].max() / len(profile.finite)
            verdict = f"{kind} {'is advised, but ' * adopted}does not even it out: {same:.0%} of it is one value"
        parts += [tag("h3", name, " ", _aside(verdict)), tag("div", *sides, class_="shapes")]
    if len(names) > _MAX_TRANSFORMS:
        parts.append(note(f"{len(names) - _MAX_TRANSFORMS:,} more fields are skewed."))
    return section("Skewed fields", legend(found), *parts) if parts else Html()


def pairs(found: Study) -> Html:
    rows, groups = shuffled_rows(len(found.sample.table))[:_MAX_POINTS], _groups(found)
    crossed = [choice.settings.get("inputs") for choice in found.layout.values()]
    cards = []
    for pair in found.pairs[:_MAX_PAIRS]:
        (across, x), (up, y) = (_coordinates(found.profiles[name], seed) for seed, name in enumerate(pair.names, 1))
        shown = rows[np.isfinite(x + y)[rows]]
        # In turns, or the group drawn last would hide the others.
        turns = np.split(shown, range(_POINTS_A_TURN, len(shown), _POINTS_A_TURN))
        some = (turn[groups[turn] == group] for turn in turns for group in np.unique(groups[turn]))
        points = (charts.dots(x[each], y[each], _KINDS[groups[each[0]]]) for each in some)
        picture = charts.plot(" against ".join(pair.names), across, up, *points, kind="scatter")
        verdict = "a cross is advised" if list(pair.names) in crossed else "no cross is advised"
        about = "Across: {}. Up: {}. ".format(*pair.names)
        about += f"Together they explain {pair.share:.0%} more than apart; {verdict}."
        cards.append(tag("div", tag("h3", " and ".join(pair.names)), picture, tag("p", about)))
    return section("Fields that work together", legend(found), tag("div", *cards, class_="cards")) if cards else Html()


def patterns(found: Study) -> Html:
    crosses = [name for name in found.layout if name not in found.profiles][:1]
    names = [name for name in found.layout if name in found.profiles][: _PATTERN_FIELDS - len(crosses)] + crosses
    advised = {name: found.layout[name] for name in names}
    variants = {"As advised": advised}
    for label, code in (("Coarse", COARSE), ("Medium", MEDIUM), ("Fine", STANDARD)):
        variant = {name: choice.resized(code, "") if choice.resizable else choice for name, choice in advised.items()}
        if any(variant[name].code != advised[name].code for name in names):
            variants[label] = variant
    about = (
        "Each row is a record and each dot a set bit, in the leading fields. Coarse codes let similar records share "
        "many bits; fine ones tell close values apart."
    )
    drawn = (_pattern(found, label, layout) for label, layout in variants.items())
    return section("Patterns", note(about), legend(found), *drawn)


def overlaps(codes: SDRBatch, groups: Bins) -> tuple[float, float]:
    """The mean share of set bits in common, over all pairs of records within a group and over all between groups."""
    sizes = np.bincount(groups).astype(np.float64)
    uses = np.array(
        [np.bincount(codes.indices[groups == group].ravel(), minlength=codes.size) for group in range(len(sizes))]
    )
    within = (uses * (uses - 1)).sum() / max(1, (sizes * (sizes - 1)).sum())
    between = ((uses.sum(0) ** 2).sum() - (uses**2).sum()) / max(1, sizes.sum() ** 2 - (sizes**2).sum())
    return float(within / codes.indices.shape[1]), float(between / codes.indices.shape[1])


def _pattern(found: Study, label: str, layout: Layout) -> Html:
    encoder, groups = encoder_of(layout, found.sample.table), _groups(found)
    codes = encoder.feed_many(found.sample.table)
    rows = _examples(groups) if found.target else np.arange(min(_PATTERN_ROWS, len(groups)))
    panels = [
        (
            np.array([bits[(bits >= span.start) & (bits < span.stop)] - span.start for bits in codes.indices[rows]]),
            len(span),
        )
        for span in map(encoder.spans.__getitem__, layout)
    ]
    if target := found.target:
        kind = "class" if target.values is None else "band"
        within, between = overlaps(SDRBatch(codes.indices[target.known], codes.size), target.groups[target.known])
        shared = {f"Bits shared within a {kind}": within, "and with another": between}
    else:
        successive = codes.csr[1:].multiply(codes.csr[:-1]).sum() / max(1, codes.indices[1:].size)
        shared = {"Bits shared with the next record": successive, "and with any": overlaps(codes, groups)[0]}
    headings = (tag("span", name, " ", _aside(str(choice.code)), title=name) for name, choice in layout.items())
    bars = (tag("span", text, charts.gauge(share), tag("b", f"{share:.0%}")) for text, share in shared.items())
    drawing = _set_bits(panels, groups[rows])
    return join(
        [tag("h3", label), tag("div", *headings, class_="headings"), drawing, tag("div", *bars, class_="overlaps")]
    )


def _set_bits(fields: Sequence[tuple[Indices, int]], groups: Bins) -> Html:
    """A row of dots for each record, and an equally wide panel for each field's set bits and size."""
    panel = (_PATTERN_WIDTH + _FIELD_GAP) / len(fields) - _FIELD_GAP
    rows = 8 + _ROW_PITCH * np.arange(len(groups))
    shapes = []
    for number, (codes, size) in enumerate(fields):
        left, pitch = number * (panel + _FIELD_GAP), (panel - 8) / size
        first, diameter = left + 4 + pitch / 2, min(max(0.85 * pitch, 4), 8)
        shapes.append(tag("rect", x=f"{left:.1f}", width=f"{panel:.1f}", height=rows[-1] + 8, rx=4, class_="panel"))
        unset = "".join(f"M{first:.1f} {row}h{pitch * (size - 0.9):.1f}" for row in rows)
        dashes = {"stroke_dasharray": f"0 {pitch:.4f}"} if pitch > 2.5 else {}
        shapes.append(tag("path", d=unset, stroke_width=2 if dashes else 1, class_="dots unset", **dashes))
        for row, bits, group in zip(rows, codes, groups, strict=True):
            path = "".join(f"M{first + bit * pitch:.1f} {row}h0" for bit in bits.tolist())
            shapes.append(tag("path", d=path, stroke_width=f"{diameter:.2g}", class_=f"dots {_KINDS[group]}"))
    return charts.drawing("the set bits of some records", _PATTERN_WIDTH, rows[-1] + 8, *shapes)


def _examples(groups: Bins) -> Bins:
    """Some records of each of the commonest groups."""
    order, shown = shuffled_rows(len(groups)), np.unique(groups)[:6]
    return np.concatenate([order[groups[order] == group][: _PATTERN_ROWS // len(shown)] for group in shown])


def _groups(found: Study) -> Bins:
    if not found.target:
        return np.zeros(len(found.sample.table), np.intp)
    return np.where(found.target.known, found.target.groups.clip(max=_COLOURS), _COLOURS)


def _counts(bins: Bins, groups: Bins) -> Bins:
    """The records of each bin and group."""
    counts = np.zeros((bins.max(initial=0) + 1, len(_KINDS)), np.intp)
    np.add.at(counts, (bins, groups), 1)
    return counts


def _named_bars(bins: Bins, labels: Sequence[str], groups: Bins) -> Html:
    counts, cells = _counts(bins, groups), []
    for label, row in zip(labels, counts.tolist(), strict=False):
        parts = [(count, kind, "") for count, kind in zip(row, _KINDS, strict=True) if count]
        drawn = charts.bar(f"{sum(row)} records", parts, counts.sum(1).max())
        cells += [tag("span", label[:80]), drawn, tag("span", f"{sum(row):,}")]
    return tag("div", *cells, class_="gauges names")


def _histogram(label: str, numbers: Floats, groups: Bins, originals: Floats | None = None) -> Html:
    """Its axis is marked with `originals`, the values before a transform."""
    axis = ChartAxis(*robust_range(numbers))
    places, order = axis.place(numbers), numbers.argsort(kind="stable")
    inside = order[(numbers[order] >= axis.low) & (numbers[order] <= axis.high)]
    ticks = places[inside[[0, -1]]].tolist() if len(inside) else []
    ticks = sorted({*ticks, sum(ticks) / 2}) if ticks else []
    marks = np.interp(ticks, places[inside], (numbers if originals is None else originals)[inside]) if ticks else []
    # Rounded values get the same number of steps in each bin, or the bars would look like a comb.
    steps = round(1 / max(np.diff(np.unique(places)).min(initial=1), 1e-6))
    per_bin = math.ceil((steps + 1) / min(_MAX_BINS, 8 + math.isqrt(len(places))))
    counts = _counts((np.round(places * steps) // per_bin).astype(np.intp), groups)
    across = ChartAxis(ticks=list(zip(ticks, figures(list(marks)), strict=True)))
    return charts.plot(label, across, ChartAxis(), charts.columns(counts, _KINDS), kind="histogram")


def _coordinates(profile: Profile, seed: int) -> tuple[ChartAxis, Floats]:
    """An axis and places on it. Records with one of a few values are spread out, or they would hide each other."""
    if profile.continuous:
        axis = number_axis(robust_range(profile.numbers))
        return axis, axis.place(profile.numbers)
    if profile.names is None:
        _, firsts, levels = np.unique(profile.bins(_MAX_LEVELS), return_index=True, return_inverse=True)
        labels = ["missing" if math.isnan(number) else f"{number:.4g}" for number in profile.numbers[firsts]]
    else:
        levels, labels = bin_names(profile.names, _MAX_LEVELS)
    ticks = [(level + 0.5, label[:_LONGEST_TICK]) for level, label in enumerate(labels)]
    axis = ChartAxis(0, len(labels), ticks[:: math.ceil(len(ticks) / _MAX_TICKS)])
    return axis, axis.place(levels + 0.15 + 0.7 * shuffled_rows(len(levels), seed) / len(levels))


def _aside(text: str) -> Html:
    return tag("span", text, class_="aside")
