"""CDAN: Long et al., "Conditional Adversarial Domain Adaptation", 2018."""

import torch
from torch import Tensor

from acclimate.methods.aligning import WeightedOptions
from acclimate.methods.base import register
from acclimate.methods.dann import Dann
from acclimate.nets.network import Output
from acclimate.training.job import Job

WIDEST_PRODUCT = 4096
RANDOM_WIDTH = 1024


@register
class Cdan(Dann):
    """DANN whose discriminator reads the outer product of features and predictions, or a random sketch of it."""

    name = "cdan"
    feature_map: Tensor
    class_map: Tensor

    def __init__(self, job: Job, options: WeightedOptions) -> None:
        super().__init__(job, options)
        if self.sketched:
            self.register_buffer("feature_map", torch.randn(self.network.width, RANDOM_WIDTH))
            self.register_buffer("class_map", torch.randn(job.classes, RANDOM_WIDTH))

    @property
    def sketched(self) -> bool:
        return self.network.width * self.job.classes > WIDEST_PRODUCT

    def evidence_width(self) -> int:
        return RANDOM_WIDTH if self.sketched else self.network.width * self.job.classes

    def evidence(self, output: Output) -> Tensor:
        probabilities = output.logits.detach().softmax(1)
        if self.sketched:
            return (output.features @ self.feature_map) * (probabilities @ self.class_map) / RANDOM_WIDTH**0.5
        return (probabilities[:, :, None] * output.features[:, None]).flatten(1)
