"""Accuracy, whole-process seconds and peak memory of `acclimate adapt` with its defaults.

    python benchmarks/accuracy.py --data DIR

A task's first seed starts from an empty cache, and its later seeds reuse what that one cached. With --cache,
all tasks share that folder instead.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

ACCLIMATE = [sys.executable, "-m", "acclimate"]
OFFICE = {f"{a}-{b}": (f"office31/{a}", f"office31/{b}") for a, b in permutations(("amazon", "webcam", "dslr"), 2)}
PAIRS = {
    "blood": ("barcelona", "bccd"),
    "aerial": ("merced", "rsscn"),
    "cracks": ("concrete", "brick"),
    "waste": ("studio", "web"),
}


def both_ways(pairs: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
    return {
        f"{a}-{b}": (f"shifts/{field}/{a}", f"shifts/{field}/{b}")
        for field in pairs
        for a, b in permutations(pairs[field])
    }


NINE = both_ways(PAIRS) | {"low-steep": ("shifts/radar/low", "shifts/radar/steep")}
# Source and target. A target with splits is adapted to on its train split, and scored on its test split.
TASKS = {
    "demo": None,
    "cifar10": ("cifar10/train.parquet", "cifar10/test.parquet"),
    "svhn-mnist": ("svhn", "mnist"),
    "mnist-usps": ("mnist", "usps"),
    "usps-mnist": ("usps", "mnist"),
    "mnist-svhn": ("mnist", "svhn"),
    "signs": ("synsigns", "gtsrb"),
    **OFFICE,
    **NINE,
    **both_ways({"xray": ("children", "adults")}),
    "leaves": ("leaves/lab", "leaves/field"),
}


@dataclass(frozen=True)
class Result:
    accuracy: float
    seconds: float
    gigabytes: float


def timed(command: list, cache: Path) -> tuple[float, float]:
    """The seconds and peak gigabytes of one command."""
    started, environment = time.monotonic(), {**os.environ, "ACCLIMATE_CACHE": str(cache)}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return time.monotonic() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def accuracy_of(run: Path, target: Path | None) -> float:
    if target is None:
        return json.loads((run / "summary.json").read_text())["monitor"]["delivered"]["accuracy"]
    if target.is_dir() and not any(target.glob("*.parquet")):  # the run has already labelled all of it
        with (run / "predictions.csv").open() as file:
            return statistics.mean(Path(row["path"]).parent.name == row["label"] for row in csv.DictReader(file))
    scored = subprocess.run([*ACCLIMATE, "evaluate", run, target, "--json"], capture_output=True, check=True)
    return json.loads(scored.stdout)["accuracy"]


def run_task(name: str, data: Path, effort: str, seeds: list[int], cache: Path | None) -> list[Result]:
    domains = [data / each for each in TASKS[name] or ()]
    command = ["adapt", *domains, "--effort", effort] if domains else ["demo"]
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            run = Path(folder, str(seed))
            cost = timed([*ACCLIMATE, *command, "--seed", seed, "-o", run], cache or Path(folder, "cache"))
            results.append(Result(100 * accuracy_of(run, domains[-1] if domains else None), *cost))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    print("| task | accuracy | by seed | first seed's seconds | peak GB |\n|---|---|---|---|---|")
    means = {}
    for name in arguments.tasks:
        results = run_task(name, arguments.data, arguments.effort, arguments.seeds, arguments.cache)
        means[name] = statistics.mean(each.accuracy for each in results)
        seeds, peak = ", ".join(f"{each.accuracy:.1f}" for each in results), max(each.gigabytes for each in results)
        print(f"| {name} | {means[name]:.2f} | {seeds} | {results[0].seconds:.0f} | {peak:.2f} |", flush=True)
    if OFFICE.keys() <= means.keys():
        print(f"| Office-31, mean of six | {statistics.mean(means[name] for name in OFFICE):.2f} | | | |")


if __name__ == "__main__":
    main()
