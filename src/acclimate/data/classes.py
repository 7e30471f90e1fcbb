"""Labels, the classes that they make, and the one rule by which class names match."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from acclimate.data.rows import RowLabels, Status
from acclimate.errors import AcclimateError, some_of

MAX_CLASSES = 25_000
WHOLE_NUMBER = re.compile(r"([-+]?[0-9]{1,30})(\.0+)?")
DIGIT_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SPELT_DIGITS = {f"{digit} {word}": str(digit) for digit, word in enumerate(DIGIT_WORDS)}  # as torchvision's MNIST has

Label = str | int


def as_label(value: Any) -> Label | None:
    """Make a label of a cell or an array element. Whole numbers stay numbers; the rest is text."""
    if isinstance(value, list | tuple) or getattr(value, "ndim", False):
        if len(value) != 1:
            raise AcclimateError("Each image needs one label, a name or a whole number, not a vector.")
        return as_label(value[0])
    if hasattr(value, "item"):
        value = value.item()
    if is_missing(value):
        return None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    text = value.decode() if isinstance(value, bytes) else str(value)
    # macOS stores an accented letter as two code points, and pasted text brings spaces that only look ordinary.
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip() or None


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA, which cannot be compared."""
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, float) and value != value)


def natural_order(name: object) -> tuple[list[Any], str]:
    """A sort key that puts 2 before 10."""
    pieces = re.split(r"([0-9]{1,30})", str(name))
    return [int(piece) if odd % 2 else piece.casefold() for odd, piece in enumerate(pieces)], str(name)


def class_key(name: Label) -> str:
    """What is left of a name without its letter case, its kind of word separator, and a number's padding."""
    text = unicodedata.normalize("NFC", str(name))
    if number := WHOLE_NUMBER.fullmatch(text):
        return str(int(number[1]))
    text = re.sub(r"(?<=[^\W_])[-_\s]+(?=[^\W_])", " ", text.casefold())
    return SPELT_DIGITS.get(text, text)


def match_classes(labels: Iterable[Label | None], classes: Sequence[Label]) -> RowLabels:
    """Match each label to the class of its very name, or else to the only one with its key."""
    exact = {str(name): number for number, name in enumerate(classes)}
    by_key = defaultdict(list)
    for name, number in exact.items():
        by_key[class_key(name)].append(number)
    labels = list(labels)
    numbers: dict[Label | None, int] = {}
    for label in {label for label in labels if label is not None}:
        alike = [exact[str(label)]] if str(label) in exact else by_key.get(class_key(label), [])
        if len(alike) == 1:
            numbers[label] = alike[0]
    status = [Status.READABLE | Status.KNOWN_CLASS, Status.READABLE]
    return RowLabels(
        np.array([numbers.get(label, 0) for label in labels], np.int64),
        np.array([status[label not in numbers] for label in labels], np.uint8),
    )


def spelt_as(labels: Sequence[Label | None], classes: Sequence[Label]) -> list[Label | None]:
    """Give labels the spelling of the classes that they match, unless that would merge two of them."""
    present = list(dict.fromkeys(labels))
    numbers = match_classes(present, classes).to_list()
    matches = Counter(numbers)
    spelling = {
        label: classes[number]
        for label, number in zip(present, numbers, strict=True)
        if number is not None and matches[number] == 1 and str(label) != str(classes[number])
    }
    return [spelling.get(label, label) for label in labels]


def classes_of(labels: Iterable[Label | None], origin: str) -> list[Label]:
    """The classes to train on, in natural order."""
    present = {label for label in labels if label is not None}
    if all(isinstance(label, int) for label in present):
        classes: list[Label] = sorted(present)
    else:
        classes = sorted({str(label) for label in present}, key=natural_order)
    if len(classes) < 2:
        raise AcclimateError(
            f"{origin} has readable images of only one class ({some_of(classes)}); at least two are needed. "
            "Give the folder that holds one folder for each class."
        )
    if len(classes) > MAX_CLASSES:
        raise AcclimateError(f"{origin} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}.")
    spellings: dict[str, Label] = {}
    for label in classes:
        # In an alphabet a and A are classes of their own, and so are 007 and 7 among codes.
        distinct = len(str(label)) == 1 or str(label).isdecimal()
        if not distinct and (twin := spellings.setdefault(class_key(label), label)) != label:
            raise AcclimateError(
                f"{origin} has classes {twin!r} and {label!r}, which differ only in letter case or separators. "
                "Spell them alike if they are one class, or rename one."
            )
    return classes
