"""Recognise what the user gave, and open it as one image set."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from acclimate import progress
from acclimate.data.imageset import LABELLED_ROLES, ImageSet, Role, file_set, joined
from acclimate.data.layouts import archives, arrays, folders, manifests, parquet
from acclimate.errors import AcclimateError, some_of

PARQUET_SUFFIX = ".parquet"


def open_images(given: Any, role: Role) -> ImageSet:
    """Open paths, arrays, datasets or a list of them. Only a source and a set to score get their labels."""
    images = _open(given, role)
    if not len(images):
        raise AcclimateError(f"There are no images in {images.origin}.")
    if role not in LABELLED_ROLES:
        return replace(images, labels=None)
    labels = _labels_of(images)
    if None not in labels:
        return images
    unlabelled = [name for name, label in zip(images.names, labels, strict=True) if label is None]
    progress.warn(f"Left out {len(unlabelled):,} without a label: {some_of(unlabelled)}")
    return images.subset([row for row, label in enumerate(labels) if label is not None])


def _labels_of(images: ImageSet) -> list[Any]:
    if not any(label is not None for label in images.labels or ()):
        raise AcclimateError(
            f"The images in {images.origin} have no labels. Use a folder for each class, a table with path "
            "and label columns or, in Python, an (images, labels) pair."
        )
    return list(images.labels or ())


def _open(given: Any, role: Role) -> ImageSet:
    if isinstance(given, ImageSet):
        return given
    if isinstance(given, str | os.PathLike):
        return _open_path(Path(given).expanduser(), role)
    if arrays.is_pair(given):
        return arrays.with_labels(_open_in_order(given[0]), given[1])
    if isinstance(given, list | tuple) and given and not all(map(arrays.is_image, given)):
        parts = [_open(part, role) for part in given]
        for part in parts if role in LABELLED_ROLES else ():
            _labels_of(part)
        return joined(parts)
    return arrays.open_in_memory(given, labelled=role in LABELLED_ROLES)


def _open_in_order(given: Any) -> ImageSet:
    """Open the first half of an (images, labels) pair, where each path stands for exactly one image."""
    if arrays.are_paths(given):
        return file_set("the list of files", [os.fspath(path) for path in given])
    return arrays.open_in_memory(given, labelled=False)


def _open_path(path: Path, role: Role, unpacked: bool = False) -> ImageSet:
    if not path.exists():
        raise AcclimateError(f"{path} does not exist.")
    suffix = path.suffix.lower()
    if path.is_dir():
        return folders.open_folder(path, role, unwrap=unpacked)
    if suffix == PARQUET_SUFFIX:
        return parquet.open_parquet([path], labelled=role in LABELLED_ROLES)
    if suffix == ".npz":
        return arrays.open_npz(path, role)
    if suffix in manifests.SUFFIXES:
        return manifests.open_manifest(path, labelled=role in LABELLED_ROLES)
    if archives.is_archive(path):
        folder = archives.unpack(path)
        return archives.named_after(path, folder, _open_path(folder, role, unpacked=True))
    return file_set(str(path), [str(path)])
