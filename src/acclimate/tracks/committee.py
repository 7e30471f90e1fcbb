"""The track of several unlike backbones and the class names, each with a head of its own and a weight in the vote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from acclimate.data.prototypes import cosines, prototypes_of
from acclimate.nets.committee import Committee
from acclimate.nets.network import Network
from acclimate.settings import Settings
from acclimate.tracks import pretrained, shift, siglip, tuned
from acclimate.tracks.base import Extracted, Track, TrackInputs
from acclimate.tracks.blueprint import Blueprint
from acclimate.tracks.budget import Budget
from acclimate.tracks.extractors import CommitteeExtractor, Extractor, FrozenExtractor, weights_under
from acclimate.tracks.frozen import CENTRE, FrozenTrack, present_prototypes, sample_of

IMAGES_UP_TO = {"quick": 0, "normal": 7_500, "best": 50_000}  # that all members read; of more, they read a sample
MOST_NAMES = 2000
LOGIT_SPREAD = 3.5  # of the names' scores. A head's is less, but it is far surer of its first class than of its second
SHIFT_SAMPLE = 1024


@dataclass(frozen=True)
class CommitteeTrack(FrozenTrack):
    extractor: CommitteeExtractor
    names: Tensor | None = None  # see `Committee`
    skills: Tensor | None = None  # how far above chance each member, and last the names, classify the source

    @classmethod
    def of(cls, blueprint: Blueprint, saved: Mapping[str, Tensor] | None) -> Self:
        def member(number: int, each: Blueprint) -> FrozenExtractor:
            if saved:
                return FrozenExtractor(each, weights_under(f"prefix.{number}.", saved), each.width)
            published = siglip.vision_trunk if each == siglip.BLUEPRINT else pretrained.pretrained_trunk
            return FrozenExtractor.around((published if saved is None else pretrained.empty_trunk)(each), each)

        extractor = CommitteeExtractor([member(*each) for each in enumerate(blueprint.members)])
        centre = saved[CENTRE] if saved else torch.zeros(extractor.width)
        return cls(blueprint, extractor, centre).with_members(extractor.members)

    @property
    def members(self) -> list[FrozenExtractor]:
        return self.extractor.members

    def with_members(self, members: Sequence[FrozenExtractor]) -> Self:
        blueprints = [replace(member.blueprint, width=member.width) for member in members]
        return replace(
            self, extractor=CommitteeExtractor(members), blueprint=replace(self.blueprint, members=blueprints)
        )

    def _number_of(self, role: str) -> int:
        return next(number for number, member in enumerate(self.members) if member.blueprint.role == role)

    def new_network(self, classes: int) -> Network:
        widths, reader = [member.width for member in self.members], self._number_of("reads names")
        names = torch.zeros(classes, widths[reader]) if self.names is None else self.names
        skills = torch.tensor([1.0] * len(widths) + [0.0]) if self.skills is None else self.skills
        weights = skills.square() + F.pad(torch.full((len(widths),), 1e-3), (0, 1))
        return Committee(
            self.centre, widths, self.head_width(classes), weights / weights.sum(), names, float(skills[-1]), reader
        )

    def budget(self, effort: str, images: int, classes: int) -> Budget:
        """The members are each other's teachers, so there are no others."""
        return super().budget("quick", images, classes)

    def _readers(self, inputs: TrackInputs) -> tuple[Self, Self]:
        for_source, for_target = super()._readers(inputs)
        number = self._number_of("tuned")
        on_source = on_target = tuned.tuned_on(self.members[number], inputs.source, inputs.train, inputs.hardware)
        if inputs.adapting:
            first = for_source.members[0], for_target.members[0]
            stores = zip(first, (inputs.source, inputs.target), strict=True)
            source, target = (each.inputs(store.pixels[:SHIFT_SAMPLE], inputs.hardware).cpu() for each, store in stores)
            size = shift.shift_size(source, present_prototypes(source, torch.from_numpy(inputs.labels)), target)
            share = shift.share_due_to_shift(size) * shift.trust_in(len(target))
            on_target = tuned.moved_to(on_source, inputs.target, share, inputs.hardware)

        def with_tuned(track: Self, member: FrozenExtractor) -> Self:
            return track.with_members([*track.members[:number], member, *track.members[number + 1 :]])

        return with_tuned(for_source, on_source), with_tuned(for_target, on_target)

    def extracted(self, inputs: TrackInputs) -> Extracted:
        extracted, classes = super().extracted(inputs), len(inputs.names)
        track = extracted.track
        assert isinstance(track, CommitteeTrack)
        parts = (sample_of(extracted.source) - track.centre).split([member.width for member in self.members], 1)
        labels, read = torch.from_numpy(inputs.labels[: len(parts[0])]), parts[self._number_of("reads names")]
        names = torch.zeros(classes, read.shape[1])
        if inputs.settings.names and classes <= MOST_NAMES:
            names = siglip.embed_names(inputs.names)
            names = F.normalize(names - names.mean(0))
            scores = read @ names.T
            names *= LOGIT_SPREAD / (scores - scores.mean(1, keepdim=True)).std().clamp_min(1e-6)
        opinions = [*(cosines(part, prototypes_of(part, labels, classes)) for part in parts), read @ names.T]
        skills = torch.tensor([_skill(scores.argmax(1), labels) for scores in opinions])
        return replace(extracted, track=replace(track, names=names, skills=skills))

    def cheaper_student(self, images: int, effort: str) -> tuple[Track, int] | None:
        if images <= IMAGES_UP_TO[effort]:
            return None
        first = self.members[0]
        return FrozenTrack(first.blueprint, first, torch.zeros(first.width)), IMAGES_UP_TO[effort]

    def extra_seconds(self, timed: Callable[[Extractor], float], settings: Settings, target_count: int) -> float:
        tuning = 3 * tuned.STEPS * tuned.BATCH * timed(self.members[self._number_of("tuned")])  # forward and backward
        return super().extra_seconds(timed, settings, target_count) + tuning


def _skill(predicted: Tensor, labels: Tensor) -> float:
    """Mean class accuracy, from 0 at chance to 1."""
    counts = labels.bincount()
    accuracy = (labels.bincount((predicted == labels).float())[counts > 0] / counts[counts > 0]).mean()
    chance = 1 / max(2, int((counts > 0).sum()))
    return max(0.0, (float(accuracy) - chance) / (1 - chance))
