"""Accuracy against labels that are matched to the model's classes by name."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from acclimate.data.classes import Label, match_classes, natural_order
from acclimate.data.imageset import ImageSet
from acclimate.data.rows import RowLabels
from acclimate.errors import AcclimateError, some_of
from acclimate.model import Model
from acclimate.model.predictions import Predictions


def check_classes(images: ImageSet, classes: Sequence[Label]) -> None:
    names = sorted(set(map(str, images.labels or ())), key=natural_order)
    if not match_classes(names, classes).known.any():
        raise AcclimateError(
            f"None of the classes in {images.origin} ({some_of(names)}) is one of the model's "
            f"({some_of(classes)}). Classes are matched by name."
        )


def measure(model: Model, images: ImageSet) -> dict[str, Any]:
    check_classes(images, model.classes)
    labels = [str(label) for label in images.labels or ()]
    return tally(labels, Predictions.of(model.scan(images)).labels, model.classes)


def tally(labels: Sequence[str], predicted: RowLabels, classes: Sequence[Label]) -> dict[str, Any]:
    """An image of a class that the model lacks counts as wrong. An unreadable one is not counted."""
    names = [str(name) for name in classes]
    matches = match_classes(labels, classes).to_list()
    labels = [label if number is None else names[number] for label, number in zip(labels, matches, strict=True)]
    confusion: dict[str, Counter[str]] = {label: Counter() for label in sorted(set(labels), key=natural_order)}
    for label, number in zip(labels, predicted.to_list(), strict=True):
        if number is not None:
            confusion[label][names[number]] += 1
    confusion = {label: row for label, row in confusion.items() if row}
    per_class = {
        label: {"accuracy": row[label] / row.total(), "count": row.total()} for label, row in confusion.items()
    }
    count = sum(row.total() for row in confusion.values())
    known = set(names)
    return {
        "accuracy": sum(row[label] for label, row in confusion.items()) / count,
        "mean_class_accuracy": float(np.mean([each["accuracy"] for each in per_class.values()])),
        "count": count,
        "unreadable": len(labels) - count,
        "unknown_classes": [label for label in confusion if label not in known],
        "per_class": per_class,
        "confusion": {label: dict(row.most_common()) for label, row in confusion.items()},
    }
