"""The default: self-training on confident pseudo-labels, as in TripNet, with a curriculum and strong augmentation."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from acclimate.data import probe
from acclimate.data.domains import Batch
from acclimate.methods.base import Method, Options, register
from acclimate.methods.curriculum import admit, vote
from acclimate.methods.job import Job
from acclimate.methods.plan import Losses

SHIFT_SAMPLE = 1024
RAMP = 0.85  # the share of the steps after which `last_share` is reached
# Without a source, a class with no admitted image would be forgotten, so the others are still drawn this often.
SOURCE_FREE_FLOOR = 0.3
IMAGES_PER_NEIGHBOUR = 8  # in an average class; more neighbours than that would outvote the small classes


@dataclass(frozen=True)
class AutoOptions(Options):
    pool: int = 4096  # target images labelled afresh each round; at least 16 a class
    first_share: float = 0.2
    last_share: float = 1.0
    by_class: float = 0.5
    neighbours: int = 10
    anchor: float = 0.5


def _shifted(job: Job) -> bool:
    samples = (
        probe.describe_rows(each, torch.arange(min(len(each), SHIFT_SAMPLE))) for each in (job.source, job.target)
    )
    return probe.separable(*samples)


@register
class Auto(Method):
    name = "auto"
    defaults = AutoOptions()
    source_free = True
    guarded = True
    options: AutoOptions
    pseudo_labels: Tensor

    def __init__(self, job: Job, options: AutoOptions) -> None:
        super().__init__(job, options)
        self.register_buffer("pseudo_labels", torch.zeros(len(job.target), dtype=torch.int64), persistent=False)
        # Self-training pays where there is a shift, or many more images to learn from. Elsewhere it adds only noise.
        if len(job.target) <= len(job.source) and job.start is None and not _shifted(job):
            self.adapts = False
            self.remark = "The target looks just like the source, so there was nothing to adapt to."
        # With no neighbours to correct them, first labels are learnt by heart, so they must be the best there are.
        elif len(job.target) < IMAGES_PER_NEIGHBOUR * job.classes and self.warm_steps and options.warm_steps is None:
            self.warm_steps += self.steps
            self.steps = self.steps // 2 if options.steps is None else self.steps

    def before_round(self, progress: float) -> None:
        job, options = self.job, self.options
        pool = job.target.pool(max(options.pool, min(16 * job.classes, 32_768)))
        logits, features = job.infer(self.network, job.target, pool)
        unadapted_logits, _ = job.infer(self.unadapted, job.target, pool)
        neighbours = min(options.neighbours, len(pool) // (job.classes * IMAGES_PER_NEIGHBOUR))
        confidence, labels = vote(logits, features, unadapted_logits, neighbours, options.anchor).max(1)
        share = options.first_share + (options.last_share - options.first_share) * min(1, progress / RAMP)
        self.pseudo_labels[pool] = labels
        admitted = admit(confidence, labels, share, options.by_class)
        job.target.draw_only(pool, admitted.float().clamp_min(0 if job.start is None else SOURCE_FREE_FLOOR))

    def trained(self) -> list[nn.Module]:
        # Without the source, the head is all that remembers what each class is.
        return [self.network if self.job.start is None else self.network.encoder]

    def losses(self, batch: Batch) -> Losses:
        pseudo_labels = self.pseudo_labels[batch.target.index]
        if not len(self.job.source):
            return {"target": self.cross_entropy(self.network(batch.target.augmented).logits, pseudo_labels)}
        source, target = self.network(batch.both).logits.chunk(2)
        return {
            "source": self.cross_entropy(source, batch.source.labels),
            "target": self.cross_entropy(target, pseudo_labels),
        }
