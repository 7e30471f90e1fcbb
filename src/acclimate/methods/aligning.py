"""The shape that most classic methods share: the source's cross-entropy, plus a weighted adaptation term."""

from dataclasses import dataclass

from torch import Tensor

from acclimate.data.domains import Batch
from acclimate.methods.base import Method, Options
from acclimate.nets.network import Output
from acclimate.training.stages import Losses


@dataclass(frozen=True)
class WeightedOptions(Options):
    weight: float = 1.0


class AligningMethod(Method):
    """A subclass overrides `adaptation`. Both domains go through the network in one augmented batch."""

    defaults = WeightedOptions()
    options: WeightedOptions

    def adaptation(self, source: Output, target: Output, progress: Tensor) -> Tensor:
        raise NotImplementedError

    def losses(self, batch: Batch) -> Losses:
        source, target = self.network(batch.both).halves()
        return {
            "source": self.cross_entropy(source.logits, batch.source.labels),
            self.name: self.options.weight * self.adaptation(source, target, batch.progress),
        }
