"""Any number of small images in any number of classes, for timing. Each class is a pattern of 5x5 blocks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 40


def patterns(count: int, classes: int, target: bool) -> Iterator[tuple[Image.Image, int]]:
    """The target's images are paler and noisier."""
    blocks, random = np.random.default_rng(0).random((classes, 5, 5, 1)) < 0.5, np.random.default_rng(1 + target)
    for number in range(count):
        ink = random.uniform(70, 110, 3) if target else random.uniform(170, 220, 3)
        image = np.pad(blocks[number % classes].repeat(6, 0).repeat(6, 1) * ink, [(5, 5), (5, 5), (0, 0)])
        image = np.roll(image, random.integers(-2, 3, 2), (0, 1)) + random.random((SIDE, SIDE, 1)) * (30 + 60 * target)
        yield Image.fromarray(image.astype(np.uint8)), number % classes


def write_folders(folder: Path, count: int, classes: int, target: bool) -> Path:
    for label in range(classes):
        (folder / str(label)).mkdir(parents=True)
    for number, (image, label) in enumerate(patterns(count, classes, target)):
        image.save(folder / str(label) / f"{number}.jpg")
    return folder
