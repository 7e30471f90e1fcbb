"""Files that list images: CSV, TSV, JSON lines, and plain `path label` lists."""

import json
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from acclimate import progress
from acclimate.data.decode import IMAGE_SUFFIXES
from acclimate.data.imageset import ImageSet, as_label, file_set
from acclimate.data.tables import LABEL_COLUMNS, PATH_COLUMNS, Table, find_column, read_table
from acclimate.errors import AcclimateError, some_of
from acclimate.files import read_text

SUFFIXES = (".csv", ".tsv", ".jsonl", ".txt", ".lst", ".list")
_ENDINGS = "|".join(map(re.escape, IMAGE_SUFFIXES))
# The last ending wins, since a folder may be called "a.jpg copies".
LIST_LINE = re.compile(rf"""^["']?(.*(?:{_ENDINGS}))["']?(\s.*)?$""", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")

Entries = list[tuple[str, Any]]  # path as written, label


def open_manifest(path: Path, labelled: bool) -> ImageSet:
    text = read_text(path)
    if path.suffix.lower() == ".jsonl":
        entries = _table_entries(_json_table(text, path), path, labelled)
    elif table := read_table(text, path):
        entries = _table_entries(table, path, labelled)
    else:
        entries = _list_entries(text, path, labelled)
    paths = [_located(path.parent, name) for name, _ in entries]
    if paths and not any(map(os.path.exists, paths)):
        raise AcclimateError(
            f"None of the images that {path} lists exists; the first is {paths[0]}. "
            "Paths are read relative to the list's own folder."
        )
    return file_set(str(path), paths, [as_label(label) for _, label in entries] if labelled else None)


def _located(folder: Path, name: str) -> str:
    path = os.path.normpath(folder / name.replace("\\", "/"))
    if path.isascii():
        return path
    # A list and a disk may spell the same accent in different ways.
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)


def _json_table(text: str, path: Path) -> Table:
    records = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line))
        except (ValueError, TypeError):
            raise AcclimateError(f"{path}, line {number}: not a JSON object.") from None
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    return Table(header, {number: [record.get(key) for key in header] for number, record in records.items()})


def _table_entries(table: Table, path: Path, labelled: bool) -> Entries:
    path_column = find_column(table.header, PATH_COLUMNS, path)
    if path_column is None:
        raise AcclimateError(f"{path} has no path column. Name one {some_of(PATH_COLUMNS[:3])}.")
    label_column = _label_column(table, path_column, path) if labelled else None
    entries = []
    for number, row in table.rows.items():
        label = None if label_column is None else row[label_column]
        if isinstance(label, list | dict):
            raise AcclimateError(f"{path}, line {number}: an image needs one label, not {label}.")
        if not row[path_column]:
            raise AcclimateError(f"{path}, line {number}: the path is empty.")
        entries.append((str(row[path_column]), label))
    return entries


def _label_column(table: Table, path_column: int, path: Path) -> int | None:
    column = find_column(table.header, LABEL_COLUMNS, path)
    if column is not None:
        return column
    others = [index for index, name in enumerate(table.header) if name and index != path_column]
    if len(others) > 1:
        names = some_of(table.header[index] for index in others)
        raise AcclimateError(f"{path}: which column holds the labels ({names})? Name it label.")
    if not others:
        return None
    progress.warn(f"{path} has no column named label, so its column {table.header[others[0]]!r} is used.")
    return others[0]


def _list_entries(text: str, path: Path, labelled: bool) -> Entries:
    entries: Entries = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("# "):
            continue
        if match := LIST_LINE.match(line):
            name, rest = match[1], match[2] or ""
            entries.append((name, _list_label(name, rest, f"{path}, line {number}") if labelled else None))
        elif entries or (path.parent / line.split()[0]).is_file():  # anything else, at the top, is a title
            raise AcclimateError(f"{path}, line {number}: {line[:80]!r} does not start with an image's path.")
    return entries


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
