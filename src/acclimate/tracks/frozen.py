"""The track on which a pretrained backbone's features are cached, and only a small network on top is trained."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.data.augment import FeatureAugment
from acclimate.data.domains import Labelled, Unlabelled
from acclimate.data.prototypes import prototypes_of
from acclimate.nets.heads import CentredLinear, CosineHead
from acclimate.nets.network import Network
from acclimate.runtime import progress
from acclimate.settings import WORK, Augmentation, Settings
from acclimate.tracks import pretrained, shift
from acclimate.tracks.base import Extracted, Track, TrackInputs
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.budget import Budget, Schedule, teachers_for
from acclimate.tracks.extractors import Extractor, FeatureExtractor, FrozenExtractor, weights_under

WIDEST_HEAD = 512
CENTRE = "network.encoder.centre"  # among a saved model's weights
SAMPLE = 8192  # rows of a domain from which its means are taken
SPLIT_SAMPLE = 2048
ZOOM = 0.5
ZOOM_SAMPLE = (32, 96)  # the fewest and the most images of each domain that show whether to zoom
CROP_SHARES = {"quick": (), "normal": (0.5,), "best": (0.5, 0.7)}  # of each side, for the target
CROPS_UP_TO = {"quick": 0, "normal": 7_500, "best": 50_000}  # target images
CROP_SAMPLE = 256  # images that show whether a crop is worth extracting for the rest


def sample_of(rows: np.ndarray) -> Tensor:
    return torch.tensor(rows[:SAMPLE]).float()


def present_prototypes(features: Tensor, labels: Tensor) -> Tensor:
    """Of the classes that a sample holds."""
    present, labels = labels[: len(features)].unique(return_inverse=True)
    return prototypes_of(features, labels, len(present))


@dataclass(frozen=True)
class FrozenTrack(Track):
    extractor: FeatureExtractor
    centre: Tensor  # from which the networks measure the features
    shift: Tensor | float = 0.0  # by which the source has been moved

    name = "pretrained"
    input_scale = 1.0
    describes_classes = True
    # Frozen features also group images by background and style, where a wide vote would starve the rarer classes.
    neighbours = 5
    by_class = 0.8

    @classmethod
    def of(cls, blueprint: Blueprint, saved: Mapping[str, Tensor] | None) -> Self:
        if saved:
            extractor = FrozenExtractor(blueprint, weights_under("prefix.", saved), len(saved[CENTRE]))
        else:
            build = pretrained.pretrained_trunk if saved is None else pretrained.empty_trunk
            extractor = FrozenExtractor.around(build(blueprint), blueprint)
        return cls(blueprint, extractor, saved[CENTRE] if saved else torch.zeros(extractor.width))

    @property
    def members(self) -> list[FrozenExtractor]:
        assert isinstance(self.extractor, FrozenExtractor)
        return [self.extractor]

    def with_members(self, members: Sequence[FrozenExtractor]) -> Self:
        return replace(self, extractor=members[0], blueprint=members[0].blueprint)

    @property
    def batch_size(self) -> int:
        return 2048

    def head_width(self, classes: int) -> int:
        return min(max(self.blueprint.head_width, classes), WIDEST_HEAD)

    def new_network(self, classes: int) -> Network:
        width = self.head_width(classes)
        return Network(CentredLinear(self.centre, width), CosineHead(width, classes), width, width)

    def augment(self, enabled: Augmentation) -> nn.Module:
        return FeatureAugment(enabled, self.centre)

    def budget(self, effort: str, images: int, classes: int) -> Budget:
        # A head converges in moments, so effort buys further backbones rather than many more steps.
        scale = WORK[effort] ** 0.5 * min(max(1, (images / 4000) ** 0.5, classes / 100), 10)
        budget = Budget(Schedule(200, 400).scaled(scale, unit=25), 25, 1e-3, teachers=teachers_for(effort))
        if budget.teachers == 1:
            return budget
        teacher = budget.alone.scaled(budget.teachers**-0.5)  # heads gain more from a vote than from further steps
        return replace(budget, teacher=teacher, student_steps=(teacher.steps,))

    def describe(self, inputs: Tensor) -> Tensor:
        return F.normalize(inputs)

    def extracted(self, inputs: TrackInputs) -> Extracted:
        for_source, for_target = self._readers(inputs)
        source = for_source.extractor.rows(inputs.source, inputs.hardware, "Source features")
        target = for_target.extractor.rows(inputs.target, inputs.hardware, "Target features")
        prototypes = present_prototypes(sample_of(source), torch.from_numpy(inputs.labels))
        track = replace(for_target, centre=prototypes.mean(0))
        return Extracted(track, source, target, track._crops(inputs, prototypes, target) if inputs.adapting else ())

    def _readers(self, inputs: TrackInputs) -> tuple[Self, Self]:
        """This track as it reads the source, and as it reads the target. Only the first member is ever zoomed: the
        others lose more by the blur than they gain, or have been trained at every zoom."""
        first, *others = self.members
        zooms = self._zooms(inputs) if inputs.adapting and self._may_crop(inputs.settings) else (1.0, 1.0)
        for_source, for_target = (self.with_members([first.zoomed(zoom), *others]) for zoom in zooms)
        return for_source, for_target

    def _may_crop(self, settings: Settings) -> bool:
        return settings.augment.crop and self.blueprint.image_size > pretrained.DINO_SMALL_IMAGE_SIZE

    def _zooms(self, inputs: TrackInputs) -> tuple[float, float]:
        """Zoom into one domain if that brings it much closer to the other, as when the magnifications differ."""
        count = min(len(inputs.source), len(inputs.target), ZOOM_SAMPLE[1])
        if count < ZOOM_SAMPLE[0]:
            return 1.0, 1.0

        def distance(zooms: tuple[float, float]) -> float:
            stores = zip((inputs.source, inputs.target), zooms, strict=True)
            samples = (
                self.members[0].zoomed(zoom).inputs(store.pixels[:count], inputs.hardware) for store, zoom in stores
            )
            return shift.distance(*samples) - 1 / count

        if (plain := distance((1.0, 1.0))) < 2 / count:
            return 1.0, 1.0
        best = min((ZOOM, 1.0), (1.0, ZOOM), key=distance)
        if distance(best) > shift.CLOSER * plain:
            return 1.0, 1.0
        progress.note(f"Zooming into the {'source' if best[0] < 1 else 'target'}, which brings the two to one scale.")
        return best

    def crop_shares(self, settings: Settings, target_count: int) -> tuple[float, ...]:
        affordable = target_count <= CROPS_UP_TO[settings.effort] and self.members[0].blueprint.zoom == 1
        return CROP_SHARES[settings.effort] if affordable and self._may_crop(settings) else ()

    def _crops(self, inputs: TrackInputs, prototypes: Tensor, target: np.ndarray) -> list[np.ndarray]:
        (first, *others), crops = self.members, []
        for share in self.crop_shares(inputs.settings, len(target)):
            cropped = first.zoomed(share).inputs(inputs.target.pixels[:CROP_SAMPLE], inputs.hardware).cpu()
            if shift.crop_helps(prototypes[:, : first.width], sample_of(target[:CROP_SAMPLE, : first.width]), cropped):
                extractor = self.with_members([first.zoomed(share), *others]).extractor
                crops.append(extractor.rows(inputs.target, inputs.hardware, "Target features, cropped"))
        return crops

    def aligned(self, source: Labelled, target: Unlabelled, strength: float) -> tuple[Track, Labelled]:
        rows, theirs = (
            each.take(torch.arange(min(count, SAMPLE))).cpu()
            for each, count in ((source, source.own_rows), (target, len(target)))
        )
        widths = [member.width for member in self.members]
        parts = list(
            zip(
                *(each.split(widths, 1) for each in (rows, present_prototypes(rows, source.labels.cpu()), theirs)),
                strict=True,
            )
        )
        sizes = [
            shift.shift_size(*part)
            for part, member in zip(parts, self.members, strict=True)
            if member.blueprint.role != "tuned"
        ]
        share = shift.share_due_to_shift(sum(sizes) / len(sizes))
        candidates = [
            torch.cat([shift.estimated_shift(prototypes, part, share * along) for _, prototypes, part in parts])
            for along in shift.ALONG_SHARES
        ]
        ours, theirs = (each[:SPLIT_SAMPLE] - self.centre for each in (rows, theirs))
        moved = strength * shift.least_splitting(ours, source.labels[: len(ours)].cpu(), theirs, candidates)
        return replace(self, centre=self.centre + moved, shift=moved), source.moved(moved)

    def unalign(self, network: Network) -> None:
        centre = network.encoder.get_buffer("centre")
        centre.copy_(self.centre - self.shift)

    def extra_seconds(self, timed: Callable[[Extractor], float], settings: Settings, target_count: int) -> float:
        zooming = 2 * ZOOM_SAMPLE[1] * self._may_crop(settings)
        return timed(self.members[0]) * (zooming + target_count * len(self.crop_shares(settings, target_count)))
