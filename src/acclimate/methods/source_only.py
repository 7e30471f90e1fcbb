"""The baseline: the same network, augmentation and number of steps as `auto`, without the target."""

from acclimate.methods.base import Method, Options, register
from acclimate.training.job import Job


@register
class SourceOnly(Method):
    name = "source-only"

    def __init__(self, job: Job, options: Options) -> None:
        super().__init__(job, options)
        self.adapts = False
