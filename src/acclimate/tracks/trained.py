"""The tracks on which the whole network is trained on pixels: from scratch, or from pretrained weights."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from acclimate.data import probe
from acclimate.data.augment import PhotoAugment, SymbolAugment
from acclimate.errors import AcclimateError
from acclimate.nets import alexnet, papers
from acclimate.nets.compact import CompactEncoder
from acclimate.nets.network import Network, encode
from acclimate.settings import WORK, Augmentation, changed
from acclimate.tracks import pretrained
from acclimate.tracks.base import Track
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.budget import Budget, Schedule, teachers_for
from acclimate.tracks.extractors import PixelExtractor

WIDE = 64
NEW_HEAD_RATE = 2e-3
CUSTOM = "custom"
STUDENT_COST = 4.4  # of a step, relative to one of the compact network
FIRST_STUDENT_WORK = 4  # in quick runs, of which a teacher takes one; any more goes to a second student


@dataclass(frozen=True)
class Architecture:
    encoder: Callable[[], nn.Module]
    head: Callable[[int, int], nn.Module] = nn.Linear
    image_size: int = 32
    any_size: bool = True
    load_pretrained: Callable[[Network, str], None] | None = None
    wider: str = ""  # the architecture of the same shape that a longer run can afford


ARCHITECTURES = {
    "compact": Architecture(CompactEncoder, wider="compact-wide"),
    "compact-wide": Architecture(partial(CompactEncoder, WIDE)),
    # For labels that depend on brightness:
    "compact-raw": Architecture(partial(CompactEncoder, standardised=False), wider="compact-raw-wide"),
    "compact-raw-wide": Architecture(partial(CompactEncoder, WIDE, standardised=False)),
    "tripnet-cnn": Architecture(papers.tripnet_encoder, papers.tripnet_head, any_size=False),
    "vada-cnn": Architecture(papers.VadaEncoder, papers.vada_head),
    "alexnet": Architecture(alexnet.encoder, alexnet.head, alexnet.IMAGE_SIZE, False, alexnet.load_imagenet),
}


@dataclass(frozen=True)
class PixelTrack(Track):
    architecture: Architecture
    weights_file: str = ""  # in place of the architecture's published weights

    input_scale = 0.5
    describes_classes = False

    @classmethod
    def of(cls, blueprint: Blueprint, encoder: nn.Module | None, weights_file: str, with_pretrained: bool) -> Self:
        if blueprint.architecture:
            encoder = (pretrained.pretrained_trunk if with_pretrained else pretrained.empty_trunk)(blueprint)
        if encoder is not None:
            architecture = Architecture(partial(copy.deepcopy, encoder))
        elif blueprint.backbone in ARCHITECTURES:
            architecture = ARCHITECTURES[blueprint.backbone]
        else:
            raise AcclimateError("This model has an encoder of its own. Load it in Python: load(path, encoder=...).")
        architecture = architecture if with_pretrained else replace(architecture, load_pretrained=None)
        return cls(blueprint, PixelExtractor(blueprint.image_size), architecture, weights_file)

    @property
    def batch_size(self) -> int:
        return self.extractor.batch_size

    def new_network(self, classes: int) -> Network:
        encoder, size = self.architecture.encoder().cpu().eval(), self.blueprint.image_size
        with torch.no_grad():
            width, middle_width = (tap.numel() for tap in encode(encoder, torch.zeros(1, 3, size, size)))
        network = Network(encoder, self.architecture.head(width, classes), width, middle_width, channels_last=True)
        if self.architecture.load_pretrained:
            self.architecture.load_pretrained(network, self.weights_file)
        return network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def describe(self, inputs: Tensor) -> Tensor:
        return probe.describe_images(inputs)


class ScratchTrack(PixelTrack):
    name = "from scratch"

    def augment(self, enabled: Augmentation) -> nn.Module:
        return SymbolAugment(self.blueprint.image_size, changed(enabled, dict.fromkeys(self.blueprint.erasing, False)))

    def budget(self, effort: str, images: int, classes: int) -> Budget:
        quick = Schedule(1200, 2000).scaled(min(max(0.15, (images / 10_000) ** 0.5), 1), unit=100)
        budget = Budget(quick.scaled(WORK[effort]), 100, 3e-3, 0.02, teachers=teachers_for(effort))
        if not self.architecture.wider:
            return budget
        # A slower curriculum loses the rarer styles of a class, so work beyond a quick run's goes to students.
        spare = WORK[effort] - budget.teachers
        first = min(spare, FIRST_STUDENT_WORK)
        students = (round(work * quick.steps / STUDENT_COST) for work in (first, spare - first) if work)
        return replace(budget, teacher=quick, student_steps=tuple(students))

    def for_students(self) -> Track:
        name = self.architecture.wider
        return (
            replace(self, blueprint=replace(self.blueprint, backbone=name), architecture=ARCHITECTURES[name])
            if name
            else self
        )


class FineTunedTrack(PixelTrack):
    name = "fine-tuned"

    def augment(self, enabled: Augmentation) -> nn.Module:
        return PhotoAugment(self.blueprint.image_size, enabled)

    def budget(self, effort: str, images: int, classes: int) -> Budget:
        scale = min(max(1, (images / 1000) ** 0.5, classes / 30), 10) * WORK[effort]
        # At a CNN's learning rate, a transformer would forget what it knows.
        has_batch_norm = any(isinstance(each, nn.BatchNorm2d) for each in self.architecture.encoder().modules())
        rate = 5e-4 if has_batch_norm else 2e-5
        schedule = Schedule(100, 200).scaled(scale, unit=50)
        return Budget(schedule, 50, rate, head_factor=NEW_HEAD_RATE / rate, teachers=teachers_for(effort))
