"""Does `auto` do harm on unkind data? Trains it and `source-only` on each task under each condition.

    python benchmarks/stress.py --data DIR --output cells.jsonl
    python benchmarks/trust.py cells.jsonl

Cells already in the output file are not run again.
"""

import argparse
import json
import zlib
from pathlib import Path

import numpy as np
from accuracy import NINE, OFFICE
from conditions import CONDITIONS, MADE_UP, SKETCHED, Case, judged, load_case

from acclimate.settings import Settings

TASKS = [*NINE, *OFFICE, "leaves", SKETCHED, "svhn-mnist", "signs", MADE_UP]
METHODS = ("source-only", "auto")


def run(case: Case, method: str, seed: int, effort: str) -> dict:
    settings = Settings(method=method, effort=effort, seed=seed)
    return judged(case, case.data.arrays_for(settings).train(settings)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--conditions", nargs="+", default=list(CONDITIONS), choices=CONDITIONS)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments = parser.parse_args()
    lines = arguments.output.read_text().splitlines() if arguments.output.exists() else []
    done = {(row["task"], row["condition"]) for row in map(json.loads, lines)}
    for task in arguments.tasks:
        whole = load_case(task, arguments.data, Settings(effort=arguments.effort))
        for condition in (name for name in arguments.conditions if (task, name) not in done):
            case = CONDITIONS[condition](whole, np.random.default_rng(zlib.crc32(task.encode())))
            if len(case.data.classes) < 2:  # two classes leave none to be unknown
                continue
            runs = {
                method: [run(case, method, seed, arguments.effort) for seed in arguments.seeds] for method in METHODS
            }
            with arguments.output.open("a") as file:
                print(json.dumps({"task": task, "condition": condition, **runs}), file=file)
            means = (f"{name} {100 * np.mean([each['accuracy'] for each in runs[name]]):.1f}" for name in METHODS)
            print(task, condition, *means, flush=True)


if __name__ == "__main__":
    main()
