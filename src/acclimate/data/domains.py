"""What training sees of the two domains: rows to draw batches from, with no names and no target labels."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

Transform = Callable[[Tensor], Tensor]
# Sampling weights are whole numbers on this scale: a sum of integers is the same on every device.
HALF_SCALE = 2**20
WEIGHT_SCALE = HALF_SCALE**2
MPS_RESIDENT_BYTES = 2 * 10**9


def as_images(pixels: Tensor) -> Tensor:
    """Stored pixels, (N, size, size, 3) bytes, as a network takes them: (N, 3, size, size) from 0 to 1."""
    return pixels.permute(0, 3, 1, 2) / 255


class Unlabelled:
    """Pixels or features, resident on the device if they fit and read from their memory map if not.

    `to_inputs` turns stored rows into a network's inputs. Each of `crops` holds the features of one central crop of
    the same images.
    """

    def __init__(
        self, rows: np.ndarray, device: torch.device, to_inputs: Transform, crops: Sequence[np.ndarray] = ()
    ) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the map is read-only, and is only read
            self.rows = torch.from_numpy(rows)
        self.device, self.to_inputs = device, to_inputs
        if _fits(rows.nbytes, device):
            self.rows = self.rows.to(device)
        self.crops = [Unlabelled(each, device, to_inputs) for each in crops]
        self._cumulative = torch.empty(len(rows), dtype=torch.int64, device=device)
        self.weigh(torch.ones(len(rows)))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def resident(self) -> bool:
        return all(each.rows.device.type == self.device.type for each in (self, *self.crops))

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
        return self.to_inputs(self.rows.index_select(0, index.to(self.rows.device)).to(self.device))

    def take_with_crops(self, index: Tensor) -> Tensor:
        """As `take`, with a first axis for the whole image and each crop."""
        return torch.stack([each.take(index) for each in (self, *self.crops)])

    def batches(self, size: int, index: Tensor | None = None, averaged: bool = False) -> Iterator[Tensor]:
        """With `averaged`, each row is the mean of the whole image and its crops."""
        for part in (torch.arange(len(self)) if index is None else index).split(size):
            yield self.take_with_crops(part).mean(0) if averaged and self.crops else self.take(part)


class Labelled(Unlabelled):
    """`sample_weights` is each row's weight in training, and 0 for a row that is held out.

    The last `answered` rows are target images that have been given a label.
    """

    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        sample_weights: np.ndarray,
        device: torch.device,
        to_inputs: Transform,
        answered: int = 0,
    ) -> None:
        super().__init__(rows, device, to_inputs)
        self.labels = torch.from_numpy(labels).to(device)
        self.sample_weights = torch.from_numpy(sample_weights)
        self.own_rows = len(rows) - answered
        self.offset: Tensor | None = None

    def moved(self, offset: Tensor) -> "Labelled":
        """With `offset` added to the source's own features. The two draw their rows alike."""
        moved = copy.copy(self)
        moved.offset = offset.to(self.device)
        return moved

    def take(self, index: Tensor) -> Tensor:
        inputs = super().take(index)
        return (
            inputs if self.offset is None else inputs + self.offset * (index.to(self.device) < self.own_rows)[:, None]
        )

    @property
    def held_out(self) -> Tensor:
        return (self.sample_weights == 0).nonzero()[:, 0]

    def reset_weights(self, balanced: bool) -> None:
        """With `balanced`, every class is drawn equally often."""
        labels, weights = self.labels.cpu(), self.sample_weights
        self.weigh(weights / labels.bincount(weights)[labels] if balanced else weights)


def _fits(size: int, device: torch.device) -> bool:
    if device.type == "cuda":
        return size < 0.3 * torch.cuda.mem_get_info(device)[0]
    return device.type == "cpu" or size < MPS_RESIDENT_BYTES


@dataclass
class Sample:
    """Rows drawn from one domain. Each attribute is made when it is first asked for."""

    domain: Unlabelled
    count: int
    augment: Transform

    @cached_property
    def index(self) -> Tensor:
        return self.domain.draw(self.count)

    @cached_property
    def clean(self) -> Tensor:
        return self.domain.take(self.index)

    @cached_property
    def any_crop(self) -> Tensor:
        if not self.domain.crops:
            return self.clean
        crops, device = self.domain.take_with_crops(self.index), self.domain.device
        return crops[torch.randint(len(crops), (self.count,), device=device), torch.arange(self.count, device=device)]

    @cached_property
    def augmented(self) -> Tensor:
        return _in_float32(self.augment, self.any_crop)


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
        return _in_float32(self.source.augment, torch.cat([self.source.any_crop, self.target.any_crop]))


def _in_float32(augment: Transform, inputs: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, enabled=False):
        return augment(inputs)
