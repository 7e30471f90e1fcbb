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

    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float], own_pooling: bool) -> None:
        super().__init__()
        self.model, self.own_pooling = model, own_pooling
        normed_later = not isinstance(getattr(model, "fc_norm", nn.Identity()), nn.Identity)
        self.pools_by_token = getattr(model, "global_pool", None) == "token" and not normed_later
        self.register_buffer("mean", torch.tensor(mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(1, -1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        encoded = self.model.forward_features(((images - self.mean) / self.std).to(self.mean.dtype))
        leading = getattr(self.model, "num_prefix_tokens", 0) if encoded.ndim == 3 else 0
        parts = [
            self.model.forward_head(encoded, pre_logits=True) if self.own_pooling or not leading else encoded[:, 0]
        ]
        # Beside a class token, the mean patch is a second summary for free, if the final norm has been applied to it.
        if leading and (not self.own_pooling or self.pools_by_token):
            parts.append(encoded[:, leading:].mean(1))
        return torch.cat([F.normalize(part.float()) * part.shape[1] ** 0.5 for part in parts], 1)
