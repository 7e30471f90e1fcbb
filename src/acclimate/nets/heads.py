"""Small networks that read an encoder's features."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class CentredLinear(nn.Linear):
    """A linear layer that measures its input from `centre`."""

    centre: Tensor

    def __init__(self, centre: Tensor, width: int) -> None:
        super().__init__(len(centre), width)
        self.register_buffer("centre", centre.clone())

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features - self.centre)


class CosineHead(nn.Module):
    """Scores a class by the angle to its weight vector, so that a domain's feature norms do not matter."""

    SCALE = 12.0

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(classes, width) * 0.05)

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(F.normalize(features), F.normalize(self.weight)) * self.SCALE


def perceptron(widths: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    """Linear layers of these widths, from input to output, with ReLU between them."""
    layers: list[nn.Module] = [nn.Flatten()]
    for before, after in pairwise(widths[:-1]):
        layers += [nn.Linear(before, after), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))


def xavier(module: nn.Module) -> nn.Module:
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return module
