"""A class for each row of a set, with what is known about that row."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntFlag

import numpy as np


class Status(IntFlag):
    READABLE = 1
    KNOWN_CLASS = 2  # it belongs to one of the classes
    ANSWERED = 4  # a person labelled it


@dataclass(frozen=True)
class RowLabels:
    numbers: np.ndarray  # of the class; meaningless where the row is not of a known class
    status: np.ndarray

    @classmethod
    def where(cls, readable: np.ndarray, numbers: np.ndarray) -> "RowLabels":
        """Every readable row has its class."""
        return cls(numbers * readable, readable * np.uint8(Status.READABLE | Status.KNOWN_CLASS))

    @classmethod
    def of_answers(cls, answers: Mapping[int, int | None], count: int) -> "RowLabels":
        """From row to class number, or to None for an image of no known class."""
        labels = cls(np.zeros(count, np.int64), np.full(count, Status.READABLE, np.uint8))
        for row, number in answers.items():
            labels.numbers[row] = number or 0
            labels.status[row] = Status.READABLE | Status.ANSWERED | (0 if number is None else Status.KNOWN_CLASS)
        return labels

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def readable(self) -> np.ndarray:
        return self.status & Status.READABLE > 0

    @property
    def known(self) -> np.ndarray:
        return self.status & Status.KNOWN_CLASS > 0

    @property
    def answered(self) -> np.ndarray:
        return self.status & Status.ANSWERED > 0

    def to_list(self) -> list[int | None]:
        """Each row's class number, or None where it has none."""
        return [number if known else None for number, known in zip(self.numbers.tolist(), self.known, strict=True)]

    def answers(self) -> dict[int, int | None]:
        numbers = self.to_list()
        return {row: numbers[row] for row in np.flatnonzero(self.answered).tolist()}

    def agrees_with(self, other: "RowLabels") -> np.ndarray:
        return self.known & other.known & (self.numbers == other.numbers)


@dataclass(frozen=True)
class Answers:
    """What a person said about the target's stored rows."""

    training: RowLabels
    measuring: RowLabels  # a random sample, which never trains

    @classmethod
    def none(cls, count: int) -> "Answers":
        return cls(RowLabels.of_answers({}, count), RowLabels.of_answers({}, count))
