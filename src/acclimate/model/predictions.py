"""The table of predictions: a row for each image, in the order that the images were given."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from torch import Tensor

from acclimate.data.classes import Label
from acclimate.data.rows import RowLabels
from acclimate.data.tables import as_text_cell
from acclimate.runtime.files import replacing

COLUMNS = ("path", "label", "confidence", "unfamiliar")
ROW_ENDING = re.compile(rb"(,\d\.\d{4},[01]|,,,)$")

Row = tuple[str, ...]


@dataclass(frozen=True)
class Scores:
    """A model's outputs for a run of consecutive images. An unreadable image's probabilities and features are NaN."""

    readable: np.ndarray
    probabilities: np.ndarray
    features: np.ndarray
    unfamiliar: np.ndarray
    offsets: Tensor  # see Profile.offsets


@dataclass(frozen=True)
class Predictions:
    labels: RowLabels
    confidences: np.ndarray
    unfamiliar: np.ndarray

    @classmethod
    def of(cls, chunks: Iterable[Scores]) -> "Predictions":
        """Keep a few numbers an image, however many classes there are."""
        parts = [
            (each.readable, each.probabilities.argmax(1), each.probabilities.max(1), each.unfamiliar) for each in chunks
        ]
        readable, numbers, confidences, unfamiliar = map(np.concatenate, zip(*parts, strict=True))
        return cls(RowLabels.where(readable, numbers), confidences, unfamiliar)

    def placed(self, rows: np.ndarray, count: int) -> "Predictions":
        """Move each prediction to its row among `count`, leaving the others unreadable."""

        def spread(values: np.ndarray) -> np.ndarray:
            result = np.zeros(count, values.dtype)
            result[rows] = values
            return result

        labels = RowLabels(spread(self.labels.numbers), spread(self.labels.status))
        return Predictions(labels, spread(self.confidences), spread(self.unfamiliar))

    def rows(self, names: Iterable[str], classes: Sequence[Label]) -> Iterator[Row]:
        # The names come last, so that an iterator of them can be shared between chunks.
        for number, confidence, unfamiliar, name in zip(
            self.labels.to_list(), self.confidences, self.unfamiliar, names, strict=False
        ):
            if number is None:
                yield as_text_cell(name), "", "", ""
            else:
                yield as_text_cell(name), as_text_cell(classes[number]), f"{confidence:.4f}", str(int(unfamiliar))


def looks_like_predictions(path: Path) -> bool:
    """Whether every row has the form that `rows` gives it. A spreadsheet's copy or an added column does not."""
    header, _, body = path.read_bytes().partition(b"\n")
    return header == ",".join(COLUMNS).encode() and all(map(ROW_ENDING.search, body.splitlines()))


def streamed_rows(chunks: Iterable[Scores], names: Iterable[str], classes: Sequence[Label]) -> Iterator[Row]:
    remaining = iter(names)
    for scores in chunks:
        yield from Predictions.of([scores]).rows(remaining, classes)


def write_table(file: IO[str], columns: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(rows)


def save_table(path: Path, columns: Sequence[str], rows: Iterable[Row], encoding: str = "utf-8") -> None:
    with replacing(path, "w", encoding=encoding, errors="backslashreplace", newline="") as file:
        write_table(file, columns, rows)
