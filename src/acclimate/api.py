"""The Python interface. The command line is a thin layer over it."""

import os
import time
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from acclimate import __version__, progress
from acclimate.assess.metrics import measure
from acclimate.data.layouts import open_images
from acclimate.model import MODEL_FOLDER, Model, Scores, load
from acclimate.predictions import COLUMNS, prediction_rows, save_table
from acclimate.runs import PREDICTIONS, Run
from acclimate.settings import Settings, changed, read_toml
from acclimate.task import Task, options_of

PathLike = str | os.PathLike[str]


def adapt(
    source: Any,
    target: Any,
    *,
    output: PathLike | None = None,
    config: PathLike | Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
    **settings: Any,
) -> Model:
    """Train a classifier for the unlabelled `target` from the labelled `source`.

    `source` is a path, an (images, labels) pair, a torch dataset, or a list of those; `target` is a path,
    an array, a dataset or a list. Any labels that the target has are never read. `output` names a run folder
    to write. `settings` are the fields of `Settings` (method, backbone, effort, seed, device and so on), and
    win over those in `config`, a TOML file or a dict.
    """
    started = time.monotonic()
    run = Run(Path(output).expanduser(), resume, overwrite) if output is not None else None
    chosen = run.settings() if run else Settings()
    chosen = changed(chosen, config if isinstance(config, Mapping) else read_toml(Path(config)) if config else {})
    chosen = changed(chosen, settings)
    options_of(chosen)
    with progress.shown(verbose), run.claimed(chosen) if run else nullcontext():
        task = Task.prepare(open_images(source, "source"), open_images(target, "target"), chosen)
        if run:
            run.begin(chosen, task.digest)
            if run.finished:
                model = load(run.path, chosen.device, chosen.precision)
                model.summary = run.summary()
                return model
        method, _ = task.train(chosen, run.path if run else None)
        model = task.model_of(method.delivered())
        model.summary = {"method": chosen.method, "seconds": time.monotonic() - started, "v": __version__}
        if run:
            model.save(run.path / MODEL_FOLDER, overwrite=True)
            logits, features = method.job.infer(method.delivered(), method.job.target)
            p = np.full((len(task.target.images), len(task.classes)), np.nan)
            p[task.target.rows] = logits.softmax(1).cpu().numpy()
            rows = prediction_rows(task.target.images.names, task.classes, Scores(range(len(p)), p, p))
            save_table(run.path / PREDICTIONS, COLUMNS, rows)
            run.finish(model.summary)
    return model


def evaluate(model: Model | PathLike, labelled: Any) -> dict[str, Any]:
    """Score a model, or the one in a run, on labelled images given in any form that a source may take."""
    return measure(model if isinstance(model, Model) else load(model), open_images(labelled, "score"))
