"""How much of the machine a whole training step uses, augmentation and optimisers included.

    python benchmarks/step.py

The rate counts the matrix products and convolutions of a step. On CUDA, the same step is also timed without its graph.
"""

import time
from collections.abc import Callable

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from acclimate.pipeline.train import TrainingData
from acclimate.runtime.hardware import choose_hardware
from acclimate.settings import Settings
from acclimate.tracks import track_for
from acclimate.tracks.blueprint import Blueprint
from acclimate.training.stepper import Stepper

STEPS = 100
HARDWARE = choose_hardware()


def seconds_each(repeat: Callable[[int], object]) -> float:
    repeat(10)
    started = time.monotonic()
    repeat(STEPS)
    return (time.monotonic() - started) / STEPS


def matrix_rate() -> float:
    side = 8192 if HARDWARE.device.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=HARDWARE.device, dtype=getattr(torch, HARDWARE.precision))
    return 2 * side**3 / seconds_each(lambda count: sum((matrix @ matrix)[0, 0] for _ in range(count)).item())


def main() -> None:
    random = np.random.default_rng(0)
    images, labels = random.integers(256, size=(20_000, 32, 32, 3), dtype=np.uint8), random.integers(10, size=5000)
    arrays = TrainingData(images[:5000], labels, images, list(range(10)), track_for(Blueprint("compact", 32)), HARDWARE)
    method, peak = arrays.new_method(Settings()).to(HARDWARE.device).train(), matrix_rate()
    print(f"{HARDWARE.device}, {HARDWARE.precision}: matrix products at {peak / 1e9:,.0f} GFLOP/s\n")
    print("| stage | ms | GFLOP/s | share of that rate | ms without the graph |\n|---|---|---|---|---|")
    all_work = all_seconds = 0.0
    for stage in method.stages():
        with HARDWARE.repeatable():
            stepper, eager = Stepper(method, stage), Stepper(method, stage)
            eager.capturable = False
            with FlopCounterMode(display=False) as counter:
                eager.run(0, 1)
            seconds = seconds_each(lambda count, stepper=stepper: stepper.run(0, count))
            plain = (
                f"{1000 * seconds_each(lambda count, eager=eager: eager.run(0, count)):.1f}" if stepper.graph else ""
            )
        rate = counter.get_total_flops() / seconds
        print(f"| {stage.name} | {1000 * seconds:.1f} | {rate / 1e9:,.0f} | {rate / peak:.0%} | {plain} |")
        all_work, all_seconds = all_work + stage.steps * seconds * rate, all_seconds + stage.steps * seconds
    rate = all_work / all_seconds
    print(f"| all steps of a default run | | {rate / 1e9:,.0f} | {rate / peak:.0%} | |")


if __name__ == "__main__":
    main()
