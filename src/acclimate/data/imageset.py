"""Named images with optional labels, not yet decoded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.data.classes import Label
from acclimate.data.reading import Reading
from acclimate.errors import some_of
from acclimate.runtime.cache import digest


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
    reading: Reading = field(default_factory=Reading)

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
