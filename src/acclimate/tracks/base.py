"""What every track can be asked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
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
class Track(ABC):
    blueprint: Blueprint
    extractor: Extractor

    name: ClassVar[str]
    input_scale: ClassVar[float]  # of a distance between its inputs, relative to the papers' pixels from -1 to 1
    # Whether `describe` tells classes apart across a shift. Edges and colours mostly measure the shift itself.
    describes_classes: ClassVar[bool]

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

    def centred(self, source: Labelled, target: Unlabelled, share: float) -> "Track":
        """A track whose networks measure their inputs from near the target's mean, where that helps."""
        return self

    def crop_shares(self, settings: Settings, source_count: int, target_count: int) -> tuple[float, ...]:
        """The central crops of the target that the effort affords, as shares of each side."""
        return ()

    def helpful_crops(
        self, shares: Sequence[float], source: Labelled, target: Store, hardware: Hardware
    ) -> list[np.ndarray]:
        """The target's rows for each of those crops that makes its classes clearer."""
        return []
