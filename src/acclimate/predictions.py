"""The table of predictions: a row for each image, in the order that the images were given."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from acclimate.data.classes import Label
from acclimate.data.imageset import ImageSet
from acclimate.data.tables import as_text_cell
from acclimate.files import replacing
from acclimate.model import Model, Scores
from acclimate.team import Team

COLUMNS = ("path", "label", "confidence", "unfamiliar")
ROW_ENDING = re.compile(rb"(,\d\.\d{4},[01]|,,,)$")

Row = tuple[str, ...]


@dataclass(frozen=True)
class Predictions:
    numbers: np.ndarray  # of the class, or -1 for an unreadable image
    confidences: np.ndarray
    unfamiliar: np.ndarray

    @classmethod
    def of(cls, chunks: Iterable[Scores]) -> "Predictions":
        """Keep three numbers an image, however many classes there are."""
        parts = [(scores.numbers, scores.probabilities.max(1), scores.unfamiliar) for scores in chunks]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def placed(self, rows: np.ndarray, count: int) -> "Predictions":
        """Move each prediction to its row among `count`, leaving the others unreadable."""
        result = Predictions(np.full(count, -1), np.zeros(count), np.zeros(count, bool))
        result.numbers[rows], result.confidences[rows] = self.numbers, self.confidences
        result.unfamiliar[rows] = self.unfamiliar
        return result

    def rows(self, names: Iterable[str], classes: Sequence[Label]) -> Iterator[Row]:
        # The names come last, so that an iterator of them can be shared between chunks.
        for number, confidence, unfamiliar, name in zip(
            self.numbers, self.confidences, self.unfamiliar, names, strict=False
        ):
            found = (as_text_cell(classes[number]), f"{confidence:.4f}", str(int(unfamiliar)))
            yield (as_text_cell(name), *(found if number >= 0 else ("", "", "")))


def looks_like_predictions(path: Path) -> bool:
    """Whether every row has the form that `rows` gives it. A spreadsheet's copy or an added column does not."""
    header, _, body = path.read_bytes().partition(b"\n")
    return header == ",".join(COLUMNS).encode() and all(map(ROW_ENDING.search, body.splitlines()))


def streamed_rows(model: Model, images: ImageSet, team: Team) -> Iterator[Row]:
    names = iter(images.names)
    for scores in model.scan(images, team):
        yield from Predictions.of([scores]).rows(names, model.classes)


def write_table(file: IO[str], columns: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(rows)


def save_table(path: Path, columns: Sequence[str], rows: Iterable[Row], encoding: str = "utf-8") -> None:
    with replacing(path, "w", encoding=encoding, errors="backslashreplace", newline="") as file:
        write_table(file, columns, rows)
