"""Choices about cached features, made by how clearly the target's point at single classes of the source."""

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.data.domains import Labelled, Unlabelled
from acclimate.losses import class_means

SAMPLE = 8192
LEAST_GAIN = 1e-3


def sample_of(domain: Unlabelled) -> Tensor:
    return domain.take(torch.arange(min(len(domain), SAMPLE))).cpu()


def prototypes_of(source: Labelled, classes: int) -> Tensor:
    labels = source.labels[:SAMPLE].cpu()
    return class_means(sample_of(source), labels, classes)[0][labels.unique()]


def _clarity(offsets: Tensor, prototypes: Tensor) -> float:
    """The mean cosine to the nearest class."""
    return float((F.normalize(offsets) @ F.normalize(prototypes - prototypes.mean(0)).T).amax(1).mean())


def centring_helps(prototypes: Tensor, target: Tensor) -> bool:
    """Under a large shift, what the target's features have in common draws them to a few classes.

    Measuring from their mean cancels that. But a target that really is of a few classes would fade instead.
    """
    middle = prototypes.mean(0)
    # Only the directions in which classes differ count, as centring always shortens the rest.
    axes = torch.linalg.svd(prototypes - middle, full_matrices=False).Vh[: len(prototypes) - 1].T
    before, after = (_clarity((target - origin) @ axes, prototypes @ axes) for origin in (middle, target.mean(0)))
    return len(prototypes) > 2 and after - before > LEAST_GAIN


def view_helps(prototypes: Tensor, whole: Tensor, closer: Tensor) -> bool:
    """A closer view misses a subject that is off centre."""
    before, after = (_clarity(rows - rows.mean(0), prototypes) for rows in (whole, whole + closer))
    return after - before > LEAST_GAIN
