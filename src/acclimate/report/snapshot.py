"""A sample of a run's features and images, saved so that its figures can be drawn later without the data."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from acclimate.runtime.tensors import load_tensors, prefixed, save_tensors, unprefixed

ROWS = 1000  # of each domain


@dataclass(frozen=True)
class Embedding:
    """Unit features, source rows first, with true classes for the source and predicted ones for the target."""

    features: Tensor
    labels: Tensor
    is_target: Tensor
    centres: Tensor  # zero for a class that has none


@dataclass(frozen=True)
class Snapshot:
    before: Embedding
    after: Embedding
    thumbnails: Tensor  # of the target rows: (rows, 3, 32, 32) uint8

    def save(self, path: Path) -> None:
        tensors = prefixed({"before": vars(self.before), "after": vars(self.after)})
        halved = {name: each.half() if each.is_floating_point() else each for name, each in tensors.items()}
        save_tensors(path, {**halved, "thumbnails": self.thumbnails})

    @classmethod
    def load(cls, path: Path) -> "Snapshot":
        tensors = {
            name: each.float() if each.is_floating_point() else each for name, each in load_tensors(path)[0].items()
        }
        before, after = (Embedding(**unprefixed(tensors, name)) for name in ("before", "after"))
        return cls(before, after, tensors["thumbnails"])
