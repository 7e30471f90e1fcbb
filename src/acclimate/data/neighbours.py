"""Nearest neighbours within a bounded sample of features."""

import torch
import torch.nn.functional as F
from torch import Tensor


def nearest(features: Tensor, count: int, centred: bool = True) -> Tensor:
    """For each row, the `count` most similar rows, itself first."""
    unit = F.normalize(features - features.mean(0) if centred else features)
    return torch.cat([(block @ unit.T).topk(min(max(count, 1), len(unit))).indices for block in unit.split(1024)])


def neighbour_mean(values: Tensor, neighbours: Tensor) -> Tensor:
    return F.embedding_bag(neighbours, values, mode="mean")
