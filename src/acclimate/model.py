"""A classifier with its classes and preprocessing: predict, save and load."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acclimate import progress
from acclimate.data import probe
from acclimate.data.classes import Label
from acclimate.data.decode import DecodedChunk
from acclimate.data.domains import as_input
from acclimate.data.imageset import ImageSet
from acclimate.data.layouts import open_images
from acclimate.data.layouts.purpose import Role
from acclimate.data.reading import Reading
from acclimate.data.store import report_unreadable
from acclimate.data.stream import decoded_chunks
from acclimate.errors import AcclimateError
from acclimate.files import read_json, read_text, write_json
from acclimate.hardware import Hardware, choose_hardware
from acclimate.nets.backbone import Backbone
from acclimate.nets.blueprint import Blueprint
from acclimate.nets.features import FastPrefix
from acclimate.nets.network import Network, evaluating
from acclimate.profile import DriftWatch, Profile
from acclimate.runs import CONFIG as RUN_CONFIG
from acclimate.runs import INPUTS, MODEL_FOLDER, SUMMARY, Run
from acclimate.settings import Settings, changed
from acclimate.team import ALONE, Team
from acclimate.tensors import load_tensors, prefixed, save_tensors, unprefixed

FORMAT_VERSION = 4
SCALE_SAMPLE = 512  # images that show whether new ones are on the model's scale
CONFIG = "config.json"
WEIGHTS = "model.safetensors"


class Classifier(nn.Module):
    """Float images, (N, 3, size, size) from 0 to 1, to calibrated logits."""

    temperature: Tensor

    def __init__(self, prefix: nn.Module, network: Network) -> None:
        super().__init__()
        self.prefix, self.network = prefix, network
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.prefix(images)).logits / self.temperature


@dataclass(frozen=True)
class Scores:
    """The model's view of a run of consecutive images. An unreadable image's rows are NaN."""

    probabilities: np.ndarray
    features: np.ndarray
    unfamiliar: np.ndarray
    offsets: Tensor  # see Profile.offsets

    @property
    def readable(self) -> np.ndarray:
        return ~np.isnan(self.probabilities[:, 0])

    @property
    def numbers(self) -> np.ndarray:
        """The predicted class of each image, or -1."""
        return np.where(self.readable, self.probabilities.argmax(1), -1)


class Model:
    """Each method that takes images takes what `adapt` does: paths, arrays, Pillow images or a dataset."""

    def __init__(
        self,
        backbone: Backbone,
        network: Network,
        classes: Sequence[Label],
        profile: Profile,
        hardware: Hardware,
        reading: Reading,
    ) -> None:
        self.module = Classifier(backbone.prefix, network).to(hardware.device).eval()
        self.classes = list(classes)
        self.backbone, self.blueprint = backbone, backbone.blueprint
        self.profile, self.hardware, self.reading = profile, hardware, reading
        self.summary: dict[str, Any] = {}  # of the run that made it

    def __repr__(self) -> str:
        return f"Model({self.blueprint.backbone!r}, {len(self.classes)} classes)"

    def predict(self, images: Any) -> np.ndarray:
        """A member of `classes` for each image, or None for one that cannot be read."""
        numbers = np.concatenate([scores.numbers for scores in self.scan(self.open(images))])
        return np.array(self.classes if numbers.min() >= 0 else [*self.classes, None])[numbers]

    def predict_proba(self, images: Any) -> np.ndarray:
        """A row for each image, with a column for each of `classes`."""
        return np.concatenate([scores.probabilities for scores in self.scan(self.open(images))])

    def transform(self, images: Any) -> np.ndarray:
        """The features that the classifier's head reads, a row for each image."""
        return np.concatenate([scores.features for scores in self.scan(self.open(images))])

    def open(self, images: Any, role: Role = "predict") -> ImageSet:
        """Open images to be read as the model's target was."""
        return open_images(images, role, self.reading, classes=self.classes)

    def scan(self, images: ImageSet, team: Team = ALONE) -> Iterator[Scores]:
        """Score a set of any size, a chunk at a time. Unreadable images and drift are reported on stderr."""
        start, watch = 0, DriftWatch()
        chunks = decoded_chunks(images, self.blueprint.resize, team, SCALE_SAMPLE)
        own = ((self._score_chunk(each), each.problems) for each in chunks)
        reason = ""
        with progress.bar("Predicting", len(images)) as advance:
            for scores, problems in team.in_turn(own):
                if team.leads:
                    report_unreadable(images, {start + position: why for position, why in problems.items()})
                reason = reason or next((f" {images.names[start + row]}: {why}." for row, why in problems.items()), "")
                watch.add(scores.offsets[torch.from_numpy(scores.readable)])
                yield scores
                start += len(scores.probabilities)
                advance(len(scores.probabilities))
        if not watch.count:
            raise AcclimateError(f"No image in {images.origin} could be read.{reason}")
        if watch.drifted and team.leads:
            progress.warn(
                "These images have drifted from the domain that the model was adapted to, so its estimated accuracy "
                "does not hold for them. Adapt it to them: acclimate adapt RUN IMAGES"
            )

    def _score_chunk(self, chunk: DecodedChunk) -> Scores:
        parts = torch.from_numpy(chunk.pixels).to(self.hardware.device).split(self.blueprint.inference_batch)
        scores = self.score_inputs(torch.cat([self._encode(as_input(part)) for part in parts]))
        scores.probabilities[list(chunk.problems)] = scores.features[list(chunk.problems)] = np.nan
        return scores

    @cached_property
    def _encode(self) -> FastPrefix:
        return FastPrefix(self.module.prefix, self.hardware)

    def score_inputs(self, inputs: Tensor) -> Scores:
        """Score what the frozen prefix has already seen."""
        with evaluating(self.module.network, self.hardware):
            logits, features, _ = self.module.network(inputs)
        probabilities = (logits / self.module.temperature).softmax(1).cpu()
        described = probe.describe(inputs).cpu()
        unfamiliar = self.profile.unfamiliar(described)
        offsets = self.profile.offsets(described, probabilities.argmax(1))
        return Scores(probabilities.numpy(), features.cpu().numpy(), unfamiliar.numpy(), offsets)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a folder that `load` opens on any machine, with no data and no network."""
        folder = Path(path).expanduser()
        if not overwrite and any((folder / name).exists() for name in (CONFIG, WEIGHTS, MODEL_FOLDER)):
            raise AcclimateError(f"{folder} already holds a model. Choose another path, or pass overwrite=True.")
        if any((folder / name).exists() for name in (CONFIG, WEIGHTS)) and not _is_saved_model(folder):
            raise AcclimateError(f"{folder} holds a model that is not Acclimate's. Choose another path.")
        # A local backbone's place on this machine is nobody else's business.
        blueprint = replace(self.blueprint, backbone=Path(self.blueprint.backbone).name)
        save_tensors(folder / WEIGHTS, prefixed({"module": self.module.state_dict(), "profile": vars(self.profile)}))
        config = {"format_version": FORMAT_VERSION, "classes": self.classes, "reading": asdict(self.reading)}
        write_json(folder / CONFIG, config | asdict(blueprint))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write an ONNX file. See docs/deploying.md."""
        from acclimate.export import export_onnx

        export_onnx(self, Path(path).expanduser())


