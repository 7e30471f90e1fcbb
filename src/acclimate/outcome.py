"""Train a method on a task, judge it, and label the target with the result."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from acclimate import __version__
from acclimate.assess.assessment import Assessment, assess, temperature_for
from acclimate.assess.estimate import measured_accuracy
from acclimate.assess.verdict import verdict_on
from acclimate.methods import Method
from acclimate.model import Model
from acclimate.monitor import Monitor
from acclimate.nets.network import Network
from acclimate.predictions import Predictions
from acclimate.review import Reviewed
from acclimate.settings import Settings
from acclimate.task import Task
from acclimate.training.loop import History

FEWEST_TO_MEASURE = 20  # random labels, from which the measured accuracy replaces the estimate


@dataclass(frozen=True)
class Outcome:
    task: Task
    reviewed: Reviewed
    method: Method
    history: History
    assessment: Assessment
    model: Model
    predictions: Predictions  # in the order of the target's store

    def model_of(self, network: Network) -> Model:
        task, backbone = self.task, self.method.backbone_of(network)
        return Model(backbone, network, task.classes, self.model.profile, task.hardware, task.reading)


def solve(
    task: Task, settings: Settings, reviewed: Reviewed, monitor: Monitor | None = None, folder: Path | None = None
) -> Outcome:
    taught = {row: number for row, number in reviewed.chosen.items() if number >= 0}
    problem = replace(task.problem_for(settings), reviewed=taught)
    method, history = problem.train(settings, folder, monitor)
    assessment = assess(problem, method)
    backbone = method.backbone_of(assessment.network)
    model = Model(backbone, assessment.network, task.classes, assessment.profile, task.hardware, task.reading)
    # Calibrated to the label-free estimate, so that the random rows' labels touch nothing in the saved model.
    model.module.temperature.fill_(temperature_for(assessment.view.logits, assessment.estimate.accuracy))
    batches = method.job.target.batches(task.backbone.blueprint.network_batch)
    predictions = Predictions.of(map(model.score_inputs, batches))

    checked = reviewed.random
    right = sum(int(predictions.numbers[row]) == number for row, number in checked.items())
    measured = measured_accuracy(right, len(checked)) if checked else None
    estimate = measured if measured and len(checked) >= FEWEST_TO_MEASURE else assessment.estimate
    shares = np.bincount(predictions.numbers, minlength=len(task.classes)) / len(task.target)
    model.summary = {
        "version": __version__,
        "method": settings.method,
        "backbone": backbone.blueprint.backbone,
        "effort": settings.effort,
        "seed": settings.seed,
        "device": str(task.hardware.device),
        "precision": task.hardware.precision,
        "counts": _counts(task, predictions, len(taught), len(problem.held_out)),
        "adapted": assessment.adapted,
        "remark": assessment.remark,
        "verdict": verdict_on(estimate),
        "estimate": asdict(estimate),
        "estimate_from": "labels" if estimate is measured else "evidence",
        "measured": measured and {**asdict(measured), "count": len(checked)},
        "evidence": asdict(assessment.evidence),
        "class_shares": dict(zip(map(str, task.classes), shares.round(5).tolist(), strict=True)),
    }
    if monitor:
        networks = {"delivered": assessment.network, **method.companions()}
        if method.has_unadapted:
            networks["unadapted"] = method.unadapted
        model.summary["monitor"] = {name: monitor.score(method, network) for name, network in networks.items()}
    return Outcome(task, reviewed, method, history, assessment, model, predictions)


def _counts(task: Task, predictions: Predictions, reviewed: int, held_out: int) -> dict[str, Any]:
    return {
        "classes": len(task.classes),
        "source": len(task.source_labels),
        "target": len(task.target),
        "held_out": held_out,
        "reviewed": reviewed,
        "unreadable": sum(len(store.problems) for store in (task.source, task.target) if store),
        "unfamiliar": int(predictions.unfamiliar.sum()),
    }
