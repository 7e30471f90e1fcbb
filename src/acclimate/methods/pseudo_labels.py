"""Labelling a pool of target images between rounds, for the steps that follow to train on."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from acclimate.data.domains import Unlabelled
from acclimate.methods.curriculum import admit


class PseudoLabels(nn.Module):
    """They are made afresh before every round, so a checkpoint need not hold them."""

    labels: Tensor
    admitted: Tensor

    def __init__(self, target: Unlabelled) -> None:
        super().__init__()
        self.target = target
        self.register_buffer("labels", torch.zeros(len(target), dtype=torch.int64), persistent=False)
        self.register_buffer("admitted", torch.zeros(len(target), dtype=torch.bool), persistent=False)

    def refresh(
        self,
        size: int,
        scores_of: Callable[[Tensor], Tensor],
        share: float = 1.0,
        by_class: float = 1.0,
        others: float = 1.0,
    ) -> None:
        """Label `size` random rows by their class scores, admit the most confident `share`, and draw only from them.

        A row that is not admitted is drawn `others` times as often as one that is. See `admit` for `by_class`.
        """
        self.pool = pool = self.target.pool(size)
        confidence, labels = scores_of(pool).max(1)
        admitted = admit(confidence, labels, share, by_class)
        self.labels[pool], self.admitted[pool] = labels, admitted
        self.target.draw_only(pool, admitted.float().clamp_min(others))
