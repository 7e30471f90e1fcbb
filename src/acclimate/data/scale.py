"""Which values are black and white in data of more than eight bits: one scale for a whole set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

BIT_DEPTHS = (8, 10, 12, 14, 16)
HOT_PIXELS = 0.001  # of an image's values may lie beyond its extent
ODD_IMAGES = 0.05  # of a set's images may reach beyond its extent
FEWEST_TO_TRIM = 10
OVERSHOOT = 0.1  # resampling takes floats a little past their range
FAINT = 16  # data that would fill less than one part in this many of a usual range is stretched instead
ALIKE = 4  # scales within this factor are taken to come from like instruments
IMAGENET_MEAN, IMAGENET_STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


@dataclass(frozen=True)
class Scale:
    black: float
    white: float
    normalised: bool = False  # by ImageNet's mean and deviation, which differ by channel

    @property
    def span(self) -> float:
        return self.white - self.black

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        """Values that are not a number become black."""
        if self.normalised and values.shape[-1] == 3:
            shares = values * IMAGENET_STD + IMAGENET_MEAN
        else:
            shares = (values - self.black) / self.span
        return np.rint(np.nan_to_num(shares.clip(0, 1)) * 255).astype(np.uint8)


UNIT, SIGNED, IMAGENET = Scale(0, 1), Scale(-1, 1), Scale(-2.118, 2.64, normalised=True)
TENSOR_SCALES = (UNIT, SIGNED, IMAGENET)

Scales = Mapping[str, Scale]  # for "integer" data and for "float" data


class Extent(NamedTuple):
    low: float
    high: float
    colour: bool

    @classmethod
    def of_image(cls, values: np.ndarray) -> "Extent":
        finite = values[np.isfinite(values)]
        if not finite.size:
            raise ValueError("no pixel is a finite number")
        spare = min(math.ceil(HOT_PIXELS * finite.size) + values.shape[-1], (finite.size - 1) // 2)
        low, high = np.partition(finite, [spare, -1 - spare])[[spare, -1 - spare]].tolist()
        return cls(low, high, values.shape[-1] == 3)

    @classmethod
    def of_set(cls, images: Sequence["Extent"]) -> "Extent":
        lows, highs, colours = zip(*images, strict=True)
        spare = math.ceil(ODD_IMAGES * len(images)) if len(images) >= FEWEST_TO_TRIM else 0
        return cls(sorted(lows)[spare], sorted(highs)[-1 - spare], all(colours))


def scale_for(extent: Extent, kind: str, bit_depths: Sequence[int] = BIT_DEPTHS) -> Scale:
    """The smallest usual range that holds the set or, where none suits, the set's own."""
    usual = [Scale(0, 2**bits - 1) for bits in bit_depths]
    if kind == "float":
        usual = [UNIT, SIGNED, *[IMAGENET] * (extent.colour and extent.low < -OVERSHOOT), *usual]
    for scale in usual:
        slack = OVERSHOOT * min(scale.span, scale.white) * (kind == "float") / (10 if scale.normalised else 1)
        if scale.black - min(slack, 25) <= extent.low and extent.high <= scale.white + slack:
            if 0 < extent.high - extent.low < scale.span / FAINT:
                break
            return scale
    return Scale(extent.low, max(extent.high, extent.low + 1e-6 * (1 + abs(extent.low))))


def still_holds(scale: Scale, extent: Extent, kind: str) -> bool:
    """Whether a model's scale suits new images. Dim ones do; ones in other units do not."""
    if kind == "float" and scale != UNIT and scale_for(extent, kind) == UNIT:
        return scale.black >= 0 and scale.white < 255
    below = OVERSHOOT if scale.black == 0 else ALIKE
    return extent.low >= scale.black - below * scale.span and extent.high <= scale.black + ALIKE * scale.span


def shared_scales(own: Scales, other: Scales) -> dict[str, Scale]:
    """A domain's scales, widened to the other domain's where those are alike, so that a dim domain stays dim."""
    shared = dict(own)
    for kind in own.keys() & other.keys():
        pair = own[kind], other[kind]
        both = Scale(min(each.black for each in pair), max(each.white for each in pair))
        if not {*pair} & {*TENSOR_SCALES} and both.span / min(each.span for each in pair) < ALIKE + 0.1:
            shared[kind] = both
    return shared
