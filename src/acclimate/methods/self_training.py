"""Self-training on confident pseudo-labels, as in TripNet, with a curriculum and strong augmentation."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from acclimate.data.domains import Batch
from acclimate.methods.base import Method, Options
from acclimate.methods.curriculum import admit, admitted_share, vote
from acclimate.methods.job import Job
from acclimate.methods.plan import Losses

# Without a source, a class with no admitted image would be forgotten, so the others are still drawn this often.
SOURCE_FREE_FLOOR = 0.3


@dataclass(frozen=True)
class SelfTrainingOptions(Options):
    pool: int = 4096  # target images labelled afresh each round; at least 16 a class
    first_share: float = 0.2
    last_share: float = 1.0
    by_class: float = 0.5
    neighbours: int = 10
    anchor: float = 0.5


class SelfTraining(Method):
    source_free = True
    options: SelfTrainingOptions
    pseudo_labels: Tensor

    def __init__(self, job: Job, options: SelfTrainingOptions) -> None:
        super().__init__(job, options)
        self.register_buffer("pseudo_labels", torch.zeros(len(job.target), dtype=torch.int64), persistent=False)

    def pool(self, size: int) -> Tensor:
        return self.job.target.pool(max(size, min(16 * self.job.classes, 32_768)))

    def before_round(self, progress: float) -> None:
        job, options = self.job, self.options
        pool = self.pool(options.pool)
        unadapted_logits, _ = job.infer(self.unadapted, job.target, pool, averaged=True)
        logits, features = job.infer(self.network, job.target, pool, averaged=True)
        confidence, labels = vote(logits, features, options.neighbours, unadapted_logits, options.anchor).max(1)
        self.pseudo_labels[pool] = labels
        share = admitted_share(options.first_share, options.last_share, progress)
        admitted = admit(confidence, labels, share, options.by_class)
        job.target.draw_only(pool, admitted.float().clamp_min(0 if job.start is None else SOURCE_FREE_FLOOR))

    def trained(self) -> list[nn.Module]:
        # Without the source, the head is all that remembers what each class is.
        return [self.network if self.job.start is None else self.network.encoder]

    def losses(self, batch: Batch) -> Losses:
        if len(self.job.source):
            return self.joint_losses(self.network, batch)
        logits = self.network(batch.target.augmented).logits
        return {"target": self.cross_entropy(logits, self.pseudo_labels[batch.target.index])}

    def joint_losses(self, network: nn.Module, batch: Batch) -> Losses:
        """Every row counts alike, whichever domain it is from."""
        source, target = network(batch.both).logits.split([batch.source.count, batch.target.count])
        return {
            "source": self.cross_entropy(source, batch.source.labels) * (len(source) / len(target)),
            "target": self.cross_entropy(target, self.pseudo_labels[batch.target.index]),
        }
