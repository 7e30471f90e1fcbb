"""A backbone: a frozen prefix, whose output can be cached, and the trainable networks that follow it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from acclimate.data.augment import FeatureAugment, PhotoAugment, SymbolAugment
from acclimate.errors import AcclimateError
from acclimate.nets import alexnet, papers, pretrained
from acclimate.nets.blueprint import Blueprint
from acclimate.nets.compact import CompactEncoder
from acclimate.nets.heads import CentredLinear, CosineHead
from acclimate.nets.network import Network, encode
from acclimate.settings import Augmentation, changed

WIDEST_HEAD = 512
WIDE = 64
CUSTOM = "custom"


@dataclass(frozen=True)
class Design:
    """A built-in network, all of which is trained."""

    encoder: Callable[[], nn.Module]
    head: Callable[[int, int], nn.Module] = nn.Linear
    image_size: int = 32
    any_size: bool = True
    load_pretrained: Callable[[Network, str], None] | None = None
    wider: str = ""  # the design of the same shape that a longer run can afford


DESIGNS = {
    "compact": Design(CompactEncoder, wider="compact-wide"),
    "compact-wide": Design(partial(CompactEncoder, WIDE)),
    # For labels that depend on brightness:
    "compact-raw": Design(partial(CompactEncoder, standardised=False), wider="compact-raw-wide"),
    "compact-raw-wide": Design(partial(CompactEncoder, WIDE, standardised=False)),
    "tripnet-cnn": Design(papers.tripnet_encoder, papers.tripnet_head, any_size=False),
    "vada-cnn": Design(papers.VadaEncoder, papers.vada_head),
    "alexnet": Design(alexnet.encoder, alexnet.head, alexnet.IMAGE_SIZE, False, alexnet.load_imagenet),
}


class Backbone:
    """`weights` is "" for the published pretrained weights, a file of them, or None if a saved model's follow."""

    def __init__(self, blueprint: Blueprint, weights: str | None = "", encoder: nn.Module | None = None) -> None:
        self.blueprint, self.weights = blueprint, weights
        self.prefix: nn.Module = nn.Identity()
        if blueprint.architecture:
            build = pretrained.empty_trunk if weights is None else pretrained.pretrained_trunk
            encoder = build(blueprint)
        if encoder is not None and blueprint.frozen:
            self.prefix = encoder.eval().requires_grad_(False)
        elif encoder is not None:
            self.design = Design(partial(copy.deepcopy, encoder))
        elif blueprint.backbone in DESIGNS:
            self.design = DESIGNS[blueprint.backbone]
        else:
            raise AcclimateError("This model has an encoder of its own. Load it in Python: load(path, encoder=...).")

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
        if self.blueprint.frozen:
            width = min(max(self.blueprint.head_width, classes), WIDEST_HEAD)
            return Network(CentredLinear(self.input_width, width), CosineHead(width, classes), width, width)
        encoder = self.design.encoder().cpu().eval()
        with torch.no_grad():
            width, middle_width = (tap.numel() for tap in encode(encoder, self._example))
        network = Network(encoder, self.design.head(width, classes), width, middle_width).train()
        if self.design.load_pretrained and self.weights is not None:
            self.design.load_pretrained(network, self.weights)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def wider(self) -> "Backbone | None":
        design = DESIGNS.get(self.blueprint.backbone)
        return Backbone(replace(self.blueprint, backbone=design.wider)) if design and design.wider else None

    def augment(self, enabled: Augmentation) -> nn.Module:
        enabled = changed(enabled, dict.fromkeys(self.blueprint.erasing, False))
        if self.blueprint.frozen:
            return FeatureAugment(enabled)
        return (PhotoAugment if self.blueprint.pretrained else SymbolAugment)(self.blueprint.image_size, enabled)
