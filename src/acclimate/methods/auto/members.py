"""Weigh a committee's members on the target, without labels."""

import torch.nn.functional as F
from torch import Tensor

LEAST_AGREEMENT = 0.02


def weights_by_agreement(opinions: Tensor, labels: Tensor, classes: int, names_skill: Tensor) -> Tensor:
    """Each member's Cohen's kappa with the committee's labels, as shares that sum to 1.

    `opinions`, (N, members + 1) with the names' last, must come from heads that have seen none of those labels.
    The names count only as far as they also classify the source.
    """
    agreement = (opinions == labels[:, None]).float().mean(0)
    shares = labels.bincount(minlength=classes) / len(labels)
    chance = shares[opinions].mean(0)
    weights = ((agreement - chance) / (1 - chance + 1e-6)).clamp_min(LEAST_AGREEMENT)
    weights[-1] *= names_skill.square()
    return F.normalize(weights, p=1, dim=0)
