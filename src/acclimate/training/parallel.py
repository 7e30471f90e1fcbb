"""Training on a team of processes, each of which draws its share of every batch."""

import warnings
from collections.abc import Callable

import torch.distributed as dist
from torch import nn

from acclimate.data.domains import Batch
from acclimate.runtime.distributed import ProcessGroup
from acclimate.training.stages import Losses, Phase


def average_buffers(module: nn.Module, team: ProcessGroup) -> None:
    """Bring together what each process gathers by itself, such as batch-norm statistics."""
    for buffer in module.buffers() if team.world_size > 1 else ():
        if buffer.is_floating_point():
            dist.all_reduce(buffer)
            buffer /= team.world_size


class _PhaseModule(nn.Module):
    def __init__(self, phase: Phase) -> None:
        super().__init__()
        self.trained, self.losses = nn.ModuleList(phase.modules), phase.losses

    def forward(self, batch: Callable[[], Batch]) -> Losses:
        return self.losses(batch())


def shared_losses(phase: Phase, team: ProcessGroup) -> Callable[[Batch], Losses]:
    """A phase's losses, whose backward pass averages the gradients over all processes."""
    if team.world_size == 1:
        return phase.losses
    with warnings.catch_warnings(action="ignore"):  # newer torch renames the argument, which 2.11 still needs
        parallel = nn.parallel.DistributedDataParallel(_PhaseModule(phase), broadcast_buffers=False)
    return lambda batch: parallel(lambda: batch)  # wrapped, so that it is not copied field by field
