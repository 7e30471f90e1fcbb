"""The trainable part of a classifier, and what it returns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from acclimate.runtime.hardware import Hardware


class Taps(NamedTuple):
    """What an encoder returns, if it has more to offer than one tensor of features."""

    features: Tensor
    middle: Tensor  # an earlier layer, for discriminators that read one


class Output(NamedTuple):
    logits: Tensor
    features: Tensor
    middle: Tensor

    def halves(self) -> tuple["Output", "Output"]:
        """The source's and the target's part of one joint pass."""
        source, target = zip(*(tap.chunk(2) for tap in self), strict=True)
        return Output(*source), Output(*target)


def encode(encoder: nn.Module, inputs: Tensor) -> Taps:
    taps = encoder(inputs)
    return taps if isinstance(taps, Taps) else Taps(taps.flatten(1), taps)


class Network(nn.Module):
    def __init__(
        self, encoder: nn.Module, head: nn.Module, width: int, middle_width: int, channels_last: bool = False
    ) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head
        self.width, self.middle_width, self.channels_last = width, middle_width, channels_last

    def forward(self, inputs: Tensor) -> Output:
        if self.channels_last:
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        features, middle = encode(self.encoder, inputs)
        features = features.float()
        # The head is cheap, and in bfloat16 close logits would tie.
        with torch.autocast(inputs.device.type, enabled=False):
            return Output(self.head(features), features, middle)

    def trained_logits(self, inputs: Tensor) -> Tensor:
        """What a cross-entropy trains: (N, classes), or (N, classes, members) where members learn apart."""
        return self(inputs).logits


@contextmanager
def evaluating(module: nn.Module, hardware: Hardware) -> Iterator[None]:
    was_training = module.training
    module.eval()
    try:
        with torch.no_grad(), hardware.autocast(), hardware.repeatable():
            yield
    finally:
        module.train(was_training)


def infer(network: Network, batches: Iterable[Tensor], hardware: Hardware) -> tuple[Tensor, Tensor]:
    """The logits and the features of every input."""
    with evaluating(network, hardware):
        logits, features = zip(*(network(batch)[:2] for batch in batches), strict=True)
    return torch.cat(logits), torch.cat(features)


@contextmanager
def statistics_frozen(module: nn.Module) -> Iterator[None]:
    """Normalise by each batch as usual, but leave the running statistics as they are."""
    norms = [each for each in module.modules() if isinstance(each, _BatchNorm) and each.track_running_stats]
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True
