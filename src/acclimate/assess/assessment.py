"""Judge a trained method without target labels: choose what to deliver, estimate its accuracy, calibrate it."""

from dataclasses import dataclass
from functools import cache

import torch
from scipy.optimize import brentq
from torch import Tensor

from acclimate.assess.estimate import FITS, FITTED_TRACKS, Estimate, estimate_accuracy, unwitnessed
from acclimate.assess.evidence import Evidence, SampleOutputs, Samples, backing, class_quantile, gather_evidence
from acclimate.assess.verdict import harm_done
from acclimate.methods import Method
from acclimate.model.profile import Profile
from acclimate.nets.network import Network

TEMPERATURES = (0.25, 20.0)


@dataclass(frozen=True)
class Assessment:
    network: Network
    adapted: bool
    remark: str | None  # why the delivered network is not the adapted one
    samples: Samples
    delivered: SampleOutputs
    unadapted: SampleOutputs
    witness: SampleOutputs  # see `Method.witness`
    evidence: Evidence
    estimate: Estimate
    profile: Profile


def assess(method: Method) -> Assessment:
    job, samples = method.job, Samples(method.job)
    outputs_of = cache(samples.outputs_of)
    network, adapted, remark = method.delivered(), method.adapts, method.remark
    delivered = unadapted = witness = outputs_of(network)
    if method.has_unadapted:
        unadapted, witness = outputs_of(method.unadapted), outputs_of(method.witness())
    # A saved model has not seen the answers, so undoing its adaptation would throw them away.
    if method.guarded and adapted and not (job.start and len(job.source)):
        common = witness.predicted.bincount(minlength=job.classes) > len(delivered.logits) / job.classes / 3
        if harm := harm_done(delivered, witness, common[job.source.labels.cpu()[samples.held_out]]):
            network, adapted, remark = method.unadapted, False, f"Adaptation was undone: {harm}."
            delivered = witness = unadapted
    known = job.start and job.start.profile
    centre, prototypes = (known.centre, known.prototypes) if known else samples.source_prototypes()
    evidence = gather_evidence(samples, delivered, witness, centre, prototypes)
    as_fitted = (method.guarded or not adapted) and not known and job.track.name in FITTED_TRACKS
    on_features = job.track.describes_classes
    estimate = estimate_accuracy(evidence, on_features, FITS[on_features, adapted], as_fitted)
    if adapted and not method.has_unadapted:
        estimate = unwitnessed(estimate, evidence)
    backed = backing(delivered, witness)
    clear = backed >= class_quantile(backed, delivered.predicted, 0.5)
    profile = Profile.of(prototypes, samples.target, delivered.predicted, clear)
    return Assessment(network, adapted, remark, samples, delivered, unadapted, witness, evidence, estimate, profile)


def temperature_for(logits: Tensor, accuracy: float) -> float:
    """The softmax temperature at which the mean confidence equals the expected accuracy."""

    def overconfidence(temperature: float) -> float:
        return float(torch.softmax(logits / temperature, 1).amax(1).mean()) - accuracy

    low, high = TEMPERATURES
    if overconfidence(low) <= 0 or overconfidence(high) >= 0:
        return low if overconfidence(low) <= 0 else high
    return brentq(overconfidence, low, high, rtol=1e-5)
