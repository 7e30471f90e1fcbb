"""The default: self-training on confident pseudo-labels, as in TripNet, with a curriculum and strong augmentation."""

from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from acclimate.data import probe
from acclimate.data.domains import Batch
from acclimate.methods.base import Method, Options, register
from acclimate.methods.clarity import centring_helps, prototypes_of, sample_of, view_helps
from acclimate.methods.curriculum import IMAGES_PER_NEIGHBOUR, admit, admitted_share, vote
from acclimate.methods.job import Job
from acclimate.methods.plan import Losses, Phase, Stage
from acclimate.nets.backbone import Backbone
from acclimate.nets.network import Network

SHIFT_SAMPLE = 1024
# Without a source, a class with no admitted image would be forgotten, so the others are still drawn this often.
SOURCE_FREE_FLOOR = 0.3
# A student sees three target rows for each source row, and follows its teacher's labels for half of its steps.
STUDENT_TARGET_MULTIPLE = 3
TAUGHT_SHARE = 0.5
STUDENT_COST = 4.4  # of a step, relative to one of the compact network
FIRST_STUDENT_WORK = 4  # in quick runs; any more work goes to a second student


@dataclass(frozen=True)
class AutoOptions(Options):
    pool: int = 4096  # target images labelled afresh each round; at least 16 a class
    first_share: float = 0.2
    last_share: float = 1.0
    by_class: float = 0.5
    neighbours: int = 10
    anchor: float = 0.5
    centring: float = 0.7  # the share of the target's mean that cached features are measured from
    student_steps: int | None = None  # of one student, in place of those that the effort buys


def _shifted(job: Job) -> bool:
    samples = (
        probe.describe_rows(each, torch.arange(min(len(each), SHIFT_SAMPLE))) for each in (job.source, job.target)
    )
    return probe.separable(*samples)


@register
class Auto(Method):
    name = "auto"
    defaults = AutoOptions()
    source_free = True
    guarded = True
    looks_closer = True
    options: AutoOptions
    pseudo_labels: Tensor

    def __init__(self, job: Job, options: AutoOptions) -> None:
        super().__init__(job, options)
        self.register_buffer("pseudo_labels", torch.zeros(len(job.target), dtype=torch.int64), persistent=False)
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
        if self.adapts and job.start is None and job.backbone.blueprint.frozen:
            self._prepare_features()

    def _prepare_features(self) -> None:
        job = self.job
        prototypes, whole = prototypes_of(job.source, job.classes), sample_of(job.target)
        helpful = [view for view in job.target.closer if view_helps(prototypes, whole, sample_of(view))]
        self.job = replace(job, target=job.target.with_views(helpful))
        if centring_helps(prototypes, whole):
            for module in (job.augment, *(each.encoder for each in (self.network, *self.students))):
                module.centre = self.options.centring * whole.mean(0).to(job.hardware.device)

    def _plan_students(self) -> None:
        """A slower curriculum loses the rarer styles of a class, so work beyond a quick run's goes to students."""
        options, budget, work = self.options, self.job.budget, self.job.budget.work
        if options.steps is None and self.student_backbone is not self.job.backbone:
            self.steps = budget.steps
            self.warm_steps = budget.warm_steps if options.warm_steps is None else options.warm_steps
            first = min(work - 1, FIRST_STUDENT_WORK)
            self.student_steps = [round(each * self.steps / STUDENT_COST) for each in (first, work - 1 - first) if each]
        if options.student_steps is not None:
            self.student_steps = [options.student_steps] if options.student_steps else []

    def stages(self) -> list[Stage]:
        return [
            *super().stages(),
            *(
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
            ),
        ]

    def before_round(self, progress: float) -> None:
        job, options = self.job, self.options
        pool = self._pool(options.pool)
        unadapted_logits, _ = job.infer(self.unadapted, job.target, pool, averaged=True)
        logits, features = job.infer(self.network, job.target, pool, averaged=True)
        confidence, labels = vote(logits, features, options.neighbours, unadapted_logits, options.anchor).max(1)
        self.pseudo_labels[pool] = labels
        share = admitted_share(options.first_share, options.last_share, progress)
        admitted = admit(confidence, labels, share, options.by_class)
        job.target.draw_only(pool, admitted.float().clamp_min(0 if job.start is None else SOURCE_FREE_FLOOR))

    def before_student_round(self, generation: int, progress: float) -> None:
        self._begin(generation)
        labeller = self._network_of(generation - (progress < TAUGHT_SHARE))
        pool = self._pool(2 * self.options.pool)
        logits, features = self.job.infer(labeller, self.job.target, pool, averaged=True)
        self.pseudo_labels[pool] = vote(logits, features, self.options.neighbours).argmax(1)
        self.job.target.draw_only(pool)

    def _begin(self, generation: int) -> None:
        self.generation = generation

    def _pool(self, size: int) -> Tensor:
        return self.job.target.pool(max(size, min(16 * self.job.classes, 32_768)))

    def _network_of(self, generation: int) -> Network:
        return [self.network, *self.students][generation]  # type: ignore[return-value]

    def delivered(self) -> Network:
        return self._network_of(self.generation)

    def backbone_of(self, network: Network) -> Backbone:
        return self.student_backbone if network in self.students else self.job.backbone

    def trained(self) -> list[nn.Module]:
        # Without the source, the head is all that remembers what each class is.
        return [self.network if self.job.start is None else self.network.encoder]

    def losses(self, batch: Batch) -> Losses:
        if len(self.job.source):
            return self.joint_losses(self.network, batch)
        logits = self.network(batch.target.augmented).logits
        return {"target": self.cross_entropy(logits, self.pseudo_labels[batch.target.index])}

    def joint_losses(self, network: nn.Module, batch: Batch) -> Losses:
        """Every row counts alike, whichever domain it is from."""
        source, target = network(batch.both).logits.split([batch.source.count, batch.target.count])
        return {
            "source": self.cross_entropy(source, batch.source.labels) * (len(source) / len(target)),
            "target": self.cross_entropy(target, self.pseudo_labels[batch.target.index]),
        }
