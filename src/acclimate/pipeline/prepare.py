"""Both domains decoded, with their track, and the way from there to bare arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acclimate.data.classes import Label, match_classes
from acclimate.data.decode import Resize
from acclimate.data.imageset import ImageSet
from acclimate.data.reading import Reading
from acclimate.data.rows import RowLabels
from acclimate.data.scale import Scales, shared_scales
from acclimate.data.store import Store, decode_to_store, report_unreadable
from acclimate.errors import AcclimateError, some_of
from acclimate.methods import method_named
from acclimate.model import Model
from acclimate.pipeline.train import TrainingData
from acclimate.pipeline.tuning import trained_on_source
from acclimate.runtime import cache, progress
from acclimate.runtime.hardware import Hardware
from acclimate.runtime.seeding import own_random_state
from acclimate.settings import Settings
from acclimate.tracks import Track
from acclimate.tracks.base import TrackInputs
from acclimate.tracks.extractors import weights_digest


@dataclass(frozen=True)
class DecodedData:
    source: Store | None  # None when adapting a saved model
    source_labels: np.ndarray
    target: Store
    classes: list[Label]
    track: Track
    hardware: Hardware
    start: Model | None = None

    @property
    def reading(self) -> Reading:
        """How the model is to read later images: on the target's scales, and else on the source's."""
        earlier = self.source.scales if self.source else self.start.reading.expected if self.start else {}
        return replace(self.target.images.reading, scales={}, expected={**earlier, **self.target.scales})

    def digest(self, answers: RowLabels) -> str:
        """Identifies everything that training learns from. Saved runs hold it, so its form must not change."""
        source = (
            self.source.digest
            if self.source
            else self.start and weights_digest(self.start.module.state_dict().values())
        )
        labels = self.source_labels[self.source.by_pixels].tolist() if self.source else []
        ranks = self.target.by_pixels.argsort().tolist()
        answered = {ranks[row]: -1 if number is None else number for row, number in answers.answers().items()}
        return cache.digest(
            cache.digest(source, labels, self.classes, self.target.digest), dict(sorted(answered.items()))
        )

    def arrays_for(self, settings: Settings) -> TrainingData:
        """Nothing is encoded or tuned twice, as features and tuned members are cached."""
        if self.source is None:
            target = self.track.extractor.rows(self.target, self.hardware, "Target features")
            return TrainingData(
                target[:0], self.source_labels, target, self.classes, self.track, self.hardware, start=self.start
            )
        pixels = TrainingData(
            self.source.pixels,
            self.source_labels,
            self.source.pixels[:1],
            self.classes,
            self.track,
            self.hardware,
            hold_out=settings.hold_out,
        )
        inputs = TrackInputs(
            source=self.source,
            labels=self.source_labels,
            names=described(self.classes, settings.descriptions),
            target=self.target,
            settings=settings,
            hardware=self.hardware,
            adapting=method_named(settings.method).adapts_inputs,
            train=partial(trained_on_source, self.source, pixels, settings),
        )
        with own_random_state():
            return replace(pixels, **vars(self.track.extracted(inputs)))

    def sample(self, count: int) -> "DecodedData":
        """A random `count` images in all, from both domains alike."""
        assert self.source is not None
        source = self.source.subset(slice(max(count // 2, count - len(self.target))))
        target = self.target.subset(slice(count - len(source)))
        return replace(self, source=source, source_labels=self.source_labels[: len(source)], target=target)


def described(classes: Sequence[Label], descriptions: Mapping[str, str]) -> list[str]:
    """Each class's description, or else its name."""
    names, numbers = list(map(str, classes)), match_classes(descriptions, classes).to_list()
    if unknown := [name for name, number in zip(descriptions, numbers, strict=True) if number is None]:
        raise AcclimateError(
            f"These are described but are not classes: {some_of(unknown)}. The classes: {some_of(names)}."
        )
    by_number = dict(zip(numbers, descriptions.values(), strict=True))
    return [by_number.get(number, name) for number, name in enumerate(names)]


def announce(track: Track, hardware: Hardware) -> None:
    blueprint = track.blueprint
    progress.note(
        f"Backbone: {blueprint.backbone} at {blueprint.image_size} px, on {hardware.device} in {hardware.precision}."
    )
    if blueprint.erasing:
        progress.note(f"Leaving out augmentation that would erase the labels: {some_of(blueprint.erasing, 9)}.")


def decode_target(images: ImageSet, resize: Resize, source_scales: Scales) -> Store:
    return on_shared_scale(decode_to_store(images, resize, "Decoding the target"), source_scales, resize, "target")


def on_shared_scale(store: Store, others: Scales, resize: Resize, domain: str) -> Store:
    if (scales := shared_scales(store.scales, others)) != store.scales:
        images = replace(store.images, reading=replace(store.images.reading, scales=scales))
        store = decode_to_store(images, resize, f"Decoding the {domain}")
    for kind, scale in scales.items():
        progress.note(f"In the {domain}'s {kind} images, {scale.black:g} is black and {scale.white:g} is white.")
    report_unreadable(store.images, store.problems)
    return store
