"""An exponential moving average of a network's weights.

timm's and torch's compute the decay on the host, where a CUDA graph would freeze it at its first value.
"""

import copy

import torch
from torch import Tensor, nn

from acclimate.nets.network import Network


class ModelEma(nn.Module):
    updates: Tensor

    def __init__(self, network: Network, decay: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).requires_grad_(False)
        self.decay = decay
        self.register_buffer("updates", torch.zeros(()))

    def update(self, network: Network) -> None:
        # The decay starts at zero, so that a short run's average is not mostly its first weights.
        share = (9 / (self.updates + 9)).clamp_min(1 - self.decay)
        ours, theirs = _floats(self.network), _floats(network)
        gaps = torch._foreach_sub(theirs, ours)
        torch._foreach_mul_(gaps, share)
        torch._foreach_add_(ours, gaps)
        self.updates += 1


def _floats(network: Network) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
