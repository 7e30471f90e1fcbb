"""Folders: one for each class, flat, nested, split into train and test, or holding parquet or a table of labels."""

import os
from dataclasses import replace
from pathlib import Path

from acclimate.data.classes import Label, match_classes
from acclimate.data.formats import IMAGE_SUFFIXES, is_image_file
from acclimate.data.imageset import ImageSet, file_set
from acclimate.data.layouts import parquet, table_files
from acclimate.data.layouts.manifests import Listing
from acclimate.data.layouts.purpose import Purpose
from acclimate.data.layouts.splits import open_split, split_in
from acclimate.data.layouts.tree import folder_labels, split_tree, top_of
from acclimate.data.layouts.walk import walk
from acclimate.errors import AcclimateError, some_of, warn

# Never images, and there may be one beside every photo, so they are not opened to find out.
SIDECARS = (".txt", ".json", ".xml", ".xmp", ".aae", ".md", *table_files.SUFFIXES)
MOST_TABLES = 16  # more than this are notes on single images


def open_folder(root: Path, purpose: Purpose, unwrap: bool = False) -> ImageSet:
    """`unwrap` looks through a lone top folder of any name, as archives have."""
    prefix = os.path.join(root, "") if root != Path() else ""  # noqa: PTH118 (a Path for each file is slow)
    images: list[str] = []
    others: list[str] = []
    for name in walk(root):
        (images if _is_image(prefix + name) else others).append(name)
    shards = [name for name in others if name.lower().endswith(".parquet")]
    if shards and len(images) <= len(shards) and (not images or parquet.holds_images(root / shards[0])):
        return open_split(
            [root / name for name in shards],
            map(split_in, shards),
            lambda paths: parquet.open_parquet(paths, purpose.labelled),
            purpose,
        )
    if unknown := [name for name in others if not name.lower().endswith(SIDECARS)]:
        warn(f"Skipped {len(unknown):,} in {root} that are not images: {some_of(unknown, 3)}")

    splits, inner = split_tree(images, root.name, unwrap)
    paths = [prefix + name for name in images]
    listings = _listings(root, _tables_over(images, inner, others), purpose) if purpose.role != "predict" else []
    labels: list[Label | None] | None = None
    if listing := _best_listing(listings, paths, inner, purpose):
        paths, splits, labels = _as_listed(listing, paths, splits)

    def open_part(rows: list[int]) -> ImageSet:
        found = labels and [labels[row] for row in rows]
        if purpose.labelled and not any(label is not None for label in found or ()):
            rows = [row for row in rows if row < len(inner)]
            found = folder_labels([inner[row] for row in rows], purpose, root)
        part = file_set(str(root), [paths[row] for row in rows], found)
        return replace(part, skipped=[prefix + name for name in others])

    return open_split(range(len(paths)), splits, open_part, purpose)


def _is_image(path: str) -> bool:
    name = path.lower()
    return name.endswith(IMAGE_SUFFIXES) or (not name.endswith(SIDECARS) and is_image_file(path))


def _is_metadata(name: str) -> bool:
    return Path(name).stem.lower() == "metadata"


def _tables_over(images: list[str], inner: list[str], others: list[str]) -> list[str]:
    """Hugging Face's metadata files wherever they are, or else the tables that stand above the class folders."""
    tables = [name for name in others if name.lower().endswith(table_files.SUFFIXES) and "submission" not in name]
    if metadata := list(filter(_is_metadata, tables)):
        return metadata
    bases = {name.removesuffix(rest) for name, rest in zip(images, inner, strict=True)} if tables else set()
    tables = [name for name in tables if any(base.startswith(name[: name.rfind("/") + 1]) for base in bases)]
    return tables if len(tables) <= MOST_TABLES else []


def _listings(root: Path, tables: list[str], purpose: Purpose) -> list[Listing]:
    """Of a target, only the metadata is read, for its splits. A stray table that cannot be used stops nothing."""
    listings = []
    for name in tables if purpose.labelled else filter(_is_metadata, tables):
        try:
            table = table_files.load_table(root / name)
            if (
                not table
                or table.path_column(name) is None
                or table.header[-1:] == ["unfamiliar"]
                or "predicted" in table.header
            ):
                continue  # it lists no images, or is one of Acclimate's own
            listing = Listing.of(table, str(root / name), purpose.labelled).beside(root / name)
        except AcclimateError as error:
            if _is_metadata(name) and purpose.labelled:
                raise
            warn(f"A table was not used. {error}")
            continue
        listings.append(replace(listing, splits=[split or split_in(Path(name).stem) for split in listing.splits]))
    return listings


def _best_listing(listings: list[Listing], paths: list[str], inner: list[str], purpose: Purpose) -> Listing | None:
    """The tables as one, if they and not the folders give the labels."""
    if purpose.labelled:
        listings = [each for each in listings if any(label is not None for label in each.labels or ())]
    listings = [each for each in listings if not each.guessed] or listings
    if not listings:
        return None
    listing = Listing(
        some_of(each.origin for each in listings),
        [path for each in listings for path in each.paths],
        [split for each in listings for split in each.splits],
        [label for each in listings for label in each.labels or ()] if purpose.labelled else None,
        listings[0].guessed,
        [remark for each in listings for remark in each.remarks],
    )
    if not purpose.labelled or (_is_metadata(listings[0].origin) and not listing.guessed):
        return listing.vetted()
    return _against_folders(listing, dict(zip(map(os.path.normpath, paths), map(top_of, inner), strict=True)), purpose)


def _against_folders(listing: Listing, folder_of: dict[str, str], purpose: Purpose) -> Listing | None:
    rows = zip(map(folder_of.get, listing.paths), listing.labels or (), strict=True)
    pairs = {(folder, label) for folder, label in rows if folder and label is not None}
    folders, labels = sorted({folder for folder, _ in pairs}), {label for _, label in pairs}
    if len(folders) < 2:
        return listing.vetted()
    if len(pairs) == len(folders) == len(labels):  # they agree, and the folders have the names
        return replace(listing, labels=None)
    if purpose.class_folders != "auto":
        return None
    if (
        match_classes(labels, folders).known.any()
        or match_classes(folders, list(filter(None, purpose.classes))).known.any()
    ):
        warn(f"{listing.origin} labels some images otherwise than their folders do. The folders are used.")
        return None
    raise AcclimateError(
        f"{listing.origin} labels these images ({some_of(sorted(map(str, labels)), 4)}), and so may their folders "
        f"({some_of(folders, 4)}). Give that table in place of the folder, or use --class-folders outer."
    )


def _as_listed(
    listing: Listing, paths: list[str], splits: list[str | None]
) -> tuple[list[str], list[str | None], list[Label | None] | None]:
    """Each image's split and label by the listing. A listed file that is missing is added, to be reported."""
    rows = {path: row for row, path in enumerate(listing.paths)}
    paths = paths + [path for path in rows if listing.labels and not Path(path).exists()]
    listed = [rows.get(os.path.normpath(path)) for path in paths]
    # An image that no table lists stays with the train split, where it is reported as having no label.
    unlisted = "train" if any(listing.splits) else None
    splits = [
        (None if row is None else listing.splits[row]) or split or unlisted
        for row, split in zip(listed, splits + [None] * (len(paths) - len(splits)), strict=True)
    ]
    labels = listing.labels
    return paths, splits, labels and [None if row is None else labels[row] for row in listed]
