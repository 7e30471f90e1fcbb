"""MDD: Zhang et al., "Bridging Theory and Algorithm for Domain Adaptation", 2019."""

from torch import Tensor

from acclimate.losses import margin_disparity, reversal_ramp, reverse_gradient
from acclimate.methods.aligning import AligningMethod, WeightedOptions
from acclimate.methods.base import register
from acclimate.nets.heads import perceptron
from acclimate.nets.network import Output
from acclimate.training.job import Job

REVERSAL = 0.1


@register
class Mdd(AligningMethod):
    name = "mdd"
    defaults = WeightedOptions(weight=0.2)

    def __init__(self, job: Job, options: WeightedOptions) -> None:
        super().__init__(job, options)
        self.adversary = perceptron([self.network.width, 256, job.classes])

    def adaptation(self, source: Output, target: Output, progress: Tensor) -> Tensor:
        strength = REVERSAL * reversal_ramp(progress)
        rivals = [self.adversary(reverse_gradient(each.features, strength)).float() for each in (source, target)]
        return margin_disparity(source.logits, target.logits, rivals[0], rivals[1])
