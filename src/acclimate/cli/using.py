"""The commands that use a trained model, and the one that looks after the cache."""

import json
import sys
from collections import deque
from pathlib import Path
from typing import Annotated

import typer

from acclimate.cli import display, options
from acclimate.errors import AcclimateError, warn
from acclimate.runtime import progress


def predict(
    run: options.Run,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Files, folders, lists or archives.")],
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE.csv", show_default="stdout")] = None,
    device: options.Device = None,
    bands: options.Bands = None,
    plane: options.Plane = None,
) -> None:
    """Label images, as CSV."""
    from acclimate.model.predictions import COLUMNS, looks_like_predictions, save_table, streamed_rows, write_table
    from acclimate.runs.opening import load
    from acclimate.runtime.distributed import init_group
    from acclimate.runtime.receipts import own_output

    if output and output.exists() and any(each.exists() and output.samefile(each) for each in images):
        raise AcclimateError(f"Not overwriting {output}, which lists the images. Choose another name.")
    model = load(run, **options.typed(device=device, bands=bands, plane=plane))
    opened = model.open(images)
    team = init_group(model.hardware.device)
    rows = streamed_rows(model.scan(opened, team), opened.names, model.classes)
    if not team.is_main:
        with progress.shown(False):
            deque(rows, maxlen=0)
    elif output:
        with own_output(output.expanduser(), looks_like_predictions):
            save_table(output.expanduser(), COLUMNS, rows)
        progress.note(f"Wrote {len(opened):,} rows to {output}")
    else:
        with progress.shown(not sys.stdout.isatty()):  # a live bar would draw over the rows
            write_table(sys.stdout, COLUMNS, rows)


def evaluate(
    run: options.Run,
    labelled: Annotated[Path, typer.Argument(metavar="LABELLED", help="Labelled images, in any layout.")],
    as_json: options.Json = False,
    device: options.Device = None,
    bands: options.Bands = None,
    plane: options.Plane = None,
) -> None:
    """Measure accuracy on labelled images, and add a confusion matrix to the run's report."""
    from acclimate.assess.metrics import measure
    from acclimate.report.html import add_evaluation
    from acclimate.runs.folder import REPORT
    from acclimate.runs.opening import load

    model = load(run, **options.typed(device=device, bands=bands, plane=plane))
    result = measure(model, model.open(labelled, "score"))
    print(json.dumps(result, indent=2)) if as_json else display.evaluation(result)
    if (run / REPORT).is_file():
        try:
            add_evaluation(run / REPORT, labelled.resolve().name, result)
        except AcclimateError as error:  # a run that is read-only, or has a damaged report, can still be evaluated
            warn(f"The report was not updated. {error}")


def export(run: options.Run, output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.onnx")]) -> None:
    """Write the model as ONNX."""
    from acclimate.runs.opening import load

    load(run, "cpu").export(output)
    display.say(f"Wrote {output}")


def cache(clear: Annotated[bool, typer.Option("--clear", help="Delete what Acclimate has cached.")] = False) -> None:
    """Show or clear the cache of decoded images and features."""
    from acclimate.runtime import cache as store

    if clear:
        store.clear()
    entries = store.entries()
    sizes = {kind: [entry.size for entry in entries if entry.path.parent.name == kind] for kind in store.KINDS}
    display.say(f"{store.folder()} (limit {store.limit() / 1e9:g} GB)")
    display.table(
        ("kind", "entries", "MB"), [(kind, len(each), f"{sum(each) / 1e6:,.1f}") for kind, each in sizes.items()]
    )
