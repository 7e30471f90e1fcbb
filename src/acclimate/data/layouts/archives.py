"""Zip and tar archives, unpacked once into the cache."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from acclimate.data.imageset import ImageSet, file_fingerprint
from acclimate.errors import AcclimateError
from acclimate.runtime import cache

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
UNPACKER_VERSION = 2  # raise it when unpacking changes, so that cached files are not reused
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 10**9
MAX_MEMBERS = 2_000_000

Member = TypeVar("Member", zipfile.ZipInfo, tarfile.TarInfo)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def unpack(path: Path) -> Path:
    def fill(folder: Path) -> None:
        try:
            if path.suffix.lower() == ".zip":
                with _open_zip(path) as zipped:
                    for member in list(_vetted(zipped.infolist(), path)):
                        member.filename = member.filename.replace("\\", "/")  # as some Windows tools write
                        zipped.extract(member, folder)
            else:
                with tarfile.open(path) as tar:
                    tar.extractall(folder, _vetted(tar, path), filter="data")
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError) as error:
            raise AcclimateError(f"Could not unpack {path}: {str(error).splitlines()[0]}") from error

    return cache.fetch("archives", cache.digest(UNPACKER_VERSION, file_fingerprint([path])), fill)


def _open_zip(path: Path) -> zipfile.ZipFile:
    """macOS and Linux write UTF-8 names without the flag that says so. The standard's own encoding is DOS's."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def check_zip(path: Path) -> None:
    """Hold a file that is a zip inside, such as .npz or .xlsx, to the limits of an archive."""
    with _open_zip(path) as zipped:
        list(_vetted(zipped.infolist(), path))


def named_after(path: Path, folder: Path, images: ImageSet) -> ImageSet:
    """Call the unpacked files archive.zip/cat/1.jpg, not by their place in the cache."""

    def renamed(name: str) -> str:
        return name.replace(str(folder), str(path), 1)

    names, skipped = list(map(renamed, images.names)), list(map(renamed, images.skipped))
    return replace(images, origin=str(path), names=names, skipped=skipped)


def _vetted(members: Iterable[Member], path: Path) -> Iterator[Member]:
    """Refuse each member before it is written. Both libraries hold a member to its declared size."""
    room = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)
    for count, member in enumerate(members, 1):
        name, size = (
            (member.filename, member.file_size) if isinstance(member, zipfile.ZipInfo) else (member.name, member.size)
        )
        if PureWindowsPath(name).anchor or ".." in PureWindowsPath(name).parts:
            raise AcclimateError(f"{path} holds {name!r}, which points outside the archive.")
        room -= size
        if room < 0 or count > MAX_MEMBERS:
            raise AcclimateError(
                f"{path} expands past the limit ({MAX_EXPANSION} times its size, {MAX_MEMBERS:,} files). "
                "If you trust it, unpack it and give the folder."
            )
        yield member
