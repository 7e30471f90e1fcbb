"""What `auto` trains, and for how long: a pure function of the sizes, the budget and the options."""

from dataclasses import dataclass

from acclimate.methods.curriculum import IMAGES_PER_NEIGHBOUR
from acclimate.methods.self_training import SelfTrainingOptions
from acclimate.tracks.budget import Budget


@dataclass(frozen=True)
class AutoOptions(SelfTrainingOptions):
    centring: float = 1.0  # the share of the estimated shift between cached features that is taken out
    student_steps: int | None = None  # of one student, in place of those that the effort buys
    teachers: int | None = None  # networks that self-train apart, and vote on the first student's labels


@dataclass(frozen=True)
class Plan:
    warm_steps: int  # of each teacher, on the source alone
    steps: int  # of each teacher, self-training
    teachers: int = 1
    student_steps: tuple[int, ...] = ()


def plan_for(budget: Budget, options: AutoOptions, target_count: int, classes: int, has_source: bool) -> Plan:
    def chosen(option: int | None, otherwise: int) -> int:
        return otherwise if option is None else option

    steps = chosen(options.steps, budget.alone.steps)
    if not has_source:
        return Plan(0, steps)
    if target_count < IMAGES_PER_NEIGHBOUR * classes and options.warm_steps is None:
        # With no neighbours to correct them, first labels are learnt by heart, so they must be the best there are.
        return Plan(budget.alone.warm_steps + steps, chosen(options.steps, steps // 2))
    taught = budget.teacher if options.steps is None else None
    schedule, students = (taught, budget.student_steps) if taught else (budget.alone, ())
    if options.student_steps is not None:
        students = (options.student_steps,) if options.student_steps else ()
    # Now and then a run loses most of one class to another, for good. Teachers that start apart outvote it.
    teachers = (options.teachers or budget.teachers) if students else 1
    return Plan(
        chosen(options.warm_steps, schedule.warm_steps), chosen(options.steps, schedule.steps), teachers, students
    )
