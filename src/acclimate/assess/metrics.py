"""Accuracy against labels that are matched to the model's classes by name."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from acclimate.data.classes import Label, class_numbers, natural_order
from acclimate.data.imageset import ImageSet
from acclimate.errors import AcclimateError, some_of
from acclimate.model import Model


def check_classes(images: ImageSet, classes: Sequence[Label]) -> None:
    names = sorted(set(map(str, images.labels or ())), key=natural_order)
    if class_numbers(names, classes).max() < 0:
        raise AcclimateError(
            f"None of the classes in {images.origin} ({some_of(names)}) is one of the model's "
            f"({some_of(classes)}). Classes are matched by name."
        )


def measure(model: Model, images: ImageSet) -> dict[str, Any]:
    check_classes(images, model.classes)
    labels = [str(label) for label in images.labels or ()]
    predicted = np.concatenate([scores.numbers for scores in model.scan(images)])
    return tally(labels, predicted, model.classes)


def tally(labels: Sequence[str], predicted: np.ndarray, classes: Sequence[Label]) -> dict[str, Any]:
    """An image of a class that the model lacks counts as wrong. An unreadable one (-1) is not counted."""
    names = [str(name) for name in classes]
    matches = class_numbers(labels, classes).tolist()
    labels = [names[number] if number >= 0 else label for label, number in zip(labels, matches, strict=True)]
    confusion: dict[str, Counter[str]] = {label: Counter() for label in sorted(set(labels), key=natural_order)}
    for label, number in zip(labels, predicted.tolist(), strict=True):
        if number >= 0:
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
