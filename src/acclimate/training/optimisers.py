"""A phase's optimisers, with rates computed on the device from the progress of the stage."""

from collections.abc import Mapping

import torch
from torch import Tensor

from acclimate.nets.network import Network
from acclimate.runtime.hardware import Hardware
from acclimate.training.muon import Muon
from acclimate.training.stages import Phase

WEIGHT_DECAY = 0.05
PEAK = 0.2  # the share of a stage at which the one-cycle rate is highest


def one_cycle(progress: Tensor) -> Tensor:
    return torch.minimum(progress / PEAK, (1 - progress) / (1 - PEAK)) + 1e-3


class PhaseOptimiser:
    def __init__(self, phase: Phase, hardware: Hardware) -> None:
        self.plan = plan = phase.optimiser
        self.parameters = [p for module in phase.modules for p in module.parameters() if p.requires_grad]
        self.learning_rate = torch.tensor(float(plan.learning_rate), device=hardware.device)
        self.muon_learning_rate = torch.tensor(float(plan.muon_learning_rate), device=hardware.device)
        # The first convolution reads three channels, and is too narrow a matrix to orthogonalise.
        kernels = [p for p in self.parameters if plan.muon_learning_rate and p.ndim == 4 and p.shape[1] > 3]
        self.head_learning_rate = self.learning_rate * plan.head_factor
        networks = [each for module in phase.modules for each in module.modules() if isinstance(each, Network)]
        heads = {id(p) for network in networks for p in network.head.parameters() if plan.head_factor != 1}
        rest = [p for p in self.parameters if all(p is not kernel for kernel in kernels)]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(
                group,
                rate,
                betas=(0.5, 0.999) if plan.kind == "adam" else (0.9, 0.999),
                weight_decay=0.0 if plan.kind == "adam" else WEIGHT_DECAY,
                fused=True,
                capturable=hardware.device.type == "cuda",
            )
            for group, rate in (
                ([p for p in rest if id(p) not in heads], self.learning_rate),
                ([p for p in rest if id(p) in heads], self.head_learning_rate),
            )
            if group
        ]
        if kernels:
            dtype = torch.bfloat16 if hardware.bfloat16 else torch.float32
            self.optimisers.append(Muon(kernels, self.muon_learning_rate, WEIGHT_DECAY, dtype))

    def descend(self, loss: Tensor, progress: Tensor) -> None:
        """Move this phase's parameters, and give no gradient to any others."""
        if self.plan.kind == "one-cycle" or self.plan.cycled:
            factor = one_cycle(progress)
            torch.mul(factor, self.plan.learning_rate, out=self.learning_rate)
            torch.mul(self.learning_rate, self.plan.head_factor, out=self.head_learning_rate)
            torch.mul(factor, self.plan.muon_learning_rate, out=self.muon_learning_rate)
        for parameter in self.parameters:
            parameter.grad = None
        loss.backward(inputs=self.parameters)
        for optimiser in self.optimisers:
            optimiser.step()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": value
            for number, optimiser in enumerate(self.optimisers)
            for index, parameter in enumerate(optimiser.param_groups[0]["params"])
            for name, value in optimiser.state.get(parameter, {}).items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for key, value in state.items():
            number, index, name = key.split(".")
            optimiser = self.optimisers[int(number)]
            parameter = optimiser.param_groups[0]["params"][int(index)]
            # Fused kernels need the moments laid out in memory exactly as their parameter is.
            like = parameter if value.ndim else value.to(parameter.device)
            optimiser.state[parameter][name] = torch.empty_like(like).copy_(value)
