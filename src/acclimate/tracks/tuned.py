"""A committee's small CNN: fine-tuned on the source, and then frozen with each domain's own statistics.

It sees texture and sensor effects that the transformers were trained to ignore.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn
from torch.optim.swa_utils import update_bn

from acclimate.data.augment import SensorAugment
from acclimate.data.domains import as_images
from acclimate.data.store import Store
from acclimate.nets.network import Network
from acclimate.runtime.hardware import Hardware
from acclimate.settings import WORK, Augmentation
from acclimate.tracks import pretrained
from acclimate.tracks.base import Track
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.budget import Budget, Schedule
from acclimate.tracks.extractors import FrozenExtractor, PixelExtractor
from acclimate.tracks.trained import Architecture, FineTunedTrack

FIXED_LAYERS = ("conv1", "bn1", "layer1")  # the dearest to train, and the most general
STEPS = 150  # at the default effort
BATCH = 32
STATISTICS_SAMPLE = 192


@dataclass(frozen=True)
class TuningTrack(FineTunedTrack):
    def augment(self, enabled: Augmentation) -> nn.Module:
        return SensorAugment(self.blueprint.image_size, enabled, self.blueprint.mean, self.blueprint.std)

    def budget(self, effort: str, images: int, classes: int) -> Budget:
        return Budget(Schedule(round(STEPS * (WORK[effort] / WORK["normal"]) ** 0.5), 0), 50, 2e-3, head_factor=5)


def tuned_on(
    member: FrozenExtractor, source: Store, train: Callable[[Track], Network], hardware: Hardware
) -> FrozenExtractor:
    """`train` learns the source's labels on the track that it is given."""
    blueprint = _with_colours_of(source, member.blueprint)
    trunk = pretrained.trunk_around(copy.deepcopy(member.trunk.model), blueprint)
    for name, parameter in trunk.model.named_parameters():
        parameter.requires_grad_(not name.startswith(FIXED_LAYERS))
    architecture = Architecture(partial(copy.deepcopy, trunk))
    network = train(TuningTrack(blueprint, PixelExtractor(source.pixels.shape[1]), architecture))
    return _with_statistics_of(source, network.encoder.get_submodule("model"), blueprint, hardware)


def moved_to(member: FrozenExtractor, target: Store, share: float, hardware: Hardware) -> FrozenExtractor:
    """With colour and batch-norm statistics that are `share` of the way to the target's. Like centring, all the way
    would erase a target that is mostly one class."""
    theirs = _with_statistics_of(target, member.trunk.model, _with_colours_of(target, member.blueprint), hardware)
    ours = member.trunk
    for name, buffer in theirs.trunk.named_buffers():
        if buffer.is_floating_point():
            buffer.lerp_(ours.get_buffer(name), 1 - share)
    mean, std = (each.flatten().tolist() for each in (theirs.trunk.mean, theirs.trunk.std))
    return FrozenExtractor.around(theirs.trunk, replace(member.blueprint, mean=mean, std=std))


def _with_colours_of(store: Store, blueprint: Blueprint) -> Blueprint:
    std, mean = torch.std_mean(as_images(torch.tensor(store.pixels[:STATISTICS_SAMPLE])), (0, 2, 3))
    return replace(blueprint, mean=mean.tolist(), std=(std + 0.01).tolist())


def _with_statistics_of(store: Store, model: nn.Module, blueprint: Blueprint, hardware: Hardware) -> FrozenExtractor:
    trunk = pretrained.trunk_around(copy.deepcopy(model), blueprint).to(hardware.device)
    sample = torch.tensor(store.pixels[:STATISTICS_SAMPLE], device=hardware.device)
    with hardware.repeatable():
        update_bn(map(as_images, sample.tensor_split(max(1, len(sample) // 64))), trunk)
    return FrozenExtractor.around(trunk.cpu(), blueprint)
