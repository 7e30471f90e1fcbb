"""MCD: Saito et al., "Maximum Classifier Discrepancy for Unsupervised Domain Adaptation", 2018."""

import torch
from torch import Tensor

from acclimate.data.domains import Batch
from acclimate.losses import classifier_discrepancy
from acclimate.methods.aligning import WeightedOptions
from acclimate.methods.base import Method, register
from acclimate.training.job import Job
from acclimate.training.stages import Losses, Phase


@register
class Mcd(Method):
    """Two heads learn to disagree on the target, and the encoder to make them agree. The first is delivered."""

    name = "mcd"
    defaults = WeightedOptions()
    cost = 1.3
    options: WeightedOptions

    def __init__(self, job: Job, options: WeightedOptions) -> None:
        super().__init__(job, options)
        self.second_head = job.new_network().head

    def phases(self) -> list[Phase]:
        return [
            Phase(self.losses, [self.network.encoder], self.optimiser()),
            Phase(self.head_losses, [self.network.head, self.second_head], self.optimiser()),
        ]

    def losses(self, batch: Batch) -> Losses:
        """The encoder's part of the paper's steps A and C."""
        features = self.network(batch.both).features
        self.features = features.detach()
        source, discrepancy = self.terms(features, batch.source.labels)
        return {"source": source, "discrepancy": discrepancy}

    def head_losses(self, batch: Batch) -> Losses:
        """Step B."""
        source, discrepancy = self.terms(self.features, batch.source.labels)
        return {"heads": source - discrepancy}

    def terms(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(features.device.type, enabled=False):
            first, second = (head(features).chunk(2) for head in (self.network.head, self.second_head))
        source = self.cross_entropy(first[0], labels) + self.cross_entropy(second[0], labels)
        # The paper averages over ten or twelve classes; with more, a plain mean would fade to nothing.
        weight = self.options.weight * self.job.classes / 10
        return source, weight * classifier_discrepancy(first[1], second[1])
