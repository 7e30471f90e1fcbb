"""Score the stress benchmark's cells: the harm done, and how well the estimate and its range hold.

    python benchmarks/trust.py cells.jsonl

Each task is scored with numbers fitted on the other tasks. The last lines are the fits on all of them, for
`FITS` in acclimate/assess/estimate.py.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from conditions import CONDITIONS
from scipy.optimize import least_squares

from acclimate.assess.estimate import CROWDED, Fit, estimate_accuracy, lowest_unseen, point_and_margins
from acclimate.assess.evidence import Evidence
from acclimate.assess.verdict import verdict_on

COVERED_BELOW, COVERED_ABOVE = 0.92, 0.98  # a 90% range
CURVES = (0.1, 1), (3, 2)  # the least slope and bend, and the most
NARROWEST = (0.3, 0.5)  # a handful of tasks cannot justify smaller margins, below and above


def fit(runs: list[dict]) -> Fit:
    # The rest get their range by rule.
    runs = [run for run in runs if run["evidence"].familiarity is not None and run["evidence"].crowding <= CROWDED]
    truth = np.array([run["accuracy"] for run in runs])

    def shapes(curve: np.ndarray) -> np.ndarray:
        return np.array([point_and_margins(run["evidence"], run["frozen"], *curve) for run in runs]).T

    curve = least_squares(lambda each: shapes(each)[0] - truth, [0.5, 1], bounds=CURVES, loss="soft_l1", f_scale=0.05).x
    point, below, above = shapes(curve)
    short = (point - truth) * (truth < [lowest_unseen(run["evidence"]) for run in runs])
    scales = np.quantile(short / below, COVERED_BELOW), np.quantile((truth - point) / above, COVERED_ABOVE)
    return Fit(*(round(float(number), 2) for number in (*curve, *np.maximum(scales, NARROWEST))))


def print_gains(cells: list[dict]) -> None:
    def mean(cell: dict, method: str) -> float:
        return 100 * np.mean([run["accuracy"] for run in cell[method]])

    print("| task |", " | ".join(CONDITIONS), "|\n|---|" + "---|" * len(CONDITIONS))
    for task in dict.fromkeys(cell["task"] for cell in cells):
        texts = {
            cell["condition"]: f"{mean(cell, 'auto'):.1f} ({mean(cell, 'auto') - mean(cell, 'source-only'):+.1f})"
            for cell in cells
            if cell["task"] == task
        }
        print(f"| {task} |", " | ".join(texts.get(name, "") for name in CONDITIONS), "|")
    harmed = [(cell["task"], cell["condition"]) for cell in cells if mean(cell, "auto") < mean(cell, "source-only") - 1]
    print(f"\nMore than 1 point under source-only in {len(harmed)} of {len(cells)} cells: {harmed}")


def print_trust(runs: list[dict], method: str) -> None:
    rows = []
    for task, kind in dict.fromkeys((run["task"], run["kind"]) for run in runs):
        fitted = fit([run for run in runs if run["kind"] == kind and run["task"] != task and run["seed"] == 0])
        for run in runs:
            if (run["task"], run["kind"], run["method"], run["seed"]) == (task, kind, method, 0):
                rows.append((run, estimate_accuracy(run["evidence"], run["frozen"], fitted)))
    missed = [(run["task"], run["condition"]) for run, e in rows if not e.low <= run["accuracy"] <= e.high]
    print(
        f"\n{method}: the range holds in {len(rows) - len(missed)} of {len(rows)} cells; "
        f"median width {100 * np.median([e.high - e.low for _, e in rows]):.1f}, "
        f"median error {100 * np.median([abs(e.accuracy - run['accuracy']) for run, e in rows]):.1f}. Missed: {missed}"
    )
    for verdict in ("reliable", "uncertain", "unreliable"):
        if truths := [100 * run["accuracy"] for run, e in rows if verdict_on(e) == verdict]:
            print(f"  {verdict}: {len(truths)} cells; true accuracy", np.quantile(truths, [0, 0.5, 1]).round(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cells", type=Path)
    cells = [json.loads(line) for line in parser.parse_args().cells.read_text().splitlines()]
    runs = [
        {
            **cell,
            **run,
            "method": method,
            "seed": seed,
            "evidence": Evidence(**run["evidence"]),
            "kind": (run["frozen"], run["adapted"]),
        }
        for cell in cells
        for method in ("auto", "source-only")
        for seed, run in enumerate(cell[method])
    ]
    print_gains(cells)
    for method in ("auto", "source-only"):
        print_trust(runs, method)
    print()
    for kind in sorted({run["kind"] for run in runs}):
        print(kind, fit([run for run in runs if run["kind"] == kind and run["seed"] == 0]))


if __name__ == "__main__":
    main()
