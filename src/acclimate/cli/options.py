"""Options that several commands share. None stands for an option that was not typed."""

from pathlib import Path
from typing import Annotated, Any

import typer

from acclimate.errors import AcclimateError

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder, or a saved model.")]
Domains = Annotated[
    list[Path],
    typer.Argument(
        metavar="SOURCE... TARGET", help="One or more labelled sets (or one saved run), and then the unlabelled target."
    ),
]
Backbone = Annotated[
    str | None, typer.Option(metavar="NAME", help="compact, a timm name or a folder.", show_default="auto")
]
Effort = Annotated[
    str | None, typer.Option(metavar="quick|normal|best", help="How much work to do.", show_default="normal")
]
Seed = Annotated[
    int | None, typer.Option(metavar="N", help="A seed gives one result on one machine.", show_default="0")
]
Device = Annotated[str | None, typer.Option(metavar="NAME", help="cpu, cuda, cuda:N or mps.", show_default="auto")]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Further settings; options win over it.")]
ClassFolders = Annotated[
    str | None, typer.Option(metavar="outer|inner", help="Which of two levels of folders holds the classes.")
]
Bands = Annotated[str | None, typer.Option(metavar="R,G,B", help="Which to read of more than three, counted from 1.")]
Plane = Annotated[str | None, typer.Option(metavar="max|mean|middle|N", help="What to read of a stack.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the run that is in the folder.")]


def typed(**options: Any) -> dict[str, Any]:
    """The options that were given, as settings."""
    if (bands := options.get("bands")) is not None:
        options["bands"] = [int(band) if band.isdecimal() else band for band in bands.replace(",", " ").split()]
    if (options.get("plane") or "").isdecimal():
        options["plane"] = int(options["plane"])
    return {name: value for name, value in options.items() if value is not None}


def split_domains(paths: list[Path]) -> tuple[list[Path], Path]:
    if len(paths) < 2:
        raise AcclimateError("Give a labelled source and then an unlabelled target.")
    return paths[:-1], paths[-1]
