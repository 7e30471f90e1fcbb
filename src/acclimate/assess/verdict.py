"""Which network to deliver, and the verdict in plain words."""

from typing import Any, Literal

from torch import Tensor

from acclimate.assess.estimate import CROWDED, Estimate
from acclimate.assess.evidence import SampleOutputs

Verdict = Literal["reliable", "uncertain", "unreliable"]

RELIABLE_FROM = 0.85  # for the low end of the range
UNRELIABLE_UNDER = 0.7  # for the estimate
LEAST_AGREEMENT = 0.3
HELD_OUT_LOSS = 0.1

MEANINGS = {
    "reliable": "The evidence says that the classifier works on the target.",
    "uncertain": "The classifier may well work, but the evidence is too weak to rely on it unchecked.",
    "unreliable": "Do not rely on this classifier yet: many of its predictions are probably wrong.",
}


def verdict_on(estimate: Estimate) -> Verdict:
    if estimate.accuracy < UNRELIABLE_UNDER:
        return "unreliable"
    return "reliable" if estimate.low >= RELIABLE_FROM else "uncertain"


def harm_done(adapted: SampleOutputs, unadapted: SampleOutputs, held_out_in_target: Tensor) -> str | None:
    """Why the unadapted network is the safer one, if it is.

    `held_out_in_target` masks the held-out images of classes that the target has; forgetting others is no harm.
    """
    before, after = unadapted.held_out_right[held_out_in_target], adapted.held_out_right[held_out_in_target]
    lost, gained = int((before & ~after).sum()), int((after & ~before).sum())
    if lost - gained > max(HELD_OUT_LOSS * len(before), 3 * (lost + gained) ** 0.5):
        return "it lowered the accuracy on held-out source images"
    if (adapted.predicted == unadapted.predicted).float().mean() < LEAST_AGREEMENT:
        return "it overturned most of the unadapted predictions"
    return None


def next_steps(summary: dict[str, Any]) -> list[str]:
    steps = []
    if summary["verdict"] == "reliable":
        steps.append("Use it. To measure its accuracy, label the random rows of review.csv and pass it to --labels.")
    else:
        steps.append(
            "Fill in the label column of review.csv, even partly, and run adapt again with --labels. "
            "The chosen rows improve the classifier, and the random rows measure it."
        )
    if summary["verdict"] != "reliable" and summary["evidence"].get("crowding", 0) > CROWDED:
        steps.append("Check that one class really is most of the target. A large shift can make it look so.")
    if summary["verdict"] != "reliable" and summary["effort"] != "best":
        steps.append("Try a higher --effort.")
    if summary["counts"]["unfamiliar"] > 0.05 * summary["counts"]["target"]:
        steps.append("Look at the images marked unfamiliar in predictions.csv: the source may lack their class.")
    return steps
