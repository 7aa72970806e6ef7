"""What a run expects of its input, by its settings and by what it has saved. This settles doubts about the input."""

from functools import cached_property

from stream_isdr.config import Config
from stream_isdr.contracts import SavedReading
from stream_isdr.fields.declared import DeclaredFields
from stream_isdr.fields.kinds import Kind
from stream_isdr.fields.values import name_matches
from stream_isdr.pipeline.conditions import Condition
from stream_isdr_connectors.formats.settings import InputSettings


class ExpectedInput:
    """Ask it about no field before the first poll, since the loop fills `saved` in late."""

    def __init__(self, config: Config, saved: SavedReading) -> None:
        self.config, self.saved, self.settings = config, saved, config.section("input", InputSettings)

    @cached_property
    def declared(self) -> DeclaredFields:
        return DeclaredFields({**self.saved.fields, **self.config.fields})

    @cached_property
    def names(self) -> list[str]:
        """The fields that the run asks for by name or by pattern."""
        config = self.config
        label = config.sections.get("detect", {}).get("label")
        tested = [Condition.parse(text).field for text in config.where]
        named = (*config.key_fields, config.time, config.target, label, *config.keep, *tested, *self.declared)
        return [name for name in named if name]

    def is_named(self, name: str) -> bool:
        return name_matches(name, (pattern for pattern in self.names if "*" not in pattern))

    def is_time(self, name: str) -> bool:
        return name_matches(name, self._times)

    @cached_property
    def _times(self) -> list[str]:
        return [name for name in (self.config.time, *self.declared.names(Kind.TIME)) if name]

    def is_ignored(self, name: str) -> bool:
        return name_matches(name, self.config.calibration.ignore)

    def is_verbatim(self, name: str) -> bool:
        """Whether the field is a key, a declared category or ignored, so that its cells are never rewritten."""
        return name_matches(name, self._verbatim) and not name_matches(name, filter(None, [self.config.time]))

    @cached_property
    def _verbatim(self) -> list[str]:
        config = self.config
        categories = DeclaredFields(config.fields).names(Kind.CATEGORY)
        if self.saved.is_legacy:  # it did not follow a category's `input`
            categories = [path for path in categories if path in config.fields]
        return [*categories, *config.calibration.ignore, *config.key_fields]
