"""All that is needed to rebuild a classifier's layers and preprocessing, as plain data."""

from dataclasses import dataclass, field
from typing import Any

from acclimate.data.decode import Resize


@dataclass(frozen=True)
class Blueprint:
    backbone: str
    image_size: int
    resample: str = "bilinear"
    # Only for a pretrained backbone:
    architecture: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    mean: list[float] = field(default_factory=list)
    std: list[float] = field(default_factory=list)
    licence: str = ""
    frozen: bool = False

    @property
    def resize(self) -> Resize:
        return Resize(self.image_size, self.resample)

    @property
    def inference_batch(self) -> int:
        return 256 if self.image_size <= 48 else 16
