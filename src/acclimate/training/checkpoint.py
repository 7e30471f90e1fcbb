"""A training run's whole state at the end of a round, in one atomically written file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from acclimate.errors import AcclimateError
from acclimate.runtime.tensors import CHECKSUM, load_tensors, prefixed, save_tensors, unprefixed


@dataclass(frozen=True)
class Checkpoint:
    """No random state is kept: each round seeds itself from its own number."""

    stage: int
    step: int
    method: dict[str, Tensor]
    optimisers: dict[str, Tensor]
    history: list[dict[str, Any]]

    def save(self, path: Path) -> None:
        place = json.dumps({"stage": self.stage, "step": self.step, "history": self.history})
        save_tensors(path, prefixed({"method": self.method, "optimisers": self.optimisers}), {"place": place})

    @classmethod
    def load(cls, path: Path) -> "Checkpoint | None":
        """None for one without a checksum, which cannot be shown to be whole."""
        try:
            tensors, notes = load_tensors(path)
        except AcclimateError as error:
            raise AcclimateError(f"{error} Delete it, and --resume starts the training again.") from error
        if CHECKSUM not in notes:
            return None
        method, optimisers = unprefixed(tensors, "method"), unprefixed(tensors, "optimisers")
        return cls(method=method, optimisers=optimisers, **json.loads(notes["place"]))
