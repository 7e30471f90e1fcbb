"""Which of train, val and test to read when a data set brings several."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from acclimate import progress
from acclimate.data.imageset import Role

T = TypeVar("T")

SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# `predict` has no preference: it labels every image that it is shown.
PREFERRED: dict[Role, tuple[str, ...]] = {
    "source": ("train",),
    "target": ("train",),
    "score": ("test", "val"),
    "predict": (),
}


def split_in(name: str) -> str | None:
    """The split that a name such as data/train-00000-of-00002.parquet or x_test speaks of."""
    return next((SPLITS[word] for word in re.split(r"[^a-z]+", name.lower()) if word in SPLITS), None)


def chosen_split(items: Sequence[T], split_of: Callable[[T], str | None], role: Role, origin: object) -> list[T]:
    splits = [split_of(item) for item in items]
    present = set(splits)
    wanted = next((split for split in PREFERRED[role] if split in present), None)
    if wanted is None or len(present) == 1:
        return list(items)
    progress.note(f"Reading the {wanted} split of {origin}")
    return [item for item, split in zip(items, splits, strict=True) if split == wanted]
