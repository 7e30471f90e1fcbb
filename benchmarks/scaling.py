"""Seconds and peak memory of `acclimate predict` on more and more files.

python benchmarks/scaling.py RUN --counts 1 10000 100000
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from accuracy import timed
from PIL import Image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 10_000, 100_000])
    parser.add_argument("--side", type=int, default=64, help="of the made-up JPEG files, in pixels")
    arguments = parser.parse_args()
    random, written = np.random.default_rng(0), 0
    print("| files | seconds | peak GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for count in sorted(arguments.counts):
            for number in range(written, count):
                image = Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
                image.resize((arguments.side, arguments.side)).save(folder / f"{number}.jpg")
            written = count
            seconds, gigabytes = timed(["predict", arguments.run, folder, "-o", folder / "out.csv"], folder / ".cache")
            print(f"| {count:,} | {seconds:.1f} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
