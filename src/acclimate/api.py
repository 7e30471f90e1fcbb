"""The Python interface. The command line is a thin layer over it."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from acclimate import cache, progress
from acclimate.assess.metrics import measure
from acclimate.data.imageset import ImageSet
from acclimate.data.layouts import open_images
from acclimate.data.layouts.purpose import Role
from acclimate.data.reading import Reading
from acclimate.errors import AcclimateError
from acclimate.hardware import choose_hardware
from acclimate.model import Model, holds_model, load
from acclimate.monitor import Monitor
from acclimate.nets.backbone import CUSTOM
from acclimate.outcome import solve
from acclimate.outputs import write_outputs
from acclimate.problem import options_of
from acclimate.review import Reviewed, match_answers, read_answers
from acclimate.runs import Run
from acclimate.settings import Config, Settings, changed, configured
from acclimate.task import Task
from acclimate.team import join_team

PathLike = str | os.PathLike[str]


def adapt(
    source: Any,
    target: Any,
    *,
    output: PathLike | None = None,
    config: Config = None,
    labels: Any = None,
    monitor: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
    **settings: Any,
) -> Model:
    """Train a classifier for the unlabelled `target`. Any labels that the target has are never read.

    Args:
        source: a path, an (images, labels) pair, a torch dataset, or a list of those; or a saved model.
        target: a path, an array, a dataset or a list.
        output: a run folder to write.
        config: settings as a TOML file or a dict.
        labels: a filled-in review.csv, or any table of paths and labels, in a file or in memory.
        monitor: labelled images whose accuracy is logged, and never used.
        settings: fields of `Settings` (method, backbone, effort, seed, device and so on), which win over `config`.
            `backbone` may also be a `torch.nn.Module`.
    """
    started = time.monotonic()
    run = Run(Path(output).expanduser(), resume, overwrite) if output is not None else None
    if resume and run is None:
        raise AcclimateError("Resuming needs the run's folder: pass output.")
    chosen, encoder = _settings(run.settings() if run else Settings(), config, settings)
    team = join_team(choose_hardware(chosen.device).device)
    written = run if team.leads else None
    with progress.shown(verbose and team.leads), written.claimed(chosen) if written else nullcontext():
        answers = [] if labels is None or (isinstance(labels, str) and not labels) else read_answers(labels)
        opened = _open_source(source, [chosen], run)
        monitored = None if monitor is None else _open_beside(opened, monitor, "score", chosen)
        task = Task.prepare(opened, _open_beside(opened, target, "target", chosen), chosen, encoder)
        reviewed = match_answers(answers, task.target, task.classes) if answers else Reviewed({}, {})
        watcher = Monitor(monitored, task) if monitored else None
        measuring = cache.digest(sorted(reviewed.random.items())) if reviewed.random else None
        team.wait_for_all()
        if written:
            written.begin(chosen, task.digest(reviewed.chosen), measuring)
        team.wait_for_all()
        if run and run.finished:
            run.summary()  # a damaged one is refused here, as the result would be incomplete
            return load(run.path, chosen.device, chosen.precision, encoder)
        outcome = solve(task, chosen, reviewed, watcher, run.work if run else None)

        def results(folder: Path | None) -> dict[str, Any]:
            if folder:
                write_outputs(outcome, folder)
            outcome.model.summary["seconds"] = round(time.monotonic() - started, 2)
            return outcome.model.summary

        written.finish(results, measuring) if written else results(None)
    return outcome.model


def compare(
    source: Any, target: Any, methods: Sequence[str], *, score: Any = None, config: Config = None, **settings: Any
) -> list[dict[str, Any]]:
    """Run several methods on one decoded store and one feature cache, and return each one's summary.

    `seconds` leaves out the shared work. With labelled images in `score`, each has an `accuracy` too.
    """
    shared, encoder = _settings(Settings(), config, settings)
    each = [changed(shared, {"method": name}) for name in methods]
    opened = _open_source(source, each, None)
    scored = None if score is None else _open_beside(opened, score, "score", shared)
    task = Task.prepare(opened, _open_beside(opened, target, "target", shared), shared, encoder)
    scorer = Monitor(scored, task) if scored else None
    _ = task.problem  # the features, before any clock starts
    summaries = []
    for chosen in each:
        progress.note(f"Method: {chosen.method}")
        started = time.monotonic()
        outcome = solve(task, chosen, Reviewed({}, {}))
        summary = {**outcome.model.summary, "seconds": round(time.monotonic() - started, 2)}
        if scorer:
            summary["accuracy"] = scorer.score(outcome.method, outcome.assessment.network)["accuracy"]
        summaries.append(summary)
    return summaries


def evaluate(model: Model | PathLike, labelled: Any) -> dict[str, Any]:
    """Score a model, or the one in a run, on labelled images given in any form that a source may take."""
    model = model if isinstance(model, Model) else load(model)
    return measure(model, model.open(labelled, "score"))


def _settings(base: Settings, config: Config, given: Mapping[str, Any]) -> tuple[Settings, nn.Module | None]:
    if isinstance(encoder := given.get("backbone"), nn.Module):
        return configured(base, config, {**given, "backbone": CUSTOM}), encoder
    return configured(base, config, given), None


def _open_source(source: Any, uses: Sequence[Settings], run: Run | None) -> ImageSet | Model:
    """Also checks each method's options, so that a slip is refused before any work."""
    only = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    saved = isinstance(only, str | os.PathLike) and holds_model(Path(only).expanduser())
    for settings in uses:
        options_of(settings, source_free=saved or isinstance(only, Model))
    if saved and run and Path(only).expanduser().resolve().is_relative_to(run.path.resolve()):
        raise AcclimateError(f"The new run would replace {only}, which it starts from. Choose another folder with -o.")
    if saved:
        return load(only, uses[0].device, uses[0].precision)
    if isinstance(only, Model):
        return only
    return open_images(source, "source", Reading().with_choices(uses[0]), uses[0].class_folders)


def _open_beside(source: ImageSet | Model, given: Any, role: Role, settings: Settings) -> ImageSet:
    """Open a further set with the source's bands and classes, and with a scale of its own."""
    classes = source.classes if isinstance(source, Model) else source.labels or ()
    reading = replace(source.reading, expected={}).with_choices(settings)
    return open_images(given, role, reading, settings.class_folders, classes)
