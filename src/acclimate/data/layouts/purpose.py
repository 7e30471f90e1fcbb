"""What a set of images is opened for, which decides its split and whether its labels are read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from acclimate.data.classes import Label

Role = Literal["source", "target", "score", "predict"]


@dataclass(frozen=True)
class Purpose:
    role: Role
    # Either of these settles which level of a folder tree holds the classes, where two could.
    class_folders: str = "auto"
    classes: Sequence[Label | None] = ()

    @property
    def labelled(self) -> bool:
        return self.role in ("source", "score")
