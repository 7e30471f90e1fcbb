"""Accuracy on labelled data during and after training. It is logged, and nothing reads it back."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from acclimate.assess.metrics import check_classes, tally
from acclimate.data.classes import match_classes
from acclimate.data.domains import Unlabelled
from acclimate.data.imageset import ImageSet
from acclimate.data.rows import RowLabels
from acclimate.data.store import decode_to_store, report_unreadable
from acclimate.methods import Method
from acclimate.nets.network import Network
from acclimate.pipeline.prepare import DecodedData
from acclimate.tracks import Track

CURVE_IMAGES = 2000


class Monitor:
    def __init__(self, images: ImageSet, data: DecodedData) -> None:
        check_classes(images, data.classes)
        images = replace(images, reading=data.reading)
        self.store = decode_to_store(images, data.track.blueprint.resize, "Decoding the labelled set")
        report_unreadable(images, self.store.problems)
        self.labels = list(map(str, self.store.labels()))
        self.classes, self.hardware = data.classes, data.hardware

    def reading_as(self, track: Track) -> "Monitor":
        """Called before each training, since a track settles how it reads images only once it has seen the data."""
        rows = track.extractor.rows(self.store, self.hardware, "Its features")
        self.domain = Unlabelled(rows, self.hardware.device, track.extractor.to_inputs)
        return self

    def __call__(self, method: Method) -> dict[str, float]:
        """A point on each network's curve, from a random sample."""
        truth = match_classes(self.labels[:CURVE_IMAGES], self.classes)
        networks = {"delivered": method.delivered(), **method.companions()}
        return {
            name: float(self._predicted(method, each, len(truth)).agrees_with(truth).mean())
            for name, each in networks.items()
        }

    def score(self, method: Method, network: Network) -> dict[str, Any]:
        result = tally(self.labels, self._predicted(method, network, len(self.labels)), self.classes)
        return {name: result[name] for name in ("accuracy", "mean_class_accuracy", "count", "per_class")}

    def _predicted(self, method: Method, network: Network, count: int) -> RowLabels:
        parts = (method.job.infer(network, self.domain, rows)[0].argmax(1) for rows in torch.arange(count).split(8192))
        return RowLabels.where(np.ones(count, bool), torch.cat(list(parts)).cpu().numpy())
