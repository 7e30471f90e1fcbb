"""A backbone: a frozen prefix, whose output can be cached, and the trainable networks that follow it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from acclimate.data.augment import FeatureAugment, PhotoAugment, SymbolAugment
from acclimate.nets import papers, pretrained
from acclimate.nets.blueprint import Blueprint
from acclimate.nets.compact import CompactEncoder
from acclimate.nets.heads import CosineHead
from acclimate.nets.network import Network, encode
from acclimate.settings import Augmentation

BOTTLENECK = 128


@dataclass(frozen=True)
class Design:
    """A network that is built in, and trained from scratch."""

    encoder: Callable[[], nn.Module]
    head: Callable[[int, int], nn.Module] = nn.Linear
    image_size: int = 32


DESIGNS = {
    "compact": Design(partial(CompactEncoder, 32)),
    "compact-wide": Design(partial(CompactEncoder, 48)),
    "tripnet-cnn": Design(papers.tripnet_encoder, papers.tripnet_head),
    "vada-cnn": Design(papers.VadaEncoder, papers.vada_head),
}


class Backbone:
    """`weights` fetches the pretrained ones; without them the layers wait for a saved model's."""

    def __init__(self, blueprint: Blueprint, weights: bool = True) -> None:
        self.blueprint = blueprint
        self.trunk: nn.Module | None = None
        if blueprint.architecture:
            build = pretrained.pretrained_trunk if weights else pretrained.empty_trunk
            self.trunk = build(blueprint).eval().requires_grad_(not blueprint.frozen)

    @property
    def prefix(self) -> nn.Module:
        return self.trunk if self.trunk and self.blueprint.frozen else nn.Identity()

    @cached_property
    def _example(self) -> Tensor:
        """An input as the trainable part receives it, to learn the widths from."""
        device = next(self.prefix.parameters(), torch.empty(0)).device
        with torch.no_grad():
            return self.prefix(torch.zeros(1, 3, *[self.blueprint.image_size] * 2, device=device)).cpu()

    @property
    def input_width(self) -> int:
        return self._example.numel()

    def new_network(self, classes: int) -> Network:
        encoder: nn.Module
        head: Callable[[int, int], nn.Module]
        if self.trunk is None:
            design = DESIGNS[self.blueprint.backbone]
            encoder, head = design.encoder(), design.head
        elif self.blueprint.frozen:
            encoder, head = nn.Linear(self.input_width, max(BOTTLENECK, min(classes, 512))), CosineHead
        else:
            encoder, head = copy.deepcopy(self.trunk), nn.Linear
        with torch.no_grad():
            width, middle_width = (tap.numel() for tap in encode(encoder.eval(), self._example))
        network = Network(encoder, head(width, classes), width, middle_width).train()
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def augment(self, enabled: Augmentation) -> nn.Module:
        if self.blueprint.frozen:
            return FeatureAugment(enabled)
        return (PhotoAugment if self.trunk else SymbolAugment)(self.blueprint.image_size, enabled)
