"""Acclimate and skada side by side: images a second on the same work, and time to the same accuracy.

    python benchmarks/versus_skada.py --data DIR

Needs the dev extra. skada trains DANN on the same backbone, and is credited with its best test accuracy at any time.
Acclimate runs `auto` at rising budgets until the delivered weights match that. No clock counts scoring or the decoding
of digits; for photos, both count decoding and features.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from accuracy import TASKS
from peers import BATCH, Classifier, timm_features, train_skada
from torch import Tensor, nn

from acclimate.data.classes import match_classes
from acclimate.data.domains import as_images
from acclimate.data.imageset import ImageSet
from acclimate.data.layouts import open_images
from acclimate.nets.compact import CompactEncoder
from acclimate.pipeline.monitor import Monitor
from acclimate.pipeline.prepare import DecodedData
from acclimate.pipeline.sources import LabelledSource
from acclimate.settings import Augmentation, Settings, changed
from acclimate.training.stepper import Stepper

QUICK = Settings(effort="quick")
PLAIN_DANN = Settings("dann", augment=Augmentation.only(), options={"optimiser": "adam"})
DIGIT_BUDGETS = [
    {"options": {"warm_steps": 3 * n, "steps": 5 * n}} for n in (10, 15, 25, 40, 60, 80, 100, 140, 200, 400)
]
PHOTO_BUDGETS = [{"image_size": size} for size in (56, 70, 84, 98, 112, 140, 168)]
WARM_STEPS, TIMED_STEPS, TURNS = 20, 100, 7
SECONDS_BETWEEN_SCORES = 10


def pixels(rows: object) -> Tensor:
    return as_images(torch.tensor(rows)).contiguous()


def compact_classifier(task: DecodedData) -> Classifier:
    return Classifier(CompactEncoder(), task.track.new_network(2).width, len(task.classes))


def skada_rate(task: DecodedData) -> float:
    ticks = []

    def go_on() -> bool:
        ticks.append(time.monotonic())
        return len(ticks) <= WARM_STEPS + TIMED_STEPS

    train_skada(
        compact_classifier(task), pixels(task.source.pixels), task.source_labels, pixels(task.target.pixels), go_on
    )
    return 2 * BATCH * TIMED_STEPS / (ticks[-1] - ticks[WARM_STEPS])


def acclimate_rate(task: DecodedData) -> float:
    method = task.arrays_for(PLAIN_DANN).new_method(PLAIN_DANN).train()
    stepper = Stepper(method, method.stages()[-1])
    stepper.run(0, WARM_STEPS)
    started = time.monotonic()
    stepper.run(WARM_STEPS, TIMED_STEPS)
    return 2 * BATCH * TIMED_STEPS / (time.monotonic() - started)


def print_throughput(source: ImageSet, target: ImageSet) -> None:
    """The three take turns, as a shared machine's speed drifts."""
    native, plain = (LabelledSource(source).prepare(target, Settings(precision=each)) for each in ("auto", "float32"))
    names = "skada, float32", f"Acclimate, {native.hardware.precision}", "Acclimate, float32"
    turns = np.array([[skada_rate(plain), acclimate_rate(native), acclimate_rate(plain)] for _ in range(TURNS)])
    print(
        f"| DANN, compact, {BATCH} + {BATCH} | median images/s | median ratio | lowest | highest |\n" + "|---" * 5 + "|"
    )
    for name, rates, ratios in zip(names, turns.T, turns.T / turns[:, 0], strict=True):
        spread = " | ".join(f"{each:.2f}" for each in np.quantile(ratios, [0.5, 0, 1]))
        print(f"| {name} | {np.median(rates):.0f} | {spread} |", flush=True)


def skada_best(source: ImageSet, target: ImageSet, scored: ImageSet, limit: float) -> tuple[float, float]:
    """Its best accuracy within `limit` seconds, and when it first had it."""
    task = LabelledSource(source).prepare(target, QUICK)
    blueprint = task.track.blueprint
    if blueprint.frozen:
        files = [Path(name) for each in (source, target) for name in each.names]
        features, spent = timm_features(blueprint.backbone, blueprint.image_size, files)
        source_rows, target_rows = features.split([len(source), len(target)])
        labels, tests, truth = source.labels, target_rows, target.labels
        classifier = Classifier(nn.Sequential(nn.Linear(features.shape[1], 256), nn.ReLU()), 256, len(task.classes))
    else:
        monitor, spent, classifier = Monitor(scored, task).reading_as(task.track), 0.0, compact_classifier(task)
        source_rows, target_rows, tests = map(
            pixels, (task.source.pixels, task.target.pixels, monitor.domain.rows.numpy())
        )
        labels, truth = task.source.labels(), monitor.labels
    truth, curve, resumed = match_classes(truth, task.classes).numbers, [], time.monotonic()

    def go_on() -> bool:
        nonlocal spent, resumed
        if time.monotonic() - resumed >= SECONDS_BETWEEN_SCORES:
            spent += time.monotonic() - resumed
            with torch.no_grad():
                predicted = torch.cat([classifier.eval()(batch).argmax(1) for batch in tests.split(256)])
            curve.append((100 * (predicted.numpy() == truth).mean(), spent))
            resumed = time.monotonic()
        return spent < limit

    train_skada(classifier, source_rows, match_classes(labels, task.classes).numbers, target_rows, go_on)
    return max(curve, key=lambda point: point[0])


def acclimate_reaching(
    accuracy: float, source: ImageSet, target: ImageSet, scored: ImageSet
) -> tuple[float, float, dict]:
    """The accuracy, seconds and settings of the first budget that is good enough, or of the last."""
    photos = LabelledSource(source).prepare(target, QUICK).track.blueprint.frozen
    for budget in PHOTO_BUDGETS if photos else DIGIT_BUDGETS:
        settings = changed(QUICK, budget)
        with tempfile.TemporaryDirectory() as cache:
            if photos:
                os.environ["ACCLIMATE_CACHE"] = cache
            started = time.monotonic()
            task = LabelledSource(source).prepare(target, settings)
            started = started if photos else time.monotonic()
            method, _ = task.arrays_for(settings).train(settings)
            seconds = time.monotonic() - started
            reached = (
                100 * Monitor(scored, task).reading_as(method.job.track).score(method, method.delivered())["accuracy"]
            )
        if reached >= accuracy:
            break
    return reached, seconds, budget


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--tasks", nargs="*", default=["svhn-mnist", "usps-mnist", "amazon-webcam"], choices=TASKS)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(f"{torch.get_num_threads()} threads\n")
    print_throughput(open_images(arguments.data / "usps", "source"), open_images(arguments.data / "mnist", "target"))
    print("\n| task | skada's best | after s | Acclimate | after s | budget | sooner |\n|---|---|---|---|---|---|---|")
    for name in arguments.tasks:
        source, target = (arguments.data / each for each in TASKS[name])
        sets = open_images(source, "source"), open_images(target, "source"), open_images(target, "score")
        theirs, their_seconds = skada_best(*sets, 60 * arguments.minutes)
        ours, seconds, budget = acclimate_reaching(theirs, *sets)
        sooner = f"{their_seconds / seconds:.1f}" if ours >= theirs else "not reached"
        print(
            f"| {name} | {theirs:.1f} | {their_seconds:.0f} | {ours:.1f} | {seconds:.1f} | {budget} | {sooner} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
