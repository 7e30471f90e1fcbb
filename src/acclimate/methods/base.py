"""The base class of every method, and the registry."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

import torch.nn.functional as F
from torch import Tensor, nn

from acclimate.data.domains import Batch
from acclimate.errors import AcclimateError
from acclimate.nets.network import Network
from acclimate.settings import unknown
from acclimate.tracks import Track
from acclimate.training.job import Job
from acclimate.training.stages import Losses, Optimiser, Phase, Stage, Trainable

# Adaptation starts from trained weights, and keeps more of them at a lower rate.
ADAPT_RATE_SHARE = 0.6


@dataclass(frozen=True)
class Options:
    """Settings that every method has. Those left as None follow the effort and the backbone."""

    warm_steps: int | None = None  # on the source alone, before adapting
    steps: int | None = None
    batch: int = 64  # from each domain
    optimiser: Literal["one-cycle", "adam"] = "one-cycle"
    rate: float | None = None  # the learning rate
    label_smoothing: float = 0.05
    balance_source: bool = True  # draw every source class equally often

    def __post_init__(self) -> None:
        if self.batch < 2 or self.label_smoothing >= 1:
            raise AcclimateError("batch must be at least 2, and label_smoothing under 1.")


class Method(Trainable):
    """Warms up on the source, then adapts. The simplest subclass overrides `losses` alone.

    Whatever a method learns must live in its parameters and buffers, which is what a checkpoint saves.
    """

    name: ClassVar[str]
    defaults: ClassVar[Options] = Options()
    source_free: ClassVar[bool] = False  # can start from a saved model, with no source images
    guarded: ClassVar[bool] = False  # the unadapted network is delivered if the evidence says that adapting hurt
    adapts_inputs: ClassVar[bool] = False  # lets the target decide how photos are read: zoom, crops and statistics
    cost: ClassVar[float] = 1.0  # of a step, relative to one joint pass; dearer methods take fewer steps

    def __init__(self, job: Job, options: Any) -> None:
        super().__init__()
        self.job, self.options = job, options
        self.network = job.new_network()
        self.unadapted = job.new_network().requires_grad_(False)  # the network as the warm-up left it
        self.adapts = True
        self.remark: str | None = None  # for the user, if there was a reason not to adapt
        schedule = job.budget.alone
        self.warm_steps: int = schedule.warm_steps if options.warm_steps is None else options.warm_steps
        if job.start is not None:
            self.network.load_state_dict(job.start.trained.network.state_dict())
            self.warm_steps = 0
        self.steps: int = round(schedule.steps / self.cost) if options.steps is None else options.steps

    @property
    def has_unadapted(self) -> bool:
        """A method that skips the warm-up leaves no unadapted network to compare with."""
        return self.adapts and (self.warm_steps > 0 or self.job.start is not None)

    def losses(self, batch: Batch) -> Losses:
        raise NotImplementedError

    def trained(self) -> list[nn.Module]:
        """The modules that `losses` moves. Frozen parameters in them stay put."""
        return [self]

    def phases(self) -> list[Phase]:
        return [Phase(self.losses, self.trained(), self.optimiser())]

    def before_round(self, progress: float) -> None:
        """Runs between rounds of adaptation steps, where it may label the target or reweigh it."""

    def after_step(self) -> None:
        """Runs after each adaptation step's last phase."""

    def after_warm_up(self) -> None:
        self.unadapted.load_state_dict(self.network.state_dict())

    def stages(self) -> list[Stage]:
        rounds = self.job.budget.round_steps
        warm = Phase(self.source_losses, [self.network], self.optimiser(share=1.0))
        if not self.adapts:
            return [Stage("Learning the source", self.warm_steps + self.steps, [warm], rounds)]
        return [
            Stage("Learning the source", self.warm_steps, [warm], rounds, finish=self.after_warm_up),
            Stage("Adapting", self.steps, self.phases(), rounds, self.before_round, self.after_step),
        ]

    def delivered(self) -> Network:
        return self.network

    def witness(self) -> Network:
        """A network that has seen no pseudo-label, whose opinion is evidence about the delivered one."""
        return self.unadapted

    def track_of(self, network: Network) -> Track:
        return self.job.track

    def companions(self) -> dict[str, Network]:
        """Other networks worth keeping with the run, by name."""
        return {}

    def class_centres(self) -> Tensor | None:
        """Centres that the method keeps in the delivered network's unit feature space, for the figures."""
        return None

    def optimiser(self, share: float = ADAPT_RATE_SHARE) -> Optimiser:
        budget = self.job.budget
        rate = budget.learning_rate if self.options.rate is None else self.options.rate
        if self.options.optimiser == "adam":
            return Optimiser(rate, "adam")
        muon_rate = budget.muon_learning_rate * share * rate / budget.learning_rate
        return Optimiser(rate * share, muon_learning_rate=muon_rate, head_factor=budget.head_factor)

    def source_losses(self, batch: Batch, network: Network | None = None) -> Losses:
        logits = (network or self.network).trained_logits(batch.source.augmented)
        return {"source": self.cross_entropy(logits, batch.source.labels)}

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """`logits` is (N, classes), or (N, classes, members) for the mean of each member's own loss."""
        labels = labels.view(-1, *[1] * (logits.ndim - 2)).expand(-1, *logits.shape[2:])
        return F.cross_entropy(logits, labels, label_smoothing=self.options.label_smoothing)


M = TypeVar("M", bound=type[Method])
_METHODS: dict[str, type[Method]] = {}


def register(method: M) -> M:
    """A class decorator that makes a method available under its `name`."""
    _METHODS[method.name] = method
    return method


def registered() -> list[str]:
    return sorted(_METHODS)


def method_named(name: str) -> type[Method]:
    if name not in _METHODS:
        raise unknown("method", name, registered())
    return _METHODS[name]
