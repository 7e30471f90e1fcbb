"""The compact CNN that learns small symbol-like images from scratch."""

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


def _pooled(width: int) -> list[nn.Module]:
    """A convolution and a max pool. The ReLU comes last, where it gives the same result for a quarter of the work."""
    *linear, relu = convolution(width, width)
    return [nn.Sequential(*linear), nn.Sequential(nn.MaxPool2d(2), relu)]


def global_average(maps: Tensor) -> Tensor:
    """Taken in this order, the gradient stays channels-last, which the layers before it read ten times as fast."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2).mean(1)


class CompactEncoder(nn.Module):
    def __init__(self, width: int = 32, standardised: bool = True) -> None:
        super().__init__()
        self.standardised = standardised
        self.lower = nn.Sequential(
            convolution(3, width, kernel=4, stride=2),
            *_pooled(width),
            convolution(width, 2 * width),
            *_pooled(2 * width),
        )
        self.upper = nn.Sequential(convolution(2 * width, 4 * width), convolution(4 * width, 4 * width))

    def forward(self, images: Tensor) -> Taps:
        middle = self.lower(standardise(images) if self.standardised else images - 0.5)
        return Taps(global_average(self.upper(middle)), middle)
