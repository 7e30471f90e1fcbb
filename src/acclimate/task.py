"""From two image sets to a trained method: choose the backbone, decode, cache features, train."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from acclimate import cache, progress
from acclimate.data.domains import Labelled, Unlabelled
from acclimate.data.imageset import ImageSet, Label, class_numbers, classes_of
from acclimate.data.store import Store, decode_to_store, report_unreadable
from acclimate.hardware import Hardware, choose_hardware
from acclimate.methods import Method, Options, method_named
from acclimate.methods.job import Job, budget_for
from acclimate.model import Classifier, Model
from acclimate.nets.backbone import Backbone
from acclimate.nets.choice import choose_blueprint
from acclimate.nets.features import training_rows
from acclimate.nets.network import Network
from acclimate.settings import Settings, changed
from acclimate.training.loop import History, Loop, seed_with


def options_of(settings: Settings) -> Options:
    return changed(method_named(settings.method).defaults, settings.options)


@contextmanager
def own_random_state() -> Iterator[None]:
    """Leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        yield


@dataclass
class Task:
    """Decoded domains and their backbone, which any number of methods and seeds can train on."""

    source: Store
    target: Store
    classes: list[Label]
    source_labels: np.ndarray
    backbone: Backbone
    hardware: Hardware

    @classmethod
    def prepare(cls, source: ImageSet, target: ImageSet, settings: Settings) -> "Task":
        hardware = choose_hardware(settings.device, settings.precision)
        count = len(classes_of(source.labels or (), source.origin))
        progress.note(f"Source: {len(source):,} images in {count:,} classes. Target: {len(target):,} images.")
        blueprint = choose_blueprint(source, target, settings)
        progress.note(
            f"Backbone: {blueprint.backbone} at {blueprint.image_size} px, on {hardware.device} in {hardware.precision}."
        )
        with own_random_state():
            backbone = Backbone(blueprint)
        source_store = decode_to_store(source, blueprint.resize, "Decoding the source")
        target_store = decode_to_store(target, blueprint.resize, "Decoding the target")
        for store in (source_store, target_store):
            report_unreadable(store.images, store.problems)
        labels = [(source.labels or ())[row] for row in source_store.rows.tolist()]
        classes = classes_of(labels, source.origin)
        return cls(source_store, target_store, classes, class_numbers(labels, classes), backbone, hardware)

    @property
    def digest(self) -> str:
        """Identifies everything that training learns from."""
        return cache.digest(self.source.digest, self.source_labels.tolist(), self.classes, self.target.digest)

    @cached_property
    def domains(self) -> tuple[Labelled, Unlabelled]:
        source = training_rows(self.source, self.backbone, self.hardware, "Source features")
        target = training_rows(self.target, self.backbone, self.hardware, "Target features")
        return Labelled(source, self.source_labels, self.hardware.device), Unlabelled(target, self.hardware.device)

    def new_method(self, settings: Settings) -> Method:
        source, target = self.domains
        classes = len(self.classes)
        budget = budget_for(self.backbone.blueprint, settings.effort, len(source) + len(target), classes)
        augment = self.backbone.augment(settings.augment).to(self.hardware.device)
        job = Job(source, target, classes, self.backbone, augment, self.hardware, budget)
        seed_with(settings.seed)
        return method_named(settings.method)(job, options_of(settings))

    def train(
        self,
        settings: Settings,
        folder: Path | None = None,
        monitor: Callable[[Method], Callable[[int, int], dict[str, float]]] | None = None,
    ) -> tuple[Method, History]:
        with own_random_state():
            method = self.new_method(settings)
            return method, Loop(method, settings.seed, folder, monitor(method) if monitor else None).train()

    def model_of(self, network: Network) -> Model:
        return Model(Classifier(self.backbone.prefix, network), self.classes, self.backbone.blueprint, self.hardware)
