"""The methods, a small module each, and what it takes to write another. See docs/extending.md."""

import pkgutil
from importlib import import_module

from acclimate.data.domains import Batch
from acclimate.methods.aligning import AligningMethod, WeightedOptions
from acclimate.methods.base import Method, Options, method_named, register, registered
from acclimate.nets.network import Output
from acclimate.training.job import Job
from acclimate.training.stages import Losses, Phase, Stage

__all__ = [
    "AligningMethod",
    "Batch",
    "Job",
    "Losses",
    "Method",
    "Options",
    "Output",
    "Phase",
    "Stage",
    "WeightedOptions",
    "method_named",
    "register",
    "registered",
]

# A method registers itself when its module is imported.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
