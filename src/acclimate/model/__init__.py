"""A classifier with its classes and preprocessing: predict, save, load and export."""

from acclimate.model.classifier import Model

__all__ = ["Model"]
