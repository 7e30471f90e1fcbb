"""Losses on class centres: TripNet's separability, and the clustering of Wu et al.

`features` is (N, width), `labels` and `mask` are (N,), and `centres` is (classes, width).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.losses.precision import full_precision


def _members(labels: Tensor, classes: int, mask: Tensor | None = None) -> Tensor:
    members = labels[:, None] == torch.arange(classes, device=labels.device)
    return members if mask is None else members & mask[:, None]


@full_precision
def class_means(features: Tensor, labels: Tensor, classes: int, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each class's mean feature (zero if it is absent) and its count: (classes, width) and (classes,)."""
    members = _members(labels, classes, mask).to(features.dtype)
    counts = members.sum(0)
    return members.T @ features / counts.clamp_min(1)[:, None], counts


def balancing_factor(labels: Tensor, mask: Tensor, classes: int) -> Tensor:
    """TripNet's lambda_BF, with one added to both counts: as printed, it is 0 whenever a batch lacks a class."""
    counts = _members(labels, classes, mask).sum(0)
    return (counts.min() + 1) / (counts.max() + 1)


@full_precision
def separability(features: Tensor, labels: Tensor, mask: Tensor, classes: int) -> Tensor:
    """TripNet's Eq. 8 before balancing: summed cosine distance within classes over that between them."""
    centres, counts = class_means(features, labels, classes, mask)
    overall = counts @ centres / counts.sum().clamp_min(1)
    own_centres = _members(labels, classes).to(features.dtype) @ centres
    within = ((1 - F.cosine_similarity(features, own_centres)) * mask).sum()
    between = ((1 - F.cosine_similarity(centres, overall[None])) * (counts > 0)).sum()
    # With one class in the batch there is nothing to separate, and the denominator is zero.
    return within / between.clamp_min(1e-4) * ((counts > 0).sum() > 1)


def accumulate_centres(centres: Tensor, features: Tensor, labels: Tensor, momentum: float) -> Tensor:
    """Wu et al.'s Eq. 9, differentiable in the features. The centre of a class that the batch lacks stays put.

    Returns (classes, width).
    """
    means, counts = class_means(features, labels, len(centres))
    return torch.where(counts[:, None] > 0, momentum * centres + (1 - momentum) * means, centres)


@full_precision
def clustering(features: Tensor, labels: Tensor, centres: Tensor) -> Tensor:
    """The first term of Wu et al.'s Eq. 8: the squared distance to each row's class centre."""
    return (features - _members(labels, len(centres)).to(features.dtype) @ centres).square().sum(1).mean()


@full_precision
def orthogonality(centres: Tensor) -> Tensor:
    """The second term of Wu et al.'s Eq. 8, with the centres as rows: |C C' - I|^2, summed."""
    return (centres @ centres.T - torch.eye(len(centres), device=centres.device)).square().sum()
