"""Open the model of a run, or one that was saved by itself."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import nn

from acclimate.errors import AcclimateError, warn
from acclimate.model import Model, saved
from acclimate.runs.folder import CONFIG, INPUTS, SUMMARY, Run
from acclimate.runtime.hardware import choose_hardware
from acclimate.settings import Settings, changed


def load(
    path: str | os.PathLike[str],
    device: str = "auto",
    precision: str = "auto",
    encoder: nn.Module | None = None,
    *,
    bands: Sequence[int] = (),
    plane: int | str = "",
) -> Model:
    """Open a model, with no data and no network. No code from its files is run.

    Args:
        path: a run folder, or a folder written by `Model.save`.
        device: `cpu`, `cuda`, `cuda:N` or `mps`; by default the fastest that works.
        precision: `float32` or `bfloat16`; by default bfloat16 where it is native.
        encoder: for a model with an encoder of your own, one with the same layers.
        bands: which bands of new images to read, in place of those that the model keeps.
        plane: what to read of a stack, likewise.

    Returns:
        The model. One from a run has its `summary`.

    Example:
        >>> acclimate.load("run").predict("new-photos/")
    """
    folder, hardware = _model_folder(Path(path).expanduser()), choose_hardware(device, precision)
    content = saved.SavedModel.read(folder)
    reading = (
        content.reading.with_choices(changed(Settings(), {"bands": list(bands), "plane": plane}))
        if bands or plane
        else content.reading
    )
    try:
        model = Model.of_saved(replace(content, reading=reading), hardware, encoder)
    except (RuntimeError, TypeError, KeyError) as error:
        raise AcclimateError(f"The weights in {folder} do not fit its {saved.CONFIG}.") from error
    if (folder.parent / SUMMARY).is_file() and folder.name == saved.MODEL_FOLDER:
        try:
            model.summary = Run(folder.parent).summary()
        except AcclimateError as error:
            warn(f"{error} The model is whole, but has no summary.")
    return model


def holds_model(path: Path) -> bool:
    """Whether this is a run, finished or not, or a saved model, rather than a set of images."""
    is_run = (path / INPUTS).is_file() and (path / CONFIG).is_file()
    return is_run or any((folder / saved.WEIGHTS).is_file() for folder in (path, path / saved.MODEL_FOLDER))


def _model_folder(path: Path) -> Path:
    for folder in (path / saved.MODEL_FOLDER, path):
        if (folder / saved.CONFIG).is_file():
            return folder
    if (path / INPUTS).is_file():
        raise AcclimateError(f"The run in {path} has not finished. Continue it with acclimate adapt --resume.")
    raise AcclimateError(f"{path} is not a run or a saved model." if path.exists() else f"{path} does not exist.")
