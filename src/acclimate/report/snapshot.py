"""A sample of a run's features and images, saved so that its figures can be drawn later without the data."""

from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.data import probe
from acclimate.data.domains import as_input
from acclimate.losses import class_means
from acclimate.outcome import Outcome
from acclimate.tensors import load_tensors, prefixed, save_tensors, unprefixed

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

    @classmethod
    def of(cls, outcome: Outcome) -> "Snapshot":
        assessment, classes = outcome.assessment, len(outcome.task.classes)
        embeddings = []
        for view, kept in ((assessment.unadapted, None), (assessment.view, outcome.method.class_centres())):
            source, target = F.normalize(view.source_features[:ROWS]), F.normalize(view.features[:ROWS])
            centres = class_means(target, view.predicted[:ROWS], classes)[0] if kept is None else kept.cpu()
            labels = torch.cat([assessment.samples.source_labels[:ROWS], view.predicted[:ROWS]])
            embeddings.append(
                Embedding(torch.cat([source, target]), labels, torch.arange(len(labels)) >= len(source), centres)
            )
        pixels = outcome.task.target.pixels[:ROWS]
        small = [
            probe.shrunk(as_input(torch.tensor(pixels[start : start + 50]))) for start in range(0, len(pixels), 50)
        ]
        return cls(embeddings[0], embeddings[1], (torch.cat(small) * 255).round().byte())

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
