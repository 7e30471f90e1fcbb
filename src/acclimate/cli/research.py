"""The commands for comparing methods and reproducing the papers."""

import json
from pathlib import Path
from typing import Annotated

import typer

from acclimate.cli import display, options
from acclimate.errors import AcclimateError
from acclimate.settings import WORK, unknown


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def compare(
    domains: options.Domains,
    methods: Annotated[str, typer.Option(metavar="A,B,C", help="Method names, or all.")] = "source-only,auto",
    score: Annotated[Path | None, typer.Option(metavar="LABELLED", help="Labelled images to score on.")] = None,
    backbone: options.Backbone = None,
    effort: options.Effort = None,
    seed: options.Seed = None,
    device: options.Device = None,
    config: options.Config = None,
    class_folders: options.ClassFolders = None,
    bands: options.Bands = None,
    plane: options.Plane = None,
    as_json: options.Json = False,
) -> None:
    """Run several methods on the same data, and print a table."""
    sources, target = options.split_domains(domains)
    from acclimate import api
    from acclimate.methods import registered

    names = registered() if methods == "all" else _names(methods)
    if not names:
        raise AcclimateError("Name at least one method.")
    settings = options.typed(backbone=backbone, effort=effort, seed=seed, device=device)
    settings |= options.typed(class_folders=class_folders, bands=bands, plane=plane)
    results = api.compare(sources, target, names, score=score, config=config, **settings)
    if as_json:
        print(json.dumps(results, indent=2))
        return
    rows = [[each["method"], f"{each['seconds']:.1f}", display.with_range(each["estimate"])] for each in results]
    if score:
        rows = [[*row, f"{each['accuracy']:.1%}"] for row, each in zip(rows, results, strict=True)]
    display.table(("method", "seconds", "estimate", "accuracy")[: len(rows[0])], rows)


def reproduce(
    recipe: Annotated[str | None, typer.Argument(metavar="RECIPE", help="A name or a file; none lists them.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Holds a folder for each data set.")] = None,
    effort: Annotated[str, typer.Option(metavar="quick|normal|best", help="best is the paper's length.")] = "best",
    seeds: Annotated[int, typer.Option(min=1, help="How many.")] = 3,
    rows: Annotated[str, typer.Option(metavar="A,B", help="Run only these rows.")] = "",
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DIR")] = Path("reproductions"),
    device: options.Device = None,
    weights: Annotated[str | None, typer.Option(metavar="FILE", help="AlexNet's weights.")] = None,
) -> None:
    """Run an experiment from one of the two papers. Run it again to continue after an interruption."""
    from acclimate.papers import reproduce as recipes

    if recipe is None:
        listed = [recipes.Recipe.named(name) for name in recipes.recipe_names()]
        display.table(("recipe", "status"), [(each.name, each.table["status"]) for each in listed])
        return
    chosen = recipes.Recipe.named(recipe)
    if effort not in WORK:
        raise unknown("effort", effort, WORK)
    if data is None:
        raise AcclimateError("Give the folder of data sets with --data.")
    overrides = options.typed(device=device, weights=weights)
    results = list(recipes.reproduce(chosen, data, output, effort, seeds, _names(rows), **overrides))
    display.say(chosen.table["title"])
    if (share := chosen.share(effort)) < 1:
        display.say(
            f"Shortened to {share:.1%} of the full {' and '.join(chosen.table['shorten'])} (--effort {effort})."
        )
    if note := chosen.table.get("note"):
        display.say(note)
    display.table(
        ("row", f"ours, {seeds} seed{'s' * (seeds > 1)}", "published", "seconds a seed"),
        [
            (
                each["row"],
                f"{each['mean']:.2f}" + ("" if each["spread"] is None else f" ± {each['spread']:.2f}"),
                each["published"] or "-",
                f"{each['seconds']:.0f}",
            )
            for each in results
        ],
    )


def figures(
    run: options.Run,
    baseline: Annotated[Path | None, typer.Option(metavar="RUN", help="A run to draw beside it.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", metavar="DIR", show_default="RUN/figures")] = None,
) -> None:
    """Draw the papers' figures: t-SNE, curves, per-class bars and decoded class centres."""
    from acclimate.runs.figures import write_figures

    for path in write_figures(run, output or run / "figures", baseline):
        display.say(str(path))
