"""The papers' figures, drawn from what a run kept."""

from typing import Any

from matplotlib.figure import Figure

from acclimate.report import plots
from acclimate.report.decoder import decoded_centres
from acclimate.report.snapshot import ROWS, Snapshot
from acclimate.training.loop import History

MOST_CENTRES = 100


def draw_figures(
    summary: dict[str, Any], history: History, snapshot: Snapshot, other_summary: dict[str, Any], other_history: History
) -> dict[str, Figure]:
    """The other run is a baseline to draw beside this one. Accuracy curves and bars need a run that was monitored."""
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
    return {name: figure for name, figure in figures.items() if figure}
