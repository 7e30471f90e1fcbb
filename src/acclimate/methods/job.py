"""What a method is given, and how much work each effort buys."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from acclimate.data.domains import Labelled, Unlabelled
from acclimate.hardware import Hardware
from acclimate.nets.backbone import Backbone
from acclimate.nets.blueprint import Blueprint
from acclimate.nets.network import Network, infer
from acclimate.settings import WORK
from acclimate.team import Team, present_team

WORK_FOR_EACH_TEACHER = 6


@dataclass(frozen=True)
class Budget:
    """The schedule that suits a kind of backbone."""

    warm_steps: int
    steps: int
    round_steps: int
    rate: float
    muon_rate: float = 0.0
    work: int = 1  # the effort buys this many times those steps
    teachers: int = 1  # networks that it can train apart, to vote


def budget_for(blueprint: Blueprint, effort: str, images: int, classes: int) -> Budget:
    work = WORK[effort]
    teachers = max(1, work // WORK_FOR_EACH_TEACHER)
    if blueprint.frozen:
        # A head converges in moments, so effort buys a larger backbone rather than many more steps.
        scale = work**0.5 * min(max(1, (images / 4000) ** 0.5, classes / 100), 10)
        return Budget(_rounded(200 * scale, 25), _rounded(400 * scale, 25), 25, 1e-3, teachers=teachers)
    if blueprint.pretrained:
        return Budget(100, 200, 50, 5e-5, work=work, teachers=teachers)
    scale = min(max(0.15, (images / 10_000) ** 0.5), 1)
    return Budget(_rounded(1200 * scale, 100), _rounded(2000 * scale, 100), 100, 3e-3, 0.02, work, teachers)


def _rounded(steps: float, unit: int) -> int:
    return round(steps / unit) * unit


@dataclass(frozen=True)
class Job:
    source: Labelled
    target: Unlabelled
    classes: int
    backbone: Backbone
    augment: nn.Module
    hardware: Hardware
    budget: Budget
    start: Network | None = None  # weights to adapt in place of learning the source, which may then be empty
    team: Team = field(default_factory=present_team)

    def new_network(self) -> Network:
        return self.backbone.new_network(self.classes)

    def infer(
        self, network: Network, domain: Unlabelled, index: Tensor | None = None, averaged: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The logits and features of a domain's clean rows, or of those at `index`. See `Unlabelled.batches`."""
        size, team = self.backbone.blueprint.network_batch, self.team
        index = torch.arange(len(domain)) if index is None else index
        if team.size == 1 or len(index) < team.size:
            return infer(network, domain.batches(size, index, averaged), self.hardware)
        own = infer(network, domain.batches(size, index.tensor_split(team.size)[team.rank], averaged), self.hardware)
        logits, features = zip(*team.gather([each.cpu() for each in own]), strict=True)
        return torch.cat(logits).to(self.hardware.device), torch.cat(features).to(self.hardware.device)
