"""Run the steps of one stage: eagerly, or on CUDA by replaying one captured graph."""

from collections.abc import Mapping

import torch
from torch import Tensor

from acclimate.data.domains import Batch, LabelledSample, Sample
from acclimate.runtime.tensors import prefixed, unprefixed
from acclimate.training.optimisers import PhaseOptimiser
from acclimate.training.parallel import shared_losses
from acclimate.training.stages import Stage, Trainable

EAGER_STEPS = 2  # before capture, so that optimiser state and library handles exist


class Stepper:
    def __init__(self, method: Trainable, stage: Stage) -> None:
        job, device = method.job, method.job.hardware.device
        self.job, self.stage, self.batch_size = job, stage, max(2, method.options.batch // job.team.world_size)
        self.optimisers = [PhaseOptimiser(phase, job.hardware) for phase in stage.phases]
        self.losses = [shared_losses(phase, job.team) for phase in stage.phases]
        self.step_number = torch.zeros((), device=device)
        self.totals: dict[str, Tensor] = {}
        self.graph: torch.cuda.CUDAGraph | None = None
        self.capturable = (
            job.team.world_size == 1 and device.type == "cuda" and job.source.resident and job.target.resident
        )
        self.eager_steps = 0

    def run(self, first: int, count: int) -> dict[str, float]:
        """Take `count` steps, and return the mean of each loss. Only that waits for the device."""
        self.step_number.fill_(first)
        for total in self.totals.values():
            total.zero_()
        for _ in range(count):
            if self.capturable and self.graph is None and self.eager_steps >= EAGER_STEPS:
                self.graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self.graph):
                    self._step()
            if self.graph:
                self.graph.replay()
            else:
                self._step()
                self.eager_steps += 1
        return {name: total.item() / count for name, total in self.totals.items()}

    def _step(self) -> None:
        job = self.job
        progress = (self.step_number + 0.5) / self.stage.steps
        batch = None
        for phase, compute, optimiser in zip(self.stage.phases, self.losses, self.optimisers, strict=True):
            if batch is None or phase.fresh_batch:
                source = LabelledSample(job.source, self.batch_size, job.augment)
                target = Sample(job.target, self.batch_size * self.stage.target_multiple, job.augment)
                batch = Batch(source, target, progress)
            with job.hardware.autocast():
                losses = compute(batch)
            optimiser.descend(torch.stack([loss.float() for loss in losses.values()]).sum(), progress)
            for name, loss in losses.items():
                if name not in self.totals:
                    self.totals[name] = torch.zeros_like(self.step_number)
                self.totals[name] += loss.detach()
        if self.stage.after_step:
            with torch.no_grad():
                self.stage.after_step()
        self.step_number += 1

    def state(self) -> dict[str, Tensor]:
        return prefixed({str(number): optimiser.state() for number, optimiser in enumerate(self.optimisers)})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for number, optimiser in enumerate(self.optimisers):
            optimiser.restore(unprefixed(state, str(number)))
