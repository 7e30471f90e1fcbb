"""Class centres as images, through the auxiliary deconvolution network of Wu et al.'s Figure 5."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.runtime import progress

STEPS = 600
BATCH = 64


def _decoder(width: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Unflatten(1, (width, 1, 1)), nn.BatchNorm2d(width)]
    for before, after, stride in ((width, 64, 1), (64, 32, 2), (32, 16, 2)):
        layers += [nn.ConvTranspose2d(before, after, 4, stride, stride - 1), nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers, nn.ConvTranspose2d(16, 3, 4, 2, 1), nn.Sigmoid())


def decoded_centres(features: Tensor, thumbnails: Tensor, centres: Tensor) -> Tensor:
    """Learn to redraw the target's images from their unit features, and then draw the centres."""
    with torch.random.fork_rng(devices=[]), progress.bar("Learning to draw", STEPS) as advance:
        torch.default_generator.manual_seed(0)
        decoder = _decoder(features.shape[1])
        optimiser = torch.optim.Adam(decoder.parameters(), 3e-3)
        for _ in range(STEPS):
            rows = torch.randint(len(features), (BATCH,))
            optimiser.zero_grad()
            F.mse_loss(decoder(features[rows]), thumbnails[rows] / 255).backward()
            optimiser.step()
            advance(1)
    with torch.no_grad():
        return decoder.eval()(F.normalize(centres))
