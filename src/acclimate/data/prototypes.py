"""Class prototypes in a feature space, and how closely rows point at them."""

import torch
import torch.nn.functional as F
from torch import Tensor


def prototypes_of(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Each class's mean row, (classes, width), and zero for a class that has none."""
    sums = torch.zeros(classes, features.shape[1], device=features.device).index_add_(0, labels, features)
    return sums / labels.bincount(minlength=classes).clamp_min(1)[:, None]


def cosines(rows: Tensor, prototypes: Tensor) -> Tensor:
    """(rows, classes)"""
    return F.normalize(rows) @ F.normalize(prototypes).T
