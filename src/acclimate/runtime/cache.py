"""The bounded disk cache of decoded images, features and unpacked archives."""

import hashlib
import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from acclimate.errors import AcclimateError
from acclimate.runtime.files import PARTIAL

KINDS = ("pixels", "features", "networks", "archives")
DEFAULT_GIGABYTES = 20
# Written last, and holds the entry's size and checksum: an entry that does not match it is rebuilt.
SEAL = ".sealed"
# The cache's folder may hold the user's files too. Only a sealed entry or a draft, named by a digest, is ours.
KEY = re.compile(r"[0-9a-f]{32}")
DRAFT = re.compile(rf"{KEY.pattern}\w{{8}}{re.escape(PARTIAL)}")
IN_USE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    last_used: float


def folder() -> Path:
    return Path(os.environ.get("ACCLIMATE_CACHE") or user_cache_path("acclimate")).expanduser()


def limit() -> int:
    text = os.environ.get("ACCLIMATE_CACHE_GB", DEFAULT_GIGABYTES)
    try:
        return int(float(text) * 1e9)
    except (ValueError, OverflowError):
        raise AcclimateError(f"ACCLIMATE_CACHE_GB must be a number, not {text!r}.") from None


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:32]


def fetch(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """Return the folder for `key`, a `digest`, calling `fill` on an empty one first unless it is already whole."""
    path = folder() / kind / key
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not _is_whole(path):
                _build(path, fill)
                evict(keep=path)
            os.utime(path)
    except OSError as error:
        raise AcclimateError(
            f"Could not fill the cache in {folder()}: {error.strerror or error}. "
            "Free some space (acclimate cache --clear), or set ACCLIMATE_CACHE to another folder."
        ) from error
    return path


def growing_entry(kind: str, key: str) -> Path:
    """The folder of an entry that is added to over time, and so must check its own content."""
    path = folder() / kind / key
    path.mkdir(parents=True, exist_ok=True)
    (path / SEAL).touch()
    os.utime(path)
    return path


def holds(kind: str, key: str) -> bool:
    return _is_whole(folder() / kind / key)


def entries() -> list[Entry]:
    """Everything in the cache, least recently used first."""
    found = []
    for kind in KINDS:
        for path in (folder() / kind).glob("*/"):
            with suppress(OSError):  # another run may be removing it
                if DRAFT.fullmatch(path.name) or (KEY.fullmatch(path.name) and (path / SEAL).is_file()):
                    found.append(Entry(path, _size(path), path.stat().st_mtime))
    return sorted(found, key=lambda entry: entry.last_used)


def clear() -> None:
    for entry in entries():
        shutil.rmtree(entry.path, ignore_errors=True)


def _files(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if file.is_file() and file != path / SEAL)


def _size(path: Path) -> int:
    with suppress(OSError, ValueError, IndexError):
        return int((path / SEAL).read_bytes().split()[0])
    return sum(file.stat().st_size for file in _files(path))


def _seal_of(path: Path) -> bytes:
    size = checksum = 0
    for name in _files(path):
        with name.open("rb") as file:
            while block := file.read(2**20):
                size, checksum = size + len(block), zlib.crc32(block, checksum)
    return f"{size} {checksum}".encode()


def _is_whole(path: Path) -> bool:
    return (path / SEAL).is_file() and (path / SEAL).read_bytes() == _seal_of(path)


def _build(path: Path, fill: Callable[[Path], None]) -> None:
    for leftover in path.parent.glob(f"{path.name}*/"):
        shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(PARTIAL, path.name, path.parent) as draft:
        content = Path(draft, "entry")
        content.mkdir()
        fill(content)
        (content / SEAL).write_bytes(_seal_of(content))
        content.rename(path)


def evict(keep: Path) -> None:
    present = entries()
    excess = sum(entry.size for entry in present) - limit()
    for entry in present:
        if excess <= 0:
            break
        # A mapped array outlives its file, but a draft or an unpacked archive is still read by name.
        read_by_name = entry.path.suffix == PARTIAL or entry.path.parent.name == "archives"
        if entry.path != keep and not (read_by_name and time.time() - entry.last_used < IN_USE_SECONDS):
            shutil.rmtree(entry.path, ignore_errors=True)
            excess -= entry.size
