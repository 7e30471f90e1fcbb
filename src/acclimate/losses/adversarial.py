"""Losses between an encoder and an adversary. A discriminator's logit is positive for the source.

A discriminator's logits are (N, 1). `margin_disparity` takes class logits, (N, classes).
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Confusion = Literal["source", "swapped", "same"]


def discrimination(source: Tensor, target: Tensor) -> Tensor:
    """-log D(source) - log(1 - D(target)): TripNet's Eq. 5, and minus the supremum's argument in Wu et al.'s Eq. 2."""
    return F.softplus(-source.float()).mean() + F.softplus(target.float()).mean()


def confusion(source: Tensor, target: Tensor, variant: Confusion = "source") -> Tensor:
    """TripNet's Eq. 7, which passes the source off as the target, and the two variants that the paper tried.

    `swapped` also passes the target off as the source; `same` also holds the target at its own label.
    """
    loss = F.softplus(source.float()).mean()
    if variant == "source":
        return loss
    return loss + F.softplus(-target.float() if variant == "swapped" else target.float()).mean()


def reverse_gradient(values: Tensor, strength: Tensor | float = 1.0) -> Tensor:
    """The identity, whose gradient is multiplied by -strength (Ganin and Lempitsky, 2015)."""
    fixed = values.detach()
    return fixed - strength * (values - fixed)


def reversal_ramp(progress: Tensor) -> Tensor:
    """Ganin and Lempitsky's schedule, 2 / (1 + exp(-10 p)) - 1, which spares the encoder a raw discriminator."""
    return torch.tanh(5 * progress)


def margin_disparity(
    source: Tensor, target: Tensor, source_adversary: Tensor, target_adversary: Tensor, margin: float = 4.0
) -> Tensor:
    """What the adversary of Zhang et al. (2019) minimises: agree on the source, disagree on the target."""
    agreement = F.cross_entropy(source_adversary, source.argmax(1))
    predicted = torch.arange(target.shape[1], device=target.device) == target.argmax(1, keepdim=True)
    others = target_adversary.masked_fill(predicted, -torch.inf).logsumexp(1)
    return margin * agreement + (target_adversary.logsumexp(1) - others).mean()
