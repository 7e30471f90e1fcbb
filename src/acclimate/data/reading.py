"""The choices that turn scientific data into a picture: which bands, which plane, and what scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from acclimate.data.scale import BIT_DEPTHS, Scale, Scales
from acclimate.settings import Settings


@dataclass(frozen=True)
class Reading:
    bands: Sequence[int] = ()  # of an image that has more than three, counted from 1
    plane: int | str = ""  # of a stack in depth or time: its number from 1, or max, mean or middle
    scales: Scales = field(default_factory=dict)  # a set finds its own for any kind of data that is not here
    expected: Scales = field(default_factory=dict)  # a model's, which the set takes if they suit it
    bit_depths: Sequence[int] = BIT_DEPTHS  # among which a scale is chosen

    @classmethod
    def of_config(cls, config: Mapping[str, Any]) -> "Reading":
        expected = {kind: Scale(**scale) for kind, scale in config.get("expected", {}).items()}
        return cls(**{**config, "scales": {}, "expected": expected})

    def with_choices(self, settings: Settings) -> "Reading":
        return replace(self, bands=tuple(settings.bands or self.bands), plane=settings.plane or self.plane)
