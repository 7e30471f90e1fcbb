"""Label-free evidence about a trained network, from a random sample of each domain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.data import probe
from acclimate.data.domains import Unlabelled
from acclimate.data.neighbours import nearest, neighbour_mean
from acclimate.losses import class_means
from acclimate.methods import Job
from acclimate.nets.network import Network

SAMPLE = (2048, 8192)  # the least and the most rows of a domain, which has eight a class between them
FEWEST_HELD_OUT = 30


@dataclass(frozen=True)
class View:
    """One network's output on the samples."""

    logits: Tensor
    features: Tensor
    source_features: Tensor
    held_out_right: Tensor

    @cached_property
    def predicted(self) -> Tensor:
        return self.logits.argmax(1)

    @property
    def held_out_accuracy(self) -> float | None:
        return _share(self.held_out_right) if len(self.held_out_right) >= FEWEST_HELD_OUT else None


class Samples:
    """The first rows of each domain, which are a random sample because rows are in hash order."""

    def __init__(self, job: Job, held_out: np.ndarray) -> None:
        self.job, self.held_out = job, torch.from_numpy(held_out)
        size = min(max(SAMPLE[0], 8 * job.classes), SAMPLE[1])
        self.source_rows, self.target_rows = (torch.arange(min(size, len(each))) for each in (job.source, job.target))
        self.source_labels = job.source.labels.cpu()[self.source_rows]
        self.target = probe.describe_rows(job.target, self.target_rows)
        self.source = probe.describe_rows(job.source, self.source_rows) if len(job.source) else self.target[:0]

    def view(self, network: Network) -> View:
        job = self.job

        def infer(domain: Unlabelled, rows: Tensor) -> list[Tensor]:
            if not len(rows):
                return [torch.zeros(0, job.classes), torch.zeros(0, network.width)]
            return [each.cpu() for each in job.infer(network, domain, rows)]

        right = infer(job.source, self.held_out)[0].argmax(1) == job.source.labels.cpu()[self.held_out]
        logits, features = infer(job.target, self.target_rows)
        return View(logits, features, infer(job.source, self.source_rows)[1], right)

    def source_prototypes(self) -> tuple[Tensor, Tensor]:
        """The source's centre, and the offset of each class from it."""
        centre = self.source.mean(0)
        return centre, class_means(self.source - centre, self.source_labels, self.job.classes)[0]


@dataclass(frozen=True)
class Evidence:
    """Shares of the target sample, all but the last near 1 when all is well. None is what training optimises."""

    agreement: float  # the unadapted network's vote among the image's neighbours gives the same label
    class_agreement: float  # the image is in a class whose members the unadapted network mostly puts there too
    support: float  # the unadapted network backs the label about as much as for the class's clearer images
    decisiveness: float  # the label is well ahead of the next
    familiarity: float | None  # the image resembles the source's class about as much as its clearer images do
    probe_agreement: float | None  # a linear classifier of the source alone gives the same label
    held_out_accuracy: float | None  # on source images that were never trained on
    count: int
    crowding: float  # the most by which a class's share exceeds its share of the source


def backing(view: View, unadapted: View) -> Tensor:
    """How far the unadapted network's logit for each delivered label stands above its mean logit."""
    return unadapted.logits.gather(1, view.predicted[:, None])[:, 0] - unadapted.logits.mean(1)


def class_quantile(values: Tensor, labels: Tensor, level: float) -> Tensor:
    """For each row, a quantile of its class's values, or of all values where the class is too small."""
    result = values.quantile(level).expand(len(values)).clone()
    for label in (labels.bincount() >= 5).nonzero()[:, 0]:
        result[labels == label] = values[labels == label].quantile(level)
    return result


def gather_evidence(samples: Samples, view: View, unadapted: View, centre: Tensor, prototypes: Tensor) -> Evidence:
    labels, classes = view.predicted, samples.job.classes
    neighbours = nearest(view.features, min(30, len(labels) // classes // 3))
    votes = neighbour_mean(unadapted.logits.softmax(1), neighbours).argmax(1)
    majorities = _majorities(labels, unadapted.predicted)
    support = neighbour_mean(backing(view, unadapted)[:, None], neighbours)[:, 0]
    likeness = (F.normalize(samples.target - centre) * F.normalize(prototypes)[labels]).sum(1)
    first, second = view.logits.topk(2).values.T
    probe_agreement, source_shares = None, torch.full((classes,), 1 / classes)
    if len(samples.source):
        source_shares = samples.source_labels.bincount(minlength=classes) / len(samples.source)
        scores = probe.transferred_scores(samples.source, samples.source_labels, classes, samples.target)
        probe_agreement = _share(scores.argmax(1) == labels)
    familiar = likeness > 0.4 * class_quantile(likeness, labels, 0.7).clamp_min(0)
    return Evidence(
        agreement=_share(votes == labels),
        class_agreement=_share(majorities == labels),
        support=_share(support > 0.6 * class_quantile(support, labels, 0.7).clamp_min(0)),
        decisiveness=_share(first - second > 2),
        # A class that is half of the source lies about its centre, and so has no direction to resemble.
        familiarity=_share(familiar) if source_shares.max() < 0.5 else None,
        probe_agreement=probe_agreement,
        held_out_accuracy=view.held_out_accuracy,
        count=len(labels),
        crowding=float((labels.bincount(minlength=classes) / len(labels) - source_shares).max()),
    )


def _majorities(groups: Tensor, votes: Tensor) -> Tensor:
    """For each row, the commonest vote in its group."""
    result = torch.empty_like(groups)
    for group in groups.unique():
        result[groups == group] = votes[groups == group].mode().values
    return result


def _share(mask: Tensor) -> float:
    return float(mask.float().mean())
