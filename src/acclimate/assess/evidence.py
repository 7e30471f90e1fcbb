"""Label-free evidence about a trained network, from a random sample of each domain."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from acclimate.data import probe
from acclimate.data.domains import Unlabelled
from acclimate.data.neighbours import nearest, neighbour_mean
from acclimate.data.prototypes import cosines, prototypes_of
from acclimate.methods import Job
from acclimate.nets.network import Network

FEWEST_HELD_OUT = 30


@dataclass(frozen=True)
class SampleOutputs:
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

    def __init__(self, job: Job) -> None:
        self.job, self.held_out = job, job.source.held_out
        self.source, self.target = job.described
        self.source_rows, self.target_rows = torch.arange(len(self.source)), torch.arange(len(self.target))
        self.source_labels = job.source.labels.cpu()[self.source_rows]

    def outputs_of(self, network: Network) -> SampleOutputs:
        job = self.job

        def infer(domain: Unlabelled, rows: Tensor) -> list[Tensor]:
            if not len(rows):
                return [torch.zeros(0, job.classes), torch.zeros(0, network.width)]
            return [each.cpu() for each in job.infer(network, domain, rows)]

        right = infer(job.source, self.held_out)[0].argmax(1) == job.source.labels.cpu()[self.held_out]
        logits, features = infer(job.target, self.target_rows)
        return SampleOutputs(logits, features, infer(job.source, self.source_rows)[1], right)

    def source_prototypes(self) -> tuple[Tensor, Tensor]:
        """The source's centre, and the offset of each class from it."""
        centre = self.source.mean(0)
        return centre, prototypes_of(self.source - centre, self.source_labels, self.job.classes)


@dataclass(frozen=True)
class Evidence:
    """Shares of the target sample, which are near 1 when all is well. Training does not aim at any of them."""

    agreement: float  # the unadapted network's vote among the image's neighbours gives the same label
    class_agreement: float  # the image is in a class whose members the unadapted network mostly puts there too
    support: float  # the unadapted network backs the label about as much as for the class's clearer images
    decisiveness: float  # the label is well ahead of the next
    familiarity: float | None  # the image resembles the source's class about as much as its clearer images do
    probe_agreement: float | None  # a linear classifier of the source alone gives the same label
    held_out_accuracy: float | None  # on source images that were never trained on
    count: int
    crowding: float  # the most by which a class's share exceeds its share of the source


def backing(delivered: SampleOutputs, unadapted: SampleOutputs) -> Tensor:
    """How far the unadapted network's logit for each delivered label stands above its mean logit."""
    return unadapted.logits.gather(1, delivered.predicted[:, None])[:, 0] - unadapted.logits.mean(1)


def class_quantile(values: Tensor, labels: Tensor, level: float) -> Tensor:
    """For each row, a quantile of its class's values, or of all values where the class is too small."""
    result = values.quantile(level).expand(len(values)).clone()
    for label in (labels.bincount() >= 5).nonzero()[:, 0]:
        result[labels == label] = values[labels == label].quantile(level)
    return result


def gather_evidence(
    samples: Samples, delivered: SampleOutputs, unadapted: SampleOutputs, centre: Tensor, prototypes: Tensor
) -> Evidence:
    labels, classes = delivered.predicted, samples.job.classes
    neighbours = nearest(delivered.features, min(30, len(labels) // classes // 3))
    votes = neighbour_mean(unadapted.logits.softmax(1), neighbours).argmax(1)
    majorities = _majorities(labels, unadapted.predicted)
    support = neighbour_mean(backing(delivered, unadapted)[:, None], neighbours)[:, 0]
    likeness = cosines(samples.target - centre, prototypes).gather(1, labels[:, None])[:, 0]
    first, second = delivered.logits.topk(2).values.T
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
        held_out_accuracy=delivered.held_out_accuracy,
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
