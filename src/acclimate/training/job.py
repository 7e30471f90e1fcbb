"""What a method is given to train with."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor, nn

from acclimate.data.domains import Labelled, Unlabelled
from acclimate.model import Model
from acclimate.nets.network import Network, infer
from acclimate.runtime.distributed import ProcessGroup, current_group
from acclimate.runtime.hardware import Hardware
from acclimate.settings import Augmentation
from acclimate.tracks import Track
from acclimate.tracks.budget import Budget

DESCRIBED_ROWS = (2048, 8192)  # the least and the most of a domain; between them, eight for each class


@dataclass(frozen=True)
class Job:
    source: Labelled
    target: Unlabelled
    classes: int
    track: Track
    augmentation: Augmentation
    hardware: Hardware
    budget: Budget
    start: Model | None = None  # to adapt in place of learning the source, which may then be empty
    team: ProcessGroup = field(default_factory=current_group)

    @cached_property
    def augment(self) -> nn.Module:
        return self.track.augment(self.augmentation).to(self.hardware.device)

    @cached_property
    def described(self) -> tuple[Tensor, Tensor]:
        """`Track.describe` of the source's and the target's first rows, which are a random sample of each."""
        count = min(max(DESCRIBED_ROWS[0], 8 * self.classes), DESCRIBED_ROWS[1])
        target = self.track.describe_rows(self.target, torch.arange(min(count, len(self.target))))
        source_rows = torch.arange(min(count, len(self.source)))
        return self.track.describe_rows(self.source, source_rows) if len(source_rows) else target[:0], target

    def new_network(self) -> Network:
        return self.track.new_network(self.classes)

    def infer(
        self, network: Network, domain: Unlabelled, index: Tensor | None = None, averaged: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The logits and features of a domain's clean rows, or of those at `index`. See `Unlabelled.batches`."""
        size, team = self.track.batch_size, self.team
        index = torch.arange(len(domain)) if index is None else index
        if team.world_size == 1 or len(index) < team.world_size:
            return infer(network, domain.batches(size, index, averaged), self.hardware)
        own = infer(
            network, domain.batches(size, index.tensor_split(team.world_size)[team.rank], averaged), self.hardware
        )
        logits, features = zip(*team.all_gather([each.cpu() for each in own]), strict=True)
        return torch.cat(logits).to(self.hardware.device), torch.cat(features).to(self.hardware.device)
