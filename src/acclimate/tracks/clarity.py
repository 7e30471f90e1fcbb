"""Choices about cached features, made by how clearly the target's point at single classes of the source."""

import torch
from torch import Tensor

from acclimate.data.domains import Labelled, Unlabelled
from acclimate.data.prototypes import cosines, prototypes_of

SAMPLE = 8192
LEAST_GAIN = 1e-3


def sample_of(domain: Unlabelled) -> Tensor:
    return domain.take(torch.arange(min(len(domain), SAMPLE))).cpu()


def source_prototypes(source: Labelled) -> Tensor:
    """Of the classes that a sample of it holds."""
    present, labels = source.labels[:SAMPLE].cpu().unique(return_inverse=True)
    return prototypes_of(sample_of(source), labels, len(present))


def _clarity(offsets: Tensor, prototypes: Tensor) -> float:
    """The mean cosine to the nearest class."""
    return float(cosines(offsets, prototypes - prototypes.mean(0)).amax(1).mean())


def centring_helps(prototypes: Tensor, target: Tensor) -> bool:
    """Under a large shift, what the target's features have in common draws them to a few classes.

    Measuring from their mean cancels that. But a target that really is of a few classes would fade instead.
    """
    middle = prototypes.mean(0)
    # Only the directions in which classes differ count, as centring always shortens the rest.
    axes = torch.linalg.svd(prototypes - middle, full_matrices=False).Vh[: len(prototypes) - 1].T
    before, after = (_clarity((target - origin) @ axes, prototypes @ axes) for origin in (middle, target.mean(0)))
    return len(prototypes) > 2 and after - before > LEAST_GAIN


def crop_helps(prototypes: Tensor, whole: Tensor, cropped: Tensor) -> bool:
    """A central crop misses a subject that is off centre."""
    before, after = (_clarity(rows - rows.mean(0), prototypes) for rows in (whole, whole + cropped))
    return after - before > LEAST_GAIN
