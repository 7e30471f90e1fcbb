"""An image set decoded once into a memory map.

Rows are sorted by a hash of their content. File order usually follows the labels, so this is what keeps a
target's labels, names and folders from having any effect on training.
"""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from acclimate.data.classes import Label
from acclimate.data.decode import DecodedChunk, Resize
from acclimate.data.imageset import ImageSet
from acclimate.data.scale import Scale
from acclimate.data.stream import decoded_chunks
from acclimate.errors import AcclimateError, warn
from acclimate.runtime import cache, progress
from acclimate.runtime.distributed import ProcessGroup, current_group

DECODER_VERSION = 2  # raise it when decoding changes, so that cached pixels are not reused


@dataclass(frozen=True)
class Store:
    images: ImageSet
    pixels: np.ndarray  # (readable images, size, size, 3) uint8
    rows: np.ndarray  # for each stored image, its row in the image set
    hashes: np.ndarray  # for each stored image, 16 bytes that identify its resized pixels
    identities: np.ndarray  # for each stored image, a number that identifies its content at any size
    shapes: np.ndarray  # for each stored image, its original width and height
    problems: dict[int, str]  # row in the image set -> why it is unreadable
    scales: dict[str, Scale]  # of the kinds of data in it that have more than eight bits

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: Any) -> "Store":
        parts = {name: getattr(self, name)[positions] for name in ("pixels", "rows", "hashes", "identities", "shapes")}
        return replace(self, **parts)

    def name(self, position: int) -> str:
        return self.images.names[self.rows[position]]

    def labels(self) -> list[Label | None]:
        """In stored order. Only a labelled set has any."""
        labels = self.images.labels
        return [labels[row] for row in self.rows.tolist()] if labels else []

    @property
    def by_pixels(self) -> np.ndarray:
        """The stored positions in the order of `hashes`, which a run's digest of its data has in every format."""
        return np.lexsort((self.rows, self.hashes))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.hashes[self.by_pixels].tobytes()).hexdigest()[:32]


def decode_to_store(images: ImageSet, resize: Resize, title: str = "Decoding") -> Store:
    def chunks(team: ProcessGroup) -> Iterator[DecodedChunk]:
        return team.in_turn(decoded_chunks(images, resize, team))

    fill, team = partial(_fill, images, resize, title), current_group()
    if images.fingerprint:
        key = cache.digest(DECODER_VERSION, images.fingerprint(), resize, images.reading)
        store = _open(images, team.cached("pixels", key, chunks, fill))
        # A file can become readable without changing: a codec is installed, or a permission is granted.
        while recovered := _readable_now(store, resize):
            key = cache.digest(key, recovered)
            store, before = _open(images, team.cached("pixels", key, chunks, fill)), store
            if store.problems == before.problems:
                break
        return store
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        fill(Path(folder), chunks(team))
        return _open(images, Path(folder))


def _readable_now(store: Store, resize: Resize) -> list[int]:
    rows = sorted(store.problems)
    failed = replace(store.images.subset(rows), reading=replace(store.images.reading, expected={}))
    readable = [
        position not in each.problems for each in decoded_chunks(failed, resize) for position in range(len(each.pixels))
    ]
    return list(compress(rows, readable))


def _write_rows(path: Path, rows: Iterable[bytes], dtype: str, shape: tuple[int, ...]) -> None:
    """Write a .npy file piece by piece. A writable map would crash the process on a full disk."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        file.writelines(rows)


def mapped_together(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Like `np.concatenate`, but on disk, as the whole may be larger than memory."""
    with tempfile.TemporaryFile() as file:
        count = 0
        for part in parts:
            part.tofile(file)
            count += len(part)
        file.flush()
        return np.memmap(file, part.dtype, "r", shape=(count, *part.shape[1:]))


def _fill(images: ImageSet, resize: Resize, title: str, folder: Path, chunks: Iterator[DecodedChunk]) -> None:
    hashes: list[bytes] = []
    shapes, identities = [], []
    scales: dict[str, object] = {}
    problems: dict[int, str] = {}
    with tempfile.TemporaryFile(dir=folder, buffering=0) as unsorted:
        with progress.bar(title, len(images)) as advance:
            for chunk in chunks:
                problems |= {len(hashes) + position: why for position, why in chunk.problems.items()}
                hashes += [hashlib.sha256(image).digest()[:16] for image in chunk.pixels]
                shapes.append(chunk.shapes)
                identities += chunk.identities.tolist()
                scales |= {kind: asdict(scale) for kind, scale in chunk.scales.items() if scale}
                chunk.pixels.tofile(unsorted)
                advance(len(chunk.pixels))
        if len(problems) == len(images):
            raise AcclimateError(f"No image in {images.origin} could be read. {images.names[0]}: {problems[0]}.")
        rows = sorted(set(range(len(images))) - problems.keys(), key=lambda row: (identities[row], hashes[row], row))
        row_bytes = resize.size**2 * 3

        def pixels_of(row: int) -> bytes:
            unsorted.seek(row * row_bytes)
            return unsorted.read(row_bytes)

        _write_rows(folder / "pixels.npy", map(pixels_of, rows), "|u1", (len(rows), resize.size, resize.size, 3))
    sorted_hashes = np.array([hashes[row] for row in rows], "S16")
    np.savez(
        folder / "index.npz",
        rows=rows,
        hashes=sorted_hashes,
        shapes=np.concatenate(shapes)[rows],
        identities=np.array(identities, np.uint64)[rows],
    )
    (folder / "notes.json").write_text(json.dumps({"problems": list(problems.items()), "scales": scales}))


def _open(images: ImageSet, folder: Path) -> Store:
    notes = json.loads((folder / "notes.json").read_text())
    problems, scales = dict(notes["problems"]), {kind: Scale(**scale) for kind, scale in notes["scales"].items()}
    with np.load(folder / "index.npz") as index:
        return Store(images, np.load(folder / "pixels.npy", mmap_mode="r"), problems=problems, scales=scales, **index)


def report_unreadable(images: ImageSet, problems: dict[int, str]) -> None:
    for row, why in problems.items() if current_group().is_main else ():
        warn(f"Unreadable: {images.names[row]}: {why}")
