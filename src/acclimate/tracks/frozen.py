"""The track on which a pretrained backbone's features are cached, and only a small network on top is trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.data.augment import FeatureAugment
from acclimate.data.domains import Labelled, Unlabelled
from acclimate.data.store import Store
from acclimate.nets.heads import CentredLinear, CosineHead
from acclimate.nets.network import Network
from acclimate.runtime.hardware import Hardware
from acclimate.settings import WORK, Augmentation, Settings
from acclimate.tracks import clarity, pretrained
from acclimate.tracks.base import Track
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.budget import Budget, Schedule, teachers_for
from acclimate.tracks.extractors import FrozenExtractor

WIDEST_HEAD = 512
SMALL_DINO = "vit_small_patch14_dinov2.lvd142m"
BASE_DINO = "vit_base_patch14_dinov2.lvd142m"
# How many images each effort can pass through the base model, and how many the small one takes in the time of one.
BASE_DINO_UP_TO = {"quick": 0, "normal": 7_500, "best": 50_000}
SPEEDS = {BASE_DINO: 1, SMALL_DINO: 3}
CROP_SHARES = (0.5, 0.7)  # of each side, the most useful first
CROP_SAMPLE = 512  # images that show whether a crop is worth extracting for the rest


@dataclass(frozen=True)
class FrozenTrack(Track):
    extractor: FrozenExtractor
    centre: Tensor  # from which the networks measure the features

    name = "pretrained"
    input_scale = 1.0
    describes_classes = True

    @classmethod
    def of(cls, blueprint: Blueprint, saved: Mapping[str, Tensor] | None) -> Self:
        build = pretrained.pretrained_trunk if saved is None else pretrained.empty_trunk
        extractor = (
            FrozenExtractor.saved(blueprint, saved) if saved else FrozenExtractor.around(build(blueprint), blueprint)
        )
        return cls(blueprint, extractor, torch.zeros(extractor.width))

    @property
    def batch_size(self) -> int:
        return 2048

    def new_network(self, classes: int) -> Network:
        width = min(max(self.blueprint.head_width, classes), WIDEST_HEAD)
        return Network(CentredLinear(self.centre, width), CosineHead(width, classes), width, width)

    def augment(self, enabled: Augmentation) -> nn.Module:
        return FeatureAugment(enabled, self.centre)

    def budget(self, effort: str, images: int, classes: int) -> Budget:
        # A head converges in moments, so effort buys a larger backbone rather than many more steps.
        scale = WORK[effort] ** 0.5 * min(max(1, (images / 4000) ** 0.5, classes / 100), 10)
        budget = Budget(Schedule(200, 400).scaled(scale, unit=25), 25, 1e-3, teachers=teachers_for(effort))
        if budget.teachers == 1:
            return budget
        teacher = budget.alone.scaled(budget.teachers**-0.5)  # heads gain more from a vote than from further steps
        return replace(budget, teacher=teacher, student_steps=(teacher.steps,))

    def describe(self, inputs: Tensor) -> Tensor:
        return F.normalize(inputs)

    def centred(self, source: Labelled, target: Unlabelled, share: float) -> Track:
        features = clarity.sample_of(target)
        helps = share and clarity.centring_helps(clarity.source_prototypes(source), features)
        return replace(self, centre=share * features.mean(0)) if helps else self

    def crop_shares(self, settings: Settings, source_count: int, target_count: int) -> tuple[float, ...]:
        photos = self.blueprint.image_size > pretrained.DINO_SMALL_IMAGE_SIZE
        if not (photos and settings.augment.crop and source_count and target_count):  # the source vouches for a crop
            return ()
        spare = BASE_DINO_UP_TO[settings.effort] * SPEEDS.get(self.blueprint.backbone, 0) - source_count - target_count
        return CROP_SHARES[: max(0, spare // target_count)]

    def helpful_crops(
        self, shares: Sequence[float], source: Labelled, target: Store, hardware: Hardware
    ) -> list[np.ndarray]:
        def sample(share: float) -> Tensor:
            return self.extractor.inputs(target.pixels[:CROP_SAMPLE], hardware, share).cpu()

        return [
            self.extractor.rows(target, hardware, "Target features, cropped", share)
            for share in shares
            if clarity.crop_helps(clarity.source_prototypes(source), sample(1.0), sample(share))
        ]
