"""Muon (Jordan et al., 2024) for convolution kernels.

torch's takes no kernels and always computes in bfloat16, which is slow on most CPUs. Importing timm for its own
would add over a second to every run on small images.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# The quintic iteration's published coefficients: they drive every singular value to roughly 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315
ITERATIONS = 4
MOMENTUM = 0.9


def orthogonalised(matrix: Tensor) -> Tensor:
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=LINEAR)
    return matrix


class Muon(torch.optim.Optimizer):
    """Steps along the orthogonalised Nesterov momentum, which short runs gain most from."""

    def __init__(self, kernels: Sequence[Tensor], lr: Tensor, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            shrink = 1 - group["lr"] * group["weight_decay"]
            for kernel in (kernel for kernel in group["params"] if kernel.grad is not None):
                state = self.state[kernel]
                if not state:
                    state["momentum"] = torch.zeros_like(kernel)
                state["momentum"].lerp_(kernel.grad, 1 - MOMENTUM)
                # Channels-last order, in which the kernel is already a contiguous matrix.
                direction = kernel.grad.lerp(state["momentum"], MOMENTUM).permute(0, 2, 3, 1)
                update = orthogonalised(direction.flatten(1).to(self.dtype)).view(direction.shape)
                kernel.mul_(shrink).sub_(update.permute(0, 3, 1, 2) * group["lr"])
