"""DAN: Long et al., "Learning Transferable Features with Deep Adaptation Networks", 2015."""

from torch import Tensor

from acclimate.losses import multi_kernel_mmd
from acclimate.methods.aligning import AligningMethod
from acclimate.methods.base import register
from acclimate.nets.network import Output


@register
class Dan(AligningMethod):
    name = "dan"

    def adaptation(self, source: Output, target: Output, progress: Tensor) -> Tensor:
        return multi_kernel_mmd(source.features, target.features)
