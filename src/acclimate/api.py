"""The Python interface. The command line is a thin layer over it."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from torch import nn

from acclimate.assess.metrics import measure
from acclimate.data.descriptions import read_descriptions
from acclimate.data.rows import Answers
from acclimate.errors import AcclimateError
from acclimate.model import Model
from acclimate.pipeline.finish import arrays_with, train_and_judge
from acclimate.pipeline.monitor import Monitor
from acclimate.pipeline.sources import LabelledSource, ModelSource, Source
from acclimate.pipeline.train import options_of
from acclimate.runs.answers import match_answers, read_answers
from acclimate.runs.folder import Run
from acclimate.runs.opening import holds_model, load
from acclimate.runs.results import write_results
from acclimate.runtime import cache, progress
from acclimate.runtime.distributed import init_group
from acclimate.runtime.hardware import choose_hardware
from acclimate.settings import Config, Settings, changed, configured
from acclimate.tracks.trained import CUSTOM

PathLike = str | os.PathLike[str]


def adapt(
    source: Any,
    target: Any,
    *,
    output: PathLike | None = None,
    config: Config = None,
    labels: Any = None,
    classes: PathLike | Mapping[Any, str] | None = None,
    monitor: Any = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
    **settings: Any,
) -> Model:
    """Train a classifier for the unlabelled `target`. Any labels that the target has are never read.

    Args:
        source: a path, an (images, labels) pair, a DataFrame, a dataset, or a list of those; or a saved model.
        target: images in any of those forms, with or without labels.
        output: a run folder to write.
        config: settings as a TOML file or a dict.
        labels: a filled-in review.csv, or any table of paths and labels, in a file or in memory.
        classes: what the classes are in words, for names such as 03: a dict, or a table of class and description.
        monitor: labelled images whose accuracy is logged, and never used.
        resume: continue the interrupted run in `output`.
        overwrite: replace the run in `output`, once the new one is whole.
        verbose: show progress on stderr. Warnings are `AcclimateWarning`s either way.
        **settings: fields of `Settings` (method, backbone, effort, seed, device and so on), which win over `config`.
            `backbone` may also be a `torch.nn.Module`.

    Returns:
        The model. Its `summary` holds the verdict and the estimated accuracy.

    Raises:
        AcclimateError: for input or settings that cannot be used.

    Example:
        >>> model = acclimate.adapt("labelled/", "unlabelled/", effort="quick", output="run")
        >>> model.summary["verdict"]
    """
    started = time.monotonic()
    run = Run(Path(output).expanduser(), resume, overwrite) if output is not None else None
    if resume and run is None:
        raise AcclimateError("Resuming needs the run's folder: pass output.")
    if classes is not None:
        settings["descriptions"] = read_descriptions(classes)
    chosen, encoder = _settings(run.settings() if run else Settings(), config, settings)
    team = init_group(choose_hardware(chosen.device).device)
    written = run if team.is_main else None
    with progress.shown(verbose and team.is_main), written.claimed(chosen) if written else nullcontext():
        given_answers = [] if labels is None or (isinstance(labels, str) and not labels) else read_answers(labels)
        opened = _open_source(source, [chosen], encoder, run)
        monitored = None if monitor is None else opened.open_beside(monitor, "score", chosen)
        data = opened.prepare(opened.open_beside(target, "target", chosen), chosen)
        answers = (
            match_answers(given_answers, data.target, data.classes) if given_answers else Answers.none(len(data.target))
        )
        watcher = Monitor(monitored, data) if monitored else None
        measuring = cache.digest(answers.measuring.answers()) if answers.measuring.answered.any() else None
        team.barrier()
        if written:
            written.begin(chosen, data.digest(answers.training), measuring)
        team.barrier()
        if run and run.finished:
            run.summary()  # a damaged one is refused here, as the result would be incomplete
            return load(run.path, chosen.device, chosen.precision, encoder)
        result = train_and_judge(data, chosen, answers, watcher, run.work if run else None)

        def conclude(folder: Path | None) -> dict[str, Any]:
            if folder:
                write_results(result, folder)
            result.model.summary["seconds"] = round(time.monotonic() - started, 2)
            return result.model.summary

        written.finish(conclude, measuring) if written else conclude(None)
    return result.model


def compare(
    source: Any, target: Any, methods: Sequence[str], *, score: Any = None, config: Config = None, **settings: Any
) -> list[dict[str, Any]]:
    """Run several methods on the same data, which is decoded and encoded once.

    Args:
        source: as for `adapt`.
        target: as for `adapt`.
        methods: the methods' names.
        score: labelled images to score each method on.
        config: as for `adapt`.
        **settings: as for `adapt`.

    Returns:
        Each method's summary. Its `seconds` leave out the shared work, and with `score` it has an `accuracy`.

    Example:
        >>> acclimate.compare("labelled/", "unlabelled/", ["source-only", "auto"], score="some-labelled/")
    """
    shared, encoder = _settings(Settings(), config, settings)
    each = [changed(shared, {"method": name}) for name in methods]
    opened = _open_source(source, each, encoder, None)
    scored = None if score is None else opened.open_beside(score, "score", shared)
    data = opened.prepare(opened.open_beside(target, "target", shared), shared)
    scorer = Monitor(scored, data) if scored else None
    summaries = []
    for chosen in each:
        progress.note(f"Method: {chosen.method}")
        answers = Answers.none(len(data.target))
        track = arrays_with(data, chosen, answers.training).track  # fills the cache, before the clock starts
        started = time.monotonic()
        result = train_and_judge(data, chosen, answers)
        summary = {**result.model.summary, "seconds": round(time.monotonic() - started, 2)}
        if scorer:
            summary["accuracy"] = scorer.reading_as(track).score(result.method, result.assessment.network)["accuracy"]
        summaries.append(summary)
    return summaries


def evaluate(model: Model | PathLike, labelled: Any) -> dict[str, Any]:
    """Score a model on labelled images. An image of a class that the model lacks counts as wrong.

    Args:
        model: a model, or the folder of a run or a saved model.
        labelled: images in any form that a source may take.

    Returns:
        `accuracy`, `mean_class_accuracy`, `count`, `unreadable`, `unknown_classes`, `per_class` and `confusion`.

    Example:
        >>> acclimate.evaluate("run", "some-labelled/")["accuracy"]
    """
    model = model if isinstance(model, Model) else load(model)
    return measure(model, model.open(labelled, "score"))


def _settings(base: Settings, config: Config, given: Mapping[str, Any]) -> tuple[Settings, nn.Module | None]:
    if isinstance(encoder := given.get("backbone"), nn.Module):
        return configured(base, config, {**given, "backbone": CUSTOM}), encoder
    return configured(base, config, given), None


def _open_source(source: Any, uses: Sequence[Settings], encoder: nn.Module | None, run: Run | None) -> Source:
    """Also checks each method's options, so that a slip is refused before any work."""
    only = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    saved = isinstance(only, str | os.PathLike) and holds_model(Path(only).expanduser())
    for settings in uses:
        options_of(settings, source_free=saved or isinstance(only, Model))
    if saved and run and Path(only).expanduser().resolve().is_relative_to(run.path.resolve()):
        raise AcclimateError(f"The new run would replace {only}, which it starts from. Choose another folder with -o.")
    model = load(only, uses[0].device, uses[0].precision) if saved else only
    return ModelSource(model) if isinstance(model, Model) else LabelledSource.open(source, uses[0], encoder)
