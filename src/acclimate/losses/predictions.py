"""Losses on class predictions. All take logits, (N, classes). `labels`, `mask` and `values` are (N,)."""

from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from acclimate.losses.precision import full_precision

Similarity = Literal["kl", "reverse-kl", "cross-entropy", "squared-error"]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` holds, and 0 if it holds nowhere."""
    return (values * mask).sum() / mask.sum().clamp_min(1)


def masked_cross_entropy(logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """The target half of TripNet's Eq. 4: cross-entropy on the confidently pseudo-labelled rows."""
    return masked_mean(F.cross_entropy(logits, labels, reduction="none"), mask)


def entropies(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


def entropy(logits: Tensor) -> Tensor:
    """The conditional entropy of Wu et al.'s Eq. 1."""
    return entropies(logits).mean()


def diversity(logits: Tensor) -> Tensor:
    """Minus the entropy of the mean prediction (Liang et al., 2020): lowest when all classes are used alike."""
    mean = logits.softmax(1).mean(0)
    return (mean * mean.clamp_min(1e-8).log()).sum()


def _kl(first: Tensor, second: Tensor) -> Tensor:
    return F.kl_div(second.log_softmax(1), first.log_softmax(1), reduction="batchmean", log_target=True)


def kl_divergence(reference: Tensor, logits: Tensor) -> Tensor:
    """KL(reference || prediction). The reference is held fixed."""
    return _kl(reference.detach(), logits)


def similarity(logits: Tensor, reference: Tensor, kind: Similarity = "kl") -> Tensor:
    """The measure S of Wu et al.'s Eq. 5 and 7, from a prediction to the other network's, which is held fixed."""
    if kind == "kl":
        return kl_divergence(reference, logits)
    if kind == "reverse-kl":
        return _kl(logits, reference.detach())
    soft_labels = reference.detach().softmax(1)
    if kind == "cross-entropy":
        return F.cross_entropy(logits, soft_labels)
    return (logits.softmax(1) - soft_labels).square().sum(1).mean()


def classifier_discrepancy(first: Tensor, second: Tensor) -> Tensor:
    """The mean absolute difference between two classifiers' probabilities (Saito et al., 2018)."""
    return (first.softmax(1) - second.softmax(1)).abs().mean()


@full_precision
def class_confusion(logits: Tensor, temperature: float = 2.5) -> Tensor:
    """Minimum class confusion (Jin et al., 2020): how much pairs of classes are predicted together."""
    probabilities = (logits / temperature).softmax(1)
    certainty = 1 + (-entropies(logits.detach() / temperature)).exp()
    together = (probabilities * (certainty / certainty.mean())[:, None]).T @ probabilities
    together = together / together.sum(1, keepdim=True).clamp_min(1e-12)
    return (together.sum() - together.diagonal().sum()) / len(together)
