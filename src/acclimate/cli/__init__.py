"""The command line. Commands import what they need when they run, so that `--help` stays instant."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer

from acclimate import __version__
from acclimate.cli import research, training, using
from acclimate.errors import AcclimateError, AcclimateWarning
from acclimate.runtime import progress

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in (
    *(training.demo, training.adapt, using.predict, using.evaluate, training.inspect, using.export),
    *(research.compare, research.reproduce, research.figures, using.cache),
):
    app.command()(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"acclimate {__version__}")
        raise typer.Exit


@app.callback()
def _acclimate(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Adapt an image classifier from labelled images of one place to unlabelled images of another."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # a redirected table is a UTF-8 file
    try:
        with progress.shown(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # the decoder reports each file's faults itself
            warnings.simplefilter("default", AcclimateWarning)
            warnings.showwarning = lambda message, *_, **__: progress.write(str(message))
            app(prog_name="acclimate")
    except (AcclimateError, OSError, MemoryError) as error:
        if os.environ.get("ACCLIMATE_DEBUG"):
            raise
        progress.write(f"Error: {error or 'out of memory'}")
        sys.exit(1)
