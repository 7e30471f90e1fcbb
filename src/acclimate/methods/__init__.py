"""The methods, a small module each, and what it takes to write another. See docs/extending.md."""

import pkgutil
from importlib import import_module

from acclimate.data.domains import Batch
from acclimate.methods.aligning import AligningMethod, WeightedOptions
from acclimate.methods.base import Method, Options, method_named, register, registered
from acclimate.methods.job import Job
from acclimate.methods.plan import Losses, Phase, Stage
from acclimate.nets.network import Output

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
