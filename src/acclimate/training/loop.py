"""Train a method: stage by stage, in rounds that are seeded, checked, logged and checkpointed."""

import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from acclimate.errors import AcclimateError, some_of
from acclimate.runtime import progress
from acclimate.runtime.files import write_text
from acclimate.runtime.seeding import seed_with
from acclimate.training.checkpoint import Checkpoint
from acclimate.training.parallel import average_buffers
from acclimate.training.stages import Stage, Trainable
from acclimate.training.stepper import Stepper

CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.jsonl"
SECONDS_BETWEEN_CHECKPOINTS = 5.0
CHECKPOINT_PATIENCE = 50  # times as long as the last took to write, so that a slow disk costs 2% at most
MONITOR_POINTS = 40  # about this many in a stage

History = list[dict[str, Any]]
Watcher = Callable[[Any], dict[str, float]]


def _shapes(state: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in state.items()}


@dataclass
class Loop:
    method: Trainable
    seed: int
    folder: Path | None = None  # for the checkpoint and the metrics; a checkpoint found there is continued
    monitor: Watcher | None = None  # figures for the log, which nothing reads back
    history: History = field(default_factory=list)

    def train(self) -> History:
        method, job = self.method, self.method.job
        method.to(job.hardware.device)
        saved = self._restore()
        job.team.barrier()  # until each has read the checkpoint that the first will replace
        self.next_checkpoint = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        with job.hardware.repeatable(), torch.enable_grad():
            for number, stage in enumerate(method.stages()):
                if saved and number < saved.stage:
                    continue
                job.source.reset_weights(method.options.balance_source)
                job.target.weigh(torch.ones(len(job.target)))
                if stage.steps:
                    self._train_stage(number, stage, saved if saved and number == saved.stage else None)
                if stage.finish:
                    stage.finish()
        self._write_metrics()
        return self.history

    def _train_stage(self, number: int, stage: Stage, saved: Checkpoint | None) -> None:
        stepper, team = Stepper(self.method, stage), self.method.job.team
        first = saved.step if saved else 0
        if saved:
            stepper.restore(saved.optimisers)
        with progress.bar(stage.name, stage.steps, first) as advance:
            for start in range(first, stage.steps, stage.round_steps):
                count = min(stage.round_steps, stage.steps - start)
                seed_with(self.seed, number, start)
                self.method.train()
                if stage.before_round:
                    stage.before_round(start / stage.steps)
                seed_with(self.seed, number, start, 1 + team.rank)  # alike so far, but now each draws its own
                losses = stepper.run(start, count)
                average_buffers(self.method, team)
                self._log(stage, start + count, losses)
                self._checkpoint_if_due(number, start + count, stepper)
                advance(count)

    def _log(self, stage: Stage, step: int, losses: dict[str, float]) -> None:
        if broken := [name for name, loss in losses.items() if not math.isfinite(loss)]:
            raise AcclimateError(
                f"Training stopped: a loss ({some_of(broken)}) is not finite by step {step} of {stage.name!r}. "
                "Lower the rate under [options], or set precision to float32."
            )
        every = stage.round_steps * max(1, stage.steps // stage.round_steps // MONITOR_POINTS)
        due = step % every == 0 or step == stage.steps
        watched = {"accuracy": self.monitor(self.method)} if self.monitor and due else {}
        self.history.append({"stage": stage.name, "step": step, "losses": losses, **watched})

    def _checkpoint_if_due(self, number: int, step: int, stepper: Stepper) -> None:
        started = time.monotonic()
        if self.folder and self.method.job.team.is_main and started >= self.next_checkpoint:
            state = Checkpoint(number, step, self.method.state_dict(), stepper.state(), self.history)
            state.save(self.folder / CHECKPOINT)
            self._write_metrics()
            now = time.monotonic()
            self.next_checkpoint = now + max(SECONDS_BETWEEN_CHECKPOINTS, CHECKPOINT_PATIENCE * (now - started))

    def _restore(self) -> Checkpoint | None:
        if not (self.folder and (self.folder / CHECKPOINT).exists()):
            return None
        saved = Checkpoint.load(self.folder / CHECKPOINT)
        if not saved or _shapes(saved.method) != _shapes(self.method.state_dict()):
            progress.note("The checkpoint is from another version, so training starts again.")
            return None
        self.method.load_state_dict(saved.method)
        self.history = saved.history
        progress.note(f"Resuming after step {saved.step:,} of stage {saved.stage + 1}")
        return saved

    def _write_metrics(self) -> None:
        if self.folder and self.method.job.team.is_main:
            write_text(self.folder / METRICS, "".join(json.dumps(row) + "\n" for row in self.history))
