"""The stages of `auto`: each teacher learns the source and self-trains, and then each student follows."""

import copy
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from acclimate.data import probe
from acclimate.methods.auto.members import weights_by_agreement
from acclimate.methods.auto.plan import AutoOptions, plan_for
from acclimate.methods.base import register
from acclimate.methods.curriculum import vote
from acclimate.methods.self_training import SelfTraining
from acclimate.nets.committee import Committee
from acclimate.nets.network import Network
from acclimate.tracks import Track
from acclimate.training.job import Job
from acclimate.training.stages import Phase, Stage

SHIFT_SAMPLE = 1024
# A student sees three target rows for each source row, and follows its teachers' labels for half of its steps.
STUDENT_TARGET_MULTIPLE = 3
TAUGHT_SHARE = 0.5


def has_something_to_learn(job: Job) -> bool:
    """Self-training pays where there is a shift, or many more images to learn from. Elsewhere it adds only noise."""
    if job.start or len(job.target) > len(job.source):
        return True
    return probe.separable(*(each[:SHIFT_SAMPLE] for each in job.described))


@register
class Auto(SelfTraining):
    name = "auto"
    defaults = AutoOptions()
    guarded = True
    adapts_inputs = True
    options: AutoOptions

    def __init__(self, job: Job, options: AutoOptions) -> None:
        adapts, track, source = has_something_to_learn(job), job.track, job.source
        if adapts and not job.start:
            track, source = track.aligned(source, job.target, options.centring)
        super().__init__(job if track is job.track else replace(job, track=track, source=source), options)
        self.generation = 0  # how many students have begun
        self.adapts = adapts
        if not adapts:
            self.remark = "The target looks just like the source, so there was nothing to adapt to."
            return
        self.plan = plan_for(job.budget, options, len(job.target), job.classes, has_source=not job.start)
        self.warm_steps, self.steps = self.plan.warm_steps, self.plan.steps
        self.students = nn.ModuleList(track.for_students().new_network(job.classes) for _ in self.plan.student_steps)
        self.other_teachers = nn.ModuleList(self.job.new_network() for _ in range(self.plan.teachers - 1))
        self.anchor = copy.deepcopy(self.unadapted)  # the warm-up, which unlike `unadapted` knows the shift
        self._fixed_votes: dict[int, Tensor] = {}

    def stages(self) -> list[Stage]:
        if not self.adapts:
            return super().stages()
        stages = self._teacher_stages(self.network, "")
        for number, teacher in enumerate(self._networks_of(0)[1:], 2):
            stages += self._teacher_stages(teacher, f", teacher {number}")
        return stages + [self._student_stage(generation) for generation in range(1, len(self.students) + 1)]

    def _teacher_stages(self, teacher: Network, suffix: str) -> list[Stage]:
        def keep_warm_up() -> None:
            for network in (self.anchor, self.unadapted):
                network.load_state_dict(teacher.state_dict())
            if not self.job.start:
                self.job.track.unalign(self.unadapted)

        warm = Phase(partial(self.source_losses, network=teacher), [teacher], self.optimiser(share=1.0))
        other = Phase(partial(self.joint_losses, teacher), [teacher], self.optimiser())
        phases, rounds = self.phases() if teacher is self.network else [other], self.job.budget.round_steps
        return [
            Stage(f"Learning the source{suffix}", self.warm_steps, [warm], rounds, finish=keep_warm_up),
            Stage(f"Adapting{suffix}", self.steps, phases, rounds, partial(self.relabel, teacher)),
        ]

    def relabel(self, network: Network, progress: float) -> None:
        super().relabel(network, progress)
        if isinstance(network, Committee) and isinstance(self.anchor, Committee) and not self.job.start:
            pool = self.pseudo.pool
            with torch.no_grad():
                opinions = self.anchor.opinions(self.job.target.take(pool))
            weights = weights_by_agreement(opinions, self.pseudo.labels[pool], self.job.classes, network.names_skill)
            for each in (network, self.anchor):
                each.head.weights.copy_(weights)

    def _student_stage(self, generation: int) -> Stage:
        (student,) = self._networks_of(generation)
        return Stage(
            "Teaching a student" if generation == 1 else "Teaching another student",
            self.plan.student_steps[generation - 1],
            [Phase(partial(self.joint_losses, student), [student], self.optimiser(share=1.0))],
            2 * self.job.budget.round_steps,
            partial(self._before_student_round, generation),
            finish=partial(self._begin, generation),  # a run may resume after the last round
            target_multiple=STUDENT_TARGET_MULTIPLE,
        )

    def _before_student_round(self, generation: int, progress: float) -> None:
        self._begin(generation)
        size, taught = max(self.pool_size, 2 * self.options.pool), progress < TAUGHT_SHARE
        if taught and len(self.job.target) <= size:  # the teachers no longer change, and every pool is the whole target
            if generation not in self._fixed_votes:
                self._fixed_votes[generation] = self._votes(generation - 1, torch.arange(len(self.job.target)))
            self.pseudo.refresh(size, self._fixed_votes[generation].__getitem__)
        else:
            self.pseudo.refresh(size, partial(self._votes, generation - taught))

    def _votes(self, generation: int, pool: Tensor) -> Tensor:
        outputs = (self.job.infer(each, self.job.target, pool, averaged=True) for each in self._networks_of(generation))
        return torch.stack([vote(logits, features, self.neighbours) for logits, features in outputs]).sum(0)

    def _begin(self, generation: int) -> None:
        self.generation = generation

    def _networks_of(self, generation: int) -> list[Network]:
        networks = [self.students[generation - 1]] if generation else [self.network, *self.other_teachers]
        return networks  # type: ignore[return-value]

    def delivered(self) -> Network:
        return self._networks_of(self.generation)[0] if self.generation else self.network

    def witness(self) -> Network:
        return self.anchor

    def track_of(self, network: Network) -> Track:
        return self.job.track.for_students() if self.generation and network in self.students else self.job.track
