"""All that is needed to rebuild a classifier's layers and preprocessing, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from acclimate.data.decode import Resize


@dataclass(frozen=True)
class Blueprint:
    backbone: str
    image_size: int
    resample: str = "bilinear"
    erasing: list[str] = field(default_factory=list)  # kinds of augmentation that would erase the labels
    # These two say which track it is on. Only `track_for` reads them.
    pretrained: bool = False
    frozen: bool = False  # its output is cached, and only a small network on top is trained
    head_width: int = 128  # of that network, unless there are more classes
    # Only for a timm backbone:
    architecture: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    mean: list[float] = field(default_factory=list)
    std: list[float] = field(default_factory=list)
    licence: str = ""
    own_pooling: bool = False  # formats 1 to 3 took any transformer's first token and mean patch instead
    zoom: float = 1.0  # the middle share of each side that a frozen backbone reads
    # Only for a committee, and for its members:
    members: list["Blueprint"] = field(default_factory=list)
    role: Literal["", "reads names", "tuned"] = ""
    width: int = 0  # of its features

    @classmethod
    def of_config(cls, config: Mapping[str, Any]) -> "Blueprint":
        return cls(**{**config, "members": [cls(**member) for member in config.get("members", ())]})

    @property
    def resize(self) -> Resize:
        return Resize(self.image_size, self.resample)
