"""Train a method, judge it, and label the target with the result."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from acclimate import __version__
from acclimate.assess.assessment import Assessment, assess, temperature_for
from acclimate.assess.estimate import measured_accuracy
from acclimate.assess.verdict import verdict_on
from acclimate.data.rows import Answers, RowLabels
from acclimate.methods import Method, method_named
from acclimate.model import Model
from acclimate.model.predictions import Predictions
from acclimate.nets.committee import Committee
from acclimate.nets.network import Network
from acclimate.pipeline.monitor import Monitor
from acclimate.pipeline.prepare import DecodedData
from acclimate.pipeline.train import TrainingData
from acclimate.runtime import progress
from acclimate.settings import Settings
from acclimate.training.loop import History

FEWEST_TO_MEASURE = 20  # random labels, from which the measured accuracy replaces the estimate


@dataclass(frozen=True)
class Result:
    data: DecodedData
    answers: Answers
    method: Method
    history: History
    assessment: Assessment
    model: Model
    predictions: Predictions  # in the order of the target's store

    def model_of(self, network: Network) -> Model:
        return _model_of(network, self.method, self.data, self.assessment)


def _model_of(network: Network, method: Method, data: DecodedData, assessment: Assessment) -> Model:
    return Model(method.track_of(network), network, data.classes, assessment.profile, data.hardware, data.reading)


def arrays_with(data: DecodedData, settings: Settings, answers: RowLabels) -> TrainingData:
    """Where the track is too dear for so many images, it labels a sample of the target for a cheaper one."""
    cheaper = data.track.cheaper_student(len(data.source) + len(data.target), settings.effort) if data.source else None
    if not cheaper:
        return replace(data.arrays_for(settings), answers=answers)
    track, count = cheaper
    if method_named(settings.method).adapts_inputs:
        progress.note(f"All members read {count:,} of the images, and teach the cheapest, which reads them all.")
        sample = data.sample(count)
        rows = slice(len(sample.target))
        teacher, _ = arrays_with(sample, settings, RowLabels(answers.numbers[rows], answers.status[rows])).train(
            settings
        )
        taught = teacher.job.infer(assess(teacher).network, teacher.job.target)[0].argmax(1).tolist()
        answers = RowLabels.of_answers(dict(enumerate(taught)) | answers.answers(), len(answers))
    return replace(replace(data, track=track).arrays_for(settings), answers=answers)


def train_and_judge(
    data: DecodedData, settings: Settings, answers: Answers, monitor: Monitor | None = None, folder: Path | None = None
) -> Result:
    arrays = arrays_with(data, settings, answers.training)
    method, history = arrays.train(settings, folder, monitor.reading_as(arrays.track) if monitor else None)
    assessment = assess(method)
    model = _model_of(assessment.network, method, data, assessment)
    # Calibrated to the label-free estimate, so that the random rows' labels touch nothing in the saved model.
    model.trained.temperature.fill_(temperature_for(assessment.delivered.logits, assessment.estimate.accuracy))
    predictions = Predictions.of(map(model.score_inputs, method.job.target.batches(arrays.track.batch_size)))

    checked, right = int(answers.measuring.answered.sum()), int(predictions.labels.agrees_with(answers.measuring).sum())
    measured = measured_accuracy(right, checked) if checked else None
    estimate = measured if measured and checked >= FEWEST_TO_MEASURE else assessment.estimate
    shares = np.bincount(predictions.labels.numbers, minlength=len(data.classes)) / len(data.target)
    model.summary = {
        "version": __version__,
        "method": settings.method,
        "backbone": model.blueprint.backbone,
        "effort": settings.effort,
        "seed": settings.seed,
        "device": str(data.hardware.device),
        "precision": data.hardware.precision,
        "counts": _counts(data, predictions, int(answers.training.known.sum()), len(assessment.samples.held_out)),
        "adapted": assessment.adapted,
        "remark": assessment.remark,
        "verdict": verdict_on(estimate),
        "estimate": asdict(estimate),
        "estimate_from": "labels" if estimate is measured else "evidence",
        "measured": measured and {**asdict(measured), "count": checked},
        "evidence": asdict(assessment.evidence),
        "class_shares": dict(zip(map(str, data.classes), shares.round(5).tolist(), strict=True)),
    }
    if isinstance(assessment.network, Committee):
        members = [*(Path(member.backbone).name for member in model.blueprint.members), "class names"]
        weights = assessment.network.head.weights.tolist()
        model.summary["members"] = {name: round(weight, 3) for name, weight in zip(members, weights, strict=True)}
    if monitor:
        networks = {"delivered": assessment.network, **method.companions()}
        if method.has_unadapted:
            networks["unadapted"] = method.unadapted
        model.summary["monitor"] = {name: monitor.score(method, network) for name, network in networks.items()}
    return Result(data, answers, method, history, assessment, model, predictions)


def _counts(data: DecodedData, predictions: Predictions, reviewed: int, held_out: int) -> dict[str, Any]:
    return {
        "classes": len(data.classes),
        "source": len(data.source_labels),
        "target": len(data.target),
        "held_out": held_out,
        "reviewed": reviewed,
        "unreadable": sum(len(store.problems) for store in (data.source, data.target) if store),
        "unfamiliar": int(predictions.unfamiliar.sum()),
    }
