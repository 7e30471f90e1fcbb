"""Both domains as bare arrays, and the training of a method on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from acclimate.data.classes import Label
from acclimate.data.domains import Labelled, Unlabelled
from acclimate.data.rows import RowLabels
from acclimate.data.store import mapped_together
from acclimate.errors import AcclimateError, some_of
from acclimate.methods import Method, Options, method_named, registered
from acclimate.model import Model
from acclimate.runtime.hardware import Hardware
from acclimate.runtime.seeding import own_random_state, seed_with
from acclimate.settings import Settings, changed
from acclimate.tracks import Track
from acclimate.training.job import Job
from acclimate.training.loop import History, Loop, Watcher

HELD_OUT_SHARE = 0.1
HELD_OUT_MOST = 1000
SMALLEST_CLASS_TO_HOLD_OUT = 20
# A target image that a person labelled weighs as much as many source images, but they may not crowd the source out.
ANSWER_WEIGHT = 20
MOST_ANSWERED = 0.4  # of the labelled rows that are drawn


def options_of(settings: Settings, source_free: bool = False) -> Options:
    method = method_named(settings.method)
    if source_free and not method.source_free:
        able = some_of(name for name in registered() if method_named(name).source_free)
        raise AcclimateError(f"{method.name} needs the source images. From a saved model, use one of: {able}.")
    return changed(method.defaults, settings.options)


@dataclass(frozen=True)
class TrainingData:
    """Rows are in the extractor's form. Any number of methods and seeds can train on them."""

    source: np.ndarray
    source_labels: np.ndarray
    target: np.ndarray
    classes: list[Label]
    track: Track
    hardware: Hardware
    answers: RowLabels | None = None  # of the target's rows
    start: Model | None = None  # in place of the source
    hold_out: bool = True
    crops: Sequence[np.ndarray] = ()  # the target's rows for each central crop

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
        if self.answers and len(taught := np.flatnonzero(self.answers.known)):
            weight = min(ANSWER_WEIGHT, max(1, MOST_ANSWERED / (1 - MOST_ANSWERED) * len(rows) / len(taught)))
            rows = mapped_together([rows, self.target[taught]])
            labels = np.concatenate([labels, self.answers.numbers[taught]])
            weights = np.concatenate([weights, np.full(len(taught), weight, np.float32)])
        device, to_inputs = self.hardware.device, self.track.extractor.to_inputs
        return Labelled(rows, labels, weights, device, to_inputs, len(rows) - len(self.source)), Unlabelled(
            self.target, device, to_inputs, self.crops
        )

    def new_method(self, settings: Settings) -> Method:
        source, target = self.domains
        classes = len(self.classes)
        budget = self.track.budget(settings.effort, len(self.source) + len(target), classes)
        job = Job(source, target, classes, self.track, settings.augment, self.hardware, budget, self.start)
        seed_with(settings.seed)
        return method_named(settings.method)(job, options_of(settings, self.start is not None))

    def train(
        self, settings: Settings, folder: Path | None = None, monitor: Watcher | None = None
    ) -> tuple[Method, History]:
        with own_random_state():
            method = self.new_method(settings)
            return method, Loop(method, settings.seed, folder, monitor).train()
