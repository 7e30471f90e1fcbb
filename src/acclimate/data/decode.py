"""One image, in whatever form, to square 8-bit RGB. Workers import this, so it must not import torch."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from acclimate.data.formats import opened, orientation_of, raster_of, size_of, why_unreadable
from acclimate.data.raster import Raster
from acclimate.data.reading import Reading
from acclimate.data.scale import Extent, Scale

LIGHT_INK = 200
# EXIF's orientations from 2 to 8, as the change that makes each upright.
UPRIGHTING = ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90")


@dataclass(frozen=True)
class Resize:
    """Images are stretched to a square, not cropped, so that nothing at their edges is lost."""

    size: int
    resample: str = "bilinear"


@dataclass(frozen=True)
class DecodedChunk:
    pixels: np.ndarray  # (images, size, size, 3) uint8; black where unreadable
    shapes: np.ndarray  # (images, 2) original width and height
    identities: np.ndarray  # (images,) uint64: a hash of the content, which is the same at every size and scale
    problems: dict[int, str] = field(default_factory=dict)  # position in the chunk -> why it is unreadable
    scales: dict[str, Scale | None] = field(default_factory=dict)  # those that it needed; None if one was not given


def decode_chunk(items: Sequence[Any], resize: Resize, reading: Reading) -> DecodedChunk:
    size, count = resize.size, len(items)
    pixels = np.zeros((count, size, size, 3), np.uint8)
    chunk = DecodedChunk(pixels, np.zeros((count, 2), int), np.zeros(count, np.uint64))
    resample = Image.Resampling[resize.resample.upper()]
    for position, item in enumerate(items):
        try:
            with opened(item) as source:
                chunk.shapes[position] = size_of(source)
                if raster := raster_of(source):
                    scale = reading.scales.get(raster.kind or "")
                    chunk.scales.update({raster.kind: scale} if raster.kind else {})
                    if raster.kind and not scale:
                        continue
                    image, content = _from_raster(raster, reading, scale)
                else:
                    assert isinstance(source, Image.Image)
                    image, content = _from_picture(source, size, may_reduce=source is not item)
                chunk.identities[position] = int.from_bytes(hashlib.sha256(content).digest()[:8])
                pixels[position] = np.asarray(image.resize((size, size), resample)).reshape(size, size, -1)
        except Exception as error:  # decoders raise nearly anything on a damaged file
            chunk.problems[position] = why_unreadable(error, item)
    return chunk


def extents_of(items: Sequence[Any], reading: Reading) -> list[tuple[str, Extent]]:
    """The kind and the extent of each image that needs a scale."""
    extents = []
    for item in items:
        with suppress(Exception), opened(item) as source:  # reported when it is decoded
            if (raster := raster_of(source)) and raster.kind:
                extents.append((raster.kind, Extent.of_image(raster.picture(reading)[0])))
    return extents


def _from_picture(image: Image.Image, size: int, may_reduce: bool) -> tuple[Image.Image, bytes]:
    """Upright, opaque, grey or RGB; and the bytes that identify it."""
    scan = b""
    if may_reduce and image.format in ("JPEG", "MPO"):
        # A JPEG can be decoded at a half, a quarter or an eighth, for a fraction of the work. Its pixels then depend
        # on the size, so it is known by its compressed data, which starts where reading the header stopped.
        scan = image.fp.read()  # type: ignore[attr-defined]
        image.draft(None, (2 * size, 2 * size))
    image.load()
    image = _upright(image, orientation_of(image))
    if image.has_transparency_data:
        image = _on_ground(image.convert("RGBA"))
    image = image if image.mode in ("L", "RGB") else image.convert("RGB")
    return image, scan or image.convert("RGB").tobytes()


def _from_raster(raster: Raster, reading: Reading, scale: Scale | None) -> tuple[Image.Image, bytes]:
    values, opacity = raster.picture(reading)
    if scale and not np.isfinite(values).any():
        raise ValueError("no pixel holds data")
    levels = scale.to_bytes(values) if scale else values
    if raster.inverted:
        levels = np.where(np.isnan(values), 0, 255 - levels).astype(np.uint8)
    if levels.shape[2] == 2:  # red and green, as microscopes show two channels
        levels = np.pad(levels, ((0, 0), (0, 0), (0, 1)))
    image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
    if opacity is not None:
        image = _on_ground(Image.merge("RGBA", (*image.convert("RGB").split(), Image.fromarray(opacity))))
    image = _upright(image, raster.orientation)
    is_plain = not scale and len(raster.values) == 1 and raster.values.shape[3] - (opacity is not None) <= 3
    return image, image.convert("RGB").tobytes() if is_plain else raster.values.tobytes()


def _upright(image: Image.Image, orientation: Any) -> Image.Image:
    return image.transpose(Image.Transpose[UPRIGHTING[int(orientation) - 2]]) if orientation in range(2, 9) else image


def _on_ground(image: Image.Image) -> Image.Image:
    """Lay a transparent image on white, or on black if all that is drawn on it would vanish on white."""
    drawn = image.convert("L").histogram(mask=image.getchannel("A"))
    light = any(drawn) and not any(drawn[:LIGHT_INK])
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if light else "white"), image).convert("RGB")
