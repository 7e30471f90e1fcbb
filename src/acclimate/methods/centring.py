"""Where to measure cached features from.

Under a large shift, what all the target's features have in common draws them to a few classes, and measuring from near
their mean cancels that. But a target that really is of a few classes has just those classes in common.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.data.domains import Labelled, Unlabelled
from acclimate.losses import class_means

SAMPLE = 8192
LEAST_GAIN = 1e-3


def centring_helps(prototypes: Tensor, target: Tensor) -> bool:
    """Whether the target points more clearly at single classes once it is centred. A few classes would fade instead."""
    middle = prototypes.mean(0)
    axes = torch.linalg.svd(prototypes - middle, full_matrices=False).Vh[: len(prototypes) - 1].T
    directions = F.normalize((prototypes - middle) @ axes)

    def clarity(origin: Tensor) -> Tensor:
        return (F.normalize((target - origin) @ axes) @ directions.T).amax(1).mean()

    return len(prototypes) > 2 and bool(clarity(target.mean(0)) - clarity(middle) > LEAST_GAIN)


def centre_for(source: Labelled, target: Unlabelled, classes: int) -> Tensor:
    """The target's mean, or zeros if centring would not help."""
    source_rows, target_rows = (each.take(torch.arange(min(len(each), SAMPLE))).cpu() for each in (source, target))
    labels = source.labels[:SAMPLE].cpu()
    prototypes = class_means(source_rows, labels, classes)[0][labels.unique()]
    return (centring_helps(prototypes, target_rows) * target_rows.mean(0)).to(target.device)
