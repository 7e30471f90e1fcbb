"""Tables as people save or hold them, and cells that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from acclimate.data.classes import is_missing
from acclimate.data.formats import IMAGE_SUFFIXES
from acclimate.errors import AcclimateError, some_of

PATH_COLUMNS = ("path", "file_name", "file", "file_path", "image_path", "img_path", "image_name", "image", "img")
LABEL_COLUMNS = ("label", "labels", "class", "class_name", "category", "class_id", "target")
ID_COLUMN = re.compile(r"(image|img|file|photo)?(id|name)(code)?")  # names that may have no extension
DELIMITERS = ",;\t|"
TITLE_ROWS = 30  # how far down a header may stand
FORMULA = re.compile(r"'*(?:[=@].|[\t\r]|[-+](?![\d.]*$))", re.DOTALL)


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: dict[int, list[Any]]  # line number -> a cell for each column
    headerless: bool = False  # then only the path column has a name

    @classmethod
    def of_columns(cls, columns: Mapping[Any, Iterable[Any]]) -> "Table":
        rows = enumerate(zip(*columns.values(), strict=True), 1)
        return cls(
            list(map(str, columns)), {n: [None if is_missing(cell) else cell for cell in row] for n, row in rows}
        )

    def column(self, index: int) -> list[Any]:
        return [row[index] for row in self.rows.values()]

    def path_column(self, origin: object) -> int | None:
        """Known by its name, or else by the image names in it, or else by being called an id."""
        if (named := find_column(self.header, PATH_COLUMNS, origin)) is not None:
            return named
        first = next(iter(self.rows.values()), [])
        by_content = (index for index, cell in enumerate(first) if str(cell).lower().endswith(IMAGE_SUFFIXES))
        ids = [index for index, name in enumerate(self.header) if ID_COLUMN.fullmatch(_key(name))]
        return next(
            by_content,
            max(ids, key=lambda index: len(self.header[index]) * (_key(self.header[index]) != "name"), default=None),
        )


def as_text_cell(value: object) -> str:
    """Put an apostrophe before anything that a spreadsheet would take for a formula."""
    text = str(value)
    return f"'{text}" if FORMULA.match(text) else text


def _from_text_cell(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def find_column(header: Sequence[str], names: Sequence[str], origin: object) -> int | None:
    """The column with one of these names, in any spelling. The first name beats the others."""
    keys = [_key(name) for name in header]
    for accepted in ({_key(names[0])}, set(map(_key, names))):
        found = [index for index, key in enumerate(keys) if key in accepted]
        if len(found) > 1:
            columns = some_of(header[index] for index in found)
            raise AcclimateError(f"{origin} has several {names[0]} columns ({columns}). Name just one {names[0]}.")
        if found:
            return found[0]
    return None


def read_table(text: str, path: Path) -> Table | None:
    """Find the delimiter and the header, under any title rows. Returns None for text that is not a table."""
    starts = [start for delimiter in DELIMITERS if (start := _find_start(text, delimiter, path))]
    if not starts:
        return None
    delimiter, first_line, header = min(starts, key=lambda start: (start[1], -len(start[2])))
    rows = {}
    for number, cells in rows_of(text, delimiter, path, strict=True):
        if number >= first_line and cells[: len(header)] != header:
            if any(cells[len(header) :]):
                raise AcclimateError(
                    f"{path}, line {number}: more cells than the {len(header)} columns. "
                    f"Put quotes around a value that contains {delimiter!r}."
                )
            rows[number] = (cells + [""] * len(header))[: len(header)]
    return Table(header, rows, headerless=len(header) > 1 and sum(map(bool, header)) == 1 and first_line in rows)


def rows_of(text: str, delimiter: str, path: Path, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [_from_text_cell(cell) for cell in row]
            if strict and any(_swallowed_a_row(cell, delimiter) for cell in cells):
                raise csv.Error("a quote is never closed")
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        if strict:
            raise AcclimateError(f"{path}, line {reader.line_num}: {error}.") from None


def _swallowed_a_row(cell: str, delimiter: str) -> bool:
    return "\n" in cell and any(f"{suffix}{delimiter}" in cell.lower() for suffix in IMAGE_SUFFIXES)


def _find_start(text: str, delimiter: str, path: Path) -> tuple[str, int, list[str]] | None:
    """The delimiter, the line where the table starts, and its header, if this delimiter makes a table."""
    path_keys = set(map(_key, PATH_COLUMNS))
    named = None
    above: tuple[int, list[str]] | None = None
    for number, cells in islice(rows_of(text, delimiter, path), TITLE_ROWS):
        images = [index for index, cell in enumerate(cells) if cell.lower().endswith(IMAGE_SUFFIXES)]
        if images and (len(cells) > 1 or named):
            is_header = named and (len(named[2]) >= sum(map(bool, cells)) or above == named[1:])
            return named if is_header else _unnamed_start(delimiter, number, cells, images[0], above)
        names_paths = any(key in path_keys or ID_COLUMN.fullmatch(key) for key in map(_key, cells))
        if not images and names_paths and (not named or sum(map(bool, cells)) > sum(map(bool, named[2]))):
            named = (delimiter, number, cells)
        above = (number, cells)
    return named if named and len(named[2]) > 1 else None


def _unnamed_start(
    delimiter: str, number: int, cells: list[str], column: int, above: tuple[int, list[str]] | None
) -> tuple[str, int, list[str]]:
    """The path column is known by its content. The row above is the header if it names the other columns."""
    others = [name for index, name in enumerate(above[1]) if index != column and name] if above else []
    is_header = above and len(above[1]) == len(cells) and len(others) >= 1 + (not above[1][column] and column > 0)
    header = list(above[1]) if above and is_header else [""] * len(cells)
    header[column] = "path"
    return delimiter, number, header
