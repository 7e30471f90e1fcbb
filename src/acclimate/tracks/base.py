"""What every track can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.data.domains import Labelled, Unlabelled
from acclimate.data.store import Store
from acclimate.nets.network import Network
from acclimate.runtime.hardware import Hardware
from acclimate.settings import Augmentation, Settings
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.budget import Budget
from acclimate.tracks.extractors import Extractor


@dataclass(frozen=True)
class TrackInputs:
    source: Store
    labels: np.ndarray
    names: Sequence[str]  # each class's name or description
    target: Store
    settings: Settings
    hardware: Hardware
    adapting: bool  # whether the target may have a say in how images are read
    train: Callable[["Track"], Network]  # learns the source on another track


@dataclass(frozen=True)
class Extracted:
    track: "Track"
    source: np.ndarray
    target: np.ndarray
    crops: Sequence[np.ndarray] = ()  # the target's rows for each central crop that makes its classes clearer


@dataclass(frozen=True)
class Track(ABC):
    blueprint: Blueprint
    extractor: Extractor

    name: ClassVar[str]
    input_scale: ClassVar[float]  # of a distance between its inputs, relative to the papers' pixels from -1 to 1
    # Whether `describe` tells classes apart across a shift. Edges and colours mostly measure the shift itself.
    describes_classes: ClassVar[bool]
    # What self-training's options of these names default to.
    neighbours: ClassVar[int] = 10
    by_class: ClassVar[float] = 0.5

    @property
    @abstractmethod
    def batch_size(self) -> int:
        """For running the trainable network without gradients."""

    @abstractmethod
    def new_network(self, classes: int) -> Network: ...

    @abstractmethod
    def augment(self, enabled: Augmentation) -> nn.Module: ...

    @abstractmethod
    def budget(self, effort: str, images: int, classes: int) -> Budget: ...

    @abstractmethod
    def describe(self, inputs: Tensor) -> Tensor:
        """Features of the network's inputs that training has no hand in, for independent checks."""

    def describe_rows(self, domain: Unlabelled, rows: Tensor) -> Tensor:
        return torch.cat([self.describe(batch) for batch in domain.batches(128, rows)]).cpu()

    def for_students(self) -> "Track":
        return self

    def extracted(self, inputs: TrackInputs) -> Extracted:
        """Both domains as rows for training, and the track as it is once it has seen them."""
        return Extracted(self, inputs.source.pixels, inputs.target.pixels)

    def aligned(self, source: Labelled, target: Unlabelled, strength: float) -> tuple["Track", Labelled]:
        """The source moved onto the target, and a track whose networks expect that, where inputs can be moved."""
        return self, source

    def unalign(self, network: Network) -> None:  # noqa: B027 (most tracks have nothing to undo)
        """Make a network that has learnt only the moved source into the one that the source itself would give."""

    def cheaper_student(self, images: int, effort: str) -> "tuple[Track, int] | None":
        """If so many images are too dear for this track: a cheaper one, and how many this one may label for it."""
        return None

    def extra_seconds(self, timed: Callable[[Extractor], float], settings: Settings, target_count: int) -> float:
        """Work beyond one pass over each image, given a way to time an extractor on one image."""
        return 0.0
