"""SHOT: Liang et al., "Do We Really Need to Access the Source Data?", 2020."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate import losses
from acclimate.data.domains import Batch
from acclimate.methods.base import Method, Options, register
from acclimate.methods.job import Job
from acclimate.methods.plan import Losses

POOL = 8192


@dataclass(frozen=True)
class ShotOptions(Options):
    pseudo_weight: float = 0.3


def centroid_labels(logits: Tensor, features: Tensor) -> Tensor:
    """Label by the nearest centroid, with centroids weighted first by the predictions and then by those labels."""
    unit, members = F.normalize(features), logits.softmax(1)
    for _ in range(2):
        closeness = unit @ F.normalize(members.T @ unit).T
        labels = closeness.masked_fill(members.sum(0) == 0, -torch.inf).argmax(1)
        members = F.one_hot(labels, logits.shape[1]).float()
    return labels


@register
class Shot(Method):
    """The head stays as the source left it, and the encoder moves the target to fit it."""

    name = "shot"
    defaults = ShotOptions()
    source_free = True
    options: ShotOptions
    pseudo_labels: Tensor

    def __init__(self, job: Job, options: ShotOptions) -> None:
        super().__init__(job, options)
        self.register_buffer("pseudo_labels", torch.zeros(len(job.target), dtype=torch.int64), persistent=False)

    def trained(self) -> list[nn.Module]:
        return [self.network.encoder]

    def before_round(self, progress: float) -> None:
        pool = self.job.target.pool(POOL)
        self.pseudo_labels[pool] = centroid_labels(*self.job.infer(self.network, self.job.target, pool))
        self.job.target.draw_only(pool)

    def losses(self, batch: Batch) -> Losses:
        logits = self.network(batch.target.augmented).logits
        terms = {
            "entropy": losses.entropy(logits),
            "diversity": losses.diversity(logits),
            "pseudo": self.options.pseudo_weight * F.cross_entropy(logits, self.pseudo_labels[batch.target.index]),
        }
        # From a saved model there is no warm-up, and the only labelled rows are a person's answers.
        return terms | self.source_losses(batch) if self.job.start is not None and len(self.job.source) else terms
