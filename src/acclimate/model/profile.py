"""What a model remembers of its domains, to mark unfamiliar images and drift without the training data."""

from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate.data.prototypes import cosines
from acclimate.losses import class_means

UNFAMILIAR = 0.38  # of the likeness to a class that the clearer target images have
TRUSTED_COUNT = 10  # clear target images of a class, from which their mean counts as much as the source's
DRIFT = 0.05
DRIFT_NOISE = 2.5
FEWEST_TO_JUDGE_DRIFT = 10


@dataclass(frozen=True)
class Profile:
    """Everything is in the space of `Track.describe`, which training has no hand in."""

    centre: Tensor  # where the target would be centred if it had the source's class mix
    prototypes: Tensor  # each class's offset from the centre
    usual_likeness: Tensor
    target_means: Tensor  # of the images predicted as each class
    target_spread: Tensor  # the mean squared distance to those means
    shares: Tensor  # of the classes in the target, as predicted

    @classmethod
    def of(cls, source_prototypes: Tensor, target: Tensor, predicted: Tensor, clear: Tensor) -> "Profile":
        """`clear` masks the target images that may shape a prototype, so that strangers do not."""
        classes = len(source_prototypes)
        centre = (target - source_prototypes[predicted])[clear].mean(0)
        means, counts = class_means(target, predicted, classes)
        seen, clear_counts = class_means(target - centre, predicted, classes, clear)
        prototypes = source_prototypes.lerp(seen, (clear_counts / TRUSTED_COUNT).clamp_max(1)[:, None] / 2)
        means = target.mean(0).lerp(means, counts[:, None] / (counts[:, None] + 1))
        # An image is closer to a mean that it helped to make than a new image would be.
        optimism = (1 + 1 / counts[predicted]) ** 2
        spread = ((target - means[predicted]).square().sum(1) * optimism).mean()
        usual = _likeness(target, centre, prototypes).quantile(0.75)
        return cls(centre, prototypes, usual, means, spread.clamp_min(1e-6), counts / counts.sum())

    def unfamiliar(self, described: Tensor) -> Tensor:
        return _likeness(described, self.centre, self.prototypes) < UNFAMILIAR * self.usual_likeness

    def offsets(self, described: Tensor, predicted: Tensor) -> Tensor:
        """How each image differs from the target's images of its class. A new class mix alone is no drift."""
        return (described - self.target_means[predicted]) / self.target_spread.sqrt()


def _likeness(described: Tensor, centre: Tensor, prototypes: Tensor) -> Tensor:
    return cosines(described - centre, prototypes).amax(1)


class DriftWatch:
    """Sums offsets, which cancel out in the adapted domain and add up in any other."""

    def __init__(self) -> None:
        self.total, self.count = torch.zeros(()), 0

    def add(self, offsets: Tensor) -> None:
        self.total, self.count = self.total + offsets.sum(0), self.count + len(offsets)

    @property
    def drifted(self) -> bool:
        if self.count < FEWEST_TO_JUDGE_DRIFT:
            return False
        return float((self.total / self.count).square().sum()) > DRIFT + DRIFT_NOISE / self.count
