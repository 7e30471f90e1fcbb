"""Unsupervised domain adaptation of image classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acclimate.errors import AcclimateError, AcclimateWarning

if TYPE_CHECKING:
    from acclimate.api import adapt, compare, evaluate
    from acclimate.estimator import AcclimateClassifier
    from acclimate.model import Model
    from acclimate.runs.opening import load

__version__ = "0.5.0"
__all__ = ["AcclimateClassifier", "AcclimateError", "AcclimateWarning", "Model", "adapt", "compare", "evaluate", "load"]

# Imported on first use: torch takes over a second, which `--help` and decoding workers must not pay.
_HOMES = {
    "adapt": "api",
    "compare": "api",
    "evaluate": "api",
    "AcclimateClassifier": "estimator",
    "Model": "model",
    "load": "runs.opening",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'acclimate' has no attribute {name!r}")
    return getattr(import_module(f"acclimate.{_HOMES[name]}"), name)
