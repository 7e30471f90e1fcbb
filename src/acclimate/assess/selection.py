"""Which target images are most worth a person's time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.assess.assessment import Assessment

CHOSEN = 100
RANDOM = 50
CANDIDATES = 2048


def random_rows(count: int) -> range:
    """Rows are in hash order, so the first are a random sample, and the same one in every run."""
    return range(min(RANDOM, count // 2))


def worth_labelling(assessment: Assessment, taken: set[int]) -> list[int]:
    """Greedily pick the image that stands for the most doubt not yet covered, so that any first few are good."""
    delivered, unadapted, samples = assessment.delivered, assessment.witness, assessment.samples
    # Self-training makes a network sure of its mistakes, so the doubt comes from the unadapted one.
    doubt = 1 - unadapted.logits.softmax(1).gather(1, delivered.predicted[:, None])[:CANDIDATES, 0]
    points = (samples.target if samples.job.track.describes_classes else unadapted.features)[:CANDIDATES]
    unit = F.normalize(points - points.mean(0))
    gains = (unit @ unit.T).clamp_min_(0).square_()
    free = torch.ones(len(unit), dtype=torch.bool)
    free[[row for row in taken if row < len(unit)]] = False
    chosen = []
    for _ in range(min(CHOSEN, int(free.sum()))):
        row = int((gains @ doubt).masked_fill(~free, -1).argmax())
        chosen.append(row)
        free[row] = False
        _cover(gains, row)
    return chosen


def _cover(gains: Tensor, row: int) -> None:
    gains.sub_(gains[row].clone()).clamp_min_(0)
