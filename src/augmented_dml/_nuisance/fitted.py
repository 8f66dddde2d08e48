"""Learners, and what cross-fitting them returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from augmented_dml._core.problem import Array
from augmented_dml._nuisance.estimators import (
    Estimator,
    describe,
    is_linear,
    last_step,
    predicts_classes,
    same_learner,
    with_coefficients,
)


@dataclass(frozen=True, eq=False)
class Learner:
    """An unfitted estimator, or one for each fold, under the name that messages give it."""

    name: str
    estimators: tuple[Estimator, ...]

    @classmethod
    def of(cls, name: str, estimator: Estimator) -> "Learner":
        """The same estimator on every fold."""
        return cls(name, (estimator,))

    @property
    def label(self) -> str:
        """The name with the kind of estimator, such as ``ml_m (Ridge)``."""
        return f"{self.name} ({describe(self.estimators[0])})"

    @property
    def linear(self) -> bool:
        """Whether the predictions are exactly linear in the target."""
        return all(map(is_linear, self.estimators))

    @property
    def classifies(self) -> bool:
        """Whether the learner is a classifier."""
        return predicts_classes(self.estimators[0])

    def for_fold(self, fold: int) -> Estimator:
        """A fresh copy to fit on one fold."""
        return clone(self.estimators[fold % len(self.estimators)], safe=False)

    def same_as(self, other: "Learner") -> bool:
        """Whether a fit of one can stand for a fit of the other."""
        return same_learner(self.estimators, other.estimators)


@dataclass(frozen=True)
class Fitted:
    """Out-of-fold predictions, (n, c), and each fold's models if they were kept.

    A fold has one regressor for each column, or one classifier for several. ``memorises``
    says whether any of them fits its own training rows far better than new ones.
    """

    values: Array
    models: list[list[Estimator]] | None = None
    memorises: bool = False

    @classmethod
    def stack(cls, parts: Sequence["Fitted"]) -> "Fitted":
        """The parts' columns side by side."""
        if len(parts) == 1:
            return parts[0]
        values = np.hstack([part.values for part in parts])
        kept = [part.models for part in parts if part.models is not None]
        models = [[model for each in fold for model in each] for fold in zip(*kept, strict=True)]
        memorises = any(part.memorises for part in parts)
        return cls(values, models if len(kept) == len(parts) else None, memorises)

    def combine(self, weights: Array) -> "Fitted":
        """A linear learner's fit to the same combination of its targets, without fitting."""
        values = self.values @ weights[:, None]
        if self.models is None:
            return Fitted(values)
        combined = []
        for fold in self.models:
            coef = weights @ [last_step(model).coef_ for model in fold]
            intercept = float(weights @ [last_step(model).intercept_ for model in fold])
            combined.append([with_coefficients(fold[0], coef, intercept)])
        return Fitted(values, combined)

    def fold(self, index: int) -> list[Estimator]:
        """One fold's models."""
        assert self.models is not None
        return self.models[index]


def predict_columns(models: Sequence[Estimator], x: Any) -> Array:
    """The models' predictions side by side; a classifier gives all classes but the first."""
    n = x.shape[0]
    columns = [
        model.predict_proba(x)[:, 1:] if predicts_classes(model) else model.predict(x)
        for model in models
    ]
    return np.hstack([np.empty((n, 0)), *(np.reshape(column, (n, -1)) for column in columns)])
