"""Small made-up data, and ways to run the command line."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file

from acclimate.data.decode import Resize
from acclimate.data.layouts import open_images
from acclimate.data.reading import Reading
from acclimate.data.stream import decoded_chunks
from acclimate.pipeline.train import TrainingData
from acclimate.runtime.hardware import choose_hardware
from acclimate.tracks import track_for
from acclimate.tracks.blueprint import Blueprint

CLASSES = ["bar", "cross", "ring"]
BRIEF = {"backbone": "compact", "verbose": False, "options": {"warm_steps": 6, "steps": 4, "batch": 16}}
FIXTURES = Path(__file__).parent / "fixtures"
DOCS = Path(__file__).parents[1] / "docs"


def shapes(count, shifted=False, seed=0):
    """Bars, crosses and rings: white on black or, shifted, thick and dark on noisy colour."""
    random = np.random.default_rng([seed, shifted])
    labels = np.array(CLASSES)[np.arange(count) % 3]
    images = []
    for label in labels:
        image = Image.new("RGB", (32, 32), (200, 180, 120) if shifted else "black")
        draw, ink, width = ImageDraw.Draw(image), "navy" if shifted else "white", 4 if shifted else 2
        x, y, r = *random.uniform(13, 19, 2), random.uniform(7, 11)
        if label == "ring":
            draw.ellipse([x - r, y - r, x + r, y + r], outline=ink, width=width)
        else:
            draw.line([x, y - r, x, y + r], ink, width)
        if label == "cross":
            draw.line([x - r, y, x + r, y], ink, width)
        images.append((np.asarray(image) + random.normal(0, 12 if shifted else 2, (32, 32, 3))).clip(0, 255))
    return np.array(images, np.uint8), labels


def save_image(path, pixels=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(shapes(1)[0][0] if pixels is None else pixels).save(path, **options)
    return path


def write_folders(root, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        save_image(root / str(label) / f"{number}.png", image)
    return root


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def write_parquet(path, images, labels, names=CLASSES, group=7):
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    cells = [{"bytes": encoded(image), "path": f"{path.stem}-{row}.png"} for row, image in enumerate(images)]
    table = pa.table({"image": cells, "label": [names.index(label) if label in names else -1 for label in labels]})
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path, row_group_size=group)
    return path


def decoded(given, size=32, **reading):
    """A set of up to one chunk."""
    (chunk,) = decoded_chunks(open_images(given, "predict", Reading(**reading)), Resize(size))
    return chunk


def pixels_of(images):
    chunk = decoded(images)
    assert not chunk.problems
    return chunk.pixels


def content(given, role="source", **options):
    """What a layout holds, whatever its order: its (label, pixels) pairs."""
    images = open_images(given, role, **options)
    labels = images.labels or [None] * len(images)
    return sorted(zip(map(str, labels), (image.tobytes() for image in pixels_of(images)), strict=True))


def small_data(backbone="compact", device="cpu", precision="float32", source=None, target=None):
    images, labels = source or shapes(30)
    numbers = np.searchsorted(CLASSES, labels)
    target = shapes(30, shifted=True)[0] if target is None else target
    hardware = choose_hardware(device, precision)
    return TrainingData(images, numbers, target, CLASSES, track_for(Blueprint(backbone, 32)), hardware)


def weights_of(model):
    if isinstance(model, Path):
        return load_file(model / "model" / "model.safetensors")
    return getattr(model, "module", model).state_dict()


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def rows_of(path):
    text = path.read_text("utf-8-sig") if isinstance(path, Path) else path
    return list(csv.DictReader(io.StringIO(text)))


def write_rows(path, rows, **options):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]), **options)
        writer.writeheader()
        writer.writerows(rows)
    return path


def command(*arguments):
    return [sys.executable, "-m", "acclimate", *map(str, arguments)]


def in_subprocess(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=600, **options)


def python_block(page, containing):
    blocks = [part.split("```")[0] for part in (DOCS / page).read_text().split("```python\n")[1:]]
    return next(block for block in blocks if containing in block)
