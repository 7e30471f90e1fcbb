"""A source is whatever gives the first opinion about the target: labelled images, or a saved model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import nn

from acclimate.data.classes import Label, classes_of, match_classes
from acclimate.data.imageset import ImageSet
from acclimate.data.layouts import open_images
from acclimate.data.layouts.purpose import Role
from acclimate.data.reading import Reading
from acclimate.data.store import Store
from acclimate.data.survey import Survey
from acclimate.errors import AcclimateError, some_of, warn
from acclimate.model import Model
from acclimate.pipeline.prepare import DecodedData, announce, decode_target, described, on_shared_scale
from acclimate.runtime import progress
from acclimate.runtime.distributed import current_group
from acclimate.runtime.hardware import choose_hardware
from acclimate.runtime.seeding import own_random_state
from acclimate.settings import Settings
from acclimate.tracks import track_for
from acclimate.tracks.choice import choose_blueprint


class Source(ABC):
    @property
    @abstractmethod
    def classes(self) -> Sequence[Label]: ...

    @property
    @abstractmethod
    def reading(self) -> Reading: ...

    @abstractmethod
    def prepare(self, target: ImageSet, settings: Settings) -> DecodedData:
        """Settle the track, and decode what there is to decode."""

    def open_beside(self, given: Any, role: Role, settings: Settings) -> ImageSet:
        """Open a further set with this source's bands and classes, and with a scale of its own."""
        reading = replace(self.reading, expected={}).with_choices(settings)
        return open_images(given, role, reading, settings.class_folders, self.classes)


@dataclass(frozen=True)
class LabelledSource(Source):
    images: ImageSet
    encoder: nn.Module | None = None  # the user's own

    @classmethod
    def open(cls, given: Any, settings: Settings, encoder: nn.Module | None = None) -> "LabelledSource":
        return cls(open_images(given, "source", Reading().with_choices(settings), settings.class_folders), encoder)

    @property
    def classes(self) -> Sequence[Label]:
        return classes_of(self.images.labels or (), self.images.origin)

    @property
    def reading(self) -> Reading:
        return self.images.reading

    def prepare(self, target: ImageSet, settings: Settings) -> DecodedData:
        hardware, classes, survey = (
            choose_hardware(settings.device, settings.precision),
            self.classes,
            Survey(self.images),
        )
        progress.note(
            f"Source: {len(self.images):,} images in {len(classes):,} classes. Target: {len(target):,} images."
        )
        progress.note(f"Classes: {some_of(classes, 40)}")
        described(classes, settings.descriptions)  # a slip is refused before any work
        with own_random_state():
            track = track_for(choose_blueprint(survey, target, settings), self.encoder, settings.weights)
        announce(track, hardware)
        if settings.descriptions and not (track.blueprint.members and settings.names):
            warn("The descriptions are not used. Only the default backbones for photos, above quick, read them.")
        resize = track.blueprint.resize
        own = survey.store(resize)
        target_store = decode_target(target, resize, own.scales)
        source = on_shared_scale(own, target_store.scales, resize, "source")
        classes = classes_of(source.labels(), self.images.origin)  # a class may have lost all its images
        numbers = match_classes(source.labels(), classes).numbers
        _report_contradictions(source, numbers)
        return DecodedData(source, numbers, target_store, classes, track, hardware)


@dataclass(frozen=True)
class ModelSource(Source):
    model: Model

    @property
    def classes(self) -> Sequence[Label]:
        return self.model.classes

    @property
    def reading(self) -> Reading:
        return self.model.reading

    def prepare(self, target: ImageSet, settings: Settings) -> DecodedData:
        if (settings.backbone, settings.image_size, settings.fine_tune) != ("auto", 0, False):
            raise AcclimateError("A saved model keeps its backbone. Leave out backbone, image_size and fine_tune.")
        model, hardware = self.model, choose_hardware(settings.device, settings.precision)
        progress.note(f"Source: a saved model of {len(model.classes):,} classes. Target: {len(target):,} images.")
        announce(model.track, hardware)
        store = decode_target(target, model.blueprint.resize, model.reading.expected)
        return DecodedData(None, np.zeros(0, np.int64), store, model.classes, model.track, hardware, model)


def _report_contradictions(source: Store, labels: np.ndarray) -> None:
    """Copies of an image are neighbours in a store."""
    rows = np.flatnonzero((source.identities[1:] == source.identities[:-1]) & (labels[1:] != labels[:-1]))
    if len(rows) and current_group().is_main:
        pairs = some_of((f"{source.name(row)} = {source.name(row + 1)}" for row in rows.tolist()), 3)
        warn(f"The source has the same image under two labels, and learns both: {pairs}")
