"""Distances between the two domains' feature distributions. `source` is (N, width) and `target` is (M, width)."""

import torch
from torch import Tensor

from acclimate.losses.precision import full_precision

BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)


@full_precision
def multi_kernel_mmd(source: Tensor, target: Tensor) -> Tensor:
    """Squared MMD (Long et al., 2015), under Gaussian kernels at multiples of the mean squared distance."""
    both = torch.cat([source, target])
    both = both - both.mean(0)
    norms = both.square().sum(1)
    distances = (norms[:, None] + norms - 2 * both @ both.T).clamp_min(0)
    typical = distances.detach().sum() / (len(both) * (len(both) - 1))
    kernel = torch.stack([(-distances / (typical * width).clamp_min(1e-6)).exp() for width in BANDWIDTHS]).sum(0)
    split = len(source)
    return kernel[:split, :split].mean() + kernel[split:, split:].mean() - 2 * kernel[:split, split:].mean()


@full_precision
def coral(source: Tensor, target: Tensor) -> Tensor:
    """Deep CORAL (Sun and Saenko, 2016): |Cs - Ct|^2 / 4d^2 between the domains' covariances."""
    return (_covariance(source) - _covariance(target)).square().mean() / 4


def _covariance(features: Tensor) -> Tensor:
    centred = features - features.mean(0)
    return centred.T @ centred / (len(features) - 1)
