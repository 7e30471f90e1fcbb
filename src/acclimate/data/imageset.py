"""Named images with optional labels, not yet decoded, and the classes that the labels make."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from acclimate.cache import digest
from acclimate.errors import AcclimateError, some_of

MAX_CLASSES = 25_000

Label = str | int
Role = Literal["source", "target", "score", "predict"]
LABELLED_ROLES = ("source", "score")


@dataclass(frozen=True)
class ImageSet:
    origin: str  # what to call the set in a message
    names: Sequence[str]
    # Given ascending row numbers, yields each image as a path, encoded bytes, an array or a Pillow image.
    read: Callable[[Sequence[int]], Iterator[Any]]
    labels: Sequence[Label | None] | None = None
    # Changes whenever the content may have. Sets held in memory have none, and are not cached.
    fingerprint: Callable[[], str] | None = None
    skipped: Sequence[str] = field(default_factory=list)  # files that are not images

    def __len__(self) -> int:
        return len(self.names)

    def subset(self, rows: Sequence[int]) -> "ImageSet":
        """Keep these rows, which must ascend."""
        fingerprint = self.fingerprint
        return replace(
            self,
            names=[self.names[row] for row in rows],
            read=lambda wanted: self.read([rows[row] for row in wanted]),
            labels=self.labels and [self.labels[row] for row in rows],
            fingerprint=(lambda: digest(fingerprint(), list(rows))) if fingerprint else None,
        )

    def sample(self, count: int) -> "ImageSet":
        if len(self) <= count:
            return self
        return self.subset(np.sort(np.random.default_rng(0).choice(len(self), count, replace=False)).tolist())


def file_set(origin: str, paths: Sequence[str], labels: Sequence[Label | None] | None = None) -> ImageSet:
    return ImageSet(origin, paths, lambda rows: (paths[row] for row in rows), labels, lambda: file_fingerprint(paths))


def file_fingerprint(paths: Iterable[str | Path]) -> str:
    def state(path: str | Path) -> object:
        with suppress(OSError, ValueError):
            status = Path(path).stat()
            # The change time also catches an edit that keeps the size and restores the modification time.
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    return digest([(Path(path).name, state(path)) for path in paths])


def joined(parts: Sequence[ImageSet]) -> ImageSet:
    if len(parts) == 1:
        return parts[0]
    bounds = list(accumulate(map(len, parts), initial=0))
    fingerprints = [part.fingerprint for part in parts if part.fingerprint]

    def read(rows: Sequence[int]) -> Iterator[Any]:
        cuts = pairwise(np.searchsorted(rows, bounds).tolist())
        for part, offset, (first, last) in zip(parts, bounds, cuts, strict=False):
            if first < last:
                yield from part.read([row - offset for row in rows[first:last]])

    labelled = any(part.labels for part in parts)
    return ImageSet(
        some_of(part.origin for part in parts),
        list(chain.from_iterable(part.names for part in parts)),
        read,
        list(chain.from_iterable(part.labels or [None] * len(part) for part in parts)) if labelled else None,
        (lambda: digest([each() for each in fingerprints])) if len(fingerprints) == len(parts) else None,
        list(chain.from_iterable(part.skipped for part in parts)),
    )


def as_label(value: Any) -> Label | None:
    """Make a label of a cell or an array element. Whole numbers stay numbers; the rest is text."""
    if getattr(value, "ndim", 0) and len(value) != 1:
        raise AcclimateError("Each image needs one label, a name or a whole number, not a vector.")
    if hasattr(value, "item"):
        value = value.item()
    if value is None or value != value:
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    text = value.decode() if isinstance(value, bytes) else str(value)
    # macOS stores an accented letter as two code points, and pasted text brings spaces that only look ordinary.
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip() or None


def natural_order(name: object) -> tuple[list[Any], str]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"([0-9]{1,30})", str(name))
    return [int(piece) if odd % 2 else piece.casefold() for odd, piece in enumerate(pieces)], str(name)


def classes_of(labels: Iterable[Label | None], origin: str) -> list[Label]:
    """The classes to train on, in natural order."""
    present = {label for label in labels if label is not None}
    if all(isinstance(label, int) for label in present):
        classes: list[Label] = sorted(present)
    else:
        classes = sorted({str(label) for label in present}, key=natural_order)
    if len(classes) < 2:
        raise AcclimateError(
            f"{origin} has readable images of only one class ({some_of(classes)}); at least two are needed. "
            "Give the folder that holds one folder for each class."
        )
    if len(classes) > MAX_CLASSES:
        raise AcclimateError(f"{origin} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}.")
    spellings: dict[str, Label] = {}
    for label in classes:
        # Single letters are exempt: in an alphabet, a and A are classes of their own.
        if len(str(label)) > 1 and (twin := spellings.setdefault(str(label).casefold(), label)) != label:
            raise AcclimateError(
                f"{origin} has classes {twin!r} and {label!r}, which differ only in letter case. "
                "Spell them alike if they are one class, or rename one."
            )
    return classes


def class_numbers(labels: Iterable[Label | None], classes: Sequence[Label]) -> np.ndarray:
    """Match labels to classes by name; -1 where there is no such class."""
    numbers = {str(name): number for number, name in enumerate(classes)}
    return np.array([-1 if label is None else numbers.get(str(label), -1) for label in labels], dtype=np.int64)
