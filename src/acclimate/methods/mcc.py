"""MCC: Jin et al., "Minimum Class Confusion for Versatile Domain Adaptation", 2020."""

from torch import Tensor

from acclimate.losses import class_confusion
from acclimate.methods.aligning import AligningMethod
from acclimate.methods.base import register
from acclimate.nets.network import Output


@register
class Mcc(AligningMethod):
    name = "mcc"

    def adaptation(self, source: Output, target: Output, progress: Tensor) -> Tensor:
        return class_confusion(target.logits)
