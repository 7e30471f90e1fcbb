"""Acclimate as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from acclimate.api import adapt
from acclimate.data.classes import as_label, class_numbers


class AcclimateClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """`X` is an array of images, or a list of images or of their paths. `config` holds any further settings."""

    def __init__(
        self,
        method: str = "auto",
        backbone: str = "auto",
        effort: str = "normal",
        seed: int = 0,
        device: str = "auto",
        config: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.backbone = backbone
        self.effort = effort
        self.seed = seed
        self.device = device
        self.config = config

    def fit(self, X: Any, y: Any, X_target: Any = None) -> Self:
        """Without `X_target` there is nothing to adapt to, and only the source is learnt."""
        settings = self.get_params(deep=False)
        if X_target is None:
            X_target, settings["method"] = X, "source-only"
        self.model_ = adapt((X, np.asarray(y)), X_target, verbose=False, **settings)
        self.classes_ = np.unique(y)
        self._columns = class_numbers(map(as_label, self.classes_), self.model_.classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        # A class whose every image was unreadable has no column in the model.
        return self.model_.predict_proba(X)[:, self._columns] * (self._columns >= 0)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        if np.isnan(probabilities).any():
            raise ValueError("Some of the images cannot be read; they are named on stderr.")
        return self.classes_[probabilities.argmax(1)]

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.transform(X)
