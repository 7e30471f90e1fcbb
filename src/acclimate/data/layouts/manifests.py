"""Tables that list images, and plain `path label` lists."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from acclimate.data.classes import Label, as_label
from acclimate.data.formats import IMAGE_SUFFIXES
from acclimate.data.imageset import ImageSet, file_set
from acclimate.data.layouts import table_files
from acclimate.data.layouts.label_columns import labels_in, without_decimal_zeros
from acclimate.data.layouts.purpose import Purpose
from acclimate.data.layouts.splits import open_split, split_in
from acclimate.data.layouts.walk import located
from acclimate.data.tables import PATH_COLUMNS, Table, find_column
from acclimate.errors import AcclimateError, some_of, warn
from acclimate.runtime.files import read_text

SUFFIXES = (*table_files.SUFFIXES, ".txt", ".lst", ".list")
SPLIT_COLUMNS = ("split", "subset", "set", "data_set", "partition")
_ENDINGS = "|".join(map(re.escape, IMAGE_SUFFIXES))
# The last ending wins, since a folder may be called "a.jpg copies".
LIST_LINE = re.compile(rf"""^["']?(.*(?:{_ENDINGS}))["']?(\s.*)?$""", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


@dataclass(frozen=True)
class Listing:
    origin: str
    paths: list[str]
    splits: list[str | None]
    labels: list[Label | None] | None = None
    guessed: bool = False  # no column is named as the label
    remarks: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, table: Table, origin: str, labelled: bool) -> "Listing":
        """With the paths as they are written."""
        path_column = table.path_column(origin)
        if path_column is None:
            raise AcclimateError(f"{origin} has no path column. Name one {some_of(PATH_COLUMNS[:3])}.")
        for line, row in table.rows.items():
            if row[path_column] is None or (isinstance(row[path_column], str) and not row[path_column]):
                raise AcclimateError(f"{origin}, line {line}: the path is empty.")
        split_column, splits = _splits_in(table, origin)
        listing = cls(
            origin,
            [str(name) if isinstance(name, str | int | os.PathLike) else "" for name in table.column(path_column)],
            splits,
        )
        found = labels_in(table, [path_column, split_column], origin) if labelled else None
        return replace(listing, **vars(found)) if found else listing

    def beside(self, table: Path) -> "Listing":
        paths = located(self.paths, table, self.splits)
        if paths and not any(map(os.path.exists, paths)):
            raise AcclimateError(
                f"None of the images that {table} lists exists; the first is {paths[0]}. Paths are read relative "
                "to the list's own folder, with or without their extension."
            )
        return replace(self, paths=paths)

    def vetted(self) -> "Listing":
        """Called once the listing is going to be used."""
        seen: dict[str, Label] = {}
        for path, label in zip(self.paths, self.labels or (), strict=False):
            if label is not None and seen.setdefault(path, label) != label:
                raise AcclimateError(f"{self.origin} gives {path} two labels, {seen[path]!r} and {label!r}. Keep one.")
        for remark in self.remarks:
            warn(remark)
        return self

    def open(self, purpose: Purpose, images: ImageSet | None = None) -> ImageSet:
        whole = replace(images or file_set(self.origin, self.paths), labels=self.vetted().labels)
        return open_split(range(len(whole)), self.splits, whole.subset, purpose)


def _splits_in(table: Table, origin: str) -> tuple[int | None, list[str | None]]:
    for name in SPLIT_COLUMNS:
        if (column := find_column(table.header, [name], origin)) is not None:
            splits = {cell: split_in(str(cell)) for cell in map(str, table.column(column))}
            if any(splits.values()):
                if odd := [repr(cell) for cell, split in splits.items() if not split]:
                    warn(f"{origin}: rows whose {name} is {some_of(odd)} belong to none of train, val and test.")
                return column, [splits[str(cell)] or (str(cell) if cell else None) for cell in table.column(column)]
    return None, [None] * len(table.rows)


def open_manifest(path: Path, purpose: Purpose) -> ImageSet:
    if table := table_files.load_table(path):
        listing = Listing.of(table, str(path), purpose.labelled)
    elif path.suffix.lower() == ".xlsx" or not (listing := _plain_list(path, purpose.labelled)).paths:
        raise AcclimateError(f"{path} lists no images. It needs a column named path, or one of image names.")
    return listing.beside(path).open(purpose)


def _plain_list(path: Path, labelled: bool) -> Listing:
    names, labels = [], []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), 1):
        if not line or line.startswith("# "):
            continue
        if match := LIST_LINE.match(line):
            names.append(match[1])
            labels.append(
                as_label(_list_label(match[1], match[2] or "", f"{path}, line {number}")) if labelled else None
            )
        elif names or (path.parent / line.split()[0]).is_file():  # anything else, at the top, is a title
            raise AcclimateError(f"{path}, line {number}: {line[:80]!r} does not start with an image's path.")
    return Listing(str(path), names, [None] * len(names), without_decimal_zeros(labels) if labelled else None)


def _list_label(name: str, rest: str, place: str) -> str | None:
    """The label among what follows a path, which may also hold further columns."""
    if "\t" in rest:
        return rest.strip().split("\t")[0]
    words = rest.split()
    folders = name.replace("\\", "/").split("/")[:-1]
    if len(words) <= 1 or " ".join(words) in folders:
        return " ".join(words)
    if words[0] in folders or NUMBER.fullmatch(words[0]) or all(map(NUMBER.fullmatch, words[1:])):
        return words[0]
    raise AcclimateError(
        f"{place}: is the label {words[0]!r} or {' '.join(words)!r}? Put tabs between the columns, or use CSV."
    )
