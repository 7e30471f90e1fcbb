"""Accuracy on labelled data during and after training. It is logged, and nothing reads it back."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from acclimate.assess.metrics import check_classes, tally
from acclimate.data.classes import class_numbers
from acclimate.data.domains import Unlabelled
from acclimate.data.imageset import ImageSet
from acclimate.data.store import decode_to_store
from acclimate.methods import Method
from acclimate.nets.features import training_rows
from acclimate.nets.network import Network
from acclimate.task import Task, reported

CURVE_IMAGES = 2000


class Monitor:
    def __init__(self, images: ImageSet, task: Task) -> None:
        check_classes(images, task.classes)
        resize = task.backbone.blueprint.resize
        store = reported(decode_to_store(replace(images, reading=task.reading), resize, "Decoding the labelled set"))
        self.domain = Unlabelled(
            training_rows(store, task.backbone, task.hardware, "Its features"), task.hardware.device
        )
        self.labels = list(map(str, store.labels()))
        self.classes = task.classes

    def __call__(self, method: Method) -> dict[str, float]:
        """A point on each network's curve, from a random sample."""
        truth = class_numbers(self.labels[:CURVE_IMAGES], self.classes)
        networks = {"delivered": method.delivered(), **method.companions()}
        return {
            name: float((self._predicted(method, each, len(truth)) == truth).mean()) for name, each in networks.items()
        }

    def score(self, method: Method, network: Network) -> dict[str, Any]:
        result = tally(self.labels, self._predicted(method, network, len(self.labels)), self.classes)
        return {name: result[name] for name in ("accuracy", "mean_class_accuracy", "count", "per_class")}

    def _predicted(self, method: Method, network: Network, count: int) -> np.ndarray:
        parts = (method.job.infer(network, self.domain, rows)[0].argmax(1) for rows in torch.arange(count).split(8192))
        return torch.cat(list(parts)).cpu().numpy()
