"""Reads that fail with a clear message, and writes that leave the old file or the new one if interrupted."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from acclimate.errors import AcclimateError, warn

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path, mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Open a neighbouring file, and move it onto `path` once it is whole and on disk."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open(mode, **options) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AcclimateError(f"Could not write {path}: {error.strerror or error}.") from error


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: object) -> None:
    write_bytes(path, (json.dumps(value, indent=2) + "\n").encode())


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise AcclimateError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except OSError as error:
        raise AcclimateError(f"Could not read {path}: {error.strerror}.") from error


def read_json(path: Path, *keys: str) -> dict[str, Any]:
    """A JSON object that Acclimate wrote, which must have these keys."""
    try:
        value = dict(json.loads(path.read_bytes()))
    except OSError as error:
        raise AcclimateError(f"Could not read {path}: {error.strerror}.") from error
    except (ValueError, TypeError):
        raise AcclimateError(f"{path} is damaged: it is not a JSON object.") from None
    if missing := [key for key in keys if key not in value]:
        raise AcclimateError(f"{path} is damaged: it has no {missing[0]}.")
    return value


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def set_aside(path: Path) -> None:
    """Rename review.csv to review-1.csv, or to the next name that is free."""
    spare = next(name for number in count(1) if not (name := path.with_stem(f"{path.stem}-{number}")).exists())
    path.rename(spare)
    warn(f"The earlier {path.name} is kept as {spare}.")
