"""Datasets of torchvision, timm, Hugging Face or the user's own: labels as they are served, under their own names."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from acclimate.data.classes import Label, as_label
from acclimate.data.tables import LABEL_COLUMNS
from acclimate.errors import AcclimateError, some_of

IMAGE_KEYS = ("image", "img", "pixel_values")


def _serves_as(dataset: Any, library: str, kind: str) -> bool:
    """Whether its items come from this class of this library, and not from a subclass that may change them."""
    method = type(dataset).__getitem__
    return getattr(method, "__module__", "").startswith(library) and method.__qualname__ == f"{kind}.__getitem__"


def _columns_of(dataset: Any, feature_type: str) -> list[str]:
    """A Hugging Face dataset's columns of one type."""
    features = getattr(dataset, "features", None)
    return (
        [name for name in features if type(features[name]).__name__ == feature_type]
        if isinstance(features, Mapping)
        else []
    )


def _image_and_label(dataset: Any, row: int) -> tuple[Any, Any]:
    item = dataset[row]
    if isinstance(item, Mapping) and "bytes" not in item:
        keys = (*IMAGE_KEYS, *_columns_of(dataset, "Image"))
        label_key = _label_key(dataset, item)
        return next((item[key] for key in keys if key in item), None), item[label_key] if label_key else None
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _label_key(dataset: Any, keys: Any) -> str | None:
    named = _columns_of(dataset, "ClassLabel")
    return next((key for key in (*LABEL_COLUMNS, *named[: len(named) == 1]) if key in keys), None)


def image_at(dataset: Any, row: int) -> Any:
    """In a form that can be sent to a worker."""
    try:
        image = _image_and_label(dataset, row)[0]
    except OSError as error:  # a dataset opens its own files, and a damaged one must cost only its row
        return OSError(str(error))
    if isinstance(image, Mapping):  # Hugging Face's undecoded image
        return image.get("bytes") or image.get("path")
    if hasattr(image, "detach"):
        image = image.detach().cpu()
        return _unnormalised(image.float().numpy(), dataset, row) if image.is_floating_point() else image.numpy()
    if isinstance(image, list):  # as Hugging Face serves a column of arrays
        return np.asarray(image)
    return os.fspath(image) if isinstance(image, os.PathLike) else image


def _unnormalised(image: np.ndarray, dataset: Any, row: int) -> np.ndarray:
    """Undo the Normalize in the dataset's transform. Without one to see, the set's scale has to tell."""
    while not hasattr(dataset, "transform") and hasattr(dataset, "dataset"):
        row, dataset = int(dataset.indices[row]) if hasattr(dataset, "indices") else row, dataset.dataset
    if _serves_as(dataset, "torch.", "ConcatDataset"):
        part = int(np.searchsorted(dataset.cumulative_sizes, row, "right"))
        return _unnormalised(image, dataset.datasets[part], row - [0, *dataset.cumulative_sizes][part])
    transform = getattr(dataset, "transform", None)
    for step in reversed(getattr(transform, "transforms", [transform])):
        if type(step).__name__ == "Normalize" and image.ndim == 3:
            mean, std = (np.asarray(each, np.float32).reshape(-1, 1, 1) for each in (step.mean, step.std))
            image = image * std + mean if len(mean) in (1, len(image)) else image
    return image


def labels_of(dataset: Any) -> list[Label | None]:
    if _serves_as(dataset, "torch.", "Subset"):
        labels = labels_of(dataset.dataset)
        return [labels[index] for index in dataset.indices]
    if _serves_as(dataset, "torch.", "ConcatDataset"):  # whose parts may number their classes differently
        return [label for part in dataset.datasets for label in labels_of(part)]
    served = _served(dataset)
    names = _names(dataset, served)
    if not names:
        return served
    if unnamed := {label for label in served if isinstance(label, int) and label >= 0} - names.keys():
        raise AcclimateError(f"The dataset serves labels that its class names lack: {some_of(sorted(unnamed))}.")
    return [names.get(label) if isinstance(label, int) else label for label in served]


def _stored(dataset: Any) -> list[Any] | None:
    """The labels before any target_transform, where they can be had without decoding every image."""
    if _serves_as(dataset, "torchvision.", "DatasetFolder"):
        return [label for _, label in dataset.samples]
    if _serves_as(dataset, "timm.", "ImageDataset") and hasattr(dataset.reader, "samples"):
        return [-1 if label is None else label for _, label in dataset.reader.samples]
    if any(_serves_as(dataset, "torchvision.", kind) for kind in ("MNIST", "USPS", "CIFAR10")):
        return list(dataset.targets[: len(dataset)])
    if _serves_as(dataset, "datasets.", "Dataset") and dataset.format["type"] != "custom":
        key = _label_key(dataset, dataset.features)
        return list(dataset.with_format(None)[key]) if key else [None] * len(dataset)
    return None


def _served(dataset: Any) -> list[Label | None]:
    if (stored := _stored(dataset)) is not None:
        change = getattr(dataset, "target_transform", None) or (lambda label: label)
        return [as_label(change(label)) for label in map(as_label, stored)]
    labels: list[Label | None] = []
    for row in range(len(dataset)):
        try:
            labels.append(as_label(_image_and_label(dataset, row)[1]))
        except OSError:
            labels.append(None)
    return labels


def _names(dataset: Any, served: list[Label | None]) -> dict[int, Label | None]:
    """The name of each number, unless the numbers have been changed since the names were given."""
    if getattr(dataset, "target_transform", None) and served != list(map(as_label, _stored(dataset) or ())):
        return {}
    if (key := _label_key(dataset, named := _columns_of(dataset, "ClassLabel"))) in named:
        return dict(enumerate(map(as_label, dataset.features[key].names)))
    mapping = getattr(getattr(dataset, "reader", dataset), "class_to_idx", None) or {}
    classes = [
        name if isinstance(name, str) or np.isscalar(name) else name[0] for name in getattr(dataset, "classes", ())
    ]
    if classes and mapping and not set(classes) <= mapping.keys():
        raise AcclimateError("The dataset's classes and class_to_idx name different classes. Make them agree.")
    # A list that is shorter than the mapping is the one that was kept up when classes were dropped and renumbered.
    renumbered = classes and len(classes) < len(set(mapping.values()))
    if mapping and not (renumbered and {label for label in served if label is not None} <= {*range(len(classes))}):
        return {int(number): as_label(name) for name, number in reversed(mapping.items())}
    if not classes and hasattr(getattr(dataset, "dataset", None), "__getitem__"):  # the user's own wrapper
        inner_served = _served(inner := dataset.dataset)
        unchanged = served == [inner_served[row] for row in getattr(dataset, "indices", range(len(inner)))]
        return _names(inner, inner_served) if unchanged else {}
    return dict(enumerate(map(as_label, classes)))
