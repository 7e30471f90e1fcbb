"""Which of train, val and test to read when a data set brings several."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from acclimate.data.imageset import ImageSet
from acclimate.data.layouts.purpose import Purpose
from acclimate.errors import warn
from acclimate.runtime import progress

T = TypeVar("T")

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_in(name: str) -> str | None:
    """The split that a name such as data/train-00000-of-00002.parquet or x_test speaks of."""
    return next((SPLITS[word] for word in words_of(name) if word in SPLITS), None)


def open_split(
    items: Sequence[T], splits: Iterable[str | None], open_part: Callable[[list[T]], ImageSet], purpose: Purpose
) -> ImageSet:
    """Open the items of the split that suits the purpose. `predict` labels every image that it is shown."""
    parts: dict[str | None, list[T]] = defaultdict(list)
    for item, split in zip(items, splits, strict=True):
        parts[split].append(item)
    preferred = {"source": ["train"], "target": ["train"], "predict": []}.get(purpose.role)
    if preferred is None:
        preferred = ["test", "val", *(split for split in parts if split and split not in SPLITS), "train"]
    candidates = [split for split in preferred if split in parts]
    if not candidates or len(parts) == 1:
        return open_part(list(items))
    for split in candidates:
        images = open_part(parts[split])
        if not purpose.labelled or any(label is not None for label in images.labels or ()):
            break
    if purpose.role == "score" and split == "train":
        warn(f"Only the train split of {images.origin} has labels, so that is what is scored.")
    else:
        progress.note(f"Reading the {split} split of {images.origin}")
    return images
