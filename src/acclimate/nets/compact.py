"""The compact CNN that learns small symbol-like images from scratch."""

import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.data.augment import standardise
from acclimate.nets.network import Taps


def convolution(before: int, after: int, kernel: int = 3, stride: int = 1, leak: float = 0.0) -> nn.Sequential:
    """A convolution, batch norm and (leaky) ReLU."""
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, stride, padding=(kernel - 1) // 2, bias=False),
        nn.BatchNorm2d(after),
        nn.LeakyReLU(leak, inplace=True) if leak else nn.ReLU(inplace=True),
    )


def global_average(maps: Tensor) -> Tensor:
    """Unlike `mean`, this keeps its gradient channels-last, which the layers before it read ten times as fast."""
    return F.avg_pool2d(maps, maps.shape[2:]).flatten(1)


class CompactEncoder(nn.Module):
    def __init__(self, width: int = 32, standardised: bool = True) -> None:
        super().__init__()
        self.standardised = standardised
        self.lower = nn.Sequential(
            convolution(3, width, kernel=4, stride=2),
            convolution(width, width),
            nn.MaxPool2d(2),
            convolution(width, 2 * width),
            convolution(2 * width, 2 * width),
            nn.MaxPool2d(2),
        )
        self.upper = nn.Sequential(convolution(2 * width, 4 * width), convolution(4 * width, 4 * width))

    def forward(self, images: Tensor) -> Taps:
        middle = self.lower(standardise(images) if self.standardised else images - 0.5)
        return Taps(global_average(self.upper(middle)), middle)
