"""Virtual adversarial training: Wu et al.'s Eq. 3, after Miyato et al. (2018).

`inputs` is (N, ...), and `predict` maps it to logits like `logits`, (N, classes).
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.losses.predictions import kl_divergence

Predict = Callable[[Tensor], Tensor]


def _unit(directions: Tensor) -> Tensor:
    # Dividing by the largest entry first keeps the squares of a tiny gradient from underflowing.
    flat = directions.flatten(1)
    return F.normalize(flat / flat.abs().amax(1, keepdim=True).clamp_min(1e-30)).view(directions.shape)


def adversarial_direction(predict: Predict, inputs: Tensor, logits: Tensor, probe: float) -> Tensor:
    """The unit direction in which each prediction changes fastest, from one power iteration: (N, ...)."""
    nudge = (probe * _unit(torch.randn_like(inputs))).requires_grad_()
    (gradient,) = torch.autograd.grad(kl_divergence(logits, predict(inputs + nudge)), nudge)
    return _unit(gradient)


def virtual_adversarial(predict: Predict, inputs: Tensor, logits: Tensor, radius: float, probe: float) -> Tensor:
    """How far the prediction moves from `logits` under the worst change of length `radius`."""
    return kl_divergence(logits, predict(inputs + radius * adversarial_direction(predict, inputs, logits, probe)))
