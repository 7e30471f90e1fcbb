"""The baseline: the same network, augmentation and number of steps as `auto`, without the target."""

from acclimate.methods.base import Method, register
from acclimate.methods.plan import Phase, Stage


@register
class SourceOnly(Method):
    name = "source-only"

    def stages(self) -> list[Stage]:
        phase = Phase(self.source_losses, [self.network], self.optimiser(share=1.0))
        steps = self.warm_steps + self.steps
        return [Stage("Learning the source", steps, [phase], self.job.budget.round_steps, finish=self.after_warm_up)]
