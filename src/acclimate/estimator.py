"""Acclimate as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from acclimate.api import adapt
from acclimate.data.classes import as_label, match_classes


class AcclimateClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Acclimate as a scikit-learn classifier. `X` holds images or their paths, not flattened rows.

    Args:
        method: the method's name.
        backbone: `auto`, a built-in network, a timm name or a folder.
        effort: `quick`, `normal` or `best`.
        seed: a seed gives one result on one machine.
        device: `cpu`, `cuda`, `cuda:N` or `mps`.
        config: any further settings.

    Attributes:
        model_: the fitted `Model`.
        classes_: the labels, in the order of `predict_proba`'s columns.

    Example:
        >>> classifier = AcclimateClassifier(effort="quick").fit(X, y, X_target=unlabelled)
        >>> classifier.score(X_test, y_test)
    """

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
        """Learn the labelled images, and adapt to the unlabelled ones.

        Args:
            X: the labelled images.
            y: their labels.
            X_target: the unlabelled images. Without them, only the source is learnt.

        Returns:
            The estimator itself.
        """
        settings = self.get_params(deep=False)
        if X_target is None:
            X_target, settings["method"] = X, "source-only"
        self.model_ = adapt((X, np.asarray(y)), X_target, verbose=False, **settings)
        self.classes_ = np.unique(y)
        self._columns = match_classes(map(as_label, self.classes_), self.model_.classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return an array of (images, classes), in the order of `classes_`."""
        check_is_fitted(self)
        # A class whose every image was unreadable has no column in the model.
        return self.model_.predict_proba(X)[:, self._columns.numbers] * self._columns.known

    def predict(self, X: Any) -> np.ndarray:
        """Return a member of `classes_` for each image."""
        probabilities = self.predict_proba(X)
        if np.isnan(probabilities).any():
            raise ValueError("Some of the images cannot be read; the warnings name them.")
        return self.classes_[probabilities.argmax(1)]

    def transform(self, X: Any) -> np.ndarray:
        """Return the features that the classifier's head reads, (images, features)."""
        check_is_fitted(self)
        return self.model_.transform(X)
