"""The whole page, with the parts that every task has."""

import time
from base64 import b64encode
from collections.abc import Iterator
from datetime import tzinfo
from hashlib import sha256

import numpy as np

from stream_isdr.config import Config
from stream_isdr.fields.times import zone_named
from stream_isdr.monitor.limits import FIELD_LIMITS, SENSOR_LIMITS, is_quiet
from stream_isdr.monitor.page.fields import encoding_health
from stream_isdr.monitor.page.work import ended_incidents, forecasts, model, open_incidents
from stream_isdr.monitor.snapshot import LimitWarning, MonitorSnapshot
from stream_isdr.monitor.status import QUIET_SECONDS
from stream_isdr.pages import charts, wording
from stream_isdr.pages.axes import number_axis, time_axis
from stream_isdr.pages.html import Html, asset, join, note, page, section, shared_style, table, tag, tiles
from stream_isdr.pages.wording import amount, capitalised, counted, duration, listing, moment, percent, size, spoken

_STYLE, _SCRIPT = asset(__package__, "live.css"), asset(__package__, "live.js")
_SHOWN_WARNINGS = 20
_BY_KEY = {"detect": "Keys being scored", "forecast": "Keys being forecast"}
_EVENT_TONES = {"crossed": "warn", "cleared": "good", "noticed": "accent"}


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


