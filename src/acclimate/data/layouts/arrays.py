"""Images already in memory: arrays, tensors, Pillow images, datasets, data frames and .npz files."""

import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from acclimate.data.classes import as_label, is_missing
from acclimate.data.imageset import ImageSet, file_fingerprint, joined
from acclimate.data.layouts import datasets
from acclimate.data.layouts.archives import check_zip
from acclimate.data.layouts.manifests import Listing
from acclimate.data.layouts.purpose import Purpose
from acclimate.data.layouts.splits import open_split, split_in
from acclimate.data.layouts.table_files import frame_table, is_frame
from acclimate.data.raster import CHANNELS
from acclimate.data.tables import LABEL_COLUMNS
from acclimate.errors import AcclimateError, some_of


def as_list_if_column(value: Any) -> Any:
    """A Series, whose index must not be taken for positions, or an array of paths or of objects."""
    if is_frame(value):
        is_one_column = len(value.columns) == 1 and len((table := frame_table(value)).header) == 1
        return table.column(0) if is_one_column else value
    is_vector = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "UOT"
    return list(value) if is_vector or (hasattr(value, "to_list") and hasattr(value, "dtype")) else value


def is_image(value: Any) -> bool:
    """Whether a member of a list is one image, rather than a set of them."""
    if isinstance(value, Image.Image | bytes):
        return True
    shape = list(value.shape) if hasattr(value, "dtype") else []
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in CHANNELS or shape[2] in CHANNELS))


def are_paths(value: Any) -> bool:
    return _is_sized(value) and len(value) > 0 and isinstance(next(iter(value)), str | os.PathLike)


def is_pair(value: Any) -> bool:
    """Whether this is (images, labels), rather than two sets or two images."""
    if not (isinstance(value, tuple | list) and len(value) == 2 and all(map(_is_sized, value))):
        return False
    images, labels = map(as_list_if_column, value)
    if is_frame(labels):
        return False
    if hasattr(labels, "ndim"):
        return bool(labels.ndim == 1 or (labels.ndim == 2 and not is_image(images)))
    return isinstance(labels, Sequence) and all(
        isinstance(each, str | int | np.generic | float) or is_missing(each) for each in labels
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
        lambda rows: (datasets.image_at(given, row) for row in rows),
        datasets.labels_of(given) if labelled else None,
    )


def open_frame(frame: Any, purpose: Purpose) -> ImageSet:
    """A table whose paths are relative to the working folder, or which holds the images themselves."""
    table = frame_table(frame)
    listing = Listing.of(table, "the DataFrame", purpose.labelled)
    cells = table.column(table.path_column(listing.origin) or 0)
    if not cells or are_paths(cells):
        return listing.open(purpose)
    images = replace(open_in_memory(cells, labelled=False), origin=listing.origin)
    return replace(listing, paths=list(images.names)).open(purpose, images)


def _as_batch(array: Any) -> Any:
    shape = tuple(array.shape)
    # Three planes are three grey images in NumPy, but one colour image by torch's convention.
    if len(shape) == 2 or (len(shape) == 3 and (shape[2] in CHANNELS or (shape[0] == 3 and hasattr(array, "cpu")))):
        if len(shape) == 2 and max(shape) > 8 * min(shape):
            raise AcclimateError(f"An array of shape {shape} looks flattened. Reshape it to (images, height, width).")
        return array[None]
    if len(shape) not in (3, 4):
        raise AcclimateError(
            f"An array of shape {shape} is not a batch of images: (N, H, W), (N, H, W, C) or (N, C, H, W)."
        )
    return array


def open_npz(path: Path, purpose: Purpose) -> ImageSet:
    """Arrays of three or four dimensions are images; a vector of the same length and split is their labels."""
    try:
        check_zip(path)
        with np.load(path, allow_pickle=False) as file:
            arrays = {key: np.asarray(file[key]) for key in file}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise AcclimateError(f"Could not read {path}: {error}.") from error

    def open_part(keys: list[str]) -> ImageSet:
        if not keys or len(keys) > len(set(map(split_in, keys))):
            raise AcclimateError(f"{path} needs exactly one array of images. It has: {some_of(arrays)}.")
        images = joined([_npz_part(arrays, key, path, purpose.labelled) for key in keys])
        return replace(images, origin=str(path), fingerprint=lambda: f"{file_fingerprint([path])}{keys}")

    image_keys = [key for key, array in arrays.items() if array.ndim in (3, 4)]
    return open_split(image_keys, map(split_in, image_keys), open_part, purpose)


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
