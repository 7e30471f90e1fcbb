"""Time and memory of a quick run as the data grows tenfold: small images, and photos' features. Linux only.

    python benchmarks/large.py

The memory is the process's own. It leaves out the mapped store, which the system takes back when it needs the room.
The features are made up, as extracting them takes the same time for each photo.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from made_up import write_folders

CLASSES = 31
BLOCK = 1000


def adapt_images(folder: Path) -> None:
    import acclimate

    acclimate.adapt(folder / "source", folder / "target", effort="quick", output=folder / "run", verbose=False)


def adapt_features(folder: Path) -> None:
    from acclimate.assess.assessment import assess
    from acclimate.data.reading import Reading
    from acclimate.model import Model
    from acclimate.model.predictions import Predictions
    from acclimate.pipeline.train import TrainingData
    from acclimate.runtime.hardware import choose_hardware
    from acclimate.settings import Settings
    from acclimate.tracks import choice, pretrained, track_for

    source, target = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("source", "target"))
    backbone, hardware = track_for(pretrained.describe(choice.SMALL_DINO, 0, False, True)), choose_hardware()
    arrays = TrainingData(source, np.arange(len(source)) % CLASSES, target, list(range(CLASSES)), backbone, hardware)
    method, _ = arrays.train(Settings(effort="quick"))
    judged = assess(method)
    model = Model(method.track_of(judged.network), judged.network, arrays.classes, judged.profile, hardware, Reading())
    Predictions.of(map(model.score_inputs, method.job.target.batches(backbone.batch_size)))


def write_images(folder: Path, count: int) -> None:
    for name in ("source", "target"):
        write_folders(folder / name, count // 2, CLASSES, name == "target")


def write_features(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    centres = random.normal(0, 0.3, (CLASSES, 768))
    for name in ("source", "target"):
        rows = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.float16, (count // 2, 768))
        shifted = centres + random.normal(0, 0.3, 768)
        for block in np.array_split(np.arange(len(rows)), len(rows) // BLOCK + 1):
            rows[block] = random.normal(shifted[block % CLASSES])


def watched(work: Callable[[Path], None], folder: Path) -> tuple[float, float]:
    """The seconds and peak private gigabytes of `work`, in a process of its own."""
    os.environ["ACCLIMATE_CACHE"] = str(folder / "cache")
    process, started, peak = (
        multiprocessing.get_context("spawn").Process(target=work, args=(folder,)),
        time.monotonic(),
        0,
    )
    process.start()
    while process.is_alive():
        if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = max(peak, int(found[1]))
        process.join(0.05)
    if process.exitcode:
        raise SystemExit(process.exitcode)
    return time.monotonic() - started, peak * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, nargs="*", default=[60_000, 600_000])
    parser.add_argument("--features", type=int, nargs="*", default=[20_000, 200_000])
    arguments = parser.parse_args()
    print("| data | rows | seconds | private GB |\n|---|---|---|---|")
    for kind, write, work in (("images", write_images, adapt_images), ("features", write_features, adapt_features)):
        for count in getattr(arguments, kind):
            with tempfile.TemporaryDirectory() as folder:
                write(Path(folder), count)
                seconds, gigabytes = watched(work, Path(folder))
            print(f"| {kind} | {count:,} | {seconds:.0f} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
