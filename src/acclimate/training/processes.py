"""Several processes under torchrun. Each draws its share of every batch, and the first writes the run."""

import atexit
import os
import warnings
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn

from acclimate.data.domains import Batch
from acclimate.methods.plan import Losses, Phase


def join(device: torch.device) -> None:
    """Meet the other processes, if torchrun started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)


def count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if count() > 1 else 0


def wait_for_all() -> None:
    if count() > 1:
        dist.barrier()


def average_buffers(module: nn.Module) -> None:
    """Bring together what each process gathers by itself: batch-norm statistics and class centres."""
    for buffer in module.buffers() if count() > 1 else ():
        if buffer.is_floating_point():
            dist.all_reduce(buffer)
            buffer /= count()


class _PhaseModule(nn.Module):
    def __init__(self, phase: Phase) -> None:
        super().__init__()
        self.trained, self.losses = nn.ModuleList(phase.modules), phase.losses

    def forward(self, batch: Callable[[], Batch]) -> Losses:
        return self.losses(batch())


def shared_losses(phase: Phase) -> Callable[[Batch], Losses]:
    """A phase's losses, whose backward pass averages the gradients over all processes."""
    if count() == 1:
        return phase.losses
    with warnings.catch_warnings(action="ignore"):  # newer torch renames the argument, which 2.11 still needs
        parallel = nn.parallel.DistributedDataParallel(_PhaseModule(phase), broadcast_buffers=False)
    return lambda batch: parallel(lambda: batch)  # wrapped, so that it is not copied field by field
