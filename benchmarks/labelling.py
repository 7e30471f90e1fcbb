"""Do the images that review.csv chooses teach more than as many random ones?

    python benchmarks/labelling.py --data DIR

Accuracy is on the whole target, and on the images that were in neither set.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from conditions import TASKS, Case, load_case

from acclimate.assess.assessment import Assessment, assess
from acclimate.assess.selection import random_rows, worth_labelling
from acclimate.data.rows import RowLabels
from acclimate.settings import Settings


def trained(case: Case, rows: list[int], settings: Settings) -> tuple[Assessment, np.ndarray]:
    """The assessment, and which target images come out right, when these rows are labelled."""
    arrays = replace(
        case.data.arrays_for(settings),
        answers=RowLabels.of_answers({row: case.truth[row] for row in rows}, len(case.truth)),
    )
    method, _ = arrays.train(settings)
    assessment = assess(method)
    return assessment, method.job.infer(assessment.network, method.job.target)[0].argmax(1).cpu().numpy() == case.truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", default=["leaves", "webcam-amazon"], choices=TASKS)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    print("| task | scored on | no labels | 100 random | 100 chosen |\n|---|---|---|---|---|")
    for task in arguments.tasks:
        case, whole, rest = load_case(task, arguments.data, Settings(effort="quick")), [], []
        count = len(case.truth)
        for seed in range(arguments.seeds):
            settings = Settings(effort="quick", seed=seed)
            assessment, unaided = trained(case, [], settings)
            chosen = worth_labelling(assessment, set(random_rows(count)))
            random = np.random.default_rng(seed).permutation(count)[: len(chosen)].tolist()
            right = np.array([unaided, *(trained(case, rows, settings)[1] for rows in (random, chosen))])
            whole.append(right.mean(1))
            rest.append(np.delete(right, chosen + random, 1).mean(1))
        for name, scores in (("all", whole), ("the rest", rest)):
            print(f"| {task} | {name} |", " | ".join(f"{100 * each:.1f}" for each in np.mean(scores, 0)), "|")


if __name__ == "__main__":
    main()
