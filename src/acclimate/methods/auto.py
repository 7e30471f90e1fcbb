"""The default: self-training, fitted to the data at hand, with teachers and students where the effort buys them."""

import copy
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import nn

from acclimate.data import probe
from acclimate.methods.base import register
from acclimate.methods.clarity import centring_helps, prototypes_of, sample_of, view_helps
from acclimate.methods.curriculum import IMAGES_PER_NEIGHBOUR, vote
from acclimate.methods.job import Job
from acclimate.methods.plan import Phase, Stage
from acclimate.methods.self_training import SelfTraining, SelfTrainingOptions
from acclimate.nets.backbone import Backbone
from acclimate.nets.network import Network

SHIFT_SAMPLE = 1024
# A student sees three target rows for each source row, and follows its teachers' labels for half of its steps.
STUDENT_TARGET_MULTIPLE = 3
TAUGHT_SHARE = 0.5
STUDENT_COST = 4.4  # of a step, relative to one of the compact network
FIRST_STUDENT_WORK = 4  # in quick runs, of which a teacher takes one; any more goes to a second student


@dataclass(frozen=True)
class AutoOptions(SelfTrainingOptions):
    centring: float = 0.7  # the share of the target's mean that cached features are measured from
    student_steps: int | None = None  # of one student, in place of those that the effort buys
    teachers: int | None = None  # networks that self-train apart, and vote on the first student's labels


def _shifted(job: Job) -> bool:
    samples = (
        probe.describe_rows(each, torch.arange(min(len(each), SHIFT_SAMPLE))) for each in (job.source, job.target)
    )
    return probe.separable(*samples)


@register
class Auto(SelfTraining):
    name = "auto"
    defaults = AutoOptions()
    guarded = True
    looks_closer = True
    options: AutoOptions

    def __init__(self, job: Job, options: AutoOptions) -> None:
        super().__init__(job, options)
        self.generation = 0  # how many students have begun
        self.student_backbone = job.backbone.wider() or job.backbone
        self.student_steps: list[int] = []
        # Self-training pays where there is a shift, or many more images to learn from. Elsewhere it adds only noise.
        if len(job.target) <= len(job.source) and job.start is None and not _shifted(job):
            self.adapts = False
            self.remark = "The target looks just like the source, so there was nothing to adapt to."
        # With no neighbours to correct them, first labels are learnt by heart, so they must be the best there are.
        elif len(job.target) < IMAGES_PER_NEIGHBOUR * job.classes and self.warm_steps and options.warm_steps is None:
            self.warm_steps += self.steps
            self.steps = self.steps // 2 if options.steps is None else self.steps
        elif job.start is None:
            self._plan_students()
        self.students = nn.ModuleList(self.student_backbone.new_network(job.classes) for _ in self.student_steps)
        # Now and then a run loses most of one class to another, for good. Teachers that start apart outvote it.
        teachers = (options.teachers or job.budget.teachers) if self.student_steps else 1
        self.other_teachers = nn.ModuleList(job.new_network() for _ in range(teachers - 1))
        if self.adapts and job.start is None and job.backbone.blueprint.frozen:
            self._prepare_features()

    def _prepare_features(self) -> None:
        job = self.job
        prototypes, whole = prototypes_of(job.source, job.classes), sample_of(job.target)
        helpful = [view for view in job.target.closer if view_helps(prototypes, whole, sample_of(view))]
        self.job = replace(job, target=job.target.with_views(helpful))
        if centring_helps(prototypes, whole):
            networks = self.network, *self.other_teachers, *self.students
            for module in (job.augment, *(each.encoder for each in networks)):
                module.centre = self.options.centring * whole.mean(0).to(job.hardware.device)

    def _plan_students(self) -> None:
        """A slower curriculum loses the rarer styles of a class, so work beyond a quick run's goes to students."""
        options, budget = self.options, self.job.budget
        if options.steps is None and self.student_backbone is not self.job.backbone:
            self._shorten_teachers(1.0)
            spare = budget.work - budget.teachers
            first = min(spare, FIRST_STUDENT_WORK)
            self.student_steps = [round(each * self.steps / STUDENT_COST) for each in (first, spare - first) if each]
        elif options.steps is None and self.job.backbone.blueprint.frozen and budget.teachers > 1:
            self._shorten_teachers(budget.teachers**-0.5)  # heads gain more from a vote than from further steps
            self.student_steps = [self.steps]
        if options.student_steps is not None:
            self.student_steps = [options.student_steps] if options.student_steps else []

    def _shorten_teachers(self, share: float) -> None:
        """Give each this share of the budget's steps, however much work the effort buys."""
        self.steps = round(share * self.job.budget.steps)
        if self.options.warm_steps is None:
            self.warm_steps = round(share * self.job.budget.warm_steps)

    def stages(self) -> list[Stage]:
        stages = super().stages()
        for number, teacher in enumerate(self.other_teachers, 2):
            stages[-1] = replace(stages[-1], finish=partial(self._change_places, teacher))
            stages += [replace(stage, name=f"{stage.name}, teacher {number}") for stage in super().stages()]
        return stages + [
            Stage(
                "Teaching a student" if generation == 1 else "Teaching another student",
                steps,
                [Phase(partial(self.joint_losses, student), [student], self.optimiser(share=1.0))],
                2 * self.job.budget.round_steps,
                partial(self.before_student_round, generation),
                finish=partial(self._begin, generation),  # a run may resume after the last round
                target_multiple=STUDENT_TARGET_MULTIPLE,
            )
            for generation, (student, steps) in enumerate(zip(self.students, self.student_steps, strict=True), 1)
        ]

    def _change_places(self, fresh: nn.Module) -> None:
        """`fresh` keeps what `network` has learnt, and `network` starts again from its weights."""
        learnt = copy.deepcopy(self.network.state_dict())
        self.network.load_state_dict(fresh.state_dict())
        fresh.load_state_dict(learnt)

    def before_student_round(self, generation: int, progress: float) -> None:
        self._begin(generation)
        job, pool = self.job, self.pool(2 * self.options.pool)
        votes = [
            vote(*job.infer(labeller, job.target, pool, averaged=True), self.options.neighbours)
            for labeller in self._networks_of(generation - (progress < TAUGHT_SHARE))
        ]
        self.pseudo_labels[pool] = torch.stack(votes).sum(0).argmax(1)
        job.target.draw_only(pool)

    def _begin(self, generation: int) -> None:
        self.generation = generation

    def _networks_of(self, generation: int) -> list[Network]:
        networks = [self.students[generation - 1]] if generation else [self.network, *self.other_teachers]
        return networks  # type: ignore[return-value]

    def delivered(self) -> Network:
        return self._networks_of(self.generation)[0]

    def backbone_of(self, network: Network) -> Backbone:
        return self.student_backbone if network in self.students else self.job.backbone
