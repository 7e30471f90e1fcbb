"""Random numbers that follow from a seed, and leave the caller's alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_with(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


@contextmanager
def own_random_state() -> Iterator[None]:
    """Leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        yield
