"""VADA: Shu et al., "A DIRT-T Approach to Unsupervised Domain Adaptation", 2018; Eq. 1 to 3 of Wu et al., 2019."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from acclimate import losses
from acclimate.data.domains import Batch
from acclimate.methods.base import Method, Options, register
from acclimate.nets.ema import ModelEma
from acclimate.nets.heads import perceptron
from acclimate.nets.network import Network, Output, statistics_frozen
from acclimate.training.job import Job
from acclimate.training.stages import Losses, Phase


@dataclass(frozen=True)
class VadaOptions(Options):
    label_smoothing: float = 0.0
    domain_weight: float = 0.01
    source_vat_weight: float = 0.0
    target_weight: float = 0.1  # of the entropy and of VAT
    radius: float = 3.5  # for pixels from -1 to 1
    probe: float = 1.0  # the paper's 1e-6 works only where dropout and noise supply the direction
    average: float = 0.998  # decay of the moving average that is delivered


@register
class Vada(Method):
    name = "vada"
    defaults = VadaOptions()
    cost = 2.2
    options: VadaOptions

    def __init__(self, job: Job, options: VadaOptions) -> None:
        super().__init__(job, options)
        self.discriminator = perceptron([self.network.middle_width, 100, 1])
        self.ema = ModelEma(self.network, options.average)

    def trained(self) -> list[torch.nn.Module]:
        return [self.network]

    def phases(self) -> list[Phase]:
        main = Phase(self.losses, self.trained(), self.optimiser(), fresh_batch=True)
        if not self.options.domain_weight:
            return [main]
        return [Phase(self.discriminator_losses, [self.discriminator], self.optimiser()), main]

    def discriminator_losses(self, batch: Batch) -> Losses:
        with torch.no_grad():
            outputs = self.job.hardware.at_once(
                *(partial(self.aside, each.augmented) for each in (batch.source, batch.target))
            )
        return {"discriminator": losses.discrimination(*(self.discriminator(each.middle) for each in outputs)) / 2}

    def aside(self, inputs: Tensor) -> Output:
        """Only the clean target pass updates batch norm's running statistics."""
        with statistics_frozen(self.network):
            return self.network(inputs)

    def losses(self, batch: Batch) -> Losses:
        passes = partial(self.aside, batch.source.augmented), partial(self.network, batch.target.augmented)
        return self.adaptation_losses(batch, *self.job.hardware.at_once(*passes))

    def adaptation_losses(
        self, batch: Batch, source: Output, target: Output, **more_vat: Callable[[], Tensor]
    ) -> Losses:
        """Eq. 1."""
        options = self.options
        if weight := options.source_vat_weight:
            source_vat = partial(self.vat, weight, self.network, batch.source.augmented, source)
            more_vat = {"source_vat": source_vat, **more_vat}
        terms = {
            "source": self.cross_entropy(source.logits, batch.source.labels),
            **self.target_losses(batch, target, **more_vat),
        }
        if options.domain_weight:
            domains = self.discriminator(source.middle), self.discriminator(target.middle)
            terms["domain"] = options.domain_weight * losses.confusion(*domains, "swapped") / 2
        return terms

    def target_losses(self, batch: Batch, target: Output, **more_vat: Callable[[], Tensor]) -> Losses:
        """The entropy and VAT. Any other VAT terms are computed beside this one."""
        weight = self.options.target_weight
        own: Callable[[], Tensor] = partial(self.vat, weight, self.network, batch.target.augmented, target)
        vat = {"target_vat": own, **more_vat}
        return {
            "entropy": weight * losses.entropy(target.logits),
            **dict(zip(vat, self.job.hardware.at_once(*vat.values()), strict=True)),
        }

    def vat(self, weight: float, network: Network, inputs: Tensor, clean: Output) -> Tensor:
        scale = self.job.track.input_scale
        radius, probe = scale * self.options.radius, scale * self.options.probe
        with statistics_frozen(network):
            return weight * losses.virtual_adversarial(lambda x: network(x).logits, inputs, clean.logits, radius, probe)

    def after_step(self) -> None:
        self.ema.update(self.network)

    def delivered(self) -> Network:
        return self.ema.network if self.ema.updates else self.network
