"""Pure tensor functions, one for each equation. They import nothing else from Acclimate.

Each returns a scalar, the batch mean, unless it says otherwise. Each masks rather than branches, so it is safe in a
CUDA graph.
"""

from acclimate.losses.adversarial import confusion, discrimination, margin_disparity, reversal_ramp, reverse_gradient
from acclimate.losses.centres import (
    accumulate_centres,
    balancing_factor,
    class_means,
    clustering,
    orthogonality,
    separability,
)
from acclimate.losses.moments import coral, multi_kernel_mmd
from acclimate.losses.predictions import (
    class_confusion,
    classifier_discrepancy,
    diversity,
    entropy,
    kl_divergence,
    masked_cross_entropy,
    masked_mean,
    similarity,
)
from acclimate.losses.vat import adversarial_direction, virtual_adversarial

__all__ = [
    "accumulate_centres",
    "adversarial_direction",
    "balancing_factor",
    "class_confusion",
    "class_means",
    "classifier_discrepancy",
    "clustering",
    "confusion",
    "coral",
    "discrimination",
    "diversity",
    "entropy",
    "kl_divergence",
    "margin_disparity",
    "masked_cross_entropy",
    "masked_mean",
    "multi_kernel_mmd",
    "orthogonality",
    "reversal_ramp",
    "reverse_gradient",
    "separability",
    "similarity",
    "virtual_adversarial",
]
