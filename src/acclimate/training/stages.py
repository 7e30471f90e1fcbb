"""How a method describes its training to the loop: stages of steps, each step made of ordered phases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor, nn

from acclimate.data.domains import Batch
from acclimate.training.job import Job

Losses = dict[str, Tensor]


@dataclass(frozen=True)
class Optimiser:
    learning_rate: float
    # one-cycle: AdamW whose rate rises and falls, with Muon on the inner convolutions if `muon_learning_rate` is set.
    # adam: Adam at a constant rate with betas (0.5, 0.999), as both papers use.
    kind: Literal["one-cycle", "adam"] = "one-cycle"
    muon_learning_rate: float = 0.0
    head_factor: float = 1.0  # of the learning rate, for the networks' heads
    cycled: bool = False  # adam's rate rises and falls too


@dataclass(frozen=True)
class Phase:
    """One forward and one backward pass. The named losses are summed, and move only `modules`."""

    losses: Callable[[Batch], Losses]
    modules: Sequence[nn.Module]
    optimiser: Optimiser
    fresh_batch: bool = False  # draw new rows rather than reuse those of the phase before


@dataclass(frozen=True)
class Stage:
    """Steps run in rounds. A step must not read a tensor's value on the host; the round's hooks may."""

    name: str
    steps: int
    phases: Sequence[Phase]
    round_steps: int = 100
    before_round: Callable[[float], None] | None = None  # given the share of the stage that is done
    after_step: Callable[[], None] | None = None
    finish: Callable[[], None] | None = None
    target_multiple: int = 1  # target rows in a batch, for each source row


class Trainable(nn.Module):
    """All that the loop knows of a method."""

    job: Job
    options: Any  # with at least `batch` and `balance_source`

    def stages(self) -> list[Stage]:
        raise NotImplementedError
