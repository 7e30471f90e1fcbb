"""What each of the papers' ideas adds to `auto`, and what its own parts do, scored on the target that it adapted to.

python benchmarks/ablation.py --data DIR --tasks svhn-mnist leaves
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from accuracy import TASKS
from conditions import SKETCHED, load_case
from torch import Tensor, nn

from acclimate import losses
from acclimate.data.domains import Batch
from acclimate.methods import register
from acclimate.methods.auto import Auto, AutoOptions
from acclimate.nets.heads import perceptron
from acclimate.nets.network import Output
from acclimate.settings import Settings
from acclimate.training.job import Job
from acclimate.training.stages import Losses


def watched(network: nn.Module, compute: Callable[[], Losses]) -> tuple[Output, Losses]:
    """The losses, and the network's output on the way to them."""
    outputs = []
    with network.register_forward_hook(lambda _, inputs, output: outputs.append(output)):
        terms = compute()
    return outputs[0], terms


class WithIdea(Auto):
    """`auto` with one more term, for its first network and for every student."""

    def __init__(self, job: Job, options: AutoOptions) -> None:
        super().__init__(job, options)
        for network in {self.network, self.unadapted, self.anchor, *self.students}:
            self.equip(network)

    def equip(self, network: nn.Module) -> None:
        pass

    def term(self, network: nn.Module, features: Tensor, labels: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError

    def joint_losses(self, network: nn.Module, batch: Batch) -> Losses:
        output, terms = watched(network, partial(super().joint_losses, network, batch))
        labels = torch.cat([batch.source.labels, self.pseudo.labels[batch.target.index]])
        return {**terms, self.name: self.term(network, output.features, labels, batch)}


@register
class Separability(WithIdea):
    name = "separability"

    def term(self, network: nn.Module, features: Tensor, labels: Tensor, batch: Batch) -> Tensor:
        return 2 * losses.separability(features, labels, labels >= 0, self.job.classes) / len(labels)


@register
class Discriminator(WithIdea):
    name = "discriminator"

    def equip(self, network: nn.Module) -> None:
        network.discriminator = perceptron([network.width, 256, 1])

    def term(self, network: nn.Module, features: Tensor, labels: Tensor, batch: Batch) -> Tensor:
        logits = network.discriminator(losses.reverse_gradient(features, 0.1))
        return losses.discrimination(*logits.split([batch.source.count, batch.target.count])) / 2


@register
class Clustering(WithIdea):
    name = "clustering"

    def equip(self, network: nn.Module) -> None:
        network.register_buffer("centres", torch.zeros(self.job.classes, network.width))

    def term(self, network: nn.Module, features: Tensor, labels: Tensor, batch: Batch) -> Tensor:
        features, labels = F.normalize(features[batch.source.count :]), labels[batch.source.count :]
        centres = losses.accumulate_centres(network.centres.clone(), features, labels, 0.9)
        network.centres.copy_(centres.detach())
        return 0.3 * (losses.clustering(features, labels, centres) + losses.orthogonality(centres) / len(centres))


@register
class Specialist(Auto):
    """A second network learns the target alone, and each is drawn to the other's predictions. The first is scored."""

    name = "specialist"

    def __init__(self, job: Job, options: AutoOptions) -> None:
        super().__init__(job, options)
        self.specialist = copy.deepcopy(self.network)

    def relabel(self, network: nn.Module, progress: float) -> None:
        if progress == 0:
            self.specialist.load_state_dict(self.network.state_dict())
        super().relabel(network, progress)

    def trained(self) -> list[nn.Module]:
        return [self.network, self.specialist]

    def losses(self, batch: Batch) -> Losses:
        output, terms = watched(self.network, partial(super().losses, batch))
        shared, own = output.halves()[1].logits, self.specialist(batch.both.chunk(2)[1]).logits
        return {
            **terms,
            "specialist": self.cross_entropy(own, self.pseudo.labels[batch.target.index]),
            "similarity": 0.1 * (losses.similarity(shared, own) + losses.similarity(own, shared)),
        }


@register
class NoStudent(Auto):
    """The same work, all of it spent on the first network."""

    name = "no-student"

    def __init__(self, job: Job, options: AutoOptions) -> None:
        super().__init__(replace(job, budget=replace(job.budget, teacher=None)), options)


@register
class NoCentring(Auto):
    name = "no-centring"
    defaults = AutoOptions(centring=0.0)


ROWS = ("auto", "separability", "discriminator", "clustering", "specialist", "no-student", "no-centring", "no-crops")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", required=True, choices=[*TASKS, SKETCHED])
    parser.add_argument("--rows", nargs="+", default=ROWS, choices=ROWS)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--backbone", default="auto", help="the added terms need a single backbone")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    print("| task | row | accuracy | seconds |\n|---|---|---|---|")
    for task in arguments.tasks:
        settings = Settings(effort=arguments.effort, backbone=arguments.backbone)
        case = load_case(task, arguments.data, settings)
        shared = case.data.arrays_for(settings)
        for row in arguments.rows:
            started, scores = time.monotonic(), []
            name, arrays = ("auto", replace(shared, crops=())) if row == "no-crops" else (row, shared)
            for seed in range(arguments.seeds):
                method, _ = arrays.train(Settings(name, effort=arguments.effort, seed=seed))
                predicted = method.job.infer(method.delivered(), method.job.target)[0].argmax(1).cpu().numpy()
                scores.append(100 * (predicted == case.truth).mean())
            seconds = (time.monotonic() - started) / arguments.seeds
            print(f"| {task} | {row} | {statistics.mean(scores):.2f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
