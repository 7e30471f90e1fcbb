"""Recognise what the user gave, and open it as one image set."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from acclimate.data.classes import Label, spelt_as
from acclimate.data.imageset import ImageSet, file_set, joined
from acclimate.data.layouts import archives, arrays, folders, manifests, parquet
from acclimate.data.layouts.purpose import Purpose, Role
from acclimate.data.layouts.splits import open_split, split_in
from acclimate.data.layouts.table_files import is_frame
from acclimate.data.reading import Reading
from acclimate.errors import AcclimateError, some_of, warn


def open_images(
    given: Any,
    role: Role,
    reading: Reading | None = None,
    class_folders: str = "auto",
    classes: Sequence[Label | None] = (),
) -> ImageSet:
    """Open paths, arrays, datasets or a list of them. Only a source and a set to score get their labels."""
    purpose = Purpose(role, class_folders, classes)
    # Without the setting bands or plane, a list of (13, H, W) arrays would be a list of batches of grey images.
    if (
        reading
        and (reading.bands or reading.plane)
        and isinstance(given, list)
        and given
        and all(getattr(each, "ndim", 0) == 3 for each in given)
    ):
        given = arrays.open_in_memory(given, labelled=False)
    images = _open(given, purpose)
    images = replace(images, reading=reading or images.reading)
    if not len(images):
        raise AcclimateError(f"There are no images in {images.origin}.")
    if not purpose.labelled:
        return replace(images, labels=None)
    labels = _labels_of(images)
    if None not in labels:
        return images
    unlabelled = [name for name, label in zip(images.names, labels, strict=True) if label is None]
    warn(f"Left out {len(unlabelled):,} without a label: {some_of(unlabelled)}")
    return images.subset([row for row, label in enumerate(labels) if label is not None])


def _labels_of(images: ImageSet) -> list[Any]:
    if not any(label is not None for label in images.labels or ()):
        raise AcclimateError(
            f"The images in {images.origin} have no labels. Use a folder for each class, a table with path "
            "and label columns or, in Python, an (images, labels) pair."
        )
    return list(images.labels or ())


def _open(given: Any, purpose: Purpose) -> ImageSet:
    given = arrays.as_list_if_column(given)
    if isinstance(given, ImageSet):
        return given
    if isinstance(given, str | os.PathLike):
        return _open_path(Path(given).expanduser(), purpose)
    if is_frame(given):
        return arrays.open_frame(given, purpose)
    if isinstance(given, Mapping) and any(split_in(str(name)) for name in given):  # such as a DatasetDict
        splits = [split_in(str(name)) or str(name) for name in given]
        return open_split(
            list(given.values()), splits, lambda parts: joined([_open(each, purpose) for each in parts]), purpose
        )
    if arrays.is_pair(given):
        images, labels = map(arrays.as_list_if_column, given)
        return arrays.with_labels(_open_in_order(images), labels)
    if isinstance(given, list | tuple) and given and not all(map(arrays.is_image, given)):
        parts = [_open(part, purpose) for part in given]
        return joined(_spelt_alike(parts) if purpose.labelled else parts)
    return arrays.open_in_memory(given, purpose.labelled)


def _spelt_alike(parts: list[ImageSet]) -> list[ImageSet]:
    """Each class keeps the spelling of the first set that has it."""
    classes: dict[Any, None] = {}
    for index, part in enumerate(parts):
        labels = spelt_as(_labels_of(part), [name for name in classes if name is not None])
        parts[index] = replace(part, labels=labels)
        classes |= dict.fromkeys(labels)
    return parts


def _open_in_order(given: Any) -> ImageSet:
    """Open the first half of an (images, labels) pair, where each path stands for exactly one image."""
    if is_frame(given):
        return arrays.open_frame(given, Purpose("predict"))
    if arrays.are_paths(given):
        return file_set("the list of files", [os.path.expanduser(path) for path in given])  # noqa: PTH111
    return arrays.open_in_memory(given, labelled=False)


def _open_path(path: Path, purpose: Purpose, unpacked: bool = False) -> ImageSet:
    if not path.exists():
        raise AcclimateError(f"{path} does not exist.")
    suffix = path.suffix.lower()
    if path.is_dir():
        return folders.open_folder(path, purpose, unwrap=unpacked)
    if suffix == ".parquet" and parquet.holds_images(path):
        return parquet.open_parquet([path], purpose.labelled)
    if suffix == ".npz":
        return arrays.open_npz(path, purpose)
    if suffix in manifests.SUFFIXES:
        return manifests.open_manifest(path, purpose)
    if archives.is_archive(path):
        folder = archives.unpack(path)
        return archives.named_after(path, folder, _open_path(folder, purpose, unpacked=True))
    return file_set(str(path), [str(path)])
