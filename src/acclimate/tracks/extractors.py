"""Extractors turn decoded images into a trainable network's inputs. Training and predicting use the same one."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.data.domains import as_images
from acclimate.data.store import Store, mapped_together
from acclimate.errors import AcclimateError
from acclimate.nets.committee import SideBySide
from acclimate.nets.trunk import Trunk, Zoomed, middle_of
from acclimate.runtime import cache, progress
from acclimate.runtime.distributed import current_group
from acclimate.runtime.feature_cache import FeatureCache
from acclimate.runtime.hardware import Hardware
from acclimate.runtime.seeding import own_random_state
from acclimate.tracks import pretrained
from acclimate.tracks.blueprint import Blueprint

BLOCK = 64  # images that are looked up in the cache at once


class Extractor(ABC):
    width: int  # of one image's inputs
    batch_size: int

    @property
    def module(self) -> nn.Module:
        """From float images to the inputs, as part of a whole classifier."""
        return nn.Identity()

    @property
    def weights(self) -> Mapping[str, Tensor]:
        return {}

    @abstractmethod
    def inputs(self, pixels: np.ndarray, hardware: Hardware) -> Tensor: ...

    @abstractmethod
    def encode(self, pixels: np.ndarray, hardware: Hardware) -> np.ndarray:
        """A few images in the form of `rows`, without the cache."""

    @abstractmethod
    def rows(self, store: Store, hardware: Hardware, title: str) -> np.ndarray:
        """A whole set, in the compact form that training draws from."""

    @staticmethod
    @abstractmethod
    def to_inputs(rows: Tensor) -> Tensor:
        """From that form to the inputs."""


class PixelExtractor(Extractor):
    """For a network that reads the pixels itself."""

    def __init__(self, size: int) -> None:
        self.width, self.batch_size = 3 * size**2, 256 if size <= 48 else 16

    def inputs(self, pixels: np.ndarray, hardware: Hardware) -> Tensor:
        return as_images(torch.tensor(pixels, device=hardware.device))

    def encode(self, pixels: np.ndarray, hardware: Hardware) -> np.ndarray:
        return pixels

    def rows(self, store: Store, hardware: Hardware, title: str) -> np.ndarray:
        return store.pixels

    @staticmethod
    def to_inputs(rows: Tensor) -> Tensor:
        return as_images(rows)


class FeatureExtractor(Extractor):
    batch_size = 16

    def rows(self, store: Store, hardware: Hardware, title: str) -> np.ndarray:
        team = current_group()
        starts = range(0, len(store), BLOCK)[team.rank :: team.world_size]
        own = (self.inputs(store.pixels[start : start + BLOCK], hardware).half().cpu().numpy() for start in starts)
        return mapped_together(progress.following(team.in_turn(own), title, len(store)))

    @staticmethod
    def to_inputs(rows: Tensor) -> Tensor:
        return rows.float()


class FrozenExtractor(FeatureExtractor):
    """A frozen backbone, whose features are cached for each image. It is built only when an image is new."""

    def __init__(self, blueprint: Blueprint, weights: Mapping[str, Tensor], width: int) -> None:
        self.blueprint, self._weights, self.width = blueprint, weights, width
        self._for_inference: dict[Hardware, nn.Module] = {}
        self._caches: dict[Hardware, FeatureCache] = {}

    @classmethod
    def around(cls, trunk: Trunk, blueprint: Blueprint) -> Self:
        trunk.eval().requires_grad_(False)
        width = trunk(torch.zeros(1, 3, blueprint.image_size, blueprint.image_size)).shape[1]
        extractor = cls(blueprint, trunk.state_dict(), width)
        extractor.trunk = trunk
        return extractor

    def zoomed(self, share: float) -> Self:
        """The same backbone and cache, reading this middle share of what it reads now."""
        _ = self.key
        zoomed = copy.copy(self)
        zoomed.blueprint = replace(self.blueprint, zoom=self.blueprint.zoom * share)
        return zoomed

    @property
    def weights(self) -> Mapping[str, Tensor]:
        return self._weights

    @cached_property
    def trunk(self) -> Trunk:
        with own_random_state():
            trunk = pretrained.empty_trunk(self.blueprint)
        try:
            trunk.load_state_dict(self.weights, assign=True)
        except RuntimeError as error:
            raise AcclimateError(f"The model's weights do not fit {self.blueprint.architecture}.") from error
        return trunk.eval().requires_grad_(False)

    @property
    def module(self) -> nn.Module:
        return self.trunk if self.blueprint.zoom == 1 else Zoomed(self.trunk, self.blueprint.zoom)

    @cached_property
    def key(self) -> str:
        """Changes with anything of its own that changes the features."""
        blueprint, weights = self.blueprint, weights_digest(self.weights[name] for name in sorted(self.weights))
        arguments = sorted(blueprint.arguments.items())
        reading = blueprint.image_size, blueprint.resample, blueprint.mean, blueprint.std
        return cache.digest(weights, blueprint.architecture, arguments, reading, blueprint.own_pooling)

    def inputs(self, pixels: np.ndarray, hardware: Hardware) -> Tensor:
        if hardware not in self._caches:
            self._caches[hardware] = FeatureCache(cache.digest(self.key, hardware.device.type, hardware.precision))
        images = [hashlib.sha256(image).digest()[:16] + repr(self.blueprint.zoom).encode() for image in pixels]
        features = self._caches[hardware].get(images)
        if new := {image: row for row, image in enumerate(images) if image not in features}:
            encoded = dict(zip(new, self.encode(pixels[list(new.values())], hardware), strict=True))
            self._caches[hardware].put(encoded)
            features |= encoded
        # Rounded as `rows` are, so that a near-tie falls the same way in a run's predictions and in later ones.
        return torch.from_numpy(np.stack([features[image] for image in images])).half().float().to(hardware.device)

    def encode(self, pixels: np.ndarray, hardware: Hardware) -> np.ndarray:
        if hardware not in self._for_inference:  # weights cast to bfloat16 once are a fifth faster than autocast
            dtype = torch.bfloat16 if hardware.bfloat16 else torch.float32
            self._for_inference[hardware] = copy.deepcopy(self.trunk).to(hardware.device, dtype)
        batches = torch.tensor(pixels, device=hardware.device).split(self.batch_size)
        with torch.no_grad(), hardware.repeatable():
            features = [
                self._for_inference[hardware](middle_of(as_images(batch), self.blueprint.zoom)) for batch in batches
            ]
        return torch.cat(features).cpu().numpy()


class CommitteeExtractor(FeatureExtractor):
    """Its members' features, side by side."""

    def __init__(self, members: Sequence[FrozenExtractor]) -> None:
        self.members, self.width = list(members), sum(member.width for member in members)

    @property
    def module(self) -> nn.Module:
        return SideBySide([member.module for member in self.members])

    @property
    def weights(self) -> Mapping[str, Tensor]:
        return {
            f"{number}.{name}": each
            for number, member in enumerate(self.members)
            for name, each in member.weights.items()
        }

    def inputs(self, pixels: np.ndarray, hardware: Hardware) -> Tensor:
        return torch.cat([member.inputs(pixels, hardware) for member in self.members], 1)

    def encode(self, pixels: np.ndarray, hardware: Hardware) -> np.ndarray:
        return np.concatenate([member.encode(pixels, hardware) for member in self.members], 1)


def weights_under(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): each for name, each in weights.items() if name.startswith(prefix)}


def weights_digest(weights: Iterable[Tensor]) -> str:
    digest = hashlib.sha256()
    for tensor in weights:
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()[:32]
