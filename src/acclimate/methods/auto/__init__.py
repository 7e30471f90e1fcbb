"""The default method: self-training, with teachers and students where the effort buys them."""

from acclimate.methods.auto.method import Auto
from acclimate.methods.auto.plan import AutoOptions

__all__ = ["Auto", "AutoOptions"]
