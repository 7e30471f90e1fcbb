"""Write the papers' figures for a finished run."""

import json
from pathlib import Path
from typing import Any

from acclimate.errors import AcclimateError
from acclimate.report.figures import draw_figures
from acclimate.report.plots import as_png
from acclimate.report.snapshot import Snapshot
from acclimate.runs.folder import SNAPSHOT, SUMMARY, Run
from acclimate.runtime.files import read_text, write_bytes
from acclimate.runtime.receipts import own_output
from acclimate.training.loop import METRICS, History


def write_figures(run: Path, folder: Path, baseline: Path | None = None) -> list[Path]:
    summary, history = _read(run)
    figures = draw_figures(
        summary, history, Snapshot.load(run / SNAPSHOT), *(_read(baseline) if baseline else ({}, []))
    )
    paths = {folder / f"{name}.png": figure for name, figure in figures.items()}
    for path, figure in paths.items():
        with own_output(path, lambda _: True):  # any file of that name is set aside
            write_bytes(path, as_png(figure))
    return list(paths)


def _read(run: Path) -> tuple[dict[str, Any], History]:
    if not (run / SUMMARY).is_file():
        raise AcclimateError(f"{run} is not a finished run.")
    lines = read_text(run / METRICS).splitlines()
    try:
        history = [json.loads(line) for line in lines]
    except ValueError:
        raise AcclimateError(f"{run / METRICS} is damaged.") from None
    return Run(run).summary(), history
