"""Run the frozen prefix once over a store, and cache its output on disk."""

import copy
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate import cache, progress
from acclimate.data.domains import Unlabelled
from acclimate.data.store import Store, write_rows
from acclimate.hardware import Hardware
from acclimate.nets.backbone import Backbone
from acclimate.team import Team, present_team


def weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.cpu().contiguous().numpy())
    return digest.hexdigest()[:32]


class FastPrefix:
    """The frozen prefix for inference. Weights cast to bfloat16 once are a fifth faster than autocast."""

    def __init__(self, prefix: nn.Module, hardware: Hardware) -> None:
        dtype = torch.bfloat16 if hardware.bfloat16 else torch.float32
        self.prefix, self.hardware = copy.deepcopy(prefix).to(hardware.device, dtype), hardware

    def __call__(self, images: Tensor) -> Tensor:
        with torch.no_grad(), self.hardware.repeatable():
            return self.prefix(images)


def middle_of(images: Tensor, share: float) -> Tensor:
    """The middle `share` of each side, enlarged to the images' size."""
    size = images.shape[-1]
    edge = round(size * (1 - share) / 2)
    return F.interpolate(images[..., edge:-edge, edge:-edge], size, mode="bicubic") if edge else images


def training_rows(store: Store, backbone: Backbone, hardware: Hardware, title: str, share: float = 1.0) -> np.ndarray:
    """What the trainable network reads for each stored image: its pixels, or the features of its middle `share`."""
    blueprint = backbone.blueprint
    if not blueprint.frozen:
        return store.pixels

    def features(team: Team) -> Iterator[np.ndarray]:
        prefix, pixels = FastPrefix(backbone.prefix, hardware), Unlabelled(store.pixels, hardware.device)
        own = torch.arange(len(store)).split(blueprint.inference_batch)[team.rank :: team.size]
        encoded = (prefix(middle_of(pixels.take(each), share)) for each in own)
        with progress.bar(title, len(store)) as advance:
            for rows in team.in_turn(each.to("cpu", torch.float16).numpy() for each in encoded):
                yield rows
                advance(len(rows))

    def fill(folder: Path, batches: Iterator[np.ndarray]) -> None:
        write_rows(folder / "features.npy", map(np.ndarray.tobytes, batches), "<f2", (len(store), backbone.input_width))

    computed_by = (
        weights_digest(backbone.prefix),
        (blueprint.architecture, blueprint.arguments, blueprint.own_pooling),
        blueprint.mean,
        blueprint.std,
        hardware.device.type,
        hardware.precision,
        *([share] if share < 1 else []),
    )
    folder = present_team().cached("features", cache.digest(store.hashes.tobytes(), computed_by), features, fill)
    return np.load(folder / "features.npy", mmap_mode="r")
