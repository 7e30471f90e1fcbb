"""Plots, as matplotlib figures that touch no global state."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from torch import Tensor

from acclimate.report.snapshot import Embedding, Snapshot
from acclimate.training.loop import History

MOST_BARS = 50
MOST_MARKED_CENTRES = 50


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a class name in a script that the bundled font lacks
        figure.savefig(buffer, format="png", dpi=110, metadata={"Software": None})
    return buffer.getvalue()


def _figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def _colours(labels: Any, classes: int) -> Any:
    labels = np.asarray(labels)
    return colormaps["tab10"](labels) if classes <= 10 else colormaps["turbo"]((labels * 0.618034) % 1)


def _projected(points: Tensor, iterations: int) -> np.ndarray:
    if len(points) < 8 or points.std(0).max() < 1e-6:
        return points[:, :2].numpy()
    tsne = TSNE(perplexity=min(25, (len(points) - 1) / 3), max_iter=iterations, angle=0.8, random_state=0)
    return tsne.fit_transform(points.numpy())


def embedding_plot(embedding: Embedding, title: str, most: int, iterations: int) -> Figure:
    """t-SNE of up to `most` images from each domain, with the class centres."""
    rows = torch.cat([mask.nonzero()[:most, 0] for mask in (~embedding.is_target, embedding.is_target)])
    classes = len(embedding.centres)
    centres = embedding.centres[embedding.centres.norm(dim=1) > 0][
        : MOST_MARKED_CENTRES * (classes <= MOST_MARKED_CENTRES)
    ]
    points = _projected(torch.cat([embedding.features[rows], torch.nn.functional.normalize(centres)]), iterations)
    (x, y), (centre_x, centre_y) = points[: len(rows)].T, points[len(rows) :].T
    is_target = embedding.is_target[rows].numpy()
    colours = _colours(embedding.labels[rows], classes)
    figure = _figure(4.8, 4.6)
    axes = figure.subplots()
    axes.scatter(x[~is_target], y[~is_target], c=colours[~is_target], marker="x", s=16, linewidths=0.8, alpha=0.6)
    axes.scatter(x[is_target], y[is_target], c=colours[is_target], s=12, linewidths=0, alpha=0.85)
    axes.scatter(centre_x, centre_y, facecolors="none", edgecolors="black", s=90, linewidths=1.3)
    for marker, name, fill in (("x", "source", "grey"), ("o", "target", "grey"), ("o", "class centre", "none")):
        axes.plot([], [], marker, color="grey", markerfacecolor=fill, label=name)
    axes.set(title=title, xticks=[], yticks=[])
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def embedding_plots(snapshot: Snapshot, adapted: bool, most: int, iterations: int) -> dict[str, Figure]:
    if not adapted:
        return {"after": embedding_plot(snapshot.after, "Without adaptation", most, iterations)}
    plots = {"before": embedding_plot(snapshot.before, "Before adaptation", most, iterations)}
    return {**plots, "after": embedding_plot(snapshot.after, "After adaptation", most, iterations)}


def _overall_steps(history: History) -> list[int]:
    """Each row's step, counted from the start of the first stage."""
    steps, offset = [], 0
    for before, row in zip([None, *history], history, strict=False):
        if before and before["stage"] != row["stage"]:
            offset += before["step"]
        steps.append(offset + row["step"])
    return steps


def _series(history: History, group: str) -> dict[str, list[tuple[int, float]]]:
    series: dict[str, list[tuple[int, float]]] = {}
    for step, row in zip(_overall_steps(history), history, strict=True):
        for name, value in row.get(group, {}).items():
            series.setdefault(name, []).append((step, value))
    return series


def _lines(series: Mapping[str, Sequence[tuple[int, float]]], label: str) -> Figure | None:
    if not series:
        return None
    figure = _figure(5.6, 3.4)
    axes = figure.subplots()
    for name, points in series.items():
        axes.plot(*zip(*points, strict=True), marker="." if len(points) < 10 else "", label=name.replace("_", " "))
    axes.set(xlabel="step", ylabel=label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=8)
    return figure


def loss_plot(history: History) -> Figure | None:
    return _lines(_series(history, "losses"), "loss")


def accuracy_plot(history: History, baseline: History) -> Figure | None:
    series = _series(history, "accuracy")
    if curve := _series(baseline, "accuracy").get("delivered"):
        series["baseline"] = curve
    return _lines(series, "accuracy on the monitored set")


def class_bars(results: Mapping[str, Mapping[str, Any]]) -> Figure:
    """Each network's accuracy by class. Of many classes, those that the first network does worst on."""
    first = next(iter(results.values()))["per_class"]
    names = (
        list(first) if len(first) <= MOST_BARS else sorted(first, key=lambda name: first[name]["accuracy"])[:MOST_BARS]
    )
    figure = _figure(max(6, 0.11 * len(names) * (len(results) + 1)), 4)
    axes = figure.subplots()
    width = 0.8 / len(results)
    for number, (network, result) in enumerate(results.items()):
        heights = [result["per_class"].get(name, {}).get("accuracy", 0) for name in names]
        axes.bar(np.arange(len(names)) + (number + 0.5) * width - 0.4, heights, width, label=network)
    upright = max(map(len, names)) > 3
    axes.set_xticks(range(len(names)), [name[:24] for name in names], rotation=90 * upright, parse_math=False)
    axes.set(ylabel="accuracy", ylim=(0, 1))
    figure.legend(loc="outside upper center", ncols=len(results), frameon=False)
    return figure


def image_grid(images: Tensor, names: Sequence[str]) -> Figure:
    columns = min(len(images), 10)
    rows = -(-len(images) // columns)
    figure = _figure(1.1 * columns, 1.3 * rows)
    for number, (image, name) in enumerate(zip(images, names, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(image.permute(1, 2, 0).numpy())
        axes.set_title(name[:16], fontsize=8, parse_math=False)
        axes.axis("off")
    return figure
