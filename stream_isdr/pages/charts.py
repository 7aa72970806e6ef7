"""Charts as inline SVG that fills its box. Shapes take places from 0 to 1, and their colours from CSS classes."""

from collections.abc import Iterable, Sequence
from datetime import tzinfo

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_isdr.fields.values import Floats
from stream_isdr.pages.axes import ChartAxis, number_axis, time_axis
from stream_isdr.pages.html import Html, join, tag
from stream_isdr.pages.wording import LAST_DATE

_SIDE = 1000  # of the square in which shapes are drawn
_GAP_IN_STEPS = 5  # a pause of this many usual steps breaks a line
_LEAST_HEIGHT = 0.015  # of a column, so that a lone record shows
_LETTERS_A_MARGIN, _WIDEST_MARGIN = 3, 4  # as in the style sheet
_EDGE = 0.04  # a label this near an end is not centred
_STRAY_SHARE, _STRAY_SPANS = 0.02, 10  # times this far from all but the outermost are not drawn


def drawing(label: str, width: float, height: float, *shapes: Html, **attributes: object) -> Html:
    return tag("svg", *shapes, viewBox=f"0 0 {width:.10g} {height:g}", role="img", aria_label=label, **attributes)


def bar(label: str, parts: Iterable[tuple[float, str, str]], whole: float) -> Html:
    """Parts side by side along a track. Each is a length, a class and a tooltip."""
    shapes, start = [], 0.0
    for length, kind, tooltip in parts:
        title = tag("title", tooltip) if tooltip else ""
        shapes.append(tag("rect", title, x=f"{start:.10g}", width=f"{length:.10g}", height=1, class_=kind))
        start += length
    return drawing(label, whole, 1, *shapes, preserveAspectRatio="none", class_="bar")


def gauge(share: float, kind: str = "accent") -> Html:
    return bar(f"{share:.0%}", [(round(100 * min(max(share, 0), 1), 1), kind, "")], 100)


def columns(heights: ArrayLike, kinds: Sequence[str] = ("accent",)) -> Html:
    """A column for each row of `heights`, stacked from a part of each kind. The tallest reaches the top."""
    parts = np.asarray(heights, float).reshape(-1, len(kinds))
    parts = np.where(parts > 0, np.maximum(parts, _LEAST_HEIGHT * parts.sum(1).max(initial=0)), 0)
    parts *= _SIDE / (parts.sum(1).max(initial=0) or 1)
    pitch = _SIDE / max(1, len(parts))
    paths = (
        "".join(f"M{k * pitch:.0f} {_SIDE - top[k]:.0f}h{0.9 * pitch:.0f}v{part[k]:.0f}H{k * pitch:.0f}" for k in shown)
        for top, part in zip(parts.cumsum(1).T, parts.T, strict=True)
        for shown in [np.flatnonzero(part).tolist()]
    )
    return join(tag("path", d=path, class_=kind) for path, kind in zip(paths, kinds, strict=True) if path)


def dots(across: Floats, up: Floats, kind: str) -> Html:
    return tag("path", d="".join(f"M{point}h0" for point in _points(across, up)), class_=f"dots {kind}")


def line(across: Floats, up: Floats, kind: str = "accent") -> Html:
    """It is broken at missing values and long pauses. A point that stands alone is a dot."""
    runs = (_points(across[run], up[run]) for run in _runs(across, up))
    return tag("path", d="".join(f"M{' '.join(run)}h0" for run in runs), class_=f"line {kind}")


def band(across: Floats, low: Floats, high: Floats, kind: str = "accent") -> Html:
    runs = _runs(across, low + high)
    outlines = (_points(across[run], high[run]) + _points(across[run], low[run])[::-1] for run in runs)
    return tag("path", d="".join(f"M{' '.join(outline)}z" for outline in outlines), class_=f"band {kind}")


def shade(start: float, end: float) -> Html:
    """A stretch from top to bottom, which shows however short it is."""
    return tag("path", d=f"M{start * _SIDE:.0f} 0V{_SIDE}H{end * _SIDE:.0f}V0z", class_="shade bad")


def plot(label: str, across: ChartAxis, up: ChartAxis, *shapes: Html, kind: str = "") -> Html:
    """The shapes are stretched to the box, and the labels of the axes are not."""
    rules, labels = [], []
    for value, text in up.ticks:
        down = f"{1 - up.place(value):.1%}"
        rules.append(tag("line", x2="100%", y1=down, y2=down))
        labels.append(tag("text", text, x=-6, y=down, class_="up"))
    for value, text in across.ticks:
        place = float(across.place(value))
        side = "start" if place < _EDGE else "end" if place > 1 - _EDGE else "middle"
        labels.append(tag("text", text, x=f"{place:.1%}", y="100%", dy="1.3em", text_anchor=side))
    inside = tag("svg", *shapes, viewBox=f"0 0 {_SIDE} {_SIDE}", preserveAspectRatio="none")
    margin = min(_WIDEST_MARGIN, -(-max((len(text) for _, text in up.ticks), default=0) // _LETTERS_A_MARGIN))
    picture = tag("svg", *rules, inside, *labels, role="img", aria_label=label)
    return tag("figure", picture, class_=f"plot margin-{margin} {kind}")


def legend(entries: Iterable[tuple[str, str]], title: str = "") -> Html:
    """Each entry is a class and its meaning."""
    keys = (tag("span", tag("i", class_=kind), meaning) for kind, meaning in entries)
    return tag("div", *([tag("span", title, class_="muted")] if title else []), *keys, class_="legend")


def course(times: Floats, numbers: Floats, zone: tzinfo) -> tuple[ChartAxis, Floats]:
    """An axis for a series, and where its points are on it: by time if most have one, and else by record number."""
    timed = (times >= 0) & (times < LAST_DATE)
    if 2 * timed.sum() <= len(times):
        axis = number_axis(numbers, margin=0)
        ticks = [(value, f"#{text}") for value, text in axis.ticks if value % 1 == 0]
        return axis._replace(ticks=ticks), numbers
    # One wrong clock must not squeeze all the rest into a corner.
    early, late = np.quantile(times[timed], [_STRAY_SHARE, 1 - _STRAY_SHARE], method="nearest")
    sound = timed & (abs(times - (early + late) / 2) <= _STRAY_SPANS * (late - early) + 1)
    return time_axis(times[sound].min(), times[sound].max(), zone), np.where(sound, times, np.nan)


def _points(across: Floats, up: Floats) -> list[str]:
    return [f"{x * _SIDE:.0f} {(1 - y) * _SIDE:.0f}" for x, y in zip(across.tolist(), up.tolist(), strict=True)]


def _runs(across: Floats, up: Floats) -> list[NDArray[np.intp]]:
    """The indices of each unbroken stretch, from left to right."""
    order = across.argsort(kind="stable")[: np.isfinite(across).sum()]
    steps = np.diff(across[order], prepend=across[order[:1]])
    usual = np.quantile(steps[steps > 0], 0.9, method="lower") if steps.any() else 0
    given = np.isfinite(up[order])
    starts = np.flatnonzero((steps > _GAP_IN_STEPS * usual) | ~given)
    return [run[kept] for run, kept in zip(np.split(order, starts), np.split(given, starts), strict=True) if kept.any()]
