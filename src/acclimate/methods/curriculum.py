"""Which target images get a pseudo-label, and which label."""

import torch
from torch import Tensor

from acclimate.data.neighbours import nearest, neighbour_mean

ANCHOR_NEIGHBOURS = 3  # times as many as vote on the current prediction
IMAGES_PER_NEIGHBOUR = 8  # in an average class; more neighbours than that would outvote the small classes
RAMP = 0.85  # the share of the steps after which the last share is reached


def admitted_share(first: float, last: float, progress: float) -> float:
    return first + (last - first) * min(1, progress / RAMP)


def vote(
    logits: Tensor, features: Tensor, neighbours: int, unadapted_logits: Tensor | None = None, anchor: float = 0.0
) -> Tensor:
    """Class probabilities, averaged over each image's neighbours and tied to the unadapted network's view.

    Self-training alone can split a class by style and hand one part to a class that the target lacks. The
    unadapted network errs more often, but it has never seen its own guesses, so its vote undoes the split.
    """
    neighbours = min(neighbours, len(logits) // (logits.shape[1] * IMAGES_PER_NEIGHBOUR))
    # The mean lies inside a class that holds most of the images. Seen from there, its fringe would join the others.
    lopsided = bool(logits.argmax(1).bincount().max() > len(logits) / 2)
    wide = nearest(features, ANCHOR_NEIGHBOURS * neighbours, centred=not lopsided)
    if unadapted_logits is not None:
        logits = logits + anchor * neighbour_mean(unadapted_logits.softmax(1), wide).clamp_min(1e-12).log()
    return neighbour_mean(logits.softmax(1), wide[:, : neighbours + 1])


def evened(logits: Tensor, strength: float) -> Tensor:
    """Logits shifted towards using all classes alike. This harms a target that lacks some, so `auto` never does it."""
    shift = torch.zeros_like(logits[0])
    for _ in range(8):
        shift = strength * (shift - ((logits + shift).softmax(1).mean(0) * len(shift)).clamp_min(1e-12).log())
    return logits + shift


def admit(confidence: Tensor, labels: Tensor, share: float, by_class: float) -> Tensor:
    """A mask of the most confident `share` of the images.

    An image's rank among all images is blended with its rank in its own class. The first alone starves
    the classes that the shift hit hardest; the second alone admits the stray guesses of absent classes.
    """
    count = len(labels)
    order = confidence.argsort(descending=True, stable=True)
    overall = order.argsort() / count
    sizes = labels.bincount()
    grouped = order[labels[order].argsort(stable=True)].argsort()
    within = (grouped - (sizes.cumsum(0) - sizes)[labels]) / sizes[labels]
    return overall.lerp(within, by_class).argsort(stable=True).argsort() < max(1, round(share * count))
