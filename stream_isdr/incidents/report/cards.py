"""An incident as a card with a chart, or as a row of a table."""

from collections.abc import Iterable
from datetime import tzinfo
from urllib.parse import quote

from stream_isdr.incidents.events import SILENT
from stream_isdr.incidents.report.log import Episode, Instant
from stream_isdr.pages.charts import legend
from stream_isdr.pages.html import Html, join, table, tag
from stream_isdr.pages.traces import series_chart
from stream_isdr.pages.wording import LAST_DATE, capitalised, clean, duration, figures, listing, moment, printable

_HEADINGS = ("Where", "Reason", "Value", "Usual", "Severity", "When")


def title(key: str | None, field: str | None) -> str:
    return " \N{MIDDLE DOT} ".join(clean(name) for name in (key, field) if name is not None) or "The stream"


def cards(episodes: Iterable[Episode], zone: tzinfo) -> Html:
    key = legend([("accent", "value"), ("band accent", "usual band"), ("band bad", "incident")])
    return join([key, tag("div", *(_card(episode, zone) for episode in episodes), class_="cards")])


def rows(episodes: Iterable[Episode], zone: tzinfo, address: str) -> Html:
    """Each row links to `address`, followed by its incident's id."""

    def row(episode: Episode) -> list[object]:
        event, shown = episode.worst, _figures(episode)
        link = tag("a", title(event.key, event.field), href=address + quote(printable(event.incident)))
        numbers = (tag("span", text, class_="tight") if text else "" for text in map(shown.get, ("usual", "severity")))
        return [link, event.reason, shown.get("value", ""), *numbers, _when(episode, zone)]

    return table(_HEADINGS, map(row, episodes))


def _card(episode: Episode, zone: tzinfo) -> Html:
    event, points, shown = episode.worst, episode.points, _figures(episode)
    name, tone = title(event.key, event.field), "warn" if episode.end else "bad"
    facts = [f"{label} {shown[label]}" for label in ("expected", "now") if label in shown]
    others = [clean(field) for field in event.fields or () if field != event.field]
    reason = "has stopped reporting" if event.reason == SILENT else event.reason
    severity = [" ", tag("span", f"severity {shown['severity']}", class_="aside tight")] if event.severity else []
    span = episode.start.record, episode.end.record if episode.end else float("inf")
    return tag(
        "article",
        tag("h3", name),
        tag("p", tag("b", shown.get("value", ""), class_=tone), f" usual {shown['usual']}" if "usual" in shown else ""),
        tag("p", capitalised(", ".join(facts))),
        tag("p", capitalised(reason), f"; also {listing(others)}" * bool(others), *severity),
        tag("small", _when(episode, zone)),
        series_chart(name, points, zone, [span], episode.worst_record) if len(points) else "",
        class_="incident" if episode.end else "incident open",
        id=printable(event.incident),
    )


def _figures(episode: Episode) -> dict[str, str]:
    event = episode.worst
    later = episode.points["value"][episode.points["record"] > episode.worst_record]
    now = float(later[-1]) if len(later) and not episode.end else None
    given = {"value": event.value, "low": event.low, "high": event.high, "expected": event.expected, "now": now}
    numbers = {name: number for name, number in given.items() if isinstance(number, int | float)}
    # The band's ends decide the digits, since two readings may differ by next to nothing.
    ends = [numbers[end] for end in ("low", "high") if end in numbers]
    shown = {name: clean(text) for name, text in given.items() if isinstance(text, str)}
    shown |= dict(zip(numbers, figures(list(numbers.values()), apart=ends), strict=True))
    if len(ends) == 2:
        shown["usual"] = " to ".join(dict.fromkeys([shown["low"], shown["high"]]))
    elif ends:
        shown["usual"] = f"from {shown['low']}" if "low" in shown else f"up to {shown['high']}"
    return shown | ({} if event.severity is None else {"severity": figures([event.severity], 2)[0]})


def _when(episode: Episode, zone: tzinfo) -> Html:
    start, end = episode.start, episode.end
    if end is None:
        return join(["Since ", _instant(start, zone)])
    lasted = end.time - start.time
    rest: list[object] = [f", for {duration(lasted)}"] if lasted >= 0 else [" to ", _instant(end, zone)]
    return join([_instant(start, zone), *rest])


def _instant(instant: Instant, zone: tzinfo) -> object:
    if 0 <= instant.time < LAST_DATE:
        return tag("time", moment(instant.time, zone))
    return f"record {instant.record:,}" if instant.record else "an earlier run"
