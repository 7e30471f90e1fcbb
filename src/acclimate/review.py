"""review.csv: the images that a person is asked to label, and the labels that come back."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from pathlib import Path

from acclimate import progress
from acclimate.data.imageset import Label, as_label
from acclimate.data.store import Store
from acclimate.data.tables import LABEL_COLUMNS, PATH_COLUMNS, Table, find_column, read_table
from acclimate.errors import AcclimateError, some_of
from acclimate.files import read_text
from acclimate.predictions import Row, save_table

COLUMNS = ("path", "label", "predicted", "confidence", "kind")
NO_KNOWN_CLASS = "other"


@dataclass(frozen=True)
class Answer:
    line: int
    path: str
    label: str
    random: bool


@dataclass(frozen=True)
class Reviewed:
    """Stored target row -> class number, or -1 for an image of no known class."""

    chosen: dict[int, int]
    random: dict[int, int]


def read_answers(path: Path) -> list[Answer]:
    """The rows that have been filled in."""
    table = read_table(read_text(path), path) or Table([], {})
    name, label, kind = (find_column(table.header, names, path) for names in (PATH_COLUMNS, LABEL_COLUMNS, ["kind"]))
    if name is None or label is None:
        raise AcclimateError(f"{path} needs a path column and a label column, as review.csv has.")
    return [
        Answer(line, row[name], str(as_label(row[label])), kind is not None and row[kind].lower() == "random")
        for line, row in table.rows.items()
        if row[label]
    ]


def match_answers(answers: Sequence[Answer], origin: Path, target: Store, classes: Sequence[Label]) -> Reviewed:
    stored = {row: position for position, row in enumerate(target.rows.tolist())}
    by_name: dict[str, list[int]] = defaultdict(list)
    for row, name in enumerate(target.images.names):
        by_name[_parts(name)[0]].append(row)
    reviewed = Reviewed({}, {})
    for answer in answers:
        place = f"{origin}, line {answer.line}"
        row = _row_of(answer.path, by_name.get(_parts(answer.path)[0], []), target.images.names, place)
        number = _class_of(answer.label, classes, place)
        if row not in stored:
            progress.warn(f"{place}: left out, because the image cannot be read.")
        elif (reviewed.random if answer.random else reviewed.chosen).setdefault(stored[row], number) != number:
            raise AcclimateError(f"{place}: {answer.path} already has another label.")
    return Reviewed(
        {row: number for row, number in sorted(reviewed.chosen.items()) if row not in reviewed.random}, reviewed.random
    )


def _parts(name: str) -> list[str]:
    """A path's parts from the last to the first."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").split("/")[::-1]


def _row_of(name: str, candidates: Sequence[int], names: Sequence[str], place: str) -> int:
    """Paths match from their ends, so the target may have moved or be spelt from another folder."""
    shared = {row: sum(takewhile(bool, map(eq, _parts(name), _parts(names[row])))) for row in candidates}
    most = max(shared.values(), default=0)
    best = [row for row, length in shared.items() if length == most]
    if len(best) != 1:
        problem = f"could be any of {some_of(names[row] for row in best)}" if best else "is not in the target"
        raise AcclimateError(f"{place}: {name} {problem}.")
    return best[0]


def _class_of(label: str, classes: Sequence[Label], place: str) -> int:
    def loosely(text: str) -> str:  # as typed in a hurry, or as a spreadsheet rewrote 007
        return str(int(text)) if text.isdecimal() else text.casefold().replace("_", " ")

    for spelling in (str, loosely):
        found = [number for number, name in enumerate(classes) if spelling(str(name)) == spelling(label)]
        if len(found) == 1:
            return found[0]
    if label.casefold() == NO_KNOWN_CLASS:
        return -1
    raise AcclimateError(
        f"{place}: {label!r} is not one of the classes ({some_of(classes)}). "
        f"For an image of none of them, write {NO_KNOWN_CLASS}."
    )


def save_review(path: Path, rows: Iterable[Row]) -> None:
    save_table(path, COLUMNS, rows, "utf-8-sig")  # without the mark, Excel garbles accents
