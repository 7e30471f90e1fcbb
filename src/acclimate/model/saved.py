"""The saved format: config.json and model.safetensors, and the migrations from earlier versions of it."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from acclimate.data.classes import Label
from acclimate.data.reading import Reading
from acclimate.errors import AcclimateError
from acclimate.runtime.files import read_json, write_json
from acclimate.runtime.tensors import load_tensors, prefixed, save_tensors, unprefixed
from acclimate.tracks import Blueprint

FORMAT_VERSION = 4
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
MODEL_FOLDER = "model"  # in a run


@dataclass(frozen=True)
class SavedModel:
    classes: list[Label]
    blueprint: Blueprint
    reading: Reading
    classifier: dict[str, Tensor]
    profile: dict[str, Tensor]

    def write(self, folder: Path, overwrite: bool) -> None:
        if not overwrite and any((folder / name).exists() for name in (CONFIG, WEIGHTS, MODEL_FOLDER)):
            raise AcclimateError(f"{folder} already holds a model. Choose another path, or pass overwrite=True.")
        if any((folder / name).exists() for name in (CONFIG, WEIGHTS)) and not _is_ours(folder):
            raise AcclimateError(f"{folder} holds a model that is not Acclimate's. Choose another path.")
        # A local backbone's place on this machine is nobody else's business.
        members = [replace(each, backbone=Path(each.backbone).name) for each in self.blueprint.members]
        blueprint = replace(self.blueprint, backbone=Path(self.blueprint.backbone).name, members=members)
        save_tensors(folder / WEIGHTS, prefixed({"module": self.classifier, "profile": self.profile}))
        config = {"format_version": FORMAT_VERSION, "classes": self.classes, "reading": asdict(self.reading)}
        write_json(folder / CONFIG, config | asdict(blueprint))

    @classmethod
    def read(cls, folder: Path) -> "SavedModel":
        config = read_json(folder / CONFIG)
        version = config.pop("format_version", None)
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise AcclimateError(
                f"{folder} was saved in format {version}, and this Acclimate reads up to {FORMAT_VERSION}. "
                "Upgrade Acclimate to open it."
            )
        try:
            reading = Reading.of_config(config.pop("reading") if version > 3 else {"bit_depths": [8, 12, 16]})
            classes, blueprint = list(config.pop("classes")), Blueprint.of_config(config)
        except (KeyError, TypeError, AttributeError) as error:
            raise AcclimateError(f"{folder / CONFIG} is not the config of an Acclimate model ({error!r}).") from error
        weights, _ = load_tensors(folder / WEIGHTS)
        classifier = unprefixed(weights, "module")
        if version < 3 and (linear := classifier.get("network.encoder.weight")) is not None and blueprint.architecture:
            classifier["network.encoder.centre"] = torch.zeros(linear.shape[1])  # features were not centred yet
        return cls(classes, blueprint, reading, classifier, unprefixed(weights, "profile"))


def _is_ours(folder: Path) -> bool:
    with suppress(AcclimateError):
        return bool(read_json(folder / CONFIG, "format_version", "classes", "backbone"))
    with suppress(AcclimateError):  # a save that was interrupted, or a damaged config
        return "module/temperature" in load_tensors(folder / WEIGHTS)[0]
    return False
