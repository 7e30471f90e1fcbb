"""Images already in memory: arrays, tensors, Pillow images, torch datasets and .npz files."""

import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from acclimate.data.imageset import LABELLED_ROLES, ImageSet, Label, Role, as_label, file_fingerprint, joined
from acclimate.data.layouts.archives import ALWAYS_ALLOWED_BYTES, MAX_EXPANSION
from acclimate.data.layouts.splits import chosen_split, split_in
from acclimate.data.tables import LABEL_COLUMNS
from acclimate.errors import AcclimateError, some_of

CHANNELS = (1, 3, 4)


def is_image(value: Any) -> bool:
    """Whether a member of a list is one image, rather than a set of them."""
    if isinstance(value, Image.Image | bytes):
        return True
    shape = list(getattr(value, "shape", ()))
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in CHANNELS or shape[2] in CHANNELS))


def are_paths(value: Any) -> bool:
    return _is_sized(value) and len(value) > 0 and isinstance(next(iter(value)), str | os.PathLike)


def is_pair(value: Any) -> bool:
    """Whether this is (images, labels), rather than two sets or two images."""
    if not (isinstance(value, tuple | list) and len(value) == 2 and all(map(_is_sized, value))):
        return False
    images, labels = value
    if hasattr(labels, "ndim"):
        return bool(labels.ndim == 1 or (labels.ndim == 2 and not is_image(images)))
    return isinstance(labels, Sequence) and all(
        isinstance(each, str | int | float | np.generic | None) for each in labels
    )


def _is_sized(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def with_labels(images: ImageSet, labels: Any) -> ImageSet:
    if len(labels) != len(images):
        raise AcclimateError(f"{images.origin} has {len(images):,} images but {len(labels):,} labels.")
    return replace(images, labels=[as_label(label) for label in labels])


def open_in_memory(given: Any, labelled: bool) -> ImageSet:
    if isinstance(given, Image.Image | bytes):
        given = [given]
    elif hasattr(given, "ndim") and hasattr(given, "dtype") and given.dtype != object:
        given = _as_batch(given)
    elif not (hasattr(given, "__getitem__") and _is_sized(given)) or isinstance(given, Mapping):
        raise AcclimateError(
            f"Cannot read images from a {type(given).__name__}. Give a path, an array, a list of images, "
            "an (images, labels) pair, or a dataset with a length."
        )
    count = len(given)
    return ImageSet(
        f"the {type(given).__name__}",
        [str(row) for row in range(count)],
        lambda rows: (_image_at(given, row) for row in rows),
        _dataset_labels(given) if labelled else None,
    )


def _as_batch(array: Any) -> Any:
    shape = tuple(array.shape)
    # Three planes are three grey images in NumPy, but one colour image by torch's convention.
    if len(shape) == 2 or (len(shape) == 3 and (shape[2] in CHANNELS or (shape[0] == 3 and hasattr(array, "cpu")))):
        if len(shape) == 2 and max(shape) > 8 * min(shape):
            raise AcclimateError(f"An array of shape {shape} looks flattened. Reshape it to (images, height, width).")
        return array[None]
    if len(shape) != 3 and not (len(shape) == 4 and min(shape[1], shape[3]) <= 4):
        raise AcclimateError(
            f"An array of shape {shape} is not a batch of images: (N, H, W), (N, H, W, C) or (N, C, H, W)."
        )
    return array


def _split(item: Any) -> tuple[Any, Any]:
    """A dataset's item as its image and its label, if it has one."""
    if isinstance(item, Mapping):
        image = next((item[key] for key in ("image", "img", "pixel_values") if key in item), None)
        return image, next((item[key] for key in LABEL_COLUMNS if key in item), None)
    if isinstance(item, tuple | list):
        return item[0], item[1] if len(item) > 1 else None
    return item, None


def _image_at(dataset: Any, row: int) -> Any:
    """In a form that can be sent to a worker."""
    try:
        image = _split(dataset[row])[0]
    except OSError as error:  # a dataset opens its own files, and a damaged one must cost only its row
        return OSError(str(error))
    if hasattr(image, "detach"):
        image = image.detach().cpu()
        return (image.float() if image.is_floating_point() else image).numpy()
    return os.fspath(image) if isinstance(image, os.PathLike) else image


def _dataset_labels(dataset: Any) -> list[Label | None]:
    if hasattr(dataset, "indices") and hasattr(dataset, "dataset"):  # a Subset
        labels = _dataset_labels(dataset.dataset)
        return [labels[index] for index in dataset.indices]
    if hasattr(dataset, "datasets"):  # a ConcatDataset, whose parts may number their classes differently
        return [label for part in dataset.datasets for label in _dataset_labels(part)]
    renumbered = getattr(dataset, "target_transform", None) is not None
    # torchvision lists its labels, which saves decoding every image just to learn them.
    values = None if renumbered else getattr(dataset, "targets", None)
    if values is None:
        values = (_split(dataset[row])[1] for row in range(len(dataset)))
    names = dict(enumerate(map(as_label, () if renumbered else getattr(dataset, "classes", ()))))
    return [names.get(label, label) if isinstance(label, int) else label for label in map(as_label, values)]


def open_npz(path: Path, role: Role) -> ImageSet:
    """Arrays of three or four dimensions are images; a vector of the same length and split is their labels."""
    try:
        with zipfile.ZipFile(path) as zipped:
            size = sum(member.file_size for member in zipped.infolist())
        if size > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size):
            raise ValueError(f"it expands past the limit of {MAX_EXPANSION} times its size")
        with np.load(path, allow_pickle=False) as file:
            arrays = {key: np.asarray(file[key]) for key in file}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise AcclimateError(f"Could not read {path}: {error}.") from error
    keys = chosen_split([key for key, array in arrays.items() if array.ndim in (3, 4)], split_in, role, path)
    if not keys or len(keys) > len(set(map(split_in, keys))):
        raise AcclimateError(f"{path} needs exactly one array of images. It has: {some_of(arrays)}.")
    images = joined([_npz_part(arrays, key, path, role in LABELLED_ROLES) for key in keys])
    return replace(images, origin=str(path), fingerprint=lambda: f"{file_fingerprint([path])}{keys}")


def _npz_part(arrays: dict[str, np.ndarray], key: str, path: Path, labelled: bool) -> ImageSet:
    images = open_in_memory(arrays[key], labelled=False)
    prefix = f"{path}#{split_in(key)}/" if split_in(key) else f"{path}#"
    images = replace(images, origin=str(path), names=[prefix + name for name in images.names])
    vectors = [name for name, array in arrays.items() if array.ndim in (1, 2) and split_in(name) == split_in(key)]
    vectors = [name for name in vectors if name not in ("classes", "class_names")]
    vectors = [name for name in vectors if {"y", *LABEL_COLUMNS} & set(name.lower().split("_"))] or vectors
    if not labelled or not vectors:
        return images
    if len(vectors) > 1:
        raise AcclimateError(f"{path} has several arrays that could be labels ({some_of(vectors)}). Name one labels.")
    labels, classes = arrays[vectors[0]], arrays.get("classes", arrays.get("class_names"))
    if classes is not None and labels.dtype.kind in "iu":
        if labels.min() < 0 or labels.max() >= len(classes):
            raise AcclimateError(f"{path} has labels outside its {len(classes)} class names.")
        labels = classes[labels]
    return with_labels(images, labels)
