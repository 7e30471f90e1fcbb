"""DIRT-T (Shu et al., 2018): VADA, then refinement on the target alone, tethered to a recent teacher."""

from dataclasses import dataclass

from acclimate import losses
from acclimate.data.domains import Batch
from acclimate.methods.base import register
from acclimate.methods.vada import Vada, VadaOptions
from acclimate.nets.network import evaluating
from acclimate.training.job import Job
from acclimate.training.stages import Losses, Phase, Stage


@dataclass(frozen=True)
class DirtTOptions(VadaOptions):
    refine_steps: int | None = None  # half as many as `steps`
    teacher_every: int = 5000
    teacher_weight: float = 0.01


@register
class DirtT(Vada):
    name = "dirt-t"
    defaults = DirtTOptions()
    cost = 3.0
    options: DirtTOptions

    def __init__(self, job: Job, options: DirtTOptions) -> None:
        super().__init__(job, options)
        self.teacher = job.new_network().requires_grad_(False)
        self.refine_steps = self.steps // 2 if options.refine_steps is None else options.refine_steps

    def stages(self) -> list[Stage]:
        phase = Phase(self.refinement_losses, [self.network], self.optimiser(share=0.1))
        rounds = max(1, min(self.job.budget.round_steps, self.options.teacher_every))

        def refresh(progress: float) -> None:
            if progress == 0:
                self.network.load_state_dict(self.delivered().state_dict())
            if round(progress * self.refine_steps) % max(1, self.options.teacher_every) < rounds:
                self.teacher.load_state_dict(self.delivered().state_dict())

        return [*super().stages(), Stage("Refining", self.refine_steps, [phase], rounds, refresh, self.after_step)]

    def refinement_losses(self, batch: Batch) -> Losses:
        with evaluating(self.teacher, self.job.hardware):
            taught = self.teacher(batch.target.clean).logits
        target = self.network(batch.target.augmented)
        return {
            **self.target_losses(batch, target),
            "teacher": self.options.teacher_weight * losses.kl_divergence(taught, target.logits),
        }
