"""The report of a run: every incident in time order, and the whole course of the series that had the most."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import tzinfo

import numpy as np

from stream_isdr.anomaly.findings import Findings
from stream_isdr.contracts import Incident
from stream_isdr.incidents.report.cards import cards, rows, title
from stream_isdr.incidents.report.log import MOST_CLOSE_UPS, Episode, IncidentLog
from stream_isdr.pages.html import Html, note, page, section, tag, tiles
from stream_isdr.pages.traces import Trace, hashes_of, series_chart
from stream_isdr.pages.wording import counted

_MOST_LISTED = 50_000
_MOST_FOLLOWED = 500  # series from their start; as many again from their first incident
_MOST_DRAWN, _MOST_SEVERE = 50, 10


class Report:
    """Its memory is bounded however long the stream."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone, self._log = zone, IncidentLog(_MOST_LISTED)
        self._traces: dict[tuple[str | None, str], Trace] = {}

    def add(self, keys: Sequence[str | None] | None, findings: Findings, events: list[tuple[int, Incident]]) -> None:
        """Take in a batch. Each event comes with its row."""
        for _, event in events:
            if event.field is not None:
                self._follow(event.key, event.field, 2 * _MOST_FOLLOWED)
        points = self._log.add(hashes_of(keys or [None] * len(findings.times)), findings, events, self._traces.values())
        if len(self._traces) < _MOST_FOLLOWED:
            firsts = np.sort(np.unique(points["series"], return_index=True)[1])[:_MOST_FOLLOWED]
            for row, field in zip(findings.rows()[firsts], findings.readings["field"][firsts], strict=True):
                self._follow(keys[row] if keys else None, findings.names[field], _MOST_FOLLOWED)

    def _follow(self, key: str | None, field: str, most: int) -> None:
        if (key, field) not in self._traces and len(self._traces) < most:
            self._traces[key, field] = Trace(key, field)

    def render(self) -> Html:
        log = self._log
        episodes = sorted(log.episodes(), key=lambda each: (np.nan_to_num(each.start.time), each.start.record))
        figures = {
            "Records": log.buffer.records,
            "Incidents": log.opened,
            "Open at the end": sum(episode.end is None for episode in episodes),
            "Keys affected": len({episode.worst.key for episode in episodes}),
        }
        cuts = {
            f"The last {len(episodes):,} are listed.": log.opened > len(episodes),
            f"The {MOST_CLOSE_UPS:,} most severe have a chart.": len(episodes) > MOST_CLOSE_UPS,
        }
        listed = cards(episodes, self._zone) if episodes else note("None.")
        worst = sorted(episodes, key=lambda each: -(each.worst.severity or 0))[:_MOST_SEVERE]
        return page(
            "Incidents",
            tiles((label, f"{count:,}") for label, count in figures.items()),
            section("The most severe", rows(worst, self._zone, "#")) if len(episodes) > len(worst) else "",
            section("In time order", *(note(text) for text, applies in cuts.items() if applies), listed),
            self._overview(episodes),
        )

    def _overview(self, episodes: Sequence[Episode]) -> Html:
        spans: dict[tuple[str | None, str | None], list[tuple[float, float]]] = defaultdict(list)
        for episode in episodes:
            end = episode.end.record if episode.end else math.inf
            spans[episode.worst.key, episode.worst.field].append((episode.start.record, end))
        self._log.buffer.update(self._traces.values())
        followed = [trace for trace in self._traces.values() if len(trace.points)]
        drawn = sorted(followed, key=lambda trace: -len(spans[trace.key, trace.field]))[:_MOST_DRAWN]
        parts = [note(f"The {len(drawn)} series with the most incidents.")] * (len(followed) > len(drawn))
        for trace in drawn:
            name, own = title(trace.key, trace.field), spans[trace.key, trace.field]
            parts.append(tag("h3", name, " ", tag("span", counted(len(own), "incident"), class_="aside")))
            parts.append(series_chart(name, trace.points, self._zone, own, banded=False))
        return section("The whole run", *parts) if parts else Html()
