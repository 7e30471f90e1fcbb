"""The processes that torchrun started, and how they split work that each of them needs the results of."""

import atexit
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.nn.functional import all_gather as all_gather_with_gradient

from acclimate.runtime import cache

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """Every process must call each method, in the same order. A group of one waits for nobody."""

    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """The main process alone writes and reports."""
        return self.rank == 0

    def barrier(self) -> None:
        if self.world_size > 1:
            dist.barrier()

    def all_gather(self, own: T) -> list[T]:
        everyone: list[Any] = [own] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(everyone, own)
        return everyone

    def in_turn(self, own: Iterator[T]) -> Iterator[T]:
        """Everyone's results in order, where each process made those of `pieces[rank::world_size]`."""
        for result in chain(own, repeat(None)):
            for each in self.all_gather(result):
                if each is None:
                    return
                yield each

    def whole_batch(self, rows: Tensor) -> Tensor:
        """Every process's rows of a batch, for a loss that needs them all, such as one on class centres or counts."""
        if self.world_size == 1:
            return rows
        with warnings.catch_warnings(action="ignore"):  # newer torch prefers a function that 2.11 lacks
            return torch.cat(all_gather_with_gradient(rows.contiguous()))

    def cached(
        self,
        kind: str,
        key: str,
        make: Callable[["ProcessGroup"], Iterator[T]],
        write: Callable[[Path, Iterator[T]], None],
    ) -> Path:
        """A cache entry whose pieces all help to `make`. A machine with another cache fills its own."""
        if self.world_size > 1 and not self.all_gather(cache.holds(kind, key))[0]:
            pieces = make(self)
            if self.is_main:
                cache.fetch(kind, key, lambda folder: write(folder, pieces))
            deque(pieces, maxlen=0)
            self.barrier()
        return cache.fetch(kind, key, lambda folder: write(folder, make(SINGLE_PROCESS)))


SINGLE_PROCESS = ProcessGroup()


def current_group() -> ProcessGroup:
    return (
        ProcessGroup(dist.get_rank(), dist.get_world_size())
        if dist.is_available() and dist.is_initialized()
        else SINGLE_PROCESS
    )


def init_group(device: torch.device) -> ProcessGroup:
    """Meet the other processes, if torchrun started any."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return current_group()
