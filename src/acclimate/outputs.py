"""Write a finished run's files."""

from collections.abc import Iterator
from pathlib import Path

from acclimate.assess.selection import random_rows, worth_labelling
from acclimate.data.tables import as_text_cell
from acclimate.outcome import Outcome
from acclimate.predictions import COLUMNS, Row, save_table
from acclimate.report.page import write_report
from acclimate.report.snapshot import Snapshot
from acclimate.review import NO_KNOWN_CLASS, fingerprint_of, save_review
from acclimate.runs import COMPANIONS, MODEL_FOLDER, PREDICTIONS, REPORT, REVIEW, SNAPSHOT


def write_outputs(outcome: Outcome, folder: Path) -> None:
    target, classes = outcome.task.target, outcome.task.classes
    outcome.model.save(folder / MODEL_FOLDER, overwrite=True)
    for name, network in outcome.method.companions().items():
        outcome.model_of(network).save(folder / COMPANIONS / name, overwrite=True)
    in_file_order = outcome.predictions.placed(target.rows, len(target.images))
    save_table(folder / PREDICTIONS, COLUMNS, in_file_order.rows(target.images.names, classes))
    save_review(folder / REVIEW, _review_rows(outcome))
    snapshot = Snapshot.of(outcome)
    snapshot.save(folder / SNAPSHOT)
    write_report(folder / REPORT, outcome, snapshot)


def _review_rows(outcome: Outcome) -> Iterator[Row]:
    """New rows to label, the most useful first; then the random ones; then the answers so far, so that they add up."""
    target, reviewed, predictions = outcome.task.target, outcome.reviewed, outcome.predictions
    names = [*map(as_text_cell, outcome.task.classes), NO_KNOWN_CLASS]
    random = sorted({*random_rows(len(target)), *reviewed.random} - {*reviewed.chosen})
    chosen = worth_labelling(outcome.assessment, {*random, *reviewed.chosen}, outcome.task.backbone.blueprint.frozen)
    answers = reviewed.chosen | reviewed.random
    for kind, rows in (("chosen", chosen), ("random", random), ("chosen", reviewed.chosen)):
        for row in rows:
            path, label = as_text_cell(target.name(row)), names[answers[row]] if row in answers else ""
            guess = names[predictions.numbers[row]], f"{predictions.confidences[row]:.4f}"
            yield path, label, *guess, kind, fingerprint_of(target.identities[row])
