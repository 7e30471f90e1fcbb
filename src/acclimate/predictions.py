"""The table of predictions: a row for each image, in the order that the images were given."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

from acclimate.data.imageset import Label
from acclimate.data.tables import as_text_cell
from acclimate.files import replacing
from acclimate.model import Scores

COLUMNS = ("path", "label", "confidence")

Row = tuple[str, ...]


def prediction_rows(names: Sequence[str], classes: Sequence[Label], scores: Scores) -> Iterator[Row]:
    confidences = scores.probabilities.max(1).tolist()
    for row, number, confidence in zip(scores.rows, scores.numbers.tolist(), confidences, strict=True):
        found = (as_text_cell(classes[number]), f"{confidence:.4f}") if number >= 0 else ("", "")
        yield (as_text_cell(names[row]), *found)


def write_table(file: IO[str], columns: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(rows)


def save_table(path: Path, columns: Sequence[str], rows: Iterable[Row], encoding: str = "utf-8") -> None:
    with replacing(path, "w", encoding=encoding, errors="backslashreplace", newline="") as file:
        write_table(file, columns, rows)
