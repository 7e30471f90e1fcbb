"""The files in a folder, and the ones that a table means by its names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from acclimate.data.classes import natural_order
from acclimate.data.formats import IMAGE_SUFFIXES
from acclimate.data.layouts.splits import split_in
from acclimate.errors import AcclimateError, some_of

LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin", "dicomdir"}
SEARCH_DEPTH = 3  # folders below a table, in which its images are looked for


def walk(root: Path, depth: float = float("inf")) -> Iterator[str]:
    """Relative names in natural order, following links but not loops."""
    return _walk(root, "", frozenset(root.resolve().parents), depth)


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path], depth: float) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:
        return
    try:
        with os.scandir(folder) as scan:
            found = [(entry.name, _is_folder(entry)) for entry in scan if not _is_litter(entry)]
    except OSError as error:
        raise AcclimateError(f"Could not list {folder}: {error.strerror}.") from error
    for name, is_folder in sorted(found, key=lambda pair: natural_order(pair[0])):
        if not is_folder:
            yield prefix + name
        elif depth > 0:
            yield from _walk(folder / name, f"{prefix}{name}/", ancestors | {real}, depth - 1)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # Path.is_dir answers False for a link that points at itself, where the entry would raise.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def _is_litter(entry: os.DirEntry[str]) -> bool:
    special = not (entry.is_symlink() or entry.is_file() or entry.is_dir())  # reading a pipe would hang
    return special or entry.name.startswith((".", "~$")) or entry.name.lower() in LITTER


def located(names: Sequence[str], table: Path, splits: Sequence[str | None]) -> list[str]:
    """The path of each name in a table: as written, or else with an extension, or in a folder beside the table."""
    folder = table.parent
    names = [os.path.normpath(name.replace("\\", "/")).replace(os.sep, "/") for name in names]
    paths = [os.path.normpath(folder / name) for name in names]
    missing = [row for row, path in enumerate(paths) if not Path(path).is_file()]
    # Where most are where the table says, the others really are missing, and a namesake elsewhere is another image.
    elsewhere = 2 * len(missing) > len(names)
    sought = {row: _composed(names[row]) for row in missing if elsewhere or not names[row].isascii()}
    found = _files_called(set(sought.values()), folder, SEARCH_DEPTH * elsewhere) if sought else {}
    present = {split_in(place) for files in found.values() for place, _ in files}
    for row, name in sought.items():
        split = splits[row] or split_in(table.stem)
        files = found.get(name, [])
        if split and split in present:
            files = [(place, file) for place, file in files if split_in(place) == split]
        files = [(place, file) for place, file in files if not place] or files
        if len(files) > 1:
            raise AcclimateError(
                f"{table}: {name} could be any of {some_of(file for _, file in files)}. "
                "Write each path in full, with its folder and extension."
            )
        paths[row] = os.path.normpath(folder / files[0][1]) if files else paths[row]
    return paths


def _composed(name: str) -> str:
    """A list and a disk may spell the same accent in different ways."""
    return unicodedata.normalize("NFC", name)


def _files_called(names: set[str], folder: Path, depth: int) -> dict[str, list[tuple[str, str]]]:
    """For each name, the images whose paths end in it, with or without their extension, and the folders before it."""
    found = defaultdict(list)
    for file in walk(folder, depth + max(name.count("/") for name in names)):
        if file.lower().endswith(IMAGE_SUFFIXES):
            parts = _composed(file).split("/")
            for start in range(min(len(parts), depth + 1)):
                ending = "/".join(parts[start:])
                for name in {ending, ending.rpartition(".")[0]} & names:
                    found[name].append(("/".join(parts[:start]), file))
    return found
