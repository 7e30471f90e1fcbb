"""Wu et al., "Improving Domain-Specific Classification by Collaborative Learning with Adaptation Networks", 2019."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from acclimate import losses
from acclimate.data.domains import Batch
from acclimate.losses.predictions import Similarity
from acclimate.methods.base import register
from acclimate.methods.vada import Vada, VadaOptions
from acclimate.nets.ema import ModelEma
from acclimate.nets.network import Network
from acclimate.training.job import Job
from acclimate.training.stages import Losses


@dataclass(frozen=True)
class CollabOptions(VadaOptions):
    similarity: Similarity = "kl"
    mutual_weight: float = 0.1  # lambda_m
    cluster_weight: float = 0.01  # lambda_c; 0 is the variant without clustering
    orthogonality_weight: float = 0.1  # mu
    centre_momentum: float = 0.9  # alpha
    # For this share of the steps, the adaptation network ignores the other, and its target terms weigh a tenth.
    head_start: float = 0.0


@register
class Collab(Vada):
    """`network` is the paper's adaptation network, and `specialist` its target-specific one."""

    name = "collab"
    defaults = CollabOptions()
    cost = 3.0
    options: CollabOptions
    centres: Tensor

    def __init__(self, job: Job, options: CollabOptions) -> None:
        super().__init__(job, options)
        self.specialist = job.new_network()
        self.specialist_ema = ModelEma(self.specialist, options.average)
        self.register_buffer("centres", torch.zeros(job.classes, self.specialist.width))

    def after_warm_up(self) -> None:
        super().after_warm_up()
        if self.warm_steps:  # a short run has no time to teach the specialist from nothing
            self.specialist.load_state_dict(self.network.state_dict())

    def trained(self) -> list[nn.Module]:
        # Each network's loss holds the other's prediction fixed, so one backward pass is Algorithm 1's two.
        return [self.network, self.specialist]

    def losses(self, batch: Batch) -> Losses:
        """Eq. 4 and Eq. 6."""
        options, inputs = self.options, batch.target.augmented
        source, adapted, special = self.job.hardware.at_once(
            partial(self.aside, batch.source.augmented), partial(self.network, inputs), partial(self.specialist, inputs)
        )
        specialist_vat = partial(self.vat, options.target_weight, self.specialist, inputs, special)
        terms = {
            **self.adaptation_losses(batch, source, adapted, specialist_vat=specialist_vat),
            "mutual": options.mutual_weight * losses.similarity(adapted.logits, special.logits, options.similarity),
            "specialist_mutual": options.mutual_weight
            * losses.similarity(special.logits, adapted.logits, options.similarity),
        }
        if options.head_start:
            joined = (batch.progress >= options.head_start).float()
            terms["mutual"] = joined * terms["mutual"]
            terms |= {name: (0.1 + 0.9 * joined) * terms[name] for name in ("entropy", "target_vat")}
        # Eq. 8 pulls the centres to unit length; unit features make its weights the same for every backbone.
        features, labels = map(self.job.team.whole_batch, (F.normalize(special.features), adapted.logits.argmax(1)))
        centres = losses.accumulate_centres(self.centres, features, labels, options.centre_momentum)
        self.next_centres = centres.detach()
        if weight := options.cluster_weight:
            terms["clustering"] = weight * losses.clustering(features, labels, centres)
            terms["orthogonality"] = weight * options.orthogonality_weight * losses.orthogonality(centres)
        return terms

    def after_step(self) -> None:
        super().after_step()
        self.centres.copy_(self.next_centres)
        self.specialist_ema.update(self.specialist)

    def delivered(self) -> Network:
        return self.specialist_ema.network if self.specialist_ema.updates else self.network

    def class_centres(self) -> Tensor:
        return self.centres

    def companions(self) -> dict[str, Network]:
        return {"adaptation": super().delivered()}
