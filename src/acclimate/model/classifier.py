"""A trained classifier, ready for new images."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.data.classes import Label
from acclimate.data.decode import DecodedChunk
from acclimate.data.imageset import ImageSet
from acclimate.data.layouts import open_images
from acclimate.data.layouts.purpose import Role
from acclimate.data.reading import Reading
from acclimate.data.store import report_unreadable
from acclimate.data.stream import decoded_chunks
from acclimate.errors import AcclimateError, warn
from acclimate.model.export import export_onnx
from acclimate.model.predictions import Predictions, Scores
from acclimate.model.profile import DriftWatch, Profile
from acclimate.model.saved import SavedModel
from acclimate.nets.network import Network, evaluating
from acclimate.runtime import progress
from acclimate.runtime.distributed import SINGLE_PROCESS, ProcessGroup
from acclimate.runtime.hardware import Hardware
from acclimate.runtime.seeding import own_random_state
from acclimate.tracks import Track, track_for

SCALE_SAMPLE = 512  # images that show whether new ones are on the model's scale


class Classifier(nn.Module):
    """Float images, (N, 3, size, size) from 0 to 1, to calibrated logits."""

    temperature: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.prefix: nn.Module = nn.Identity()
        self.network = network
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.prefix(images)).logits / self.temperature


class Model:
    """A classifier that `adapt` made or `load` opened.

    Its methods take images in any form that `adapt` does: paths, tables, arrays, Pillow images or a dataset. An
    unreadable image gives an `AcclimateWarning` and keeps its place in the result.

    Attributes:
        classes: the class names, in the order of `predict_proba`'s columns.
        summary: the `summary.json` of the run that made it.
        blueprint: its backbone and image size.

    Example:
        >>> model = acclimate.load("run")
        >>> model.predict("new-photos/")
    """

    def __init__(
        self,
        track: Track,
        network: Network,
        classes: Sequence[Label],
        profile: Profile,
        hardware: Hardware,
        reading: Reading,
    ) -> None:
        self.trained = Classifier(network).to(hardware.device).eval()  # without any frozen backbone until `module`
        self.classes = list(classes)
        self.track, self.blueprint = track, track.blueprint
        self.profile, self.hardware, self.reading = profile, hardware, reading
        self.summary: dict[str, Any] = {}

    @classmethod
    def of_saved(cls, saved: SavedModel, hardware: Hardware, encoder: nn.Module | None = None) -> "Model":
        with own_random_state():
            track = track_for(saved.blueprint, encoder, saved=saved.classifier)
            network = track.new_network(len(saved.classes))
        model = cls(track, network, saved.classes, Profile(**saved.profile), hardware, saved.reading)
        model.trained.load_state_dict(_without_prefix(saved.classifier))
        return model

    def __repr__(self) -> str:
        return f"Model({self.blueprint.backbone!r}, {len(self.classes)} classes)"

    @cached_property
    def module(self) -> Classifier:
        """A plain `torch.nn.Module` from float images, (N, 3, size, size) from 0 to 1, to calibrated logits."""
        self.trained.prefix = self.track.extractor.module.to(self.hardware.device)
        return self.trained

    def predict(self, images: Any) -> np.ndarray:
        """Label images.

        Args:
            images: any number of them, which are streamed.

        Returns:
            A member of `classes` for each image, or None for one that cannot be read.
        """
        labels = Predictions.of(self.scan(self.open(images))).labels
        names = np.array(self.classes)[labels.numbers]
        return names if labels.readable.all() else np.where(labels.readable, names.astype(object), np.array(None))

    def predict_proba(self, images: Any) -> np.ndarray:
        """Give each class's probability.

        Args:
            images: any number of them, which are streamed.

        Returns:
            An array of (images, classes), in the order of `classes`, with NaN for an unreadable image.
        """
        return np.concatenate([scores.probabilities for scores in self.scan(self.open(images))])

    def transform(self, images: Any) -> np.ndarray:
        """Give the features that the classifier's head reads.

        Args:
            images: any number of them, which are streamed.

        Returns:
            An array of (images, features), with NaN for an unreadable image.
        """
        return np.concatenate([scores.features for scores in self.scan(self.open(images))])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that `load` opens on any machine, with no data and no network.

        Args:
            path: the folder.
            overwrite: replace an Acclimate model that is there.
        """
        frozen = {f"prefix.{name}": each for name, each in self.track.extractor.weights.items()}
        trained = _without_prefix(self.trained.state_dict())
        saved = SavedModel(self.classes, self.blueprint, self.reading, frozen | trained, vars(self.profile))
        saved.write(Path(path).expanduser(), overwrite)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file that takes bytes, (N, size, size, 3), and returns probabilities.

        Args:
            path: a name that ends in `.onnx`.
        """
        metadata = {
            "classes": json.dumps(self.classes),
            "size": str(self.blueprint.image_size),
            "resample": self.blueprint.resample,
            "resize": "stretch to size x size; RGB; uint8; shape (batch, size, size, 3)",
            "reading": json.dumps(asdict(self.reading)),
            "backbone_licence": self.blueprint.licence,
        }
        export_onnx(self.module, self.blueprint.image_size, metadata, Path(path).expanduser())

    def open(self, images: Any, role: Role = "predict") -> ImageSet:
        """Open images to be read as the model's target was."""
        return open_images(images, role, self.reading, classes=self.classes)

    def scan(self, images: ImageSet, team: ProcessGroup = SINGLE_PROCESS) -> Iterator[Scores]:
        """Score a set of any size, a chunk at a time, with warnings of unreadable images and of drift."""
        start, watch, reason = 0, DriftWatch(), ""
        chunks = decoded_chunks(images, self.blueprint.resize, team, SCALE_SAMPLE)
        own = ((self._score_chunk(each), each.problems) for each in chunks)
        with progress.bar("Predicting", len(images)) as advance:
            for scores, problems in team.in_turn(own):
                report_unreadable(images, {start + position: why for position, why in problems.items()})
                reason = reason or next((f" {images.names[start + row]}: {why}." for row, why in problems.items()), "")
                watch.add(scores.offsets[torch.from_numpy(scores.readable)])
                yield scores
                start += len(scores.readable)
                advance(len(scores.readable))
        if not watch.count:
            raise AcclimateError(f"No image in {images.origin} could be read.{reason}")
        if watch.drifted and team.is_main:
            warn(
                "These images have drifted from the domain that the model was adapted to, so its estimated accuracy "
                "does not hold for them. Adapt it to them: acclimate adapt RUN IMAGES"
            )

    def _score_chunk(self, chunk: DecodedChunk) -> Scores:
        scores, unreadable = (
            self.score_inputs(self.track.extractor.inputs(chunk.pixels, self.hardware)),
            list(chunk.problems),
        )
        scores.readable[unreadable] = False
        scores.probabilities[unreadable] = scores.features[unreadable] = np.nan
        return scores

    def score_inputs(self, inputs: Tensor) -> Scores:
        """Score what the extractor has already seen."""
        with evaluating(self.trained.network, self.hardware):
            logits, features, _ = self.trained.network(inputs)
        probabilities = (logits / self.trained.temperature).softmax(1).cpu()
        described = self.track.describe(inputs).cpu()
        return Scores(
            np.ones(len(inputs), bool),
            probabilities.numpy(),
            features.cpu().numpy(),
            self.profile.unfamiliar(described).numpy(),
            self.profile.offsets(described, probabilities.argmax(1)),
        )


def _without_prefix(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A frozen backbone's weights belong to its extractor."""
    return {name: each for name, each in weights.items() if not name.startswith("prefix.")}
