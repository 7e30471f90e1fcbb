"""Each row's label in a table: from a label column, or from a column of 0 and 1 for each class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from acclimate.data.classes import WHOLE_NUMBER, Label, as_label
from acclimate.data.tables import LABEL_COLUMNS, Table, find_column
from acclimate.errors import AcclimateError, some_of

WORD_FLAGS = {"false": False, "true": True, "": False, "none": False}


@dataclass(frozen=True)
class TableLabels:
    labels: list[Label | None]
    guessed: bool = False  # no column is named as the label
    remarks: list[str] = field(default_factory=list)  # for the user, if these labels are used


def labels_in(table: Table, other_uses: Sequence[int | None], origin: object) -> TableLabels | None:
    """`other_uses` are the columns of the paths, first, and of anything else that is known not to be a label."""
    column, remarks = find_column(table.header, LABEL_COLUMNS, origin), []
    guessed = column is None
    if column is None:
        others = [
            index
            for index, name in enumerate(table.header)
            if index not in other_uses and (any(table.column(index)) if table.headerless else name)
        ]
        if not others:
            return None
        if one_hot := _one_hot(table, others, origin):
            return one_hot
        if len(others) > 1 and not table.headerless:
            names = some_of(table.header[index] for index in others)
            raise AcclimateError(f"{origin}: which column holds the labels ({names})? Name it label.")
        column = next((index for index in others if index > (other_uses[0] or 0)), others[-1])
        if table.headerless:
            remarks.append(f"{origin} has no header, so its column {column + 1} is used as the label.")
        else:
            remarks.append(f"{origin} has no column named label, so its column {table.header[column]!r} is used.")
    for line, cell in zip(table.rows, table.column(column), strict=True):
        if isinstance(cell, dict) or (isinstance(cell, list) and len(cell) != 1):
            raise AcclimateError(f"{origin}, line {line}: an image needs one label, not {cell}.")
    labels = without_decimal_zeros(list(map(as_label, table.column(column))))
    return TableLabels(labels, guessed, remarks + _several_in_a_cell(labels, origin))


def without_decimal_zeros(labels: list[Label | None]) -> list[Label | None]:
    """One blank cell makes pandas write 1 as 1.0. Among true fractions, such as 0.5, the labels stay as written."""
    texts = {label for label in labels if isinstance(label, str)}
    whole: dict[Any, str] = {text: match[1] for text in texts if (match := WHOLE_NUMBER.fullmatch(text))}
    if any(re.fullmatch(r"[-+]?\d*\.\d+", text) for text in texts - whole.keys()):
        whole = {text: number for text, number in whole.items() if number in texts}
    return [whole.get(label, label) for label in labels]


def _flag(cell: Any) -> bool | None:
    try:
        return {0.0: False, 1.0: True}.get(float(cell))
    except (ValueError, TypeError):
        return WORD_FLAGS.get(str(cell).lower())


def _one_hot(table: Table, others: list[int], origin: object) -> TableLabels | None:
    flags = {index: list(map(_flag, table.column(index))) for index in others}
    if len(others) > 1 and all(2 * column.count(None) < len(column) for column in flags.values()):
        for index, column in flags.items():
            if None in column:
                line = list(table.rows)[column.index(None)]
                raise AcclimateError(f"{origin}, line {line}: {table.rows[line][index]!r} stands among 0s and 1s.")
    flags = {index: column for index, column in flags.items() if None not in column}
    marked = [
        [index for index, flag in zip(flags, row, strict=True) if flag] for row in zip(*flags.values(), strict=True)
    ]
    if len(flags) < 2 or (len(flags) < len(others) and any(len(row) != 1 for row in marked)):
        return None
    names = {index: str(place) if table.headerless else table.header[index] for place, index in enumerate(flags)}
    for line, row in zip(table.rows, marked, strict=True):
        if len(row) > 1:
            classes = some_of(names[index] for index in row)
            raise AcclimateError(f"{origin}, line {line}: an image needs one label, and this has several ({classes}).")
    remark = f"{origin} has a column of 0 and 1 for each class but no header, so the classes are numbered from 0."
    return TableLabels([as_label(names[row[0]]) if row else None for row in marked], False, [remark] * table.headerless)


def _several_in_a_cell(labels: list[Label | None], origin: object) -> list[str]:
    """Refuse a cell that plainly lists classes, and remark on one that may."""
    classes = {str(label) for label in labels if label is not None}
    doubtful = []
    for name in sorted(classes):
        listed, words = ({part.strip() for part in re.split(marks, name)} for marks in (r"[|;,+/&]", r"\s+"))
        if (len(listed) > 1 and listed <= classes) or re.fullmatch(r"\[.*[,\s].*\]", name):
            raise AcclimateError(f"{origin}: an image needs one label, and {name!r} lists several.")
        if (
            re.search(r".[|;].", name)
            or (len(listed) > 1 and listed & classes)
            or (len(words) > 1 and words <= classes)
        ):
            doubtful.append(repr(name))
    remark = f"{origin} may list several labels in a cell ({some_of(doubtful, 3)}). Each such cell counts as one class."
    return [remark] * bool(doubtful)
