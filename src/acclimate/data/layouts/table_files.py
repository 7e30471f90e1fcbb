"""A table from a file of any kind, or from a data frame."""

import csv
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acclimate.data.layouts import archives, parquet
from acclimate.data.tables import Table, read_table
from acclimate.errors import AcclimateError, some_of
from acclimate.runtime.files import read_text

SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx", ".parquet")


def load_table(path: Path) -> Table | None:
    """None for a file that holds no table of images."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return _spreadsheet(path)
    if suffix == ".parquet":
        return parquet.table_of(path)
    return _json_lines(path) if suffix == ".jsonl" else read_table(read_text(path), path)


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and hasattr(value, "dtypes")


def frame_table(frame: Any) -> Table:
    """Of a pandas or polars DataFrame. An index of text, such as paths, counts as a column."""
    columns = {name: list(frame[name]) for name in frame.columns}
    index: Any = getattr(frame, "index", ())
    if len(index) and isinstance(index[0], str):
        columns.setdefault(index.name or "id", list(index))
    return Table.of_columns(columns)


def answers_table(given: Any) -> Table | None:
    """Of a data frame, a Series or mapping from path to label, or rows of path and label."""
    if is_frame(given):
        return frame_table(given)
    pairs = list(given.items() if isinstance(given, Mapping) or hasattr(given, "iloc") else given)
    if any(isinstance(pair, str) or not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs):
        return None
    return Table.of_columns({"path": [path for path, _ in pairs], "label": [label for _, label in pairs]})


def _json_lines(path: Path) -> Table:
    records = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                records[number] = dict(json.loads(line))
        except (ValueError, TypeError):
            raise AcclimateError(f"{path}, line {number}: not a JSON object.") from None
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    return Table(header, {number: [record.get(key) for key in header] for number, record in records.items()})


def _spreadsheet(path: Path) -> Table | None:
    import openpyxl

    texts = {}
    try:
        archives.check_zip(path)
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs write wrong ones, which would cut the rows short
                csv.writer(text := io.StringIO(), lineterminator="\n").writerows(sheet.values)
                texts[sheet.title] = text.getvalue()
    except Exception as error:  # zip, XML and openpyxl each have their own
        raise AcclimateError(f"Could not read {path}: {error}") from error
    tables = {title: table for title, text in texts.items() if (table := read_table(text, path))}
    if len(tables) > 1:
        raise AcclimateError(f"{path} lists images on several sheets ({some_of(tables)}). Save the one to use as CSV.")
    return next(iter(tables.values()), None)
