"""SHOT: Liang et al., "Do We Really Need to Access the Source Data?", 2020."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate import losses
from acclimate.data.domains import Batch
from acclimate.data.prototypes import cosines
from acclimate.methods.base import Method, Options, register
from acclimate.methods.pseudo_labels import PseudoLabels
from acclimate.training.job import Job
from acclimate.training.stages import Losses

POOL = 8192


@dataclass(frozen=True)
class ShotOptions(Options):
    pseudo_weight: float = 0.3


def centroid_scores(logits: Tensor, features: Tensor) -> Tensor:
    """The cosine to each class's centroid, with centroids weighted first by the predictions and then by the nearest."""
    unit, members = F.normalize(features), logits.softmax(1)
    for _ in range(2):
        scores = cosines(unit, members.T @ unit).masked_fill(members.sum(0) == 0, -torch.inf)
        members = F.one_hot(scores.argmax(1), logits.shape[1]).float()
    return scores


@register
class Shot(Method):
    """The head stays as the source left it, and the encoder moves the target to fit it."""

    name = "shot"
    defaults = ShotOptions()
    source_free = True
    options: ShotOptions

    def __init__(self, job: Job, options: ShotOptions) -> None:
        super().__init__(job, options)
        self.pseudo = PseudoLabels(job.target)

    def trained(self) -> list[nn.Module]:
        return [self.network.encoder]

    def before_round(self, progress: float) -> None:
        self.pseudo.refresh(POOL, lambda pool: centroid_scores(*self.job.infer(self.network, self.job.target, pool)))

    def losses(self, batch: Batch) -> Losses:
        logits = self.network(batch.target.augmented).logits
        terms = {
            "entropy": losses.entropy(logits),
            "diversity": losses.diversity(logits),
            "pseudo": self.options.pseudo_weight * F.cross_entropy(logits, self.pseudo.labels[batch.target.index]),
        }
        # From a saved model there is no warm-up, and the only labelled rows are a person's answers.
        return terms | self.source_losses(batch) if self.job.start is not None and len(self.job.source) else terms
