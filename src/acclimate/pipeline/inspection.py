"""What `adapt` would read and choose, and roughly how long it would take, without training or downloading."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from acclimate.data.classes import classes_of
from acclimate.data.imageset import ImageSet
from acclimate.data.store import Store, decode_to_store
from acclimate.data.survey import Survey
from acclimate.pipeline.train import TrainingData
from acclimate.runtime.hardware import choose_hardware
from acclimate.settings import Settings, changed
from acclimate.tracks import Track, track_for
from acclimate.tracks.choice import choose_blueprint
from acclimate.tracks.extractors import Extractor
from acclimate.training.stepper import Stepper

OVERHEAD_SECONDS = 10  # starting up, the assessment and the report
TRIAL_IMAGES = 16
TRIAL_STEPS = 5


def inspect(source: ImageSet, target: ImageSet | None, settings: Settings) -> dict[str, Any]:
    classes = classes_of(source.labels or (), source.origin)
    survey = Survey(source)
    blueprint = choose_blueprint(survey, target, settings)
    track = track_for(blueprint, saved={})
    stores = {"source": survey.store(blueprint.resize)}
    if target:
        stores["target"] = decode_to_store(target, blueprint.resize, "Decoding the target")
    labels = list(map(str, stores["source"].labels()))
    counts = Counter(labels)
    return {
        **{name: _facts(store) for name, store in stores.items()},
        "classes": {str(name): counts[str(name)] for name in classes},
        "identical": _identical(stores, labels),
        "track": track.name,
        "backbone": blueprint.backbone,
        "image_size": blueprint.image_size,
        "effort": settings.effort,
        "seconds": _seconds(stores, len(classes), track, settings),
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


def _seconds(stores: dict[str, Store], classes: int, track: Track, settings: Settings) -> float:
    """Time a few batches on this machine, and scale them up."""
    hardware, pixels = choose_hardware(settings.device, settings.precision), stores["source"].pixels
    trial = np.resize(pixels[:TRIAL_IMAGES], (TRIAL_IMAGES, *pixels.shape[1:]))
    counts = len(stores["source"]), len(stores.get("target", ()))

    def seconds_each(extractor: Extractor) -> float:
        return _timed(lambda: extractor.encode(trial, hardware)) / TRIAL_IMAGES

    student, read = track.cheaper_student(sum(counts), settings.effort) or (None, sum(counts))
    extracting = seconds_each(track.extractor) * read + track.extra_seconds(seconds_each, settings, counts[1])
    extracting += seconds_each(student.extractor) * (sum(counts) - read) if student else 0
    rows, labels = track.extractor.encode(trial, hardware), np.arange(TRIAL_IMAGES) % classes
    data = TrainingData(rows, labels, rows[1:], list(range(classes)), track, hardware, hold_out=False)
    method = data.new_method(changed(settings, {"method": "source-only"})).to(hardware.device)
    stepper = Stepper(method, method.stages()[0])
    step = _timed(lambda: stepper.run(0, TRIAL_STEPS)) / TRIAL_STEPS
    schedule = track.budget(settings.effort, sum(counts), classes).alone
    return (
        OVERHEAD_SECONDS + extracting + step * (schedule.warm_steps + 2 * schedule.steps)
    )  # adapting takes twice the images
