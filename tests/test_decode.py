"""An image in any form decodes like its plain twin, and a damaged one only costs its own row."""

import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from helpers import decoded, encoded, shapes
from PIL import Image

from acclimate.data import stream
from acclimate.data.decode import Resize, decode_chunk
from acclimate.data.layouts import open_images
from acclimate.data.reading import Reading
from acclimate.data.scale import UNIT
from acclimate.data.store import decode_to_store

pillow_heif.register_heif_opener()
COLOUR = np.asarray(Image.fromarray(shapes(3, shifted=True)[0][1]).resize((64, 48), Image.Resampling.BICUBIC))
GREY = np.asarray(Image.fromarray(COLOUR).convert("L"))
INK = shapes(2)[0][1, ..., 0]


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(np.ascontiguousarray(np.rot90(COLOUR)), "JPEG", quality=98, subsampling=0, exif=exif)


def drawn(ink):
    return encoded(np.dstack([np.full((32, 32, 3), ink, np.uint8), INK]))


TWINS = {
    "grey": (lambda: encoded(GREY), np.dstack([GREY] * 3)),
    "palette": (lambda: encoded(Image.fromarray(COLOUR).quantize(256)), COLOUR),
    "cmyk": (lambda: encoded(Image.fromarray(COLOUR).convert("CMYK"), "JPEG", quality=98), COLOUR),
    "rotated": (sideways, COLOUR),
    "16-bit": (lambda: encoded(GREY.astype(np.uint16) * 257), GREY),
    "12-bit in 16": (lambda: encoded(GREY.astype(np.uint16) * 16, "TIFF"), GREY),
    "float to 1": (lambda: encoded(GREY.astype(np.float32) / 255, "TIFF"), GREY),
    "float to 255": (lambda: encoded(GREY.astype(np.float32), "TIFF"), GREY),
    "dark ink": (lambda: drawn(0), 255 - INK),
    "white ink": (lambda: drawn(255), INK),
    "heic": (lambda: encoded(COLOUR, "HEIF", quality=100, chroma=444), COLOUR),
    "webp": (lambda: encoded(COLOUR, "WEBP", lossless=True), COLOUR),
    "large jpeg": (lambda: encoded(Image.fromarray(COLOUR).resize((2000, 900)), "JPEG", quality=95), COLOUR),
}


@pytest.mark.parametrize("kind", TWINS)
def test_an_image_decodes_and_predicts_like_its_twin(kind, model):
    make, twin = TWINS[kind]
    chunk = decoded([make(), twin])
    assert not chunk.problems
    assert np.abs(np.diff(chunk.pixels.astype(int), axis=0)).mean() < 3
    first, second = model.predict([make(), twin])
    assert first == second


def test_damaged_images_are_reported_one_by_one():
    whole = encoded(COLOUR, "JPEG")
    items = [whole, whole[: len(whole) * 3 // 4], b"", b"<html>", np.full((8, 8), np.nan), "missing.png", whole]
    assert sorted(decode_chunk(items, Resize(32), Reading(scales={"float": UNIT})).problems) == [1, 2, 3, 4, 5]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_300, 100_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    data = bytearray(encoded(GREY))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    assert "megapixels" in decoded([bytes(data)]).problems[0]


def test_worker_processes_decode_as_threads_do(monkeypatch):
    images = open_images([*map(encoded, shapes(600)[0]), b"damaged"], "target")
    threaded = decode_to_store(images, Resize(32))
    monkeypatch.setattr(stream, "PROCESSES_FROM", 1)
    forked = decode_to_store(images, Resize(32))
    assert np.array_equal(threaded.pixels, forked.pixels)
    assert threaded.problems.keys() == forked.problems.keys() == {600}


def test_decoding_reads_only_a_little_ahead():
    class Counted:
        furthest = 0

        def __len__(self):
            return 7000

        def __getitem__(self, row):
            self.furthest = row
            return INK

    dataset = Counted()
    next(stream.decoded_chunks(open_images(dataset, "predict"), Resize(128)))
    assert dataset.furthest <= 32 * (2 * stream.MAX_WORKERS + 1)
