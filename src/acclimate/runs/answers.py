"""review.csv: the images that a person is asked to label, and the labels that come back."""

import difflib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

from acclimate.data.classes import Label, as_label, class_key, match_classes
from acclimate.data.decode import Resize
from acclimate.data.imageset import file_set
from acclimate.data.layouts.table_files import answers_table, load_table
from acclimate.data.rows import Answers, RowLabels
from acclimate.data.store import Store
from acclimate.data.stream import decoded_chunks
from acclimate.data.tables import LABEL_COLUMNS, Table, find_column
from acclimate.errors import AcclimateError, some_of, warn
from acclimate.model.predictions import Row, save_table

COLUMNS = ("path", "label", "predicted", "confidence", "kind", "fingerprint")
NO_KNOWN_CLASS = "other"
MOST_SLIPS_SHOWN = 50


@dataclass(frozen=True)
class Answer:
    place: str  # for a message
    path: str
    label: str
    random: bool
    fingerprint: str


def fingerprint_of(identity: Any) -> str:
    return f"x{int(identity):016x}"  # with a letter first, so that no spreadsheet takes it for a number


def read_answers(given: Any) -> list[Answer]:
    """The filled rows of a file or of a table in memory."""
    is_file = isinstance(given, str | os.PathLike)
    origin = str(given) if is_file else "labels"
    table = (load_table(Path(given).expanduser()) if is_file else answers_table(given)) or Table([], {})
    name = table.path_column(origin)
    label, kind, mark = (
        find_column(table.header, names, origin) for names in (LABEL_COLUMNS, ["kind"], ["fingerprint"])
    )
    if table.headerless and len(table.header) == 2 and name is not None:
        label = 1 - name
    if name is None or label is None:
        raise AcclimateError(f"{origin} needs a path column and a label column, as review.csv has.")

    def text(row: list[Any], column: int | None) -> str:
        return "" if column is None or row[column] is None else str(row[column]).strip()

    answers = [
        Answer(
            f"line {line}", text(row, name), str(answer), text(row, kind).lower() == "random", text(row, mark).lower()
        )
        for line, row in table.rows.items()
        if (answer := as_label(row[label])) is not None
    ]
    if not answers:
        raise AcclimateError(f"{origin} has no labels yet. Fill in its label column.")
    return answers


def match_answers(answers: Sequence[Answer], target: Store, classes: Sequence[Label]) -> Answers:
    """Every slip is reported at once."""
    finder, slips = _Finder(target), []
    training: dict[int, int | None] = {}
    measuring: dict[int, int | None] = {}
    for answer, number in zip(answers, match_classes([each.label for each in answers], classes).to_list(), strict=True):
        if number is None and class_key(answer.label) != NO_KNOWN_CLASS:
            slips.append(f"{answer.place}: {_not_a_class(answer.label, classes)}")
        try:
            row = finder.position_of(answer)
        except AcclimateError as error:
            slips.append(f"{answer.place}: {answer.path} {error}")
            continue
        if row is None:
            warn(f"The answer on {answer.place} is left out, because the image cannot be read.")
        elif (measuring if answer.random else training).setdefault(row, number) != number:
            slips.append(f"{answer.place}: {answer.path} already has another label.")
    if slips:
        shown = slips[:MOST_SLIPS_SHOWN] + [f"and {len(slips) - MOST_SLIPS_SHOWN:,} more"] * (
            len(slips) > MOST_SLIPS_SHOWN
        )
        raise AcclimateError("\n  ".join(["Some of the answers cannot be used:", *shown]))
    training = {row: number for row, number in training.items() if row not in measuring}
    return Answers(RowLabels.of_answers(training, len(target)), RowLabels.of_answers(measuring, len(target)))


def _not_a_class(label: str, classes: Sequence[Label]) -> str:
    names = {class_key(name): name for name in (NO_KNOWN_CLASS, *classes)}
    if close := difflib.get_close_matches(class_key(label), names, n=1):
        return f"{label!r} is not one of the classes. Did you mean {str(names[close[0]])!r}?"
    return f"{label!r} is not one of the classes ({some_of(classes)}). For none of them, write {NO_KNOWN_CLASS}."


def _parts(name: str) -> list[str]:
    """A path's parts from the last to the first."""
    return [part for part in unicodedata.normalize("NFC", name).replace("\\", "/").split("/")[::-1] if part != "."]


def _shared(first: str, second: str) -> int:
    """How many parts two paths have in common at their ends."""
    return sum(takewhile(bool, map(eq, _parts(first), _parts(second))))


class _Finder:
    """Finds an answer's image by its content where that is known, since every camera has an IMG_0001."""

    def __init__(self, target: Store) -> None:
        self.target, self.names = target, target.images.names
        self.positions = {row: position for position, row in enumerate(target.rows.tolist())}
        self.by_content: dict[str, list[int]] = defaultdict(list)
        self.by_name: dict[str, list[int]] = defaultdict(list)
        for row, identity in zip(self.positions, target.identities, strict=True):
            self.by_content[fingerprint_of(identity)].append(row)
        for row, name in enumerate(self.names):
            last = _parts(name)[0]
            for key in {last, last.rpartition(".")[0] or last}:
                self.by_name[key].append(row)
        folders = zip(*(_parts(name)[:0:-1] for name in self.names), strict=False)
        self.depth_above = len(list(takewhile(lambda parts: len(set(parts)) == 1, folders))) - 1

    def position_of(self, answer: Answer) -> int | None:
        """None for an image that cannot be read."""
        namesakes = self.by_name.get(_parts(answer.path)[0], [])
        exact = [row for row in namesakes if self.names[row] == answer.path]
        if fingerprint := answer.fingerprint or (not exact and self._fingerprint_on_disk(answer.path)):
            if not (rows := self.by_content.get(fingerprint)):
                raise AcclimateError(
                    "is another image than the target's of that name." if namesakes else "is not in the target."
                )
            return self.positions[max(rows, key=lambda row: _shared(answer.path, self.names[row]))]
        return self.positions.get(self._row_named(answer.path, namesakes))

    def _fingerprint_on_disk(self, path: str) -> str | None:
        if not Path(path).is_file():
            return None
        chunk = next(decoded_chunks(replace(file_set(path, [path]), reading=self.target.images.reading), Resize(16)))
        return None if chunk.problems else fingerprint_of(chunk.identities[0])

    def _row_named(self, path: str, namesakes: list[int]) -> int:
        """Paths match from their ends, up to the target's own folder, so that it may have moved."""
        shared = {row: max(1, _shared(path, self.names[row])) for row in namesakes}
        most = max(shared.values(), default=0)
        best = [row for row, length in shared.items() if length == most]
        if len(best) > 1:
            raise AcclimateError(f"could be any of {some_of(self.names[row] for row in best)}.")
        if not best:
            raise AcclimateError("is not in the target.")
        if most < min(len(_parts(path)), len(_parts(self.names[best[0]])) - max(self.depth_above, 0)):
            raise AcclimateError(f"is not in the target, though {self.names[best[0]]} has its name.")
        return best[0]


def save_review(path: Path, rows: Iterable[Row]) -> None:
    save_table(path, COLUMNS, rows, "utf-8-sig")  # without the mark, Excel garbles accents
