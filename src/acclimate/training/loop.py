"""Train a method: stage by stage, in rounds that are seeded, checked, logged and checkpointed."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from acclimate import progress
from acclimate.errors import AcclimateError, some_of
from acclimate.files import write_text
from acclimate.methods.base import Method
from acclimate.methods.plan import Stage
from acclimate.runs import CHECKPOINT, METRICS
from acclimate.training.checkpoint import Checkpoint
from acclimate.training.stepper import Stepper

SECONDS_BETWEEN_CHECKPOINTS = 5.0

History = list[dict[str, Any]]


def seed_with(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


@dataclass
class Loop:
    method: Method
    seed: int
    folder: Path | None = None  # for the checkpoint and the metrics; a checkpoint found there is continued
    # Extra figures for the log, given the stage's length and the step. Nothing reads them back.
    monitor: Callable[[int, int], dict[str, float]] | None = None
    history: History = field(default_factory=list)

    def train(self) -> History:
        method, job = self.method, self.method.job
        method.to(job.hardware.device)
        saved = self._restore()
        self.next_checkpoint = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        with job.hardware.repeatable(), torch.enable_grad():
            for number, stage in enumerate(method.stages()):
                if saved and number < saved.stage:
                    continue
                job.source.weigh(method.source_weights())
                job.target.weigh(torch.ones(len(job.target)))
                if stage.steps:
                    self._train_stage(number, stage, saved if saved and number == saved.stage else None)
                if stage.finish:
                    stage.finish()
        self._write_metrics()
        return self.history

    def _train_stage(self, number: int, stage: Stage, saved: Checkpoint | None) -> None:
        stepper = Stepper(self.method, stage)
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
                self._log(stage, start + count, stepper.run(start, count))
                self._checkpoint_if_due(number, start + count, stepper)
                advance(count)

    def _log(self, stage: Stage, step: int, losses: dict[str, float]) -> None:
        if broken := [name for name, loss in losses.items() if not math.isfinite(loss)]:
            raise AcclimateError(
                f"Training stopped: a loss ({some_of(broken)}) is not finite by step {step} of {stage.name!r}. "
                "Lower the rate under [options], or set precision to float32."
            )
        watched = self.monitor(stage.steps, step) if self.monitor else {}
        self.history.append({"stage": stage.name, "step": step, "losses": losses, **watched})

    def _checkpoint_if_due(self, number: int, step: int, stepper: Stepper) -> None:
        started = time.monotonic()
        if self.folder and started >= self.next_checkpoint:
            state = Checkpoint(number, step, self.method.state_dict(), stepper.state(), self.history)
            state.save(self.folder / CHECKPOINT)
            self._write_metrics()
            # A large model or a slow disk gets fewer checkpoints, so that they cost 2% of the time at most.
            now = time.monotonic()
            self.next_checkpoint = now + max(SECONDS_BETWEEN_CHECKPOINTS, 50 * (now - started))

    def _restore(self) -> Checkpoint | None:
        if not (self.folder and (self.folder / CHECKPOINT).exists()):
            return None
        saved = Checkpoint.load(self.folder / CHECKPOINT)
        self.method.load_state_dict(saved.method)
        self.history = saved.history
        progress.note(f"Resuming after step {saved.step:,} of stage {saved.stage + 1}")
        return saved

    def _write_metrics(self) -> None:
        if self.folder:
            write_text(self.folder / METRICS, "".join(json.dumps(row) + "\n" for row in self.history))
