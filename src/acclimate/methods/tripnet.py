"""TripNet: Bekkouch et al., "Triplet Loss Network for Unsupervised Domain Adaptation", 2019."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from acclimate import losses
from acclimate.data.domains import Batch, Sample
from acclimate.losses.adversarial import Confusion
from acclimate.methods.base import Method, Options, register
from acclimate.methods.curriculum import admitted_share, evened, vote
from acclimate.methods.pseudo_labels import PseudoLabels
from acclimate.nets.network import statistics_frozen
from acclimate.nets.papers import tripnet_head
from acclimate.training.job import Job
from acclimate.training.stages import Losses, Phase

POOL = 4096
SETTLING_BATCHES = 20


@dataclass(frozen=True)
class TripNetOptions(Options):
    label_smoothing: float = 0.0
    beta_c: float = 1.0
    beta_p: float = 0.1  # 0 is the ablation WD
    beta_sep: float = 0.3  # 0 is WSL
    lambda_s: float = 1.0
    lambda_t: float = 1.0
    threshold: float = 0.9
    pseudo_labels: bool = True  # false is WPL
    balancing: bool = True  # false is WBF
    confusion: Confusion = "source"
    # The authors label the target in the pass that is trained on, where a label past a strict threshold has next
    # to no gradient. A second pass, on the clean view, labels it independently of that pass's dropout.
    # By rounds, a pool is labelled as `auto` does it, and a growing share of each class replaces the threshold.
    labelling: Literal["same-pass", "second-pass", "rounds"] = "second-pass"
    first_share: float = 0.2
    last_share: float = 0.95
    neighbours: int = 10
    evening: float = 0.0  # of the classes' shares among the pool's labels, from 0 to 1
    cycled: bool = False  # under `optimiser = "adam"`, the rate of the adaptation rises and then falls to zero
    statistics: Literal["both", "target"] = "target"  # which passes update batch norm's running statistics


@register
class TripNet(Method):
    name = "tripnet"
    defaults = TripNetOptions()
    cost = 1.4
    options: TripNetOptions

    def __init__(self, job: Job, options: TripNetOptions) -> None:
        super().__init__(job, options)
        self.discriminator = tripnet_head(self.network.width, 1)
        self.pseudo = PseudoLabels(job.target)

    def phases(self) -> list[Phase]:
        optimiser = replace(self.optimiser(), cycled=self.options.cycled)
        return [
            Phase(self.losses, [self.network], optimiser),
            Phase(self.discriminator_losses, [self.discriminator], optimiser),
        ]

    def before_round(self, progress: float) -> None:
        job, options = self.job, self.options
        if options.labelling != "rounds":
            return
        if progress == 0:  # batch norm still holds the source's statistics
            with torch.no_grad(), job.hardware.autocast():
                for _ in range(SETTLING_BATCHES):
                    self.network(job.target.take(job.target.draw(options.batch)))

        def votes(pool: Tensor) -> Tensor:
            logits, features = job.infer(self.network, job.target, pool)
            return vote(evened(logits, options.evening), features, options.neighbours)

        self.pseudo.refresh(POOL, votes, admitted_share(options.first_share, options.last_share, progress))

    def pseudo_labels(self, target: Sample, logits: Tensor) -> tuple[Tensor, Tensor]:
        """A label for each target row, and whether it is confident."""
        if self.options.labelling == "rounds":
            return self.pseudo.labels[target.index], self.pseudo.admitted[target.index]
        if self.options.labelling == "second-pass":
            with torch.no_grad(), statistics_frozen(self.network):
                logits = self.network(target.clean).logits
        confidence, labels = logits.detach().softmax(1).max(1)
        return labels, confidence >= self.options.threshold

    def losses(self, batch: Batch) -> Losses:
        """Eq. 9."""
        options, classes = self.options, self.job.classes
        with statistics_frozen(self.network) if options.statistics == "target" else nullcontext():
            source = self.network(batch.source.augmented)
        target = self.network(batch.target.augmented)
        pseudo_labels, confident = self.pseudo_labels(batch.target, target.logits)
        confident = confident & options.pseudo_labels
        self.latents = source.features.detach(), target.features.detach()

        whole = self.job.team.whole_batch
        separability = losses.separability(
            whole(torch.cat([source.features, target.features])),
            whole(torch.cat([batch.source.labels, pseudo_labels])),
            whole(torch.cat([torch.ones_like(confident), confident])),
            classes,
        )
        if options.balancing:
            separability = separability * losses.balancing_factor(whole(pseudo_labels), whole(confident), classes)
        domains = self.discriminator(source.features), self.discriminator(target.features)
        source_loss = self.cross_entropy(source.logits, batch.source.labels)
        target_loss = losses.masked_cross_entropy(target.logits, pseudo_labels, confident)
        return {
            "source": options.beta_c * options.lambda_s * source_loss,
            "target": options.beta_c * options.lambda_t * target_loss,
            "confusion": options.beta_p * losses.confusion(*domains, options.confusion),
            "separability": options.beta_sep * separability,
        }

    def discriminator_losses(self, batch: Batch) -> Losses:
        """Eq. 5, on the latents of the phase before."""
        return {"discriminator": losses.discrimination(*map(self.discriminator, self.latents))}
