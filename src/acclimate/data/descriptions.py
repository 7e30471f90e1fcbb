"""What the classes are in words, where their names do not say."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acclimate.data.tables import DELIMITERS, rows_of
from acclimate.errors import AcclimateError
from acclimate.runtime.files import read_text


def read_descriptions(given: str | os.PathLike[str] | Mapping[Any, str]) -> dict[str, str]:
    """From a dict, or a table of class and description with or without a header."""
    if isinstance(given, Mapping):
        return {str(name): str(text) for name, text in given.items()}
    path = Path(given).expanduser()
    text = read_text(path)
    # A description may hold commas, so the delimiter is the one that leaves the shortest first cells.
    delimiter = min(DELIMITERS, key=lambda each: sum(len(cells[0]) for _, cells in rows_of(text, each, path)))
    rows = list(rows_of(text, delimiter, path, strict=True))
    header = next((place for place, (_, cells) in enumerate(rows) if "description" in map(str.lower, cells)), None)
    swapped = header is not None and rows[header][1][0].lower() == "description"
    descriptions: dict[str, str] = {}
    for line, cells in rows if header is None else rows[header + 1 :]:
        name, *words = filter(None, cells[::-1] if swapped else cells)
        if not words or name in descriptions:
            raise AcclimateError(f"{path}, line {line}: give each class once, followed by its description.")
        descriptions[name] = f"{delimiter} ".join(words[::-1] if swapped else words)
    return descriptions