def load(
    path: str | os.PathLike[str],
    device: str = "auto",
    precision: str = "auto",
    encoder: nn.Module | None = None,
    *,
    bands: Sequence[int] = (),
    plane: int | str = "",
) -> Model:
    """Open a run, or a folder written by `Model.save`. A model with its own `encoder` needs one like it again."""
    folder = _model_folder(Path(path).expanduser())
    hardware = choose_hardware(device, precision)
    version, classes, blueprint, reading = _read_config(folder / CONFIG)
    reading = reading.with_choices(changed(Settings(), {"bands": list(bands), "plane": plane}))
    weights, _ = load_tensors(folder / WEIGHTS)
    try:
        with torch.random.fork_rng(devices=[]):
            backbone = Backbone(blueprint, None, encoder)
            network = backbone.new_network(len(classes))
        if version < 3 and blueprint.frozen:  # features were not centred yet
            weights["module/network.encoder.centre"] = torch.zeros(backbone.input_width)
        model = Model(backbone, network, classes, Profile(**unprefixed(weights, "profile")), hardware, reading)
        model.module.load_state_dict(unprefixed(weights, "module"))
    except (RuntimeError, TypeError) as error:
        raise AcclimateError(f"The weights in {folder} do not fit its {CONFIG}.") from error
    if (folder.parent / SUMMARY).is_file() and folder.name == MODEL_FOLDER:
        try:
            model.summary = Run(folder.parent).summary()
        except AcclimateError as error:
            progress.warn(f"{error} The model is whole, but has no summary.")
    return model


def _is_saved_model(folder: Path) -> bool:
    with suppress(AcclimateError):
        return bool(read_json(folder / CONFIG, "format_version", "classes", "backbone"))
    with suppress(AcclimateError):  # a save that was interrupted, or a damaged config
        return "module/temperature" in load_tensors(folder / WEIGHTS)[0]
    return False


def holds_model(path: Path) -> bool:
    """Whether this is a run, finished or not, or a saved model, rather than a set of images."""
    is_run = (path / INPUTS).is_file() and (path / RUN_CONFIG).is_file()
    return is_run or any((folder / WEIGHTS).is_file() for folder in (path, path / MODEL_FOLDER))


def _model_folder(path: Path) -> Path:
    for folder in (path / MODEL_FOLDER, path):
        if (folder / CONFIG).is_file():
            return folder
    if (path / INPUTS).is_file():
        raise AcclimateError(f"The run in {path} has not finished. Continue it with acclimate adapt --resume.")
    raise AcclimateError(f"{path} is not a run or a saved model." if path.exists() else f"{path} does not exist.")


def _read_config(path: Path) -> tuple[int, list[Label], Blueprint, Reading]:
    text = read_text(path)
    try:
        config = dict(json.loads(text))
        version = config.pop("format_version")
        if version <= FORMAT_VERSION:
            reading = Reading.of_config(config.pop("reading") if version > 3 else {"bit_depths": [8, 12, 16]})
            classes, blueprint = list(config.pop("classes")), Blueprint(**config)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise AcclimateError(f"{path} is not the config of an Acclimate model ({error!r}).") from error
    if version > FORMAT_VERSION:
        raise AcclimateError(
            f"{path.parent} was saved in format {version}, and this Acclimate reads up to {FORMAT_VERSION}. "
            "Upgrade Acclimate to open it."
        )
    return version, classes, blueprint, reading
