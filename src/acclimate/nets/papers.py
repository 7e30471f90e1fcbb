"""The papers' own networks: TripNet's (Bekkouch et al., 2019) and VADA's small CNN (Shu et al., 2018)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.nets.compact import convolution, global_average
from acclimate.nets.heads import perceptron, xavier
from acclimate.nets.network import Taps


class WholeMapConvolution(nn.Conv2d):
    """A kernel as large as its input, computed as the matrix product that it is: a CPU does that far faster."""

    def forward(self, maps: Tensor) -> Tensor:
        return F.linear(*(each.permute(0, 2, 3, 1).flatten(1) for each in (maps, self.weight)))[..., None, None]


def tripnet_encoder() -> nn.Module:
    """32x32 pixels to 512 features."""
    strided = [convolution(a, b, kernel=5, stride=2, leak=0.05) for a, b in ((3, 64), (64, 128), (128, 256))]
    last = nn.Sequential(WholeMapConvolution(256, 512, 4, bias=False), nn.BatchNorm2d(512), nn.LeakyReLU(0.05))
    return xavier(nn.Sequential(*strided, last))


def tripnet_head(width: int, outputs: int) -> nn.Module:
    """TripNet's classifier and, with one output, its discriminator."""
    return xavier(perceptron([width, 256, 128, 50, outputs], dropout=0.5))


class GaussianNoise(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        return inputs + torch.randn_like(inputs) if self.training else inputs


class VadaEncoder(nn.Module):
    """Its middle tap is the 8x8x64 map after the second block."""

    def __init__(self) -> None:
        super().__init__()

        def block(before: int) -> list[nn.Module]:
            return [convolution(channels, 64, leak=0.1) for channels in (before, 64, 64)]

        def reduction() -> list[nn.Module]:
            return [nn.MaxPool2d(2), nn.Dropout(0.5), GaussianNoise()]

        self.lower = nn.Sequential(*block(3), *reduction(), *block(64), *reduction())
        self.upper = nn.Sequential(*block(64))

    def forward(self, images: Tensor) -> Taps:
        variance, mean = torch.var_mean(images, (2, 3), correction=0, keepdim=True)
        # Instance norm. It also undoes the difference between pixels in [0, 1] and the paper's [-1, 1].
        middle = self.lower((images - mean) * (variance + 2.5e-4).rsqrt())
        return Taps(global_average(self.upper(middle)), middle)


def vada_head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, classes), nn.BatchNorm1d(classes))
