"""The default on real shifts, beside what a user would try instead.

    python benchmarks/shifts.py --data DIR

Each method adapts to the whole target and is scored on it. Results gather in --output, and are not run again.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from accuracy import NINE, OFFICE, TASKS
from conditions import judged, load_case
from sklearn.linear_model import LogisticRegression

from acclimate.methods.auto import method as auto
from acclimate.nets.committee import MemberHeads
from acclimate.settings import Settings
from acclimate.tracks import siglip

BASELINES = ("names alone", "linear, DINOv2", "linear, SigLIP2")
ROWS = (*BASELINES, "source-only, quick", "auto, quick", "source-only, normal", "auto, normal")
# What each part of the default adds, by leaving it out. Members are numbered as in the blueprint.
ABLATIONS = {
    "without DINOv2": {"silenced": [0]},
    "without SigLIP2": {"silenced": [1, 3]},
    "without the CNN": {"silenced": [2]},
    "without the names": {"silenced": [3]},
    "without teaching": {"options": {"steps": 0}},
    "without centring": {"options": {"centring": 0.0}},
}


class Task:
    def __init__(self, name: str, data: Path) -> None:
        self.case = cache(lambda effort: load_case(name, data, Settings(effort=effort)))
        self.arrays = cache(
            lambda method, effort, seed: self.case(effort).data.arrays_for(Settings(method, effort=effort, seed=seed))
        )

    @cached_property
    def features(self) -> list[list[np.ndarray]]:
        """Of DINOv2 and SigLIP2, for each domain."""
        data = self.case("normal").data
        return [
            [member.rows(store, data.hardware, "").astype("f4") for store in (data.source, data.target)]
            for member in data.track.members[:2]
        ]

    def baseline(self, row: str) -> dict:
        case = self.case("normal")
        source, target = self.features["DINOv2" not in row]
        if row == "names alone":
            return {
                "accuracy": case.accuracy(
                    (target @ siglip.embed_names(list(map(str, case.data.classes))).numpy().T).argmax(1)
                )
            }
        linear = LogisticRegression(max_iter=1000, class_weight="balanced").fit(source, case.data.source_labels)
        return {"accuracy": case.accuracy(linear.predict(target))}

    def trained(self, method: str, effort: str, seed: int, silenced: tuple = (), options: dict | None = None) -> dict:
        arrays, case = self.arrays(method, effort, seed), self.case(effort)
        with silencing(silenced):
            trained, _ = arrays.train(Settings(method, effort=effort, seed=seed, options=options or {}))
        return judged(case, trained)


@contextmanager
def silencing(members: list[int]) -> Iterator[None]:
    """Give these members no vote, from the start and whenever the votes are weighed again."""

    def muted(weights: torch.Tensor) -> torch.Tensor:
        weights = weights.index_fill(0, torch.tensor(members, dtype=torch.long), 0)
        return weights / weights.sum()

    build, weigh = MemberHeads.__init__, auto.weights_by_agreement
    with (
        patch.object(MemberHeads, "__init__", lambda self, weights, *rest: build(self, muted(weights), *rest)),
        patch.object(auto, "weights_by_agreement", lambda *given: muted(weigh(*given))),
    ):
        yield


def print_table(results: list[dict], rows: list[str], tasks: list[str]) -> None:
    scores = defaultdict(list)
    for result in results:
        scores[result["task"], result["row"]].append(100 * result["accuracy"])
    groups = {name: [name] for name in tasks} | {"**the nine**": list(NINE), "**Office-31**": list(OFFICE)}
    print("| task |", " | ".join(rows), "|\n|---|" + "---|" * len(rows))
    for title, names in groups.items():
        if set(names) <= set(tasks):
            print(
                f"| {title} |",
                " | ".join(f"{np.mean([np.mean(scores[name, row]) for name in names]):.1f}" for row in rows),
                "|",
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path("shifts.jsonl"))
    parser.add_argument(
        "--tasks", nargs="+", default=[*NINE, *OFFICE, "leaves", "children-adults", "adults-children"], choices=TASKS
    )
    parser.add_argument("--rows", nargs="+", default=ROWS, choices=[*ROWS, "auto, best", *ABLATIONS])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    results = list(map(json.loads, arguments.output.read_text().splitlines())) if arguments.output.exists() else []
    done = {(each["task"], each["row"], each["seed"]) for each in results}
    for name in arguments.tasks:
        task = Task(name, arguments.data)
        for seed, row in product(arguments.seeds, arguments.rows):
            if (name, row, seed) in done or (row in BASELINES and seed):
                continue
            if row in BASELINES:
                result = task.baseline(row)
            else:
                result = (
                    task.trained("auto", "normal", seed, **ABLATIONS[row])
                    if row in ABLATIONS
                    else task.trained(*row.split(", "), seed)
                )
            results.append({"task": name, "row": row, "seed": seed, **result})
            with arguments.output.open("a") as file:
                print(json.dumps(results[-1]), file=file)
    print_table(
        [each for each in results if each["seed"] in (0 if each["row"] in BASELINES else None, *arguments.seeds)],
        arguments.rows,
        arguments.tasks,
    )


if __name__ == "__main__":
    main()
