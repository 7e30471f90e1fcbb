"""What `adapt` would read and choose, and roughly how long it would take, without training or downloading."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from acclimate.data.classes import classes_of
from acclimate.data.domains import Unlabelled
from acclimate.data.imageset import ImageSet
from acclimate.data.store import Store, decode_to_store
from acclimate.data.survey import Survey
from acclimate.hardware import choose_hardware
from acclimate.methods.job import budget_for
from acclimate.nets.backbone import Backbone
from acclimate.nets.choice import choose_blueprint, closer_views
from acclimate.nets.features import FastPrefix
from acclimate.problem import Problem
from acclimate.settings import Settings, changed
from acclimate.training.stepper import Stepper

OVERHEAD_SECONDS = 10  # starting up, the assessment and the report
TRIAL_IMAGES = 16
TRIAL_STEPS = 5


def inspect(source: ImageSet, target: ImageSet | None, settings: Settings) -> dict[str, Any]:
    classes = classes_of(source.labels or (), source.origin)
    survey = Survey(source)
    blueprint = choose_blueprint(survey, target, settings)
    stores = {"source": survey.store(blueprint.resize)}
    if target:
        stores["target"] = decode_to_store(target, blueprint.resize, "Decoding the target")
    labels = list(map(str, stores["source"].labels()))
    counts = Counter(labels)
    return {
        **{name: _facts(store) for name, store in stores.items()},
        "classes": {str(name): counts[str(name)] for name in classes},
        "identical": _identical(stores, labels),
        "track": "pretrained" if blueprint.pretrained else "from scratch",
        "backbone": blueprint.backbone,
        "image_size": blueprint.image_size,
        "effort": settings.effort,
        "seconds": _seconds(stores, len(classes), Backbone(blueprint, weights=None), settings),
    }


def _facts(store: Store) -> dict[str, Any]:
    by_area = store.shapes[np.argsort(store.shapes.prod(1))].tolist()
    return {
        "origin": store.images.origin,
        "count": len(store),
        "sizes": {"smallest": by_area[0], "median": by_area[len(by_area) // 2], "largest": by_area[-1]},
        "skipped": list(store.images.skipped),
        "unreadable": {store.images.names[row]: why for row, why in store.problems.items()},
    }


def _identical(stores: dict[str, Store], labels: list[str]) -> dict[str, list[list[str]]]:
    """Groups of images with the same decoded pixels."""
    groups: dict[bytes, list[tuple[str, int]]] = defaultdict(list)
    for domain, store in stores.items():
        for row, digest in enumerate(store.hashes.tolist()):
            groups[digest].append((domain, row))
    found: dict[str, list[list[str]]] = {"across_classes": [], "across_domains": []}
    for group in (group for group in groups.values() if len(group) > 1):
        names = [stores[domain].name(row) for domain, row in group]
        if len({labels[row] for domain, row in group if domain == "source"}) > 1:
            found["across_classes"].append(names)
        if len({domain for domain, _ in group}) > 1:
            found["across_domains"].append(names)
    return found


def _timed(work: Callable[[], object]) -> float:
    work()  # the first call pays for setting up
    started = time.monotonic()
    work()
    return time.monotonic() - started


def _seconds(stores: dict[str, Store], classes: int, backbone: Backbone, settings: Settings) -> float:
    """Time a few batches on this machine, and scale them up."""
    hardware = choose_hardware(settings.device, settings.precision)
    rows = np.resize(stores["source"].pixels[:TRIAL_IMAGES], (TRIAL_IMAGES, *stores["source"].pixels.shape[1:]))
    images, seconds = sum(map(len, stores.values())), float(OVERHEAD_SECONDS)
    if backbone.blueprint.frozen:
        encode = FastPrefix(backbone.prefix, hardware)
        batch = next(Unlabelled(rows, hardware.device).batches(TRIAL_IMAGES))
        counts = len(stores["source"]), len(stores.get("target", ()))
        passes = images + counts[1] * len(closer_views(backbone.blueprint, settings, *counts))
        seconds += _timed(lambda: encode(batch).cpu()) * passes / TRIAL_IMAGES
        rows = encode(batch).cpu().numpy()
    labels = np.arange(TRIAL_IMAGES) % classes
    problem = Problem(rows, labels, rows[1:], list(range(classes)), backbone, hardware, hold_out=False)
    budget = budget_for(backbone.blueprint, settings.effort, images, classes)
    method = problem.new_method(changed(settings, {"method": "source-only"})).to(hardware.device)
    stepper = Stepper(method, method.stages()[0])
    step = _timed(lambda: stepper.run(0, TRIAL_STEPS)) / TRIAL_STEPS
    return seconds + step * budget.work * (budget.warm_steps + 2 * budget.steps)  # adapting takes twice the images
