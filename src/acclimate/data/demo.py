"""A real shift that needs no download: digits drawn in matplotlib's fonts, and scikit-learn's handwritten ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acclimate.data.imageset import ImageSet
from acclimate.data.layouts import open_images

FONTS = ("DejaVuSans*", "DejaVuSerif*", "STIXGeneral*", "cmr10*", "cmb10*", "cmss10*", "cmtt10*", "cmmi10*")
STROKES = (0, 1, 2, 3)
SIZE = 32


def printed_digits() -> ImageSet:
    import matplotlib

    folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
    # The Display fonts hold mathematical symbols, and no digits.
    files = sorted(file for pattern in FONTS for file in folder.glob(pattern) if "Display" not in file.name)
    fonts = [ImageFont.truetype(file, 48) for file in files]
    drawn = [(_drawn(digit, font, stroke), digit) for font in fonts for stroke in STROKES for digit in range(10)]
    images, labels = map(np.array, zip(*drawn, strict=True))
    return replace(open_images((images, labels), "source"), origin="printed digits")


def _drawn(digit: int, font: ImageFont.FreeTypeFont, stroke: int) -> np.ndarray:
    page = Image.new("L", (96, 96))
    ImageDraw.Draw(page).text((48, 48), str(digit), 255, font, anchor="mm", stroke_width=stroke)
    glyph = page.crop(page.getbbox())
    width = min(SIZE, round(SIZE * glyph.width / glyph.height))
    image = Image.new("L", (SIZE, SIZE))
    image.paste(glyph.resize((width, SIZE), Image.Resampling.BILINEAR), ((SIZE - width) // 2, 0))
    return np.asarray(image)


def handwritten_digits() -> ImageSet:
    """The test split of Alpaydin and Kaynak's Optical Recognition of Handwritten Digits, 8x8 pixels."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    return replace(open_images((digits.images / 16, digits.target), "source"), origin="handwritten digits")
