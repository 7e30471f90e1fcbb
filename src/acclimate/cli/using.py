"""The commands that use a trained model, and the one that looks after the cache."""

import json
import sys
from collections import deque
from pathlib import Path
from typing import Annotated

import typer

from acclimate import progress
from acclimate.cli import display, options
from acclimate.errors import AcclimateError


def predict(
    run: options.Run,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Files, folders, lists or archives.")],
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE.csv", show_default="stdout")] = None,
    device: options.Device = None,
) -> None:
    """Label images, as CSV."""
    from acclimate.data.layouts import open_images
    from acclimate.model import load
    from acclimate.predictions import COLUMNS, save_table, streamed_rows, write_table
    from acclimate.team import join_team

    if output:
        _check_output(output, ".csv", images)
    opened = open_images(images, "predict")
    model = load(run, device or "auto")
    team = join_team(model.hardware.device)
    rows = streamed_rows(model, opened, team)
    if not team.leads:
        with progress.shown(False):
            deque(rows, maxlen=0)
    elif output:
        save_table(output, COLUMNS, rows)
        progress.note(f"Wrote {len(opened):,} rows to {output}")
    else:
        with progress.shown(not sys.stdout.isatty()):  # a live bar would draw over the rows
            write_table(sys.stdout, COLUMNS, rows)


def evaluate(
    run: options.Run,
    labelled: Annotated[Path, typer.Argument(metavar="LABELLED", help="Labelled images, in any layout.")],
    as_json: options.Json = False,
    device: options.Device = None,
) -> None:
    """Measure accuracy on labelled images, and add a confusion matrix to the run's report."""
    from acclimate.assess.metrics import measure
    from acclimate.data.layouts import open_images
    from acclimate.model import load
    from acclimate.report.html import add_evaluation
    from acclimate.runs import REPORT

    result = measure(load(run, device or "auto"), open_images(labelled, "score"))
    print(json.dumps(result, indent=2)) if as_json else display.evaluation(result)
    if (run / REPORT).is_file():
        try:
            add_evaluation(run / REPORT, str(labelled), result)
        except AcclimateError as error:  # a read-only run can still be evaluated
            progress.warn(str(error))


def export(run: options.Run, output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.onnx")]) -> None:
    """Write the model as ONNX."""
    from acclimate.model import load

    _check_output(output, ".onnx", [])
    load(run, "cpu").export(output)
    display.say(f"Wrote {output}")


def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete all of it.")] = False) -> None:
    """Show or clear the cache of decoded images and features."""
    from acclimate import cache as store

    if clear:
        store.clear()
    entries = store.entries()
    sizes = {kind: [entry.size for entry in entries if entry.path.parent.name == kind] for kind in store.KINDS}
    display.say(f"{store.folder()} (limit {store.limit() / 1e9:g} GB)")
    display.table(
        ("kind", "entries", "MB"), [(kind, len(each), f"{sum(each) / 1e6:,.1f}") for kind, each in sizes.items()]
    )


def _check_output(path: Path, suffix: str, inputs: list[Path]) -> None:
    """An earlier output may be replaced; anything else is more likely a slip of the hand."""
    if path.exists() and (
        path.suffix.lower() != suffix or any(each.exists() and path.samefile(each) for each in inputs)
    ):
        raise AcclimateError(f"Not overwriting {path}. Choose another {suffix} file.")
