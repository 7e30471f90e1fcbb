"""From evidence to an estimated accuracy with a range, and from a random labelled sample to a measured one."""

import math
from dataclasses import dataclass, replace

from acclimate.assess.evidence import Evidence

# Accuracy has not been seen further than this above held-out accuracy, or above agreement with the unadapted network.
HEADROOM = 0.3
MOST_CLAIMED = 0.995
WIDE_BELOW = 1.5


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
        """For runs unlike those of the fit: other methods, fine-tuning, and adapting a saved model."""
        return replace(self, below=max(2 * self.below, WIDE_BELOW))


# (cached features?, adapted?) -> fit
FITS = {
    (True, True): Fit(0.65, 1, 0.3, 1.11),
    (True, False): Fit(0.45, 1, 0.3, 1.1),
    (False, True): Fit(0.35, 1, 1.8, 1.1),
    (False, False): Fit(0.4, 1, 0.53, 1.1),
}


def score(evidence: Evidence, frozen: bool) -> float:
    """Roughly, the chance that an image passes every check."""
    passed = evidence.class_agreement * evidence.support * evidence.decisiveness
    if frozen:  # on raw pixels these two mostly measure the shift, which training then overcomes
        probe = evidence.agreement if evidence.probe_agreement is None else evidence.probe_agreement
        passed *= probe**0.5 * evidence.familiarity**2
    return passed


def point_and_margins(evidence: Evidence, frozen: bool, slope: float, bend: float) -> tuple[float, float, float]:
    """The estimate, and the shapes of its margins below and above, which widen as the doubt grows."""
    held_out = 1.0 if evidence.held_out_accuracy is None else evidence.held_out_accuracy
    # With a bend over 1, a few failed checks cost little, as they do for right labels too, and many cost much.
    failing = -math.log(max(score(evidence, frozen), 1e-6))
    point = min(math.exp(-slope * failing**bend), min(held_out, evidence.agreement) + HEADROOM, MOST_CLAIMED)
    doubt = 1 - point
    return point, 0.04 + 0.25 * doubt + 2 * doubt**2 + 1 / evidence.count, 0.02 + 0.6 * doubt


def estimate_accuracy(evidence: Evidence, frozen: bool, fit: Fit) -> Estimate:
    point, below, above = point_and_margins(evidence, frozen, fit.slope, fit.bend)
    return Estimate(point, max(0.0, point - fit.below * below), min(1.0, point + fit.above * above))


def measured_accuracy(right: int, count: int) -> Estimate:
    """With Wilson's 95% interval."""
    share, spread = right / count, 1.96**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return Estimate(share, max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half)))
