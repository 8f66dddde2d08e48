"""The regressor that stands in for a classifier of the outcome, since Y − θT has no classes."""

import sys
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import (
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    RidgeCV,
    SGDClassifier,
)
from sklearn.pipeline import Pipeline

from augmented_dml._nuisance.estimators import SEARCHES, Estimator, describe, predicts_classes
from augmented_dml._nuisance.fitted import Learner
from augmented_dml.errors import AugmentedDMLWarning

# Parameters that a classifier and its regressor both have, but with different meanings.
_CLASS_SPECIFIC = {
    "base_score",
    "class_weight",
    "criterion",
    "eval_metric",
    "init",
    "loss",
    "loss_function",
    "objective",
    "scoring",
}


def as_regressor(estimator: Estimator) -> Estimator:
    """The estimator itself if it is a regressor, otherwise a regressor of the same family."""
    if not predicts_classes(estimator):
        return estimator
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return clone(Pipeline([*estimator.steps[:-1], (name, as_regressor(last))]))
    if isinstance(estimator, SEARCHES):
        return _search(estimator)
    linear = (LogisticRegression, LogisticRegressionCV, LinearDiscriminantAnalysis, SGDClassifier)
    if isinstance(estimator, linear):
        return _linear(estimator)
    name = type(estimator).__name__.replace("Classifier", "Regressor").replace("SVC", "SVR")
    twin = getattr(sys.modules[type(estimator).__module__], name, None)
    params = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    if twin is None or twin is type(estimator) or "estimators" in params or "strategy" in params:
        warnings.warn(
            f"{describe(estimator)} has no regressor of its own family, so g is learnt with "
            "HistGradientBoostingRegressor. Pass ml_g (DoubleML) or model_g (EconML) to choose.",
            AugmentedDMLWarning,
            stacklevel=2,
        )
        return HistGradientBoostingRegressor(max_depth=3)
    shared = params.keys() & twin().get_params(deep=False).keys() - _CLASS_SPECIFIC
    return twin(**{key: as_regressor(params[key]) for key in shared})


def regressor_twin(learner: Learner) -> Learner:
    """:func:`as_regressor` on each fold's estimator."""
    return Learner(learner.name, tuple(map(as_regressor, learner.estimators)))


def _linear(estimator: Estimator) -> Estimator:
    params = estimator.get_params()
    ratios = params.get("l1_ratios", params.get("l1_ratio"))
    by_ratio = params.get("penalty", "deprecated") == "deprecated" and not isinstance(ratios, str)
    if params.get("penalty") in ("l1", "elasticnet") or (by_ratio and np.any(ratios)):
        return LassoCV()
    if isinstance(estimator, LogisticRegressionCV | SGDClassifier):
        return RidgeCV(alphas=np.logspace(-3, 5, 17))
    if params.get("penalty", "l2") is None or np.isinf(params.get("C", np.inf)):
        return LinearRegression()
    # The logistic loss has curvature 1/4 at even odds, so this is the matching penalty.
    return Ridge(alpha=4 / params["C"])


def _search(search: Estimator) -> Estimator:
    """The same search over the regressor, on the parameters that it shares."""
    inner = as_regressor(search.estimator)
    field = "param_grid" if hasattr(search, "param_grid") else "param_distributions"
    space = getattr(search, field)
    valid = {key for key in inner.get_params() if key.split("__")[-1] not in _CLASS_SPECIFIC}
    grids: list[dict[str, Any]] = [
        {key: grid[key] for key in grid if key in valid}
        for grid in (space if isinstance(space, list) else [space])
    ]
    if not any(grids):
        return inner
    cv = search.cv if isinstance(search.cv, int) else None
    return clone(search).set_params(
        estimator=inner, scoring=None, refit=True, cv=cv, **{field: grids}
    )
