"""Which target images get a pseudo-label, and which label. Nothing here assumes equal class sizes."""

from torch import Tensor

from acclimate.data.neighbours import nearest, neighbour_mean

ANCHOR_NEIGHBOURS = 3  # times as many as vote on the current prediction


def vote(logits: Tensor, features: Tensor, unadapted_logits: Tensor, neighbours: int, anchor: float) -> Tensor:
    """Class probabilities, averaged over each image's neighbours and tied to the unadapted network's view.

    Self-training alone can split a class by style and hand one part to a class that the target lacks. The
    unadapted network errs more often, but it has never seen its own guesses, so its vote undoes the split.
    """
    wide = nearest(features, ANCHOR_NEIGHBOURS * neighbours)
    prior = neighbour_mean(unadapted_logits.softmax(1), wide).clamp_min(1e-12).log()
    return neighbour_mean((logits + anchor * prior).softmax(1), wide[:, : neighbours + 1])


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
