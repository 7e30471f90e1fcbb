"""What training sees of the two domains: rows to draw batches from, with no names and no target labels."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

Augment = Callable[[Tensor], Tensor]
# Sampling weights are whole numbers on this scale: a sum of integers is the same on every device.
HALF_SCALE = 2**20
WEIGHT_SCALE = HALF_SCALE**2
MPS_RESIDENT_BYTES = 2 * 10**9


def as_input(rows: Tensor) -> Tensor:
    """Stored rows as a network takes them: features as floats, pixels channels-first from 0 to 1."""
    return rows.permute(0, 3, 1, 2) / 255 if rows.dtype == torch.uint8 else rows.float()


class Unlabelled:
    """Pixels or features, resident on the device if they fit and read from their memory map if not.

    Each of `closer` holds the features of one closer view of the same images.
    """

    def __init__(self, rows: np.ndarray, device: torch.device, closer: Sequence[np.ndarray] = ()) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the map is read-only, and is only read
            self.rows = torch.from_numpy(rows)
        self.device = device
        if _fits(rows.nbytes, device):
            self.rows = self.rows.to(device)
        self.closer = [Unlabelled(each, device) for each in closer]
        self._cumulative = torch.empty(len(rows), dtype=torch.int64, device=device)
        self.weigh(torch.ones(len(rows)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def resident(self) -> bool:
        return all(each.rows.device.type == self.device.type for each in (self, *self.closer))

    def with_views(self, closer: Sequence["Unlabelled"]) -> "Unlabelled":
        narrowed = copy.copy(self)
        narrowed.closer = list(closer)
        return narrowed

    def weigh(self, weights: Tensor) -> None:
        """From now on, draw each row in proportion to its weight."""
        self._cumulative.copy_((weights / weights.sum() * WEIGHT_SCALE).long().cumsum(0))

    def pool(self, size: int) -> Tensor:
        """Up to `size` different rows, at random."""
        return torch.randperm(len(self))[:size].to(self.device)

    def draw_only(self, index: Tensor, weights: Tensor | float = 1.0) -> None:
        spread = torch.zeros(len(self), device=self.device)
        spread[index] = weights
        self.weigh(spread)

    def draw(self, count: int) -> Tensor:
        high, low = torch.randint(HALF_SCALE, (2, count), device=self.device)  # MPS draws no more than 32 bits at once
        tickets = (high * HALF_SCALE + low) % self._cumulative[-1]
        return torch.searchsorted(self._cumulative, tickets, right=True)

    def take(self, index: Tensor) -> Tensor:
        return as_input(self.rows.index_select(0, index.to(self.rows.device)).to(self.device))

    def views(self, index: Tensor) -> Tensor:
        """As `take`, with a first axis for the whole image and each closer view."""
        return torch.stack([each.take(index) for each in (self, *self.closer)])

    def batches(self, size: int, index: Tensor | None = None, averaged: bool = False) -> Iterator[Tensor]:
        """With `averaged`, each row is the mean of its views."""
        for part in (torch.arange(len(self)) if index is None else index).split(size):
            yield self.views(part).mean(0) if averaged and self.closer else self.take(part)


class Labelled(Unlabelled):
    """`worth` is each row's weight in training, and 0 for a row that is held out."""

    def __init__(self, rows: np.ndarray, labels: np.ndarray, worth: np.ndarray, device: torch.device) -> None:
        super().__init__(rows, device)
        self.labels = torch.from_numpy(labels).to(device)
        self.worth = torch.from_numpy(worth)

    def weigh_by_worth(self, balanced: bool) -> None:
        """With `balanced`, every class is drawn equally often."""
        labels = self.labels.cpu()
        self.weigh(self.worth / labels.bincount(self.worth)[labels] if balanced else self.worth)


def _fits(size: int, device: torch.device) -> bool:
    if device.type == "cuda":
        return size < 0.3 * torch.cuda.mem_get_info(device)[0]
    return device.type == "cpu" or size < MPS_RESIDENT_BYTES


@dataclass
class Sample:
    """Rows drawn from one domain. Each view is made when it is first asked for."""

    domain: Unlabelled
    count: int
    augment: Augment

    @cached_property
    def index(self) -> Tensor:
        return self.domain.draw(self.count)

    @cached_property
    def clean(self) -> Tensor:
        return self.domain.take(self.index)

    @cached_property
    def any_view(self) -> Tensor:
        if not self.domain.closer:
            return self.clean
        views, device = self.domain.views(self.index), self.domain.device
        return views[torch.randint(len(views), (self.count,), device=device), torch.arange(self.count, device=device)]

    @cached_property
    def augmented(self) -> Tensor:
        return _in_float32(self.augment, self.any_view)


@dataclass
class LabelledSample(Sample):
    domain: Labelled

    @cached_property
    def labels(self) -> Tensor:
        return self.domain.labels[self.index]


@dataclass
class Batch:
    source: LabelledSample
    target: Sample
    progress: Tensor  # the share of the stage that is done, as a tensor so that a CUDA graph sees it change

    @cached_property
    def both(self) -> Tensor:
        """The source rows and then the target rows, augmented in one go."""
        return _in_float32(self.source.augment, torch.cat([self.source.any_view, self.target.any_view]))


def _in_float32(augment: Augment, inputs: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, enabled=False):
        return augment(inputs)
