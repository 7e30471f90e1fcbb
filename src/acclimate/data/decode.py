"""One image, in whatever form, to square 8-bit RGB. Workers import this, so it must not import torch."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

MAX_PIXELS = 175_000_000
HEIC_SUFFIXES = (".heic", ".heif")
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", *HEIC_SUFFIXES),
)
# Pillow knows more formats, but some of them hand the file to another program.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000", "HEIF")
LIGHT_INK = 200


@dataclass(frozen=True)
class Resize:
    """Images are stretched to a square, not cropped, so that nothing at their edges is lost."""

    size: int
    resample: str = "bilinear"


@dataclass(frozen=True)
class DecodedChunk:
    pixels: np.ndarray  # (images, size, size, 3) uint8; black where unreadable
    shapes: np.ndarray  # (images, 2) original width and height
    problems: dict[int, str]  # position in the chunk -> why it is unreadable


def decode_chunk(items: Sequence[Any], resize: Resize) -> DecodedChunk:
    size = resize.size
    chunk = DecodedChunk(np.zeros((len(items), size, size, 3), np.uint8), np.zeros((len(items), 2), int), {})
    resample = Image.Resampling[resize.resample.upper()]
    for position, item in enumerate(items):
        try:
            image = open_image(item)
            chunk.shapes[position] = image.size
            if image is not item:
                # A JPEG can be decoded at a half, a quarter or an eighth, for a fraction of the work.
                image.draft(None, (2 * size, 2 * size))
            pixels = np.asarray(_plain(image).resize((size, size), resample))
            chunk.pixels[position] = pixels.reshape(size, size, -1)
        except Exception as error:  # decoders raise nearly anything on a damaged file
            chunk.problems[position] = _reason(error, item)
    return chunk


def open_image(item: Any) -> Image.Image:
    """Read no more than the header."""
    if isinstance(item, OSError):
        raise item
    if item is None:
        raise ValueError("the row holds no image")
    if isinstance(item, np.ndarray):
        return _from_array(item)
    if isinstance(item, Image.Image):
        return item
    image = Image.open(io.BytesIO(item) if isinstance(item, bytes) else item, formats=_formats())
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    return image


@cache
def _formats() -> list[str]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _reason(error: Exception, item: Any) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    if isinstance(error, UnidentifiedImageError):
        if isinstance(item, str) and item.lower().endswith(HEIC_SUFFIXES) and "HEIF" not in _formats():
            return "HEIC needs the heic extra (pip install pillow-heif)"
        return "not an image, or damaged"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _plain(image: Image.Image) -> Image.Image:
    """Upright, opaque and 8-bit: grey or RGB."""
    image.load()
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(_to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        return _on_ground(image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def _on_ground(image: Image.Image) -> Image.Image:
    """Lay a transparent image on white, or on black if all that is drawn on it would vanish on white."""
    drawn = image.convert("L").histogram(mask=image.getchannel("A"))
    light = any(drawn) and not any(drawn[:LIGHT_INK])
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if light else "white"), image).convert("RGB")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[0] <= 4 and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[2] <= 4):
        raise ValueError(f"an array of shape {array.shape} is not an image with up to 4 channels")
    return Image.fromarray(_to_bytes(array))


def _to_bytes(values: np.ndarray) -> np.ndarray:
    """Scale from the smallest usual range that holds the values: 0 to 1, or 8, 12 or 16 bits."""
    if values.dtype == np.uint8:
        return values
    fractional = values.dtype.kind in "fb"
    values = values.astype(np.float32)
    finite = np.isfinite(values)
    if not finite.any():
        raise ValueError("no pixel is a finite number")
    low, high = float(values[finite].min()), float(values[finite].max())
    slack = 0.1 if fractional else 0.0  # resampling overshoots a range a little
    tops = [top for top in (1, 255, 4095, 65535)[not fractional :] if high <= top * (1 + slack)]
    # Signed or normalised data has no known white, so its own range is used.
    black, white = (0, tops[0]) if tops and low >= -slack * tops[0] else (low, max(high, low + 1e-12))
    return np.rint(
        ((np.nan_to_num(values, nan=black, posinf=white, neginf=black) - black) / (white - black)).clip(0, 1) * 255
    ).astype(np.uint8)
