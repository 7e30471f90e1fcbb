"""Pretrained timm backbones, from the hub or a local folder."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.errors import AcclimateError
from acclimate.files import read_text
from acclimate.nets.blueprint import Blueprint
from acclimate.settings import unknown

# DINOv2 was trained at 518 pixels, but loses little at a tenth of the cost.
DINO_PHOTO_SIZE = 168
DINO_SMALL_IMAGE_SIZE = 112


class Trunk(nn.Module):
    """Images from 0 to 1 in, features of about unit variance out."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, blueprint: Blueprint) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("mean", torch.tensor(blueprint.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(blueprint.std).view(1, -1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        encoded = self.model.forward_features(((images - self.mean) / self.std).to(self.mean.dtype))
        if leading := getattr(self.model, "num_prefix_tokens", 0) if encoded.ndim == 3 else 0:
            parts = [encoded[:, 0], encoded[:, leading:].mean(1)]  # the class token and the mean patch
        else:
            parts = [self.model.forward_head(encoded, pre_logits=True)]
        return torch.cat([F.normalize(part.float()) * part.shape[1] ** 0.5 for part in parts], 1)


def describe(name: str, image_size: int, small_images: bool, frozen: bool) -> Blueprint:
    """The blueprint of a timm name or a folder, without fetching any weights."""
    import timm

    if Path(name).is_dir():
        config = _local_config(Path(name))
        architecture, arguments = config["architecture"], config.get("model_args", {})
        facts = config.get("pretrained_cfg", config)
    else:
        architecture, arguments, facts = name.partition(".")[0], {}, _hub_facts(name)
    if not timm.is_model(architecture):
        raise unknown("backbone", architecture, timm.list_models())
    if "dinov2" in architecture:
        image_size = image_size or (DINO_SMALL_IMAGE_SIZE if small_images else DINO_PHOTO_SIZE)
    image_size = image_size or facts.get("input_size", [224])[-1]
    if facts.get("fixed_input_size"):
        arguments = {**arguments, "img_size": image_size}
    return Blueprint(
        backbone=name,
        image_size=image_size,
        resample="bicubic",
        pretrained=True,
        frozen=frozen,
        architecture=architecture,
        arguments=arguments,
        mean=list(facts.get("mean", timm.data.IMAGENET_DEFAULT_MEAN)),
        std=list(facts.get("std", timm.data.IMAGENET_DEFAULT_STD)),
        licence=facts.get("license") or "unknown",
    )


def _local_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads(read_text(folder / "config.json"))
        return {**config, "architecture": config["architecture"]}
    except (ValueError, KeyError, TypeError):
        raise AcclimateError(
            f"{folder} is not a timm model. It needs the config.json and model.safetensors of one."
        ) from None


def _hub_facts(name: str) -> dict[str, Any]:
    import timm

    known = timm.list_pretrained()
    if name not in known and name not in {each.partition(".")[0] for each in known}:
        raise unknown("backbone", name, ["compact", *known])
    return timm.models.get_pretrained_cfg(name).to_dict()  # type: ignore[union-attr]


def empty_trunk(blueprint: Blueprint) -> Trunk:
    """The layers alone, for saved weights to fill."""
    import timm

    # A saved model may come from anyone: it must not name a place to fetch from or a checkpoint to open.
    if not timm.is_model(blueprint.architecture) or ":" in blueprint.architecture:
        raise AcclimateError(f"This version of timm has no architecture {blueprint.architecture!r}.")
    model = timm.create_model(
        blueprint.architecture, pretrained=False, checkpoint_path=None, **{**blueprint.arguments, "num_classes": 0}
    )
    return Trunk(model, blueprint)


def pretrained_trunk(blueprint: Blueprint) -> Trunk:
    import timm

    name = blueprint.backbone
    local = Path(name).is_dir()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        model = timm.create_model(
            f"local-dir:{name}" if local else name, pretrained=True, **{**blueprint.arguments, "num_classes": 0}
        )
    except Exception as error:  # each HTTP client and weight format has exceptions of its own
        if local:
            raise AcclimateError(f"Could not load the backbone in {name}: {error}") from error
        repository = timm.models.get_pretrained_cfg(name).hf_hub_id  # type: ignore[union-attr]
        raise AcclimateError(
            f"Could not get the weights of {name} from the Hugging Face hub ({type(error).__name__}). "
            "Check the connection and try again. Without one, copy config.json and model.safetensors from "
            f"https://huggingface.co/{repository} into a folder and pass --backbone FOLDER, "
            "or train from scratch with --backbone compact."
        ) from error
    return Trunk(model, blueprint)
