"""DoubleML's two tuners, with weights, and with g tuned on Y − θ̂T for our own θ̂."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags

from augmented_dml._core.problem import Array, Indices
from augmented_dml._nuisance.estimators import Estimator, weight_keyword
from augmented_dml.doubleml import _host

# Tunes one named learner on a target; returns the host's result and the best parameters.
Tuner = Callable[[str, Estimator, Array], tuple[Any, Any]]


class _Weighted(BaseEstimator):
    """Carries weights through the host's tuners, which have none, as the last column of X."""

    def __init__(self, learner: Estimator, role: str) -> None:
        self.learner, self.role = learner, role

    def set_params(self, **params: Any) -> "_Weighted":
        self.learner.set_params(**params)
        return self

    def fit(self, X: Array, y: Array) -> "_Weighted":
        keywords = {weight_keyword(self.learner, self.role): X[:, -1]}
        self.learner_ = clone(self.learner).fit(X[:, :-1], y, **keywords)
        return self

    def predict(self, X: Array) -> Array:
        return self.learner_.predict(X[:, :-1])

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.learner)


class _WeightedScorer:
    def __init__(self, scoring: Any) -> None:
        self.scoring = scoring

    def __call__(self, model: _Weighted, X: Array, y: Array) -> float:
        scorer = check_scoring(model.learner_, self.scoring)
        return scorer(model.learner_, X[:, :-1], y, sample_weight=X[:, -1])


def grid_tuner(
    x: Array,
    weights: Array | None,
    training_rows: list[Indices],
    grids: dict[str, Any],
    scoring: dict[str, Any],
    settings: tuple[Any, ...],
) -> Tuner:
    """The host's grid or randomised search, run on each set of training rows."""

    def tune(name: str, learner: Estimator, target: Array) -> tuple[Any, Any]:
        table, scorer = x, scoring.get(name)
        if weights is not None:
            table, scorer = np.column_stack([x, weights]), _WeightedScorer(scorer)
            learner = _Weighted(learner, name)
        searches = _host.tune_on_grid(
            target, table, training_rows, learner, grids[name], scorer, *settings
        )
        if weights is not None:
            for search in searches:
                search.best_estimator_ = search.best_estimator_.learner_
        return searches, [search.best_params_ for search in searches]

    return tune


def optuna_tuner(
    x: Array,
    weights: Array | None,
    spaces: dict[str, Any],
    scoring: dict[str, Any],
    cv: Any,
    settings: dict[str, Any] | None,
) -> Tuner:
    """The host's Optuna search."""

    def tune(name: str, learner: Estimator, target: Array) -> tuple[Any, Any]:
        weighted = weights is not None and spaces[name] is not None
        table, scorer = x, scoring.get(name)
        if weighted:
            assert weights is not None
            scorer = _WeightedScorer(_host.resolve_optuna_scoring(scorer, learner, name)[0])
            table, learner = np.column_stack([x, weights]), _Weighted(learner, name)
        result = _host.tune_with_optuna(
            target, table, learner, spaces[name], scorer, cv, settings, name, name
        )
        if weighted:
            best = result.best_estimator.learner
            result = replace(result, best_estimator=best, scoring_method=scorer.scoring)
        return result, [result.best_params]

    return tune
