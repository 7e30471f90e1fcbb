"""How much training an effort buys."""

from dataclasses import dataclass

from acclimate.settings import WORK

WORK_FOR_EACH_TEACHER = 6


@dataclass(frozen=True)
class Schedule:
    warm_steps: int  # on the source alone
    steps: int  # adapting

    def scaled(self, factor: float, unit: int = 1) -> "Schedule":
        return Schedule(*(round(factor * each / unit) * unit for each in (self.warm_steps, self.steps)))


@dataclass(frozen=True)
class Budget:
    """The effort can be spent on one network, or on shorter teachers and then students."""

    alone: Schedule
    round_steps: int
    learning_rate: float
    muon_learning_rate: float = 0.0
    head_factor: float = 1.0  # of the learning rate, for a new head on a pretrained encoder
    teacher: Schedule | None = None  # None where the effort buys no student
    teachers: int = 1
    student_steps: tuple[int, ...] = ()


def teachers_for(effort: str) -> int:
    return max(1, WORK[effort] // WORK_FOR_EACH_TEACHER)
