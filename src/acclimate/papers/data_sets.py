"""The papers' data sets by name, from a parquet copy, the official files or torchvision's downloaders."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.data.imageset import ImageSet
from acclimate.data.layouts import open_images
from acclimate.data.layouts.parquet import open_parquet
from acclimate.errors import AcclimateError
from acclimate.settings import unknown

VISDA_CLASSES = (
    *("aeroplane", "bicycle", "bus", "car", "horse", "knife"),
    *("motorcycle", "person", "plant", "skateboard", "train", "truck"),
)
SIGN_CLASSES = tuple(f"{number:02d}" for number in range(43))


def open_named(name: str, split: str, data: Path) -> ImageSet:
    """One labelled split of the set in DATA/NAME. Office-31's splits are its three domains."""
    if name not in READERS:
        raise unknown("data set", name, READERS)
    folder = data / name
    if shards := sorted(folder.glob(f"{split}*.parquet")):
        images = open_parquet(shards, labelled=True)
    else:
        images = READERS[name](folder, split)
    # STL-10 says car where CIFAR-10 says automobile.
    aliases = {"car": "automobile"} if name == "stl10" else {}
    return replace(images, labels=[aliases.get(str(label), str(label)) for label in images.labels or ()])


def _renamed(images: ImageSet, classes: Sequence[str]) -> ImageSet:
    return replace(images, labels=[classes[int(label or 0)] for label in images.labels or ()])


def _required(path: Path, where: str) -> Path:
    if not path.exists():
        raise AcclimateError(f"{path} is missing. Get it from {where}, or put a parquet copy of the set there.")
    return path


def _torchvision(kind: str, folder: Path, **arguments: Any) -> Any:
    from torchvision import datasets

    try:
        return getattr(datasets, kind)(str(folder), download=True, **arguments)
    except (RuntimeError, OSError) as error:
        raise AcclimateError(
            f"{kind} is not in {folder}, and torchvision could not download it there ({type(error).__name__}). "
            "Check the connection, or put the official files or a parquet copy in that folder."
        ) from error


def _digits(kind: str, folder: Path, split: str) -> ImageSet:
    dataset = _torchvision(kind, folder, train=split == "train")  # it mends USPS's labels, which start at 1
    return open_images((np.asarray(dataset.data), np.asarray(dataset.targets)), "source")


def _matlab_digits(path: Path) -> ImageSet:
    from scipy.io import loadmat

    content = loadmat(path)
    # SVHN calls the digit 0 class 10; Syn-Digits does not.
    return open_images((content["X"].transpose(3, 0, 1, 2), content["y"].ravel() % 10), "source")


def _svhn(folder: Path, split: str) -> ImageSet:
    path = folder / f"{split}_32x32.mat"
    if not path.exists():
        _torchvision("SVHN", folder, split=split)
    return _matlab_digits(path)


def _syndigits(folder: Path, split: str) -> ImageSet:
    return _matlab_digits(_required(folder / f"synth_{split}_32x32.mat", "Yaroslav Ganin's page for the DANN paper"))


def _synsigns(folder: Path, split: str) -> ImageSet:
    listing = _required(folder / "train_labelling.txt", "the Graphics and Media Lab of Moscow State University")
    return _renamed(open_images(listing, "source"), SIGN_CLASSES)


def _gtsrb(folder: Path, split: str) -> ImageSet:
    # The papers use this archive's 39,209 frames; torchvision's is an earlier, smaller one.
    final = folder / "GTSRB" / "Final_Training" / "Images"
    if split == "train" and final.is_dir():
        return _renamed(open_images(final, "source"), SIGN_CLASSES)
    paths, labels = zip(*_torchvision("GTSRB", folder, split=split)._samples, strict=True)
    return _renamed(open_images((list(paths), list(labels)), "source"), SIGN_CLASSES)


def _objects(dataset: Any, labels: Sequence[int]) -> ImageSet:
    return _renamed(open_images((dataset.data, np.asarray(labels)), "source"), dataset.classes)


def _cifar10(folder: Path, split: str) -> ImageSet:
    dataset = _torchvision("CIFAR10", folder, train=split == "train")
    return _objects(dataset, dataset.targets)


def _stl10(folder: Path, split: str) -> ImageSet:
    dataset = _torchvision("STL10", folder, split=split)
    return _objects(dataset, dataset.labels)


def _office31(folder: Path, split: str) -> ImageSet:
    return open_images(_required(folder / split, "Judy Hoffman's domain adaptation page"), "source")


def _visda(folder: Path, split: str) -> ImageSet:
    listing = _required(folder / split / "image_list.txt", "github.com/VisionLearningGroup/taskcv-2017-public")
    return _renamed(open_images(listing, "source"), VISDA_CLASSES)


READERS: dict[str, Callable[[Path, str], ImageSet]] = {
    "mnist": partial(_digits, "MNIST"),
    "usps": partial(_digits, "USPS"),
    "svhn": _svhn,
    "syndigits": _syndigits,
    "synsigns": _synsigns,
    "gtsrb": _gtsrb,
    "cifar10": _cifar10,
    "stl10": _stl10,
    "office31": _office31,
    "visda": _visda,
}
