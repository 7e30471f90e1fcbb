"""A timm model without its classifier, with its own normalisation in front."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Trunk(nn.Module):
    """Images from 0 to 1 in, features of about unit variance out."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, model: Any, mean: Sequence[float], std: Sequence[float], own_pooling: bool, size: int, resample: str
    ) -> None:
        super().__init__()
        self.model, self.own_pooling, self.size, self.resample = model, own_pooling, size, resample
        normed_later = not isinstance(getattr(model, "fc_norm", nn.Identity()), nn.Identity)
        self.pools_by_token = getattr(model, "global_pool", None) == "token" and not normed_later
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] != self.size:  # a member reads images that were decoded for another
            images = F.interpolate(images, self.size, mode=self.resample)
        encoded = self.model.forward_features(((images - self.mean) / self.std).to(self.mean.dtype))
        leading = getattr(self.model, "num_prefix_tokens", 0) if encoded.ndim == 3 else 0
        parts = [
            self.model.forward_head(encoded, pre_logits=True) if self.own_pooling or not leading else encoded[:, 0]
        ]
        # Beside a class token, the mean patch is a second summary for free, if the final norm has been applied to it.
        if leading and (not self.own_pooling or self.pools_by_token):
            parts.append(encoded[:, leading:].mean(1))
        return torch.cat([F.normalize(part.float()) * part.shape[1] ** 0.5 for part in parts], 1)


def middle_of(images: Tensor, share: float) -> Tensor:
    """The middle `share` of each side, enlarged to the images' size."""
    size = images.shape[-1]
    edge = round(size * (1 - share) / 2)
    return F.interpolate(images[..., edge:-edge, edge:-edge], size, mode="bicubic") if edge else images


class Zoomed(nn.Module):
    def __init__(self, trunk: nn.Module, share: float) -> None:
        super().__init__()
        self.trunk, self.share = trunk, share

    def forward(self, images: Tensor) -> Tensor:
        return self.trunk(middle_of(images, self.share))
