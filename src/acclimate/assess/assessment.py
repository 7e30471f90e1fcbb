"""Judge a trained method without target labels: choose what to deliver, estimate its accuracy, calibrate it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate.assess.estimate import FITS, Estimate, estimate_accuracy, unwitnessed
from acclimate.assess.evidence import Evidence, Samples, View, backing, class_quantile, gather_evidence
from acclimate.assess.verdict import harm_done
from acclimate.methods import Method
from acclimate.nets.network import Network
from acclimate.problem import Problem
from acclimate.profile import Profile

TEMPERATURES = (0.25, 20.0)


@dataclass(frozen=True)
class Assessment:
    network: Network
    adapted: bool
    remark: str | None  # why the delivered network is not the adapted one
    samples: Samples
    view: View
    unadapted: View
    evidence: Evidence
    estimate: Estimate
    profile: Profile


def assess(problem: Problem, method: Method) -> Assessment:
    samples = Samples(method.job, problem.held_out)
    network, adapted, remark = method.delivered(), method.adapts, method.remark
    view = samples.view(network)
    unadapted = samples.view(method.unadapted) if method.has_unadapted else view
    # A saved model has not seen the answers, so undoing its adaptation would throw them away.
    if method.guarded and adapted and not (problem.start and problem.reviewed):
        common = (
            unadapted.predicted.bincount(minlength=len(problem.classes)) > len(view.logits) / len(problem.classes) / 3
        )
        if harm := harm_done(view, unadapted, common[torch.from_numpy(problem.source_labels[problem.held_out])]):
            network, view, adapted, remark = (method.unadapted, unadapted, False, f"Adaptation was undone: {harm}.")
    known = problem.start_profile
    centre, prototypes = (known.centre, known.prototypes) if known else samples.source_prototypes()
    evidence = gather_evidence(samples, view, unadapted, centre, prototypes)
    frozen = problem.backbone.blueprint.frozen
    as_fitted = (method.guarded or not adapted) and known is None and frozen == problem.backbone.blueprint.pretrained
    estimate = estimate_accuracy(evidence, frozen, FITS[frozen, adapted], as_fitted)
    if adapted and not method.has_unadapted:
        estimate = unwitnessed(estimate, evidence)
    backed = backing(view, unadapted)
    clear = backed >= class_quantile(backed, view.predicted, 0.5)
    profile = Profile.of(prototypes, samples.target, view.predicted, clear)
    return Assessment(network, adapted, remark, samples, view, unadapted, evidence, estimate, profile)


def temperature_for(logits: Tensor, accuracy: float) -> float:
    """The softmax temperature at which the mean confidence equals the expected accuracy."""
    low, high = TEMPERATURES
    for _ in range(24):
        middle = (low * high) ** 0.5
        too_sure = torch.softmax(logits / middle, 1).amax(1).mean() > accuracy
        low, high = (middle, high) if too_sure else (low, middle)
    return low
