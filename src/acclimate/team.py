"""The processes that torchrun started, and how they split work that each of them needs the results of."""

import atexit
import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from acclimate import cache

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """Every member must call each method, in the same order. A team of one waits for nobody."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone writes and reports."""
        return self.rank == 0

    def wait_for_all(self) -> None:
        if self.size > 1:
            dist.barrier()

    def gather(self, own: T) -> list[T]:
        everyone: list[Any] = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(everyone, own)
        return everyone

    def in_turn(self, own: Iterator[T]) -> Iterator[T]:
        """Everyone's results in order, where each member made those of `pieces[rank::size]`."""
        for result in chain(own, repeat(None)):
            for each in self.gather(result):
                if each is None:
                    return
                yield each

    def whole_batch(self, rows: Tensor) -> Tensor:
        """Every member's rows of a batch, for a loss that needs them all, such as one on class centres or counts."""
        if self.size == 1:
            return rows
        parts = [torch.empty_like(rows) for _ in range(self.size)]
        dist.all_gather(parts, rows.detach().contiguous())
        if rows.requires_grad:  # only this member moves these rows, and gradients are averaged, not summed
            parts[self.rank] = parts[self.rank] + self.size * (rows - rows.detach())
        return torch.cat(parts)

    def cached(
        self, kind: str, key: str, make: Callable[["Team"], Iterator[T]], write: Callable[[Path, Iterator[T]], None]
    ) -> Path:
        """A cache entry whose pieces all help to `make`. A machine that cannot see the leader's cache fills its own."""
        if self.size > 1 and not self.gather(cache.holds(kind, key))[0]:
            pieces = make(self)
            if self.leads:
                cache.fetch(kind, key, lambda folder: write(folder, pieces))
            deque(pieces, maxlen=0)
            self.wait_for_all()
        return cache.fetch(kind, key, lambda folder: write(folder, make(ALONE)))


ALONE = Team()


def present_team() -> Team:
    return Team(dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else ALONE


def join_team(device: torch.device) -> Team:
    """Meet the other processes, if torchrun started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return present_team()
