"""What a record encoder hands to river models."""

from math import sqrt
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, cast, get_args

import numpy as np
from river import base as river
from river.compose import Pipeline

from stream_isdr.encoders.codebook import remember
from stream_isdr.encoders.positions import CATEGORY, NUMBER, PATTERN, UNANCHORED, Part, hash_codes, parts_of
from stream_isdr.errors import ConfigError
from stream_isdr.frames import as_record
from stream_isdr.sdr import Indices
from stream_isdr.settings import suggest

if TYPE_CHECKING:
    from stream_isdr.encoders.record import RecordEncoder

Style = Literal["auto", "combinations", "positions", "bits", "dense"]

_SPELLED_OUT = ("positions", "dense")
_HASHED_FEATURES = 1 << 20
# The squared length of a record's features. At river's default rate, least squares diverges from 100.
_ENERGY = 25.0
_LANES_OF_A_CATEGORY = 4


def style_for(model: Any) -> Style:
    """Linear models take sparse features. Trees, neighbours and scalers must be told of every feature every time."""
    model = model[0] if isinstance(model, Pipeline) else model
    for name in ("model", "classifier", "regressor"):
        if isinstance(wrapped := getattr(model, name, None), river.Estimator):
            return style_for(wrapped)
    home = type(model).__module__
    sparse = home.startswith(("river.linear_model", "river.facto")) and "bayesian" not in home
    return "combinations" if sparse or not home.startswith("river.") else "positions"


class Features:
    """Turns a record's bits into a river model's features, by the encoder's saved settings alone.

    `energy_bits` is the number of set bits that values are scaled for; it must stay the same when fields are appended.
    """

    def __init__(self, encoder: "RecordEncoder", style: str, energy_bits: int | None = None) -> None:
        if style not in get_args(Style):
            raise ConfigError(
                f"features: unknown style {style!r}; {suggest(str(style), [*get_args(Style), 'numbers'])}"
            )
        self.style, self.energy_bits = style, energy_bits or encoder.set_bits
        self._parts = parts_of(encoder) if style not in ("bits", "dense") else []
        self._value = sqrt(min(1.0, _ENERGY / max(1, self.energy_bits)))
        self._zeros = dict.fromkeys(range(encoder.size if style == "dense" else 0), 0.0)
        self._seen: list[dict[bytes, tuple[dict[int, float], bool]]] = [{} for _ in self._parts]

    def __call__(self, bits: Indices) -> dict[int, float]:
        if self.style in ("bits", "dense"):
            return self._zeros | dict.fromkeys(bits.tolist(), 1.0)
        features: dict[int, float] = {}
        raw, width, region = bits.tobytes(), bits.itemsize, 0
        for part, seen in zip(self._parts, self._seen, strict=True):
            start, stop = part.first_column, part.first_column + part.set_bits
            found = seen.get(code := raw[start * width : stop * width])
            if found is None:
                describe = self._position if self.style == "positions" else self._combinations
                remember(seen, code, found := describe(part, bits[start:stop].astype(np.int64) - part.first_bit))
            features.update(found[0])
            if found[1]:
                region = (region * 1_000_003 + part.first_bit + 1) % 65_521 + 1
        if region:  # it takes up the shift in the target's level, which would otherwise move the model's intercept
            features[-_HASHED_FEATURES - region] = sqrt(_ENERGY)
        return features

    def _combinations(self, part: Part, code: Any) -> tuple[dict[int, float], bool]:
        """Within a range, the bits themselves. Elsewhere, triples from neighbouring lanes, under negative names."""
        if part.kind in (NUMBER, PATTERN) and _is_run(code):
            return dict.fromkeys((code + part.first_bit).tolist(), self._value), False
        by_lane = code[np.argsort(code % part.set_bits, kind="stable")] + part.first_bit
        triples = np.stack([np.roll(by_lane, -shift) for shift in range(3)], axis=1)
        names = ~(hash_codes(triples) % 2_147_483_629 % _HASHED_FEATURES)
        has_value = len(set((code % part.set_bits).tolist())) == part.set_bits
        return dict.fromkeys(names.tolist(), self._value), part.kind == NUMBER and has_value

    def _position(self, part: Part, code: Any) -> tuple[dict[int, float], bool]:
        """A number from 0 to 1, of which the range takes the middle half; for other parts, a few lanes' bits."""
        if part.kind in (CATEGORY, PATTERN):
            by_lane = code[np.argsort(code % part.set_bits, kind="stable")][:_LANES_OF_A_CATEGORY]
            return dict(enumerate((by_lane / max(1, part.span)).tolist(), part.first_bit)), False
        bucket = code[0]
        if part.kind == UNANCHORED or not _is_run(code) or bucket > part.span:
            listed = part.atlas[:, 0].searchsorted(wanted := hash_codes(code[None])[0])
            if listed == len(part.atlas) or part.atlas[listed, 0] != wanted:
                return {part.first_bit: 0.0}, False
            bucket = part.atlas[listed, 1]
        offset = 2 * int(bucket) / part.span - 1
        return {part.first_bit: 0.5 + offset / (2 + 2 * abs(offset))}, False


def _is_run(code: Any) -> bool:
    return bool(code[-1] - code[0] == len(code) - 1)


class RiverBridge(river.Transformer):
    """The river side of `RecordEncoder`. Its `features` option is the style of what `transform_one` returns."""

    features: str
    energy_bits: int | None = None  # see `Features`
    _features: Features | None = None
    _just_learned: tuple[dict[Any, Any], dict[Any, float]] | None = None

    def learn_one(self, x: dict[Any, Any]) -> None:
        encoder = cast("RecordEncoder", self)
        # A pipeline transforms a record again after learning it, when a delta would already be measured from itself.
        if encoder.reads_history:
            self._just_learned = (dict(x), self._transform(x))
        encoder.update(x)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        learned, self._just_learned = self._just_learned, None
        return learned[1] if learned and learned[0] == x else self._transform(x)

    def _transform(self, x: dict[Any, Any]) -> dict[Any, float]:
        encoder = cast("RecordEncoder", self)
        if not encoder.ready:
            return {}
        if self.features == "numbers":
            return encoder.numbers(x)
        if self._features is None or self._features.style != self.features:
            self._features = Features(encoder, self.features, self.energy_bits)
        return self._features(encoder.encode(x).indices)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return *self.__reduce__(), {"energy_bits": self.energy_bits}

    def __or__(self, other: Any) -> Pipeline:
        if self.features == "auto":
            self.features = style_for(other)
        if self.features not in _SPELLED_OUT:
            return super().__or__(other)
        return WaitingPipeline(self, *(other.steps.items() if isinstance(other, Pipeline) else [other]))


class WaitingPipeline(Pipeline):
    """Holds records back while its encoder warms up, for models that fix their features on the first record."""

    def __init__(self, *steps: Any) -> None:
        super().__init__(*steps)
        self._held: list[tuple[dict[str, Any], Any, dict[str, Any]]] = []

    def learn_one(self, x: dict[Any, Any], y: object = None, **params: object) -> None:
        encoder = self[0]
        if getattr(encoder, "ready", True):
            return super().learn_one(x, y, **params)
        self._held.append((as_record(x), y, params))
        encoder.learn_one(x)
        if encoder.ready:
            replay = type(encoder).from_settings(encoder.settings(), features=encoder.features)
            again = Pipeline(replay, *list(self.steps.items())[1:])
            for record, target, extras in self._held:
                again.learn_one(record, target, **extras)
            self._held = []
        return None
