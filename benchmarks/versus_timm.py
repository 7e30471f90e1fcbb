"""Images a second from JPEG folders: Acclimate, and a plain timm and DataLoader loop on the same model and size.

    python benchmarks/versus_timm.py --data DIR

Needs the dev extra. No clock counts loading the model.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from accuracy import ACCLIMATE, timed
from peers import timm_features
from PIL import Image

import acclimate
from acclimate.data.layouts import open_images
from acclimate.data.store import decode_to_store
from acclimate.runtime import cache

LARGE_SIZE, LARGE_COUNT = (4000, 3000), 96


def enlarged(files: list[Path], folder: Path) -> list[Path]:
    """Twelve-megapixel copies, with enough grain to weigh what a camera's files do."""
    grain = np.random.default_rng(0).integers(256, size=(*LARGE_SIZE[::-1], 3), dtype=np.uint8)
    copies = [folder / f"{number}.jpg" for number in range(len(files))]
    for file, copy in zip(files, copies, strict=True):
        Image.blend(Image.open(file).convert("RGB").resize(LARGE_SIZE), Image.fromarray(grain), 0.08).save(
            copy, quality=90
        )
    return copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    office = parser.parse_args().data / "office31"
    small = sorted(office.glob("amazon/**/*.jpg"))[::4]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = acclimate.adapt(
            office / "dslr", office / "webcam", effort="quick", output=folder / "run", verbose=False
        )
        os.environ["ACCLIMATE_CACHE"] = str(folder / "cache")
        blueprint = model.blueprint
        print("| files | MB each | plain loop | predict | ratio | features | ratio |\n|---|---|---|---|---|---|---|")
        for files in (small, enlarged(small[:LARGE_COUNT], folder)):
            plain = len(files) / timm_features(blueprint.backbone, blueprint.image_size, files)[1]
            started = time.monotonic()
            model.predict(files)
            predicting = time.monotonic() - started
            cache.clear()
            started = time.monotonic()
            model.track.extractor.rows(
                decode_to_store(open_images(files, "target"), blueprint.resize), model.hardware, ""
            )
            rates = len(files) / predicting, len(files) / (time.monotonic() - started)
            megabytes = sum(file.stat().st_size for file in files) / len(files) / 1e6
            print(f"| {len(files)} | {megabytes:.2f} | {plain:.1f} |", *(f"{r:.1f} | {r / plain:.1f} |" for r in rates))
        cache.clear()
        seconds, _ = timed([*ACCLIMATE, "predict", folder / "run", files[0]], folder / "cache")
        print(f"\nOne large photo, whole process: {seconds:.1f} s")


if __name__ == "__main__":
    main()
