"""Self-ensembling: French et al., "Self-ensembling for Visual Domain Adaptation", 2018."""

from dataclasses import dataclass

import torch

from acclimate.data.domains import Batch
from acclimate.methods.aligning import WeightedOptions
from acclimate.methods.base import Method, register
from acclimate.nets.ema import ModelEma
from acclimate.nets.network import Network, evaluating
from acclimate.training.job import Job
from acclimate.training.stages import Losses


@dataclass(frozen=True)
class SelfEnsemblingOptions(WeightedOptions):
    label_smoothing: float = 0.0
    threshold: float = 0.9
    average: float = 0.99


@register
class SelfEnsembling(Method):
    """A student matches its own moving average, the teacher, wherever that is confident."""

    name = "self-ensembling"
    defaults = SelfEnsemblingOptions()
    cost = 1.25
    options: SelfEnsemblingOptions

    def __init__(self, job: Job, options: SelfEnsemblingOptions) -> None:
        super().__init__(job, options)
        self.teacher = ModelEma(self.network, options.average)

    def after_warm_up(self) -> None:
        super().after_warm_up()
        self.teacher.network.load_state_dict(self.network.state_dict())

    def losses(self, batch: Batch) -> Losses:
        with evaluating(self.teacher, self.job.hardware):
            taught = self.teacher.network(batch.target.clean).logits.softmax(1)
        source, target = self.network(batch.both).logits.chunk(2)
        errors = torch.square(target.softmax(1) - taught).sum(1)
        return {
            "source": self.cross_entropy(source, batch.source.labels),
            "consistency": self.options.weight * (errors * (taught.amax(1) > self.options.threshold)).mean(),
        }

    def after_step(self) -> None:
        self.teacher.update(self.network)

    def delivered(self) -> Network:
        return self.teacher.network if self.teacher.updates else self.network
