"""Write a finished run's files."""

from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F

from acclimate.assess.selection import random_rows, worth_labelling
from acclimate.data import probe
from acclimate.data.domains import as_images
from acclimate.data.prototypes import prototypes_of
from acclimate.data.tables import as_text_cell
from acclimate.model.predictions import COLUMNS, Row, save_table
from acclimate.model.saved import MODEL_FOLDER
from acclimate.pipeline.finish import Result
from acclimate.report.page import ReportContent, write_report
from acclimate.report.snapshot import ROWS, Embedding, Snapshot
from acclimate.runs.answers import NO_KNOWN_CLASS, fingerprint_of, save_review
from acclimate.runs.folder import COMPANIONS, PREDICTIONS, REPORT, REVIEW, SNAPSHOT


def write_results(result: Result, folder: Path) -> None:
    data, model = result.data, result.model
    model.save(folder / MODEL_FOLDER, overwrite=True)
    for name, network in result.method.companions().items():
        result.model_of(network).save(folder / COMPANIONS / name, overwrite=True)
    in_file_order = result.predictions.placed(data.target.rows, len(data.target.images))
    save_table(folder / PREDICTIONS, COLUMNS, in_file_order.rows(data.target.images.names, data.classes))
    save_review(folder / REVIEW, _review_rows(result))
    snapshot = _snapshot_of(result)
    snapshot.save(folder / SNAPSHOT)
    content = ReportContent(
        summary=model.summary,
        classes=data.classes,
        source=data.source,
        source_labels=data.source_labels,
        target=data.target,
        predictions=result.predictions,
        unadapted=result.assessment.unadapted.predicted.numpy(),
        history=result.history,
        snapshot=snapshot,
    )
    write_report(folder / REPORT, content)


def _review_rows(result: Result) -> Iterator[Row]:
    """New rows to label, the most useful first; then the random ones; then the answers so far, so that they add up."""
    target, predictions = result.data.target, result.predictions
    training, measuring = result.answers.training.answers(), result.answers.measuring.answers()
    names: dict[int | None, str] = dict(enumerate(map(as_text_cell, result.data.classes)))
    names[None] = NO_KNOWN_CLASS
    random = sorted({*random_rows(len(target)), *measuring} - {*training})
    chosen, answers = worth_labelling(result.assessment, {*random, *training}), training | measuring
    for kind, rows in (("chosen", chosen), ("random", random), ("chosen", training)):
        for row in rows:
            path, label = as_text_cell(target.name(row)), names[answers[row]] if row in answers else ""
            guess = names[predictions.labels.numbers[row]], f"{predictions.confidences[row]:.4f}"
            yield path, label, *guess, kind, fingerprint_of(target.identities[row])


def _snapshot_of(result: Result) -> Snapshot:
    assessment, embeddings = result.assessment, []
    for outputs, kept in ((assessment.unadapted, None), (assessment.delivered, result.method.class_centres())):
        source, target = F.normalize(outputs.source_features[:ROWS]), F.normalize(outputs.features[:ROWS])
        predicted = outputs.predicted[:ROWS]
        centres = prototypes_of(target, predicted, len(result.data.classes)) if kept is None else kept.cpu()
        labels = torch.cat([assessment.samples.source_labels[:ROWS], predicted])
        is_target = torch.arange(len(labels)) >= len(source)
        embeddings.append(Embedding(torch.cat([source, target]), labels, is_target, centres))
    pixels = result.data.target.pixels[:ROWS]
    small = [probe.shrunk(as_images(torch.tensor(pixels[start : start + 50]))) for start in range(0, len(pixels), 50)]
    return Snapshot(embeddings[0], embeddings[1], (torch.cat(small) * 255).round().byte())
