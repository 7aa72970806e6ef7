"""The table of how well each field is encoded."""

from collections.abc import Sequence
from functools import lru_cache

from stream_isdr.monitor.limits import FIELD_LIMITS
from stream_isdr.monitor.snapshot import Encoding, FieldHealth
from stream_isdr.pages import charts
from stream_isdr.pages.axes import ChartAxis
from stream_isdr.pages.html import Html, join, section, table, tag
from stream_isdr.pages.wording import amount, percent

_HEADINGS = ("Field", "Bits", "Bits in recent use", "Missing", "Beyond range", "Drift", "Buckets a bit", "False match")


@lru_cache(maxsize=1)  # many fields take long to draw, but are then also measured less often
def encoding_health(encoding: Encoding, warned: frozenset[tuple[str, str]]) -> Html:
    marked = {name for name, _ in warned}
    fields = sorted(encoding.fields, key=lambda field: field.name not in marked)
    return section("Encoding health", table(_HEADINGS, (_field_row(field, warned) for field in fields)))


def _field_row(field: FieldHealth, warned: frozenset[tuple[str, str]]) -> Sequence[object]:
    def cell(text: object, *limits: str) -> object:
        crossed = any((field.name, limit) in warned for limit in limits)
        return tag("b", text, class_="warn") if crossed else text

    def share(value: float | None) -> str:
        return "" if value is None else percent(value)

    drift, per_bit = field.drift, field.buckets_per_bit
    about = field.type + (f", {amount(field.range[0])} to {amount(field.range[1])}" if field.range else "")
    profile = charts.plot("bits in use", ChartAxis(), ChartAxis(), charts.columns(field.bit_profile), kind="profile")
    return (
        join([cell(field.name, *FIELD_LIMITS), tag("small", about)]),
        f"{field.set_bits} of {field.size:,}",
        join([profile, share(field.bit_usage)]),
        cell(share(field.missing_share), "missing"),
        cell(share(field.beyond_share), "beyond_range"),
        "" if drift is None else f"{drift:+z.2f}" if abs(drift) < 1000 else f"{drift:+.0e}",
        cell("" if per_bit is None else amount(round(per_bit, 3 if per_bit < 0.1 else 2)), "too_coarse", "too_fine"),
        share(field.false_match_odds),
    )
