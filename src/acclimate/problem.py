"""An adaptation problem as bare arrays, and the training of a method on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from acclimate.data.classes import Label
from acclimate.data.domains import Labelled, Unlabelled
from acclimate.data.store import mapped_together
from acclimate.errors import AcclimateError, some_of
from acclimate.hardware import Hardware
from acclimate.methods import Method, Options, method_named, registered
from acclimate.methods.job import Job, budget_for
from acclimate.nets.backbone import Backbone
from acclimate.nets.network import Network
from acclimate.profile import Profile
from acclimate.settings import Settings, changed
from acclimate.training.loop import History, Loop, Watcher, seed_with

HELD_OUT_SHARE = 0.1
HELD_OUT_MOST = 1000
SMALLEST_CLASS_TO_HOLD_OUT = 20
# A target image that a person labelled is worth many source images, but they may not crowd the source out.
REVIEWED_WORTH = 20
REVIEWED_MOST = 0.4


def options_of(settings: Settings, source_free: bool = False) -> Options:
    method = method_named(settings.method)
    if source_free and not method.source_free:
        able = some_of(name for name in registered() if method_named(name).source_free)
        raise AcclimateError(f"{method.name} needs the source images. From a saved model, use one of: {able}.")
    return changed(method.defaults, settings.options)


@contextmanager
def own_random_state() -> Iterator[None]:
    """Leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        yield


@dataclass(frozen=True)
class Problem:
    """Rows are pixels or cached features. Any number of methods and seeds can train on one problem."""

    source: np.ndarray
    source_labels: np.ndarray
    target: np.ndarray
    classes: list[Label]
    backbone: Backbone
    hardware: Hardware
    reviewed: dict[int, int] = field(default_factory=dict)  # target row -> the class that a person gave it
    start: Network | None = None  # a saved model's network, in place of the source
    start_profile: Profile | None = None
    hold_out: bool = True
    closer: Sequence[np.ndarray] = ()  # the target's features in each closer view

    @cached_property
    def held_out(self) -> np.ndarray:
        """Source rows that are never trained on. Rows are in hash order, so a class's first are a random few."""
        counts = np.bincount(self.source_labels, minlength=len(self.classes))
        share = min(HELD_OUT_SHARE, HELD_OUT_MOST / max(len(self.source), 1)) * self.hold_out
        quotas = np.where(counts >= SMALLEST_CLASS_TO_HOLD_OUT, np.round(counts * share), 0).astype(int)
        by_class = np.split(np.argsort(self.source_labels, kind="stable"), counts.cumsum()[:-1])
        return np.sort(np.concatenate([rows[:quota] for rows, quota in zip(by_class, quotas, strict=True)]))

    @cached_property
    def domains(self) -> tuple[Labelled, Unlabelled]:
        rows, labels, weights = self.source, self.source_labels, np.ones(len(self.source), np.float32)
        weights[self.held_out] = 0
        if self.reviewed:
            worth = min(REVIEWED_WORTH, max(1, REVIEWED_MOST / (1 - REVIEWED_MOST) * len(rows) / len(self.reviewed)))
            rows = mapped_together(rows, self.target[list(self.reviewed)])
            labels = np.concatenate([labels, list(self.reviewed.values())])
            weights = np.concatenate([weights, np.full(len(self.reviewed), worth, np.float32)])
        device = self.hardware.device
        return Labelled(rows, labels, weights, device), Unlabelled(self.target, device, self.closer)

    def new_method(self, settings: Settings) -> Method:
        source, target = self.domains
        classes = len(self.classes)
        budget = budget_for(self.backbone.blueprint, settings.effort, len(self.source) + len(target), classes)
        augment = self.backbone.augment(settings.augment).to(self.hardware.device)
        job = Job(source, target, classes, self.backbone, augment, self.hardware, budget, self.start)
        seed_with(settings.seed)
        return method_named(settings.method)(job, options_of(settings, self.start is not None))

    def train(
        self, settings: Settings, folder: Path | None = None, monitor: Watcher | None = None
    ) -> tuple[Method, History]:
        with own_random_state():
            method = self.new_method(settings)
            return method, Loop(method, settings.seed, folder, monitor).train()
