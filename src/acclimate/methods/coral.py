"""Deep CORAL: Sun and Saenko, "Correlation Alignment for Deep Domain Adaptation", 2016."""

import torch
from torch import Tensor

from acclimate.losses import coral
from acclimate.methods.aligning import AligningMethod, WeightedOptions
from acclimate.methods.base import register
from acclimate.nets.network import Output


@register
class Coral(AligningMethod):
    name = "coral"
    defaults = WeightedOptions(weight=0.5)

    def adaptation(self, source: Output, target: Output, progress: Tensor) -> Tensor:
        # The loss grows with the fourth power of the features' scale, so the encoder could just shrink them.
        spread = (torch.cat([source.features, target.features]).var(0).mean() + 1e-6).sqrt()
        return coral(source.features / spread, target.features / spread)
