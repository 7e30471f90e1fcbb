"""A small network on each member's features, whose logits are averaged with weights."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.nets.heads import CosineHead
from acclimate.nets.network import Network, Output


class SideBySide(nn.Module):
    """Several extractors read the same images."""

    def __init__(self, parts: Sequence[nn.Module]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([part(images) for part in self.parts], 1)


class MemberEncoders(nn.Module):
    centre: Tensor

    def __init__(self, centre: Tensor, input_widths: Sequence[int], width: int) -> None:
        super().__init__()
        self.input_widths = list(input_widths)
        self.layers = nn.ModuleList(nn.Linear(before, width) for before in input_widths)
        self.register_buffer("centre", centre.clone())

    def forward(self, features: Tensor) -> Tensor:
        parts = (features - self.centre).split(self.input_widths, 1)
        return torch.cat([layer(part) for layer, part in zip(self.layers, parts, strict=True)], 1)


class MemberHeads(nn.Module):
    weights: Tensor  # of each member and, last, of the class names; they sum to 1

    def __init__(self, weights: Tensor, width: int, classes: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(CosineHead(width, classes) for _ in weights[:-1])
        self.register_buffer("weights", weights.clone())

    def each(self, features: Tensor) -> Tensor:
        """(N, classes, members)"""
        parts = features.chunk(len(self.heads), 1)
        return torch.stack([head(part) for head, part in zip(self.heads, parts, strict=True)], 2)

    def forward(self, features: Tensor) -> Tensor:
        return self.each(features) @ self.weights[:-1] / self.weights[:-1].sum()


class Committee(Network):
    """The class names are one more member, which is never trained: `names` maps centred features to its logits."""

    encoder: MemberEncoders
    head: MemberHeads
    names: Tensor  # (classes, the width of the member that reads them)
    names_skill: Tensor  # how far above chance they classify the source, from 0 to 1

    def __init__(
        self,
        centre: Tensor,
        input_widths: Sequence[int],
        width: int,
        weights: Tensor,
        names: Tensor,
        names_skill: float,
        reader: int,
    ) -> None:
        total = width * len(input_widths)
        super().__init__(
            MemberEncoders(centre, input_widths, width), MemberHeads(weights, width, len(names)), total, total
        )
        self.read = slice(sum(input_widths[:reader]), sum(input_widths[: reader + 1]))
        self.register_buffer("names", names.clone())
        self.register_buffer("names_skill", torch.tensor(names_skill))

    def forward(self, inputs: Tensor) -> Output:
        logits, features, _ = super().forward(inputs)
        with torch.autocast(inputs.device.type, enabled=False):
            # Each member counts among an image's neighbours as much as it does in the vote.
            parts = F.normalize(features.unflatten(1, (len(self.head.heads), -1)), dim=2)
            features = (parts * (self.head.weights[:-1, None] * self.width).sqrt()).flatten(1)
            if not self.training:  # or the members would learn to cancel the names' mistakes on the source
                logits = logits.lerp(self._named(inputs), self.head.weights[-1])
        return Output(logits, features, features)

    def _named(self, inputs: Tensor) -> Tensor:
        return (inputs - self.encoder.centre)[:, self.read] @ self.names.T

    def trained_logits(self, inputs: Tensor) -> Tensor:
        features = self.encoder(inputs).float()
        with torch.autocast(inputs.device.type, enabled=False):
            return self.head.each(features)

    def opinions(self, inputs: Tensor) -> Tensor:
        """The class that each member gives each row, (N, members + 1), with the names' last."""
        return torch.cat([self.trained_logits(inputs), self._named(inputs)[..., None]], 2).argmax(1)
