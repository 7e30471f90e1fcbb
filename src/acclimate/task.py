"""From image sets to a problem: choose the backbone, decode both domains and cache their features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import nn

from acclimate import cache, progress
from acclimate.data.imageset import ImageSet, Label, class_numbers, classes_of
from acclimate.data.store import Store, decode_to_store, report_unreadable
from acclimate.data.survey import Survey
from acclimate.errors import AcclimateError, some_of
from acclimate.hardware import Hardware, choose_hardware
from acclimate.methods import method_named
from acclimate.model import Model
from acclimate.nets.backbone import Backbone
from acclimate.nets.choice import choose_blueprint, closer_views
from acclimate.nets.features import training_rows, weights_digest
from acclimate.problem import Problem, own_random_state
from acclimate.settings import Settings
from acclimate.team import present_team


@dataclass
class Task:
    source: Store | None  # None when adapting a saved model
    source_labels: np.ndarray
    target: Store
    classes: list[Label]
    backbone: Backbone
    hardware: Hardware
    saved: Model | None = None

    @classmethod
    def prepare(
        cls, source: ImageSet | Model, target: ImageSet, settings: Settings, encoder: nn.Module | None = None
    ) -> "Task":
        hardware = choose_hardware(settings.device, settings.precision)
        if isinstance(source, Model):
            if (settings.backbone, settings.image_size, settings.fine_tune) != ("auto", 0, False):
                raise AcclimateError("A saved model keeps its backbone. Leave out backbone, image_size and fine_tune.")
            progress.note(f"Source: a saved model of {len(source.classes):,} classes. Target: {len(target):,} images.")
            _announce(source.backbone, hardware)
            store = decoded(target, source.backbone, "target")
            return cls(None, np.zeros(0, np.int64), store, source.classes, source.backbone, hardware, source)
        count = len(classes_of(source.labels or (), source.origin))
        progress.note(f"Source: {len(source):,} images in {count:,} classes. Target: {len(target):,} images.")
        with own_random_state():
            backbone = Backbone(choose_blueprint(Survey(source), target, settings), settings.weights, encoder)
        _announce(backbone, hardware)
        source_store, target_store = decoded(source, backbone, "source"), decoded(target, backbone, "target")
        labels = source_store.labels()
        classes = classes_of(labels, source.origin)
        return cls(source_store, class_numbers(labels, classes), target_store, classes, backbone, hardware)

    @property
    def digest(self) -> str:
        """Identifies everything that training learns from."""
        source = self.source.digest if self.source else self.saved and weights_digest(self.saved.module)
        return cache.digest(source, self.source_labels.tolist(), self.classes, self.target.digest)

    @cached_property
    def problem(self) -> Problem:
        source = training_rows(self.source, self.backbone, self.hardware, "Source features") if self.source else None
        target = training_rows(self.target, self.backbone, self.hardware, "Target features")
        rows = target[:0] if source is None else source
        problem = Problem(rows, self.source_labels, target, self.classes, self.backbone, self.hardware)
        return (
            replace(problem, start=self.saved.module.network, start_profile=self.saved.profile)
            if self.saved
            else problem
        )

    def problem_for(self, settings: Settings) -> Problem:
        """The problem that all methods share, and the closer views if this one uses them."""
        shares = closer_views(self.backbone.blueprint, settings, len(self.source_labels), len(self.target))
        closer = (
            training_rows(self.target, self.backbone, self.hardware, "Target features, closer", share)
            for share in (shares if method_named(settings.method).looks_closer else ())
        )
        return replace(self.problem, closer=list(closer), hold_out=settings.hold_out)


def _announce(backbone: Backbone, hardware: Hardware) -> None:
    blueprint = backbone.blueprint
    progress.note(
        f"Backbone: {blueprint.backbone} at {blueprint.image_size} px, on {hardware.device} in {hardware.precision}."
    )
    if blueprint.erasing:
        progress.note(f"Leaving out augmentation that would erase the labels: {some_of(blueprint.erasing, 9)}.")


def decoded(images: ImageSet, backbone: Backbone, domain: str) -> Store:
    store = decode_to_store(images, backbone.blueprint.resize, f"Decoding the {domain}")
    if present_team().leads:
        report_unreadable(images, store.problems)
    return store
