"""Changes to a layout that the profiles of its fields suggest. Each returns the layout with the change made."""

from collections.abc import Mapping
from dataclasses import replace

from stream_isdr.advisor.information import Pair
from stream_isdr.advisor.layout import COARSE, FINE, MEDIUM, SMOOTH, STANDARD, Choice, Code, Layout, unused_name
from stream_isdr.advisor.profiles import Profile, evenness
from stream_isdr.encoders.record.scales import SCALES_DIFFER
from stream_isdr.fields.values import Floats
from stream_isdr.table import Table

Profiles = Mapping[str, Profile]

_NOTICEABLY_MORE_EVEN = 0.1  # more of the buckets in use
_IDLE = "it has no clear bearing on the target, so it needs few bits"
_WINDOW_IN_NOISE = 6  # two readings of one value then share half their bits nineteen times in twenty


def recalibrated(layout: Layout, profiles: Profiles, sample: Table) -> Layout:
    """Ranges from the whole sample, for the fields whose first records were not typical of it."""

    def stale(choice: Choice, profile: Profile) -> bool:
        frozen = choice.settings.get("calibration")
        return frozen is not None and profile.beyond(frozen["minimum"], frozen["maximum"]) > profile.outliers + 0.02

    return layout | {
        name: choice.calibrated(name, sample)
        for name, choice in _self_scaling(layout).items()
        if stale(choice, profiles[name])
    }


def transformed(choice: Choice, profile: Profile, sample: Table, kind: str | None = None) -> Choice:
    """By default a logarithm, which suits later values too, if it spreads the sample well enough; or else quantiles."""
    why = f"skewed ({profile.skewness:+.1f}): equal buckets are only {evenness(profile.finite):.0%} used"
    changed = replace(choice, settings={**choice.settings, "type": kind or "log"}, why_type=why)
    changed = changed.calibrated(profile.name, sample)
    if kind or evenness(after_transform(changed, profile)) >= 0.5:
        return changed
    return transformed(choice, profile, sample, "quantile")


def after_transform(choice: Choice, profile: Profile) -> Floats:
    numbers: Floats = choice.encoder().number_many(profile.finite)
    return numbers


def unskewed(layout: Layout, profiles: Profiles, sample: Table, kind: str | None = None) -> Layout:
    skewed = {name: choice for name, choice in _self_scaling(layout).items() if profiles[name].skewed}
    changed = {name: transformed(choice, profiles[name], sample, kind) for name, choice in skewed.items()}
    return layout | {name: choice for name, choice in changed.items() if evens_out(choice, profiles[name])}


def evens_out(choice: Choice, profile: Profile) -> bool:
    """No transform can spread values that are mostly one and the same."""
    return evenness(after_transform(choice, profile)) >= evenness(profile.finite) + _NOTICEABLY_MORE_EVEN


def by_separability(layout: Layout, profiles: Profiles) -> Layout:
    def sized(choice: Choice, profile: Profile) -> Choice:
        if profile.separates:
            return choice.resized(COARSE, "it separates the target well, so a coarse code generalises best")
        why = "the targets overlap on it, so it wants finer buckets than a coarse code has"
        return choice.resized(MEDIUM, why if profile.informative else _IDLE)

    return layout | {name: sized(choice, profiles[name]) for name, choice in _steady(layout, profiles).items()}


def coarse(layout: Layout, profiles: Profiles, code: Code) -> Layout:
    if not any(profile.separates for profile in profiles.values()):
        return layout
    return _shrunk(layout, profiles, code, "the targets lie well apart, so coarse codes do best")


def smooth(layout: Layout, profiles: Profiles) -> Layout:
    why = "the target changes slowly with it, so values further apart should share bits"
    return _shrunk(layout, profiles, SMOOTH, why)


def favouring(layout: Layout, profiles: Profiles, code: Code) -> Layout:
    """More bits for the informative numbers; the budget then takes them from the other fields."""
    wanting = {
        name: choice
        for name, choice in _ranged(layout).items()
        if profiles[name].informative and profiles[name].continuous and choice.code.size < code.size
    }
    why = (
        "small differences in it matter, so it gets finer buckets" if code == FINE else "it gets the bits that it needs"
    )
    return layout | {name: choice.resized(code, why) for name, choice in wanting.items()}


def crossed(layout: Layout, pair: Pair, sample: Table, cuts: tuple[float, float] | None = None) -> Layout:
    """With a smooth cross of the pair appended, or one of the quadrants that `cuts` make."""
    inputs = [layout[name].settings.get("input", name) for name in pair.names]
    why = f"together they explain {pair.share:.0%} more of the target than apart"
    missing = [sentinel for name in pair.names for sentinel in layout[name].settings.get("missing", ())]
    settings = {"type": "cross", "inputs": inputs} | ({"missing": missing} if missing else {})
    cross = Choice(settings, STANDARD, True, why, "the default size")
    if cuts:
        by_input = {name: [cut] for name, cut in zip(inputs, cuts, strict=True)}
        cross = Choice(settings | {"cuts": by_input}, SMOOTH, True, why, "four quadrants need few bits")
    name = unused_name(" x ".join(inputs), [*layout, *sample.names])
    return layout | {name: cross.calibrated(name, sample)}


def by_noise(layout: Layout, profiles: Profiles) -> Layout:
    """Readings that differ by noise alone should share most of their bits, and a few levels need few buckets."""
    changed = dict(layout)
    for name, choice in _ranged(layout).items():
        profile = profiles[name]
        if profile.noise and not profile.drifts and choice.settings["type"] == "scalar":
            window = _WINDOW_IN_NOISE * profile.noise
            code = COARSE if window > 0.18 else MEDIUM if window > 0.06 else choice.code
            why = f"its noise is {profile.noise:.1%} of its range"
            changed[name] = choice.resized(code, f"{why}, so finer buckets would encode little but noise")
            if code.size >= choice.code.size:
                changed[name] = choice.resized(choice.code, f"{choice.why_size}, since {why}")
        elif profile.distinct > 1 and not profile.continuous and choice.code.size > MEDIUM.size:
            changed[name] = choice.resized(MEDIUM, f"it takes only {profile.distinct} values")
    return changed


def _shrunk(layout: Layout, profiles: Profiles, code: Code, why: str) -> Layout:
    steady = _steady(layout, profiles)
    return layout | {n: choice.resized(code, why if profiles[n].informative else _IDLE) for n, choice in steady.items()}


def _ranged(layout: Layout) -> Layout:
    """The numbers whose buckets follow from the size of their code."""
    return {
        name: choice
        for name, choice in layout.items()
        if choice.resizable and choice.settings["type"] in ("scalar", "log", "quantile")
        if "resolution" not in choice.settings and choice.why_type != SCALES_DIFFER  # each key has few as it is
    }


def _self_scaling(layout: Layout) -> Layout:
    return {
        name: choice
        for name, choice in _ranged(layout).items()
        if choice.settings["type"] == "scalar" and choice.settings.keys().isdisjoint(("minimum", "clip"))
    }


def _steady(layout: Layout, profiles: Profiles) -> Layout:
    """A small code has few patterns to spare for new ranges, which a drifting or so far constant field will need."""
    return {n: choice for n, choice in _ranged(layout).items() if profiles[n].distinct > 1 and not profiles[n].drifts}
