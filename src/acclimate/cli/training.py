"""The commands that make a run, and the one that looks before it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from acclimate.cli import display, options
from acclimate.runtime import progress
from acclimate.settings import Settings, configured


def demo(
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="RUN", show_default="demo-run")] = None,
    seed: options.Seed = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Adapt from printed digits to real handwriting, with nothing to download."""
    from acclimate import api
    from acclimate.data.demo import handwritten_digits, printed_digits
    from acclimate.runs.folder import default_folder

    folder = output or default_folder("demo-run", overwrite)
    handwriting = handwritten_digits()
    settings = options.typed(effort="quick", seed=seed, device=device)
    model = api.adapt(
        printed_digits(), handwriting, output=folder, monitor=handwriting, overwrite=overwrite, **settings
    )
    display.run_summary(model.summary, folder)
    scores = model.summary["monitor"]
    display.say("\nThe handwriting's labels were hidden from training. Against them:")
    display.say(f"Accuracy before adaptation: {scores['unadapted']['accuracy']:.1%}")
    display.say(f"Accuracy after adaptation: {scores['delivered']['accuracy']:.1%}")


def adapt(
    domains: options.Domains,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="RUN", show_default="run")] = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="source-only, tripnet, collab, dann...", show_default="auto")
    ] = None,
    backbone: options.Backbone = None,
    effort: options.Effort = None,
    seed: options.Seed = None,
    device: options.Device = None,
    config: options.Config = None,
    class_folders: options.ClassFolders = None,
    bands: options.Bands = None,
    plane: options.Plane = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="A filled-in review.csv.")] = None,
    classes: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Each class, and what it is in words.")
    ] = None,
    monitor: Annotated[Path | None, typer.Option(metavar="LABELLED", help="Log accuracy on it; never used.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a classifier for the target, and label the target with it."""
    sources, target = options.split_domains(domains)
    from acclimate import api
    from acclimate.runs.folder import default_folder
    from acclimate.runtime.distributed import current_group

    folder = output or default_folder("run", resume or overwrite)
    settings = options.typed(method=method, backbone=backbone, effort=effort, seed=seed, device=device)
    settings |= options.typed(class_folders=class_folders, bands=bands, plane=plane)
    choices = options.typed(
        config=config, labels=labels, classes=classes, monitor=monitor, resume=resume, overwrite=overwrite
    )
    try:
        model = api.adapt(sources, target, output=folder, **choices, **settings)
    except KeyboardInterrupt:
        additions = ([] if output else [f"-o {folder}"]) + ([] if resume else ["--resume"])
        progress.write(f"Interrupted. To continue, repeat the command{' with ' * bool(additions)}{' '.join(additions)}")
        raise typer.Exit(130) from None
    if current_group().is_main:
        display.run_summary(model.summary, folder)


def inspect(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="Labelled images.")],
    target: Annotated[Path | None, typer.Argument(metavar="[TARGET]", help="Unlabelled images.")] = None,
    backbone: options.Backbone = None,
    effort: options.Effort = None,
    device: options.Device = None,
    config: options.Config = None,
    class_folders: options.ClassFolders = None,
    bands: options.Bands = None,
    plane: options.Plane = None,
    as_json: options.Json = False,
) -> None:
    """Show what would be read and chosen, before any training."""
    from acclimate.data.layouts import open_images
    from acclimate.data.reading import Reading
    from acclimate.pipeline import inspection

    given = options.typed(backbone=backbone, effort=effort, device=device)
    settings = configured(
        Settings(), config, given | options.typed(class_folders=class_folders, bands=bands, plane=plane)
    )
    reading = Reading().with_choices(settings)
    opened = open_images(source, "source", reading, settings.class_folders)
    found = inspection.inspect(opened, open_images(target, "target", reading) if target else None, settings)
    print(json.dumps(found, indent=2)) if as_json else display.inspection(found)
