"""Whole-process seconds and peak memory of each command, on made-up JPEG folders of several sizes.

    python benchmarks/commands.py --sizes 100x10 100000x10 20000x1000

A size is images x classes, and the images are half source and half target. Every command starts from an empty cache.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from accuracy import ACCLIMATE, timed
from made_up import write_folders

PYTHON = [sys.executable, "-c"]
API_ADAPT = "import sys, acclimate; acclimate.adapt(*sys.argv[1:], effort='quick')"
API_PREDICT = "import sys, acclimate; acclimate.load(sys.argv[1]).predict(sys.argv[2:])"


def commands(source: Path, target: Path, run: Path) -> dict[str, list]:
    return {
        "inspect": [*ACCLIMATE, "inspect", source, target],
        "adapt --effort quick": [*ACCLIMATE, "adapt", source, target, "--effort", "quick", "-o", run],
        "acclimate.adapt": [*PYTHON, API_ADAPT, source, target],
        "predict, one image": [*ACCLIMATE, "predict", run, target / "0/0.jpg"],
        "predict": [*ACCLIMATE, "predict", run, source, target],
        "Model.predict": [*PYTHON, API_PREDICT, run, source, target],
        "evaluate": [*ACCLIMATE, "evaluate", run, target],
        "figures": [*ACCLIMATE, "figures", run],
        "export": [*ACCLIMATE, "export", run, "-o", run.with_suffix(".onnx")],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", default=["100x10", "100000x10", "20000x1000"])
    parser.add_argument("--skip", nargs="*", default=[], metavar="COMMAND")
    arguments = parser.parse_args()
    print("| size | command | seconds | peak GB |\n|---|---|---|---|")
    for size in arguments.sizes:
        count, classes = map(int, size.split("x"))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            source, target = (write_folders(folder / str(each), count // 2, classes, each) for each in (False, True))
            for number, (title, command) in enumerate(commands(source, target, folder / "run").items()):
                if title not in arguments.skip:
                    seconds, gigabytes = timed(command, folder / f"cache-{number}")
                    print(f"| {size} | {title} | {seconds:.1f} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main()
