"""Open an image by its content, with the library that reads its format."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from acclimate.data.raster import MAX_PIXELS, Raster, TooLargeError
from acclimate.data.scientific import DICOM_SIGNATURE, TIFF_SIGNATURES, Dicom, Tiff

HEIC_SUFFIXES = (".heic", ".heif")
# Images that cannot be read, but must still get a row and a reason.
FOREIGN_SUFFIXES = (
    *(".nii", ".nii.gz", ".nrrd", ".mha", ".mrc", ".czi", ".nd2", ".lif", ".fits", ".exr", ".hdr"),
    *(".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".jxl", ".psd", ".svg", ".tga", ".pcx"),
)
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".dcm", ".dicom", *HEIC_SUFFIXES, *FOREIGN_SUFFIXES),
)
# Pillow knows more formats, but some of them hand the file to another program.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "HEIF")

Opened = Image.Image | Raster | Tiff | Dicom


@contextmanager
def opened(item: Any) -> Iterator[Opened]:
    """A path, encoded bytes, an array or a Pillow image. Of a file, no more than the header has been read."""
    if isinstance(item, OSError):
        raise item
    if item is None:
        raise ValueError("the row holds no image")
    if isinstance(item, np.ndarray):
        yield Raster.of_array(item)
    elif isinstance(item, Image.Image):
        yield item
    else:
        with io.BytesIO(item) if isinstance(item, bytes) else open(os.fspath(item), "rb") as file:  # noqa: PTH123
            yield _open_file(file)


def _open_file(file: IO[bytes]) -> Opened:
    start = file.read(DICOM_SIGNATURE[0].stop)
    file.seek(0)
    if start[DICOM_SIGNATURE[0]] == DICOM_SIGNATURE[1]:
        return Dicom(file)
    if start.startswith(TIFF_SIGNATURES) and not (tiff := Tiff(file)).needs_conversion:
        return tiff
    image = Image.open(file, formats=_formats())
    if image.width * image.height > MAX_PIXELS:
        raise TooLargeError
    return image


def size_of(image: Opened) -> tuple[int, int]:
    return (image.values.shape[2], image.values.shape[1]) if isinstance(image, Raster) else image.size


def raster_of(image: Opened) -> Raster | None:
    """The values of an image, unless it is an eight-bit picture that Pillow reads as it is."""
    if not isinstance(image, Image.Image):
        return image if isinstance(image, Raster) else image.raster()
    tiles = getattr(image, "tile", None)
    if image.format == "PNG" and tiles and ";16" in tiles[0][3] and not image.mode.startswith("I"):
        import imagecodecs  # Pillow would keep only the high byte of 16-bit colour

        image.fp.seek(0)  # type: ignore[attr-defined]
        values = imagecodecs.png_decode(image.fp.read())  # type: ignore[attr-defined]
    elif image.mode.startswith(("I", "F")):
        values = np.asarray(image)
    else:
        return None
    return replace(Raster.of_array(values), orientation=orientation_of(image))


def orientation_of(image: Image.Image) -> Any:
    with suppress(Exception):  # EXIF is often malformed, and the picture is no worse for it
        return image.getexif().get(0x0112, 1)
    return 1


@cache
def _formats() -> list[str]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def is_image_file(path: str) -> bool:
    """By its content. One that is too large, or needs an extra, is still an image."""
    try:
        with opened(path):
            return True
    except Exception as error:
        return not isinstance(error, OSError)


def why_unreadable(error: Exception, item: Any) -> str:
    name = item.lower() if isinstance(item, str) else ""
    if isinstance(error, Image.DecompressionBombError):
        return str(TooLargeError())
    if name.endswith(FOREIGN_SUFFIXES):
        return "Acclimate does not read this format; convert it to TIFF or PNG"
    if isinstance(error, UnidentifiedImageError):
        if name.endswith(HEIC_SUFFIXES) and "HEIF" not in _formats():
            return "HEIC needs the heic extra (pip install pillow-heif)"
        return "not an image, or damaged"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
