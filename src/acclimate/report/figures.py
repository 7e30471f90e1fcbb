"""The papers' figures, drawn from a finished run."""

import json
from pathlib import Path
from typing import Any

from acclimate.errors import AcclimateError
from acclimate.files import read_text, write_bytes
from acclimate.receipts import own_output
from acclimate.report import plots
from acclimate.report.decoder import decoded_centres
from acclimate.report.snapshot import ROWS, Snapshot
from acclimate.runs import METRICS, SNAPSHOT, SUMMARY, Run
from acclimate.training.loop import History

MOST_CENTRES = 100


def _read(run: Path) -> tuple[dict[str, Any], History]:
    if not (run / SUMMARY).is_file():
        raise AcclimateError(f"{run} is not a finished run.")
    lines = read_text(run / METRICS).splitlines()
    try:
        history = [json.loads(line) for line in lines]
    except ValueError:
        raise AcclimateError(f"{run / METRICS} is damaged.") from None
    return Run(run).summary(), history


def write_figures(run: Path, folder: Path, baseline: Path | None = None) -> list[Path]:
    """Accuracy curves and bars need a run that was given labelled images to monitor."""
    summary, history = _read(run)
    other_summary, other_history = _read(baseline) if baseline else ({}, [])
    snapshot = Snapshot.load(run / SNAPSHOT)
    embeddings = plots.embedding_plots(snapshot, summary["adapted"], ROWS, 600)
    figures = {
        **{f"tsne-{when}": figure for when, figure in embeddings.items()},
        "losses": plots.loss_plot(history),
        "accuracy": plots.accuracy_plot(history, other_history),
    }
    if results := summary.get("monitor"):
        if "monitor" in other_summary:
            results["baseline"] = other_summary["monitor"]["delivered"]
        figures["classes"] = plots.class_bars(results)
    after, names = snapshot.after, list(summary["class_shares"])
    present = (after.centres.norm(dim=1) > 0).nonzero()[:MOST_CENTRES, 0]
    if len(present):
        images = decoded_centres(after.features[after.is_target], snapshot.thumbnails, after.centres[present])
        figures["centres"] = plots.image_grid(images, [names[number] for number in present])
    drawn = {folder / f"{name}.png": figure for name, figure in figures.items() if figure}
    for path, figure in drawn.items():
        with own_output(path, lambda _: True):  # any file of that name is set aside
            write_bytes(path, plots.as_png(figure))
    return list(drawn)
