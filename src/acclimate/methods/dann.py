"""DANN: Ganin et al., "Domain-Adversarial Training of Neural Networks", 2016."""

import torch
from torch import Tensor

from acclimate.losses import discrimination, reversal_ramp, reverse_gradient
from acclimate.methods.aligning import AligningMethod, WeightedOptions
from acclimate.methods.base import register
from acclimate.nets.heads import perceptron
from acclimate.nets.network import Output
from acclimate.training.job import Job


@register
class Dann(AligningMethod):
    name = "dann"
    defaults = WeightedOptions(weight=0.5)

    def __init__(self, job: Job, options: WeightedOptions) -> None:
        super().__init__(job, options)
        self.discriminator = perceptron([self.evidence_width(), 256, 256, 1])

    def evidence_width(self) -> int:
        return self.network.width

    def evidence(self, output: Output) -> Tensor:
        """What the discriminator reads."""
        return output.features

    def adaptation(self, source: Output, target: Output, progress: Tensor) -> Tensor:
        evidence = reverse_gradient(torch.cat([self.evidence(source), self.evidence(target)]), reversal_ramp(progress))
        return discrimination(*self.discriminator(evidence).chunk(2)) / 2
