"""Self-training on confident pseudo-labels, as in TripNet, with a curriculum and strong augmentation."""

from dataclasses import dataclass

from torch import Tensor, nn

from acclimate.data.domains import Batch
from acclimate.methods.base import Method, Options
from acclimate.methods.curriculum import admitted_share, vote
from acclimate.methods.pseudo_labels import PseudoLabels
from acclimate.nets.network import Network
from acclimate.training.job import Job
from acclimate.training.stages import Losses

# Without a source, a class with no admitted image would be forgotten, so the others are still drawn this often.
SOURCE_FREE_FLOOR = 0.3


@dataclass(frozen=True)
class SelfTrainingOptions(Options):
    pool: int = 4096  # target images labelled afresh each round; at least 16 a class
    first_share: float = 0.2
    last_share: float = 1.0
    by_class: float | None = None
    neighbours: int | None = None
    anchor: float = 0.5


class SelfTraining(Method):
    source_free = True
    options: SelfTrainingOptions

    def __init__(self, job: Job, options: SelfTrainingOptions) -> None:
        super().__init__(job, options)
        self.pseudo = PseudoLabels(job.target)
        self.by_class = job.track.by_class if options.by_class is None else options.by_class
        self.neighbours = job.track.neighbours if options.neighbours is None else options.neighbours
        self.pool_size = max(options.pool, min(16 * job.classes, 32_768))

    def before_round(self, progress: float) -> None:
        self.relabel(self.network, progress)

    def relabel(self, network: Network, progress: float) -> None:
        job, options = self.job, self.options

        def votes(pool: Tensor) -> Tensor:
            anchor_logits, _ = job.infer(self.witness(), job.target, pool, averaged=True)
            logits, features = job.infer(network, job.target, pool, averaged=True)
            return vote(logits, features, self.neighbours, anchor_logits, options.anchor)

        share = admitted_share(options.first_share, options.last_share, progress)
        others = 0 if job.start is None else SOURCE_FREE_FLOOR
        self.pseudo.refresh(self.pool_size, votes, share, self.by_class, others)

    def trained(self) -> list[nn.Module]:
        # Without the source, the head is all that remembers what each class is.
        return [self.network if self.job.start is None else self.network.encoder]

    def losses(self, batch: Batch) -> Losses:
        if len(self.job.source):
            return self.joint_losses(self.network, batch)
        logits = self.network.trained_logits(batch.target.augmented)
        return {"target": self.cross_entropy(logits, self.pseudo.labels[batch.target.index])}

    def joint_losses(self, network: Network, batch: Batch) -> Losses:
        """Every row counts alike, whichever domain it is from."""
        source, target = network.trained_logits(batch.both).split([batch.source.count, batch.target.count])
        return {
            "source": self.cross_entropy(source, batch.source.labels) * (len(source) / len(target)),
            "target": self.cross_entropy(target, self.pseudo.labels[batch.target.index]),
        }
