"""The shift between two domains' frozen features, judged without target labels. Each argument is a sample of rows."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.data.neighbours import nearest
from acclimate.data.prototypes import cosines

# The size of shift, relative to the source's variance, at which half of an offset along the classes is put down to it.
EVEN_ODDS_SHIFT = 0.15
FEWEST_TO_TRUST = 8  # target images at which half of the estimate is used
# Taking less of the offset along the classes, or last no offset at all, must part this many times fewer neighbours.
ALONG_SHARES, HANDICAPS = (1.0, 0.5, 0.0), (1.0, 1.3, 1.7, 2.0)
PENALTY = 0.04
NEIGHBOURS = 5
CLOSER = 0.6  # a zoom must leave no more than this share of the distance
LEAST_GAIN = 1e-3


def _offsets(prototypes: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The target's mean less the source's: its part along the directions in which classes differ, and the rest."""
    middle = prototypes.mean(0)
    axes = torch.linalg.svd(prototypes - middle, full_matrices=False).Vh[: len(prototypes) - 1]
    offset = target.mean(0) - middle
    along = offset @ axes.T @ axes
    return along, offset - along


def shift_size(source: Tensor, prototypes: Tensor, target: Tensor) -> float:
    """The squared offset that no mix of classes explains, less its sampling error, over the source's variance."""
    unexplained = _offsets(prototypes, target)[1].square().sum() - target.var(0, correction=0).sum() / len(target)
    return max(0.0, float(unexplained / (source - prototypes.mean(0)).square().sum(1).mean().clamp_min(1e-9)))


def share_due_to_shift(size: float) -> float:
    """An offset along the classes may be the shift, or a target with more of some classes. The larger the shift is in
    other directions, the likelier the first."""
    return size**2 / (size**2 + EVEN_ODDS_SHIFT**2)


def trust_in(count: int) -> float:
    return count / (count + FEWEST_TO_TRUST)


def estimated_shift(prototypes: Tensor, target: Tensor, share: float) -> Tensor:
    along, rest = _offsets(prototypes, target)
    return trust_in(len(target)) * (rest + share * along)


def least_splitting(source: Tensor, labels: Tensor, target: Tensor, shifts: Sequence[Tensor]) -> Tensor:
    """Of an estimated shift for each of `ALONG_SHARES`, and none at all, the one that splits clusters least.

    Taking a target of mostly one class for a shift drives a boundary through that class, between close neighbours.
    Both domains are measured from the source's centre.
    """
    shifts, neighbours = [*shifts, torch.zeros(target.shape[1])], nearest(target, NEIGHBOURS + 1)
    members = F.one_hot(labels).float()
    weights, unit = (members / members.sum(0).clamp_min(1)).mean(1, keepdim=True), F.normalize(source)
    # A ridge regression with balanced classes stands in for the head that is about to be trained.
    gram = unit.T @ (weights * unit) + PENALTY / max(4, members.shape[1]) * torch.eye(unit.shape[1])
    classifier = torch.linalg.solve(gram, unit.T @ (weights * (members - 1 / members.shape[1])))
    predicted = torch.stack([((target - each) @ classifier).argmax(1) for each in shifts])
    parted = (predicted[:, neighbours] != predicted[..., None]).float().mean((1, 2))
    return shifts[int(((parted + 0.01) * torch.tensor(HANDICAPS)).argmin())]


def distance(source: Tensor, target: Tensor) -> float:
    """The squared distance between the means over the variances. Sampling error alone gives about 1 / rows."""
    return float(
        (source.mean(0) - target.mean(0)).square().sum() / (source.var(0) + target.var(0)).sum().clamp_min(1e-9)
    )


def crop_helps(prototypes: Tensor, whole: Tensor, cropped: Tensor) -> bool:
    """Whether the target's images point more clearly at single classes. A central crop misses a subject off centre."""
    before, after = (
        cosines(rows - rows.mean(0), prototypes - prototypes.mean(0)).amax(1).mean()
        for rows in (whole, whole + cropped)
    )
    return bool(after - before > LEAST_GAIN)
