"""report.html: one self-contained page, with the verdict first."""

import io
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from PIL import Image

from acclimate.assess.verdict import MEANINGS, next_steps
from acclimate.data.classes import Label
from acclimate.data.store import Store
from acclimate.model.predictions import Predictions
from acclimate.report.html import data_url, render
from acclimate.report.snapshot import Snapshot
from acclimate.runtime.files import write_text
from acclimate.training.loop import History

CLASSES_SHOWN = 40
EXAMPLES = 6
GALLERY = 24
THUMBNAIL = 80
EMBEDDED = 300  # images from each domain
TSNE_ITERATIONS = 350


@dataclass(frozen=True)
class Picture:
    url: str
    name: str
    caption: str = ""


@dataclass(frozen=True)
class ReportContent:
    summary: dict[str, Any]
    classes: list[Label]
    source: Store | None
    source_labels: np.ndarray
    target: Store
    predictions: Predictions
    unadapted: np.ndarray  # the classes of the target's first rows before adapting
    history: History
    snapshot: Snapshot


def _picture(store: Store, row: int, caption: str = "") -> Picture:
    image, buffer = Image.fromarray(np.asarray(store.pixels[row])), io.BytesIO()
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    image.save(buffer, "JPEG", quality=85)
    name = PurePath(store.name(row))
    if name.is_absolute():
        inside = name.is_relative_to(store.images.origin) and name != PurePath(store.images.origin)
        name = name.relative_to(store.images.origin) if inside else PurePath(name.name)
    return Picture(data_url(buffer.getvalue(), "jpeg"), str(name), caption)


def _without_folders(origin: str) -> str:
    """A report gets passed around, so it must not show where on this machine the images are."""
    return ", ".join(PurePath(part).name or part for part in origin.split(", "))


def _class_rows(content: ReportContent) -> list[dict[str, Any]]:
    """Every class's shares, and examples of those commonest in the target. A store's first rows are random ones."""
    predicted = content.predictions.labels.numbers
    source, target = (
        np.bincount(labels, minlength=len(content.classes)) for labels in (content.source_labels, predicted)
    )
    shown = set(np.argsort(-target, kind="stable")[:CLASSES_SHOWN].tolist())

    def examples(store: Store | None, labels: np.ndarray, number: int) -> list[Picture]:
        return [_picture(store, row) for row in np.flatnonzero(labels == number)[:EXAMPLES]] if store else []

    return [
        {
            "name": name,
            "source_share": source[number] / max(source.sum(), 1),
            "target_share": target[number] / target.sum(),
            "shown": number in shown,
            "source": examples(content.source, content.source_labels, number) if number in shown else [],
            "target": examples(content.target, predicted, number) if number in shown else [],
        }
        for number, name in enumerate(content.classes)
    ]


def write_report(path: Path, content: ReportContent) -> None:
    from acclimate.report import plots  # matplotlib and scikit-learn are slow to import

    summary, predictions, snapshot = content.summary, content.predictions, content.snapshot
    names = [content.classes[number] for number in predictions.labels.numbers]
    before, after = content.unadapted, predictions.labels.numbers[: len(content.unadapted)]
    changed = np.flatnonzero(before != after)

    def gallery(rows: np.ndarray) -> list[Picture]:
        return [
            _picture(content.target, row, f"{names[row]}, {predictions.confidences[row]:.0%}") for row in rows[:GALLERY]
        ]

    def urls(figures: Any) -> list[str]:
        return [data_url(plots.as_png(figure), "png") for figure in figures if figure]

    page = render(
        "report.html",
        summary=summary,
        meaning=MEANINGS[summary["verdict"]],
        steps=next_steps(summary),
        backbone=_without_folders(summary["backbone"]),
        source=_without_folders(content.source.images.origin) if content.source else "a saved model",
        target=_without_folders(content.target.images.origin),
        classes=_class_rows(content),
        embeddings=urls(plots.embedding_plots(snapshot, summary["adapted"], EMBEDDED, TSNE_ITERATIONS).values()),
        least_certain=gallery(np.argsort(predictions.confidences, kind="stable")),
        unfamiliar=gallery(np.flatnonzero(predictions.unfamiliar)),
        changed=[
            _picture(content.target, row, f"{content.classes[before[row]]} → {names[row]}") for row in changed[:GALLERY]
        ],
        changed_share=len(changed) / len(after),
        curves=urls([plots.loss_plot(content.history), plots.accuracy_plot(content.history, [])]),
    )
    write_text(path, page)
