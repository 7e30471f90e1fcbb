"""TripNet: Bekkouch et al., "Triplet Loss Network for Unsupervised Domain Adaptation", 2019."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Literal

import torch

from acclimate import losses
from acclimate.data.domains import Batch
from acclimate.losses.adversarial import Confusion
from acclimate.methods.base import Method, Options, register
from acclimate.methods.job import Job
from acclimate.methods.plan import Losses, Phase
from acclimate.nets.network import statistics_frozen
from acclimate.nets.papers import tripnet_head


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
    labelling: Literal["same-pass", "second-pass"] = "second-pass"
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

    def phases(self) -> list[Phase]:
        return [
            Phase(self.losses, [self.network], self.optimiser()),
            Phase(self.discriminator_losses, [self.discriminator], self.optimiser()),
        ]

    def losses(self, batch: Batch) -> Losses:
        """Eq. 9."""
        options, classes = self.options, self.job.classes
        with statistics_frozen(self.network) if options.statistics == "target" else nullcontext():
            source = self.network(batch.source.augmented)
        target = self.network(batch.target.augmented)
        guesses = target.logits.detach()
        if options.labelling == "second-pass":
            with torch.no_grad(), statistics_frozen(self.network):
                guesses = self.network(batch.target.clean).logits
        confidence, pseudo_labels = guesses.softmax(1).max(1)
        confident = (confidence >= options.threshold) & options.pseudo_labels
        self.latents = source.features.detach(), target.features.detach()

        separability = losses.separability(
            torch.cat([source.features, target.features]),
            torch.cat([batch.source.labels, pseudo_labels]),
            torch.cat([torch.ones_like(confident), confident]),
            classes,
        )
        if options.balancing:
            separability = separability * losses.balancing_factor(pseudo_labels, confident, classes)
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