POLICY = (
    f"default-src 'none'; style-src {_digest(shared_style())} {_digest(_STYLE)}; script-src {_digest(_SCRIPT)}; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)


def render(snapshot: MonitorSnapshot, config: Config, trouble: str | None, wanted: str = "") -> Html:
    """`wanted` narrows the incidents down to a key, a field or a reason."""
    zone, encoding = zone_named(config.calibration.zone), snapshot.encoding
    warned = frozenset((each.subject, each.limit) for each in snapshot.warnings if each.limit in FIELD_LIMITS)
    return page(
        f"isdr {config.task}",
        _header(snapshot, config, trouble),
        tag("div", open_incidents(snapshot, zone, wanted) if config.task == "detect" else "", id="open"),
        tag("div", *_warnings(snapshot), id="warnings"),
        tiles(_figures(snapshot, config)),
        tag("div", *ended_incidents(snapshot, zone, wanted), id="ended"),
        tag("div", *forecasts(snapshot, config.target, zone), id="forecasts"),
        tag("div", *model(snapshot.work, zone), id="model", class_="pair"),
        tag("div", _limits(snapshot, config), _throughput(snapshot, zone), class_="pair"),
        tag("div", encoding_health(encoding, warned) if encoding else "", id="fields"),
        tag("div", *_events(snapshot, zone), id="events"),
        head=[tag("style", _STYLE), tag("script", _SCRIPT)],
    )


def _header(snapshot: MonitorSnapshot, config: Config, trouble: str | None) -> Html:
    incidents = sum(not episode.end for episode in snapshot.incidents)
    warming = config.task in _BY_KEY and (snapshot.keys or 0) <= snapshot.work.warming_keys
    states = [
        (trouble, "bad", f"Unhealthy: {trouble}"),
        (incidents, "bad", counted(incidents, "open incident")),
        (is_quiet(snapshot, QUIET_SECONDS), "warn", f"Nothing has arrived for {duration(snapshot.quiet_seconds)}"),
        (any(each.limit != "quiet" for each in _standing(snapshot)), "warn", "Running, with warnings"),
        (not snapshot.counts["in"], "muted", "Waiting for records"),
        (warming and snapshot.counts["in"], "muted", "Warming up"),
    ]
    shown = [tag("b", text, class_=tone) for applies, tone, text in states if applies]
    ends = (("input", config.source), ("output", config.alerts or config.sink))
    route = " → ".join(f"standard {end}" if url == "-" else wording.redacted(url) for end, url in ends if url)
    about = note(f"{route} \N{MIDDLE DOT} up for {duration(snapshot.seconds)}")
    return tag("header", tag("p", *shown or [tag("b", "Healthy", class_="good")]), about)


def _figures(snapshot: MonitorSnapshot, config: Config) -> Iterator[tuple[str, ...]]:
    counts, summary = snapshot.counts, snapshot.work
    if config.task in _BY_KEY:
        keys = snapshot.keys or 0
        warming = [f"{summary.warming_keys:,} warming up"] * bool(summary.warming_keys)
        yield _BY_KEY[config.task], f"{max(0, keys - summary.warming_keys):,} of {keys:,}", *warming
    for name, score in summary.scores.items():
        beside = [f"{summary.baseline}: {summary.baselines[name]:.4g}"] if name in summary.baselines else []
        yield capitalised(spoken(name)), f"{score:.4g}", *beside
    yield "Records in", f"{counts['in']:,}", f"{amount(snapshot.records_per_second)} a second"
    others = [f"{counts[name]:,} {name}" for name in ("skipped", "late") if counts[name]]
    yield "Rejected", f"{counts['rejected']:,}", *others
    if snapshot.lag is not None or snapshot.partitioned:
        yield "Lag", "unknown" if snapshot.lag is None else f"{snapshot.lag:,}"
    if snapshot.progress is not None:
        yield "Read", percent(snapshot.progress)


def _standing(snapshot: MonitorSnapshot) -> list[LimitWarning]:
    """The warnings, but for those that are shown as incidents."""
    return [each for each in snapshot.warnings if not (each.limit == "silent" and each.subject in snapshot.work.silent)]


def _warnings(snapshot: MonitorSnapshot) -> Iterator[Html]:
    found = [warning for warning in snapshot.warnings if warning.limit not in SENSOR_LIMITS]
    lines = [(each.problem, each.remedy) for each in found[:_SHOWN_WARNINGS]]
    if len(found) > _SHOWN_WARNINGS:
        lines.append((f"{len(found) - _SHOWN_WARNINGS:,} more", "see the marks in the table of fields"))
    incidents = snapshot.work.silent
    silent = snapshot.silent.total - len(incidents), [name for name in snapshot.silent.shown if name not in incidents]
    for state, (total, names) in (("stuck", snapshot.work.stuck), ("silent", silent)):
        if total > 0:
            sensors = "1 sensor is" if total == 1 else f"{total:,} sensors are"
            lines.append((f"{sensors} {state}: {listing(names, total, len(names))}", SENSOR_LIMITS[state]))
    if lines:
        yield section("Warnings", *(tag("p", text, tag("small", f"Remedy: {remedy}")) for text, remedy in lines))


def _limits(snapshot: MonitorSnapshot, config: Config) -> Html:
    resources, hardware, crossed = snapshot.resources, config.hardware, {each.limit for each in snapshot.warnings}

    def gauge(label: str, used: float, limit: float, text: str, name: str) -> Html:
        tone = "warn" if name in crossed or used > limit else ""
        return join([tag("span", label), charts.gauge(used / limit, tone or "accent"), tag("span", text, class_=tone)])

    gauges, notes = [], []
    if encoding := snapshot.encoding:
        width, budget, limit = encoding.width, hardware.budget_bits, hardware.limit_bits
        gauges.append(gauge("Width budget", width, budget, f"{width:,} of {budget:,} bits", "width_budget"))
        gauges.append(gauge("Width limit", width, limit, f"{width:,} of {limit:,} bits", "width_limit"))
        room = f", with {budget - width:,} bits to spare" if width <= budget else f", by {width - budget:,} bits"
        notes.append(f"Accelerator: {hardware.status(width)}{room * (width < limit)}")
    needed, memory = resources.memory_needed, resources.memory_limit
    gauges.append(gauge("Memory", needed, memory, f"{size(needed)} of {size(memory)}", "memory"))
    busy, cores = snapshot.cpu_cores, resources.cpu_limit
    gauges.append(gauge("CPU", min(busy, cores), cores, f"{busy:.2f} of {cores:g} cores", "cpu"))
    if snapshot.keys is not None:
        keys, limit = snapshot.fullest_keys, snapshot.key_limit
        gauges.append(gauge("Keys", keys, limit, f"{keys:,} of {limit:,}", "keys"))
    if snapshot.state_bytes is not None:
        age = duration(snapshot.checkpoint_age or 0)
        notes.append(f"Saved state: {size(snapshot.state_bytes)}; checkpoint age {age}")
    for name, left in snapshot.seconds_until.items():
        if name != "end":
            notes.append(f"At the present growth, the limit on {name} is {duration(left)} away")
    return section("Limits", tag("div", *gauges, class_="gauges"), *(tag("small", text) for text in notes))


def _throughput(snapshot: MonitorSnapshot, zone: tzinfo) -> Html:
    clocks, records = np.array([(point.clock, point.records) for point in snapshot.history]).T
    times, passed = clocks - snapshot.clock + time.time(), np.diff(clocks) > 0
    rates = np.diff(records)[passed] / np.diff(clocks)[passed]
    across, up = time_axis(times[0], times[-1], zone), number_axis([0, rates.max(initial=1)], margin=0)
    chart = charts.plot("Records a second", across, up, charts.line(across.place(times[1:][passed]), up.place(rates)))
    counts = ", ".join(f"{count:,} {spoken(name)}" for name, count in snapshot.work.counts.items() if count)
    return section("Records a second", chart, tag("small", counts))


def _events(snapshot: MonitorSnapshot, zone: tzinfo) -> Iterator[Html]:
    rows = [
        (tag("time", moment(when, zone)), tag("span", state, class_=_EVENT_TONES[state]), found.problem)
        for when, state, found in snapshot.events
    ]
    if rows:
        yield section("Events", table(("Time", "State", "What"), rows))
