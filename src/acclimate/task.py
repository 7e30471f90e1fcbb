"""From image sets to a problem: choose the backbone, decode both domains and cache their features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import nn

from acclimate import cache, progress
from acclimate.data.classes import Label, class_numbers, classes_of
from acclimate.data.decode import Resize
from acclimate.data.imageset import ImageSet
from acclimate.data.reading import Reading
from acclimate.data.scale import Scales, shared_scales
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
            resize, scales = source.blueprint.resize, source.reading.expected
            store = _on_shared_scale(decode_to_store(target, resize, "Decoding the target"), scales, resize, "target")
            return cls(None, np.zeros(0, np.int64), store, source.classes, source.backbone, hardware, source)
        classes = classes_of(source.labels or (), source.origin)
        progress.note(f"Source: {len(source):,} images in {len(classes):,} classes. Target: {len(target):,} images.")
        progress.note(f"Classes: {some_of(classes, 40)}")
        survey = Survey(source)
        with own_random_state():
            backbone = Backbone(choose_blueprint(survey, target, settings), settings.weights, encoder)
        _announce(backbone, hardware)
        resize = backbone.blueprint.resize
        own_source, own_target = survey.store(resize), decode_to_store(target, resize, "Decoding the target")
        source_store = _on_shared_scale(own_source, own_target.scales, resize, "source")
        target_store = _on_shared_scale(own_target, own_source.scales, resize, "target")
        labels = source_store.labels()
        classes = classes_of(labels, source.origin)
        numbers = class_numbers(labels, classes)
        _report_contradictions(source_store, numbers)
        return cls(source_store, numbers, target_store, classes, backbone, hardware)

    @property
    def reading(self) -> Reading:
        """How the model is to read later images: on the target's scales, and else on the source's."""
        earlier = self.source.scales if self.source else self.saved.reading.expected if self.saved else {}
        return replace(self.target.images.reading, scales={}, expected={**earlier, **self.target.scales})

    def digest(self, answers: Mapping[int, int]) -> str:
        """Identifies everything that training learns from."""
        source = self.source.digest if self.source else self.saved and weights_digest(self.saved.module)
        labels = self.source_labels[self.source.by_pixels].tolist() if self.source else []
        ranks = self.target.by_pixels.argsort().tolist()
        images = cache.digest(source, labels, self.classes, self.target.digest)
        return cache.digest(images, dict(sorted((ranks[row], number) for row, number in answers.items())))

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


def _on_shared_scale(store: Store, others: Scales, resize: Resize, domain: str) -> Store:
    if (scales := shared_scales(store.scales, others)) != store.scales:
        images = replace(store.images, reading=replace(store.images.reading, scales=scales))
        store = decode_to_store(images, resize, f"Decoding the {domain}")
    for kind, scale in scales.items():
        progress.note(f"In the {domain}'s {kind} images, {scale.black:g} is black and {scale.white:g} is white.")
    return reported(store)


def reported(store: Store) -> Store:
    if present_team().leads:
        report_unreadable(store.images, store.problems)
    return store


def _report_contradictions(source: Store, labels: np.ndarray) -> None:
    """Copies of an image are neighbours in a store."""
    rows = np.flatnonzero((source.identities[1:] == source.identities[:-1]) & (labels[1:] != labels[:-1]))
    if len(rows) and present_team().leads:
        pairs = some_of((f"{source.name(row)} = {source.name(row + 1)}" for row in rows.tolist()), 3)
        progress.warn(f"The source has the same image under two labels, and learns both: {pairs}")
