"""Train a track's own member on the source, once: the result is cached."""

from dataclasses import replace

import torch

from acclimate.data.store import Store
from acclimate.nets.network import Network
from acclimate.pipeline.train import TrainingData
from acclimate.runtime import cache, progress
from acclimate.runtime.distributed import current_group
from acclimate.runtime.tensors import load_tensors, save_tensors
from acclimate.settings import Settings
from acclimate.tracks import Track, tuned
from acclimate.tracks.extractors import weights_digest

OPTIONS = {"batch": tuned.BATCH, "label_smoothing": 0.1}
FILE = "network.safetensors"


def trained_on_source(source: Store, pixels: TrainingData, settings: Settings, track: Track) -> Network:
    plain = Settings(
        "source-only", effort=settings.effort, seed=settings.seed, augment=settings.augment, options=OPTIONS
    )
    network, team = track.new_network(len(pixels.classes)), current_group()
    began_as = (
        weights_digest(network.encoder.state_dict().values()),
        track.blueprint,
        track.budget(settings.effort, 0, 0),
    )
    learnt = source.hashes.tobytes(), pixels.source_labels.tolist(), len(pixels.classes), pixels.hold_out
    key = cache.digest(began_as, learnt, plain, pixels.hardware, team.world_size, torch.get_num_threads())
    if all(team.all_gather(cache.holds("networks", key))):  # all processes train together, or none does
        network.load_state_dict(load_tensors(cache.folder() / "networks" / key / FILE)[0])
        return network
    progress.note(f"Fine-tuning {track.blueprint.backbone}")
    network = replace(pixels, track=track).train(plain)[0].network
    cache.fetch("networks", key, lambda folder: save_tensors(folder / FILE, network.state_dict()))
    return network
