"""Folders: one for each class, flat, nested, split into train and test, or holding parquet or metadata."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from acclimate.data.decode import IMAGE_SUFFIXES, open_image
from acclimate.data.imageset import LABELLED_ROLES, ImageSet, Role, as_label, file_set, joined, natural_order
from acclimate.data.layouts.manifests import open_manifest
from acclimate.data.layouts.parquet import open_parquet
from acclimate.data.layouts.splits import SPLITS, chosen_split, split_in
from acclimate.errors import AcclimateError

LITTER = {"__macosx", "thumbs.db", "desktop.ini", "__pycache__", "@eadir", "$recycle.bin"}
METADATA = ("metadata.csv", "metadata.jsonl")
# Never images, and there may be one beside every photo, so they are not opened to find out.
SIDECARS = (".txt", ".json", ".jsonl", ".xml", ".csv", ".xmp", ".aae", ".md", ".parquet")
WRAPPERS = ("images", "data")


def open_folder(root: Path, role: Role, unwrap: bool = False) -> ImageSet:
    """`unwrap` looks through a lone top folder of any name, as archives have."""
    labelled = role in LABELLED_ROLES
    images: list[str] = []
    others: list[str] = []
    for name in _walk(root, "", frozenset(root.resolve().parents)):
        (images if _is_image(root, name) else others).append(name)
    shards = [name for name in others if name.lower().endswith(".parquet")]
    if shards and len(images) <= len(shards):
        return open_parquet([root / name for name in chosen_split(shards, split_in, role, root)], labelled)

    inner = _unwrapped(images, root.name.lower(), unwrap)
    if _is_split(inner):
        pairs = list(zip(images, inner, strict=True))
        pairs = chosen_split(pairs, lambda pair: SPLITS.get(_top(pair[1]).lower()), role, root)
        images = [name for name, _ in pairs]
        inner = _unwrapped([_below_top(name) for _, name in pairs], root.name.lower(), False)
    prefix = os.path.join(root, "") if root != Path() else ""  # noqa: PTH118 (a Path for each file is slow)
    paths = [prefix + name for name in images]
    skipped = [prefix + name for name in others]

    if labelled and (tables := _metadata_over(images, others)):
        listed = joined([open_manifest(root / name, labelled) for name in tables])
        wanted = set(map(os.path.normpath, paths))
        rows = [row for row, name in enumerate(listed.names) if name in wanted or not Path(name).exists()]
        return replace(listed.subset(rows), origin=str(root))
    labels = [as_label(_top(name)) for name in inner] if labelled else None
    return replace(file_set(str(root), paths, labels), skipped=skipped)


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    """Relative names in natural order, following links but not loops."""
    real = folder.resolve()
    if real in ancestors:
        return
    try:
        with os.scandir(folder) as scan:
            found = [(entry.name, _is_folder(entry)) for entry in scan if not _is_litter(entry)]
    except OSError as error:
        raise AcclimateError(f"Could not list {folder}: {error.strerror}.") from error
    for name, is_folder in sorted(found, key=lambda pair: natural_order(pair[0])):
        if is_folder:
            yield from _walk(folder / name, f"{prefix}{name}/", ancestors | {real})
        else:
            yield prefix + name


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # Path.is_dir answers False for a link that points at itself, where the entry would raise.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()


def _is_litter(entry: os.DirEntry[str]) -> bool:
    special = not (entry.is_symlink() or entry.is_file() or entry.is_dir())  # reading a pipe would hang
    return special or entry.name.startswith(".") or entry.name.lower() in LITTER


def _is_image(root: Path, name: str) -> bool:
    if name.lower().endswith(IMAGE_SUFFIXES):
        return True
    if name.lower().endswith(SIDECARS):
        return False
    try:
        open_image(root / name).close()
    except Exception:
        return False
    return True


def _top(name: str) -> str:
    """The first folder of a relative name, or nothing for a loose file."""
    return name.partition("/")[0] if "/" in name else ""


def _below_top(name: str) -> str:
    return name.partition("/")[2] or name


def _unwrapped(names: list[str], root_name: str, any_name: bool) -> list[str]:
    """Drop lone folders, such as images/, that stand above the classes."""
    while len(tops := {_top(name).lower() for name in names} - {""}) == 1:
        top = tops.pop()
        holds_folders = any(name.count("/") > 1 for name in names)
        if not (top in WRAPPERS or (holds_folders and (any_name or top == root_name or top in SPLITS))):
            break
        names = [_below_top(name) for name in names]
    return names


def _is_split(names: list[str]) -> bool:
    """A class may be called train, so nearly all the folders must be named like splits."""
    tops = {_top(name).lower() for name in names} - {""}
    return len(tops & SPLITS.keys()) >= max(2, len(tops) - 1)


def _metadata_over(images: list[str], others: list[str]) -> list[str]:
    """The Hugging Face metadata files that sit in or above the folders of these images."""
    tables = [name for name in others if name.rpartition("/")[2].lower() in METADATA]
    return [name for name in tables if any(image.startswith(name[: name.rfind("/") + 1]) for image in images)]
