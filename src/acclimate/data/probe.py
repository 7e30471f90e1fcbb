"""Fixed image descriptors and a closed-form linear classifier: a second opinion that costs no training."""

import torch
import torch.nn.functional as F
from torch import Tensor

SIZE = 32
DIRECTIONS = 8


def shrunk(images: Tensor) -> Tensor:
    return images if images.shape[-1] == SIZE else F.interpolate(images, SIZE, mode="bilinear", antialias=True)


def edge_histograms(images: Tensor) -> Tensor:
    """How much edge of each direction lies in each cell of a 7x7 grid, blind to colour and polarity."""
    grey = images.mean(1, keepdim=True)
    across = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2]
    down = grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
    strength = across.hypot(down).clamp_min(1e-6)
    angles = torch.arange(DIRECTIONS, device=images.device).view(-1, 1, 1) * torch.pi / DIRECTIONS
    alignment = (across / strength) * angles.cos() + (down / strength) * angles.sin()
    cells = F.avg_pool2d(alignment.square_().square_().square_().mul_(strength), 6, 4)
    return F.normalize(cells.sqrt().flatten(1))


def colour_moments(images: Tensor) -> Tensor:
    """Each channel's mean, spread and skew, in the whole image and in its middle."""
    margin = images.shape[-1] // 4
    moments = []
    for part in (images, images[..., margin:-margin, margin:-margin]):
        values = part.flatten(2)
        centred = values - values.mean(2, keepdim=True)
        skew = (centred * centred.square()).mean(2)
        moments += [values.mean(2), centred.square().mean(2).sqrt(), skew.sign() * skew.abs() ** (1 / 3)]
    return torch.cat(moments, 1)


def describe_images(images: Tensor) -> Tensor:
    """Edges and colours: features that training has no hand in."""
    images = shrunk(images).contiguous()
    return torch.cat([edge_histograms(images), colour_moments(images) / 2], 1)


def separable(first: Tensor, second: Tensor) -> bool:
    """Whether a linear classifier tells two sets of descriptors apart better than chance could."""
    from sklearn.metrics import roc_auc_score  # slow to import, and predicting never needs it

    sides = torch.cat([torch.zeros(len(first)), torch.ones(len(second))]).long()
    area = roc_auc_score(sides, left_out_scores(torch.cat([first, second]), sides, 2)[:, 1])
    return float(area) > 0.5 + max(0.1, 3 * (1 / len(first) + 1 / len(second)) ** 0.5 / 12**0.5)


def _ridge(features: Tensor, labels: Tensor, classes: int, penalty: float) -> tuple[Tensor, Tensor]:
    wanted = F.one_hot(labels, classes).float()
    identity = torch.eye(features.shape[1])
    return torch.linalg.solve(features.T @ features + penalty * identity, features.T), wanted - wanted.mean(0)


def left_out_scores(features: Tensor, labels: Tensor, classes: int, penalty: float = 1.0) -> Tensor:
    """Each row's class scores from a ridge regression fitted on all the other rows."""
    features = torch.cat([features - features.mean(0), torch.ones(len(features), 1)], 1)
    solved, wanted = _ridge(features, labels, classes, penalty)
    leverage = (features * solved.T).sum(1, keepdim=True)
    return (features @ (solved @ wanted) - leverage * wanted) / (1 - leverage)


def left_out_closeness(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Minus each row's distance to each class's mean, which for its own class is that of the other rows."""
    members = F.one_hot(labels, classes).float()
    counts = members.sum(0)
    distances = torch.cdist(features, members.T @ features / counts.clamp_min(1)[:, None])
    distances = distances * (1 + members / (counts - 1).clamp_min(1))
    return -distances.masked_fill(counts - members == 0, torch.inf)


def transferred_scores(features: Tensor, labels: Tensor, classes: int, others: Tensor) -> Tensor:
    """The class scores of `others` from a ridge regression fitted on `features`."""
    centre = features.mean(0)
    solved, wanted = _ridge(features - centre, labels, classes, 1.0)
    return (others - centre) @ (solved @ wanted)
