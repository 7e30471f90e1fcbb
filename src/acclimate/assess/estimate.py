"""From evidence to an estimated accuracy with a range, and from a random labelled sample to a measured one."""

import math
from dataclasses import dataclass, replace

from acclimate.assess.evidence import Evidence

# How far accuracy may exceed agreement with the unadapted network and, in proportion, held-out accuracy.
HEADROOM = 0.3
MOST_CLAIMED = 0.995
WIDE_BELOW = 1.5
CROWDED = 0.4
UNKNOWN_SEEN = 0.5  # about this share of the images of unknown classes lack support; no other check sees more


@dataclass(frozen=True)
class Estimate:
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True)
class Fit:
    """The four numbers that benchmarks/trust.py fits for each kind of run."""

    slope: float
    bend: float
    below: float
    above: float

    def widened(self) -> "Fit":
        """For runs unlike those of the fit: other methods, fine-tuning, a saved model, or one that lacks a signal."""
        return replace(self, below=max(2 * self.below, WIDE_BELOW), above=2 * self.above)


FITTED_TRACKS = ("pretrained", "from scratch")
# (cached features?, adapted?) -> fit
FITS = {
    (True, True): Fit(slope=0.66, bend=1.58, below=0.53, above=0.95),
    (True, False): Fit(slope=0.33, bend=1.25, below=0.33, above=0.6),
    (False, True): Fit(slope=0.63, bend=1.68, below=1.16, above=0.5),
    (False, False): Fit(slope=0.39, bend=1.07, below=0.51, above=0.5),
}


def score(evidence: Evidence, on_features: bool) -> float:
    """Roughly, the chance that an image passes every check."""
    passed = evidence.class_agreement * evidence.support * evidence.decisiveness
    if on_features:  # on raw pixels these two mostly measure the shift, which training then overcomes
        probe = evidence.agreement if evidence.probe_agreement is None else evidence.probe_agreement
        passed *= probe**0.5 * (1.0 if evidence.familiarity is None else evidence.familiarity**2)
    return passed


def point_and_margins(evidence: Evidence, on_features: bool, slope: float, bend: float) -> tuple[float, float, float]:
    """The estimate, and the shapes of its margins below and above, which widen as the doubt grows."""
    held_out = 1.0 if evidence.held_out_accuracy is None else evidence.held_out_accuracy
    # With a bend over 1, a few failed checks cost little, as they do for right labels too, and many cost much.
    failing = -math.log(max(score(evidence, on_features), 1e-6))
    ceiling = min(held_out * (1 + HEADROOM), evidence.agreement + HEADROOM, MOST_CLAIMED)
    point = min(math.exp(-slope * failing**bend), ceiling)
    doubt = 1 - point
    noise = 4 * math.sqrt(doubt / evidence.count)  # several shares multiply, and each has a sampling error
    return point, 0.04 + 0.25 * doubt + 2 * doubt**2 + noise, 0.02 + 0.6 * doubt + noise


def lowest_unseen(evidence: Evidence) -> float:
    """The accuracy left by the worse of two faults that pass the checks: unknown classes, or one swallowing others."""
    known = 1 - (1 - evidence.support) / UNKNOWN_SEEN
    return min(known, 1 - evidence.crowding) if evidence.crowding > CROWDED else known


def estimate_accuracy(evidence: Evidence, on_features: bool, fit: Fit, as_fitted: bool = True) -> Estimate:
    if not as_fitted or (on_features and evidence.familiarity is None):
        fit = fit.widened()
    point, below, above = point_and_margins(evidence, on_features, fit.slope, fit.bend)
    low = min(point - fit.below * below, lowest_unseen(evidence))
    return Estimate(point, max(0.0, low), min(1.0, point + fit.above * above))


def unwitnessed(estimate: Estimate, evidence: Evidence) -> Estimate:
    """For a network that was adapted from the start, which only the linear probe has checked independently."""
    low = min(estimate.low, evidence.probe_agreement or 0.0)
    return Estimate(min(estimate.accuracy, (low + estimate.high) / 2), low, estimate.high)


def measured_accuracy(right: int, count: int) -> Estimate:
    """With Wilson's 95% interval."""
    from scipy.stats import binomtest  # slow to import, and most runs have no labels

    low, high = binomtest(right, count).proportion_ci(method="wilson")
    return Estimate(right / count, float(low), float(high))
