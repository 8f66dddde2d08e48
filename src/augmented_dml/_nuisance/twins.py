"""The learner of g that stands in for one of the outcome: Y − θT has no classes and no sign."""

import inspect
import re
import sys
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import feature_selection as selection
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import (
    GammaRegressor,
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    Ridge,
    RidgeCV,
    SGDClassifier,
    TweedieRegressor,
)
from sklearn.pipeline import Pipeline

from augmented_dml._nuisance.estimators import (
    SEARCHES,
    Estimator,
    describe,
    predicts_classes,
    seeded,
)
from augmented_dml._nuisance.learners import Learner
from augmented_dml.errors import AugmentedDMLWarning

_LOSSES = ("criterion", "loss", "loss_function", "objective")
# Parameters that mean something only for classes or for one loss.
_TARGET_SPECIFIC = {
    *_LOSSES,
    "base_score",
    "class_weight",
    "eval_metric",
    "init",
    "is_unbalance",
    "num_class",
    "scale_pos_weight",
    "scoring",
}
_SCORE_FUNCTIONS = {
    selection.chi2: selection.f_regression,
    selection.f_classif: selection.f_regression,
    selection.mutual_info_classif: selection.mutual_info_regression,
}


def as_regressor(estimator: Estimator) -> Estimator:
    """The estimator itself if it can fit any real target, otherwise one of its family that can."""
    if isinstance(estimator, Pipeline):
        *earlier, (name, last) = estimator.steps
        twin = as_regressor(last)
        if twin is last:
            return estimator
        return clone(Pipeline([*((key, _step(step)) for key, step in earlier), (name, twin)]))
    if isinstance(estimator, SEARCHES):
        return _search(estimator)
    if not predicts_classes(estimator):
        return _unrestricted(estimator)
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
    shared = params.keys() - _TARGET_SPECIFIC
    # LightGBM and XGBoost take further settings as free keywords.
    if inspect.getfullargspec(twin.__init__).varkw is None:
        shared &= twin().get_params(deep=False).keys()
    return twin(**{key: as_regressor(params[key]) for key in shared})


def _unrestricted(regressor: Estimator) -> Estimator:
    """Squared error in the place of a loss or a transformation that needs a positive target."""
    if isinstance(regressor, PoissonRegressor | GammaRegressor | TweedieRegressor):
        return TweedieRegressor(power=0, alpha=regressor.alpha, max_iter=regressor.max_iter)
    if isinstance(regressor, TransformedTargetRegressor) and regressor.func is not None:
        return (
            LinearRegression() if regressor.regressor is None else as_regressor(regressor.regressor)
        )
    if not hasattr(regressor, "get_params"):
        return regressor
    params = regressor.get_params(deep=False)
    if re.search("poisson|gamma|tweedie", " ".join(str(params.get(key)) for key in _LOSSES)):
        return type(regressor)(**{key: params[key] for key in params.keys() - _TARGET_SPECIFIC})
    return regressor


def _step(step: Any) -> Any:
    """An earlier step of a classifier's pipeline, without its use of classes."""
    if isinstance(step, LinearDiscriminantAnalysis):
        return "passthrough"
    if not hasattr(step, "get_params"):
        return step
    changes: dict[str, Any] = {}
    for key, value in step.get_params().items():
        if any(key.startswith(f"{changed}__") for changed in changes):
            continue
        if key.endswith("score_func"):
            changes[key] = _SCORE_FUNCTIONS.get(value, value)
        elif key.endswith("estimator") and predicts_classes(value):
            changes[key] = as_regressor(value)
    return clone(step).set_params(**changes)


def regressor_twin(learner: Learner, seed: int = 0) -> Learner:
    """:func:`as_regressor` on each fold's estimator. One that had no seed gets ``seed``."""
    if learner.is_ours:
        return learner
    twins = tuple(seeded(as_regressor(estimator), seed) for estimator in learner.estimators)
    return replace(learner, estimators=twins)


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
    if inner is search.estimator:
        return search
    field = "param_grid" if hasattr(search, "param_grid") else "param_distributions"
    space = getattr(search, field)
    valid = {key for key in inner.get_params() if key.split("__")[-1] not in _TARGET_SPECIFIC}
    grids: list[dict[str, Any]] = []
    for grid in space if isinstance(space, list) else [space]:
        # Where the grid swaps a step, the parameters inside that step may not carry over.
        kept = {
            key: grid[key]
            for key in grid.keys() & valid
            if key.split("__")[0] not in grid.keys() - {key}
        }
        grids.append(
            {k: list(map(as_regressor, v)) if isinstance(v, list) else v for k, v in kept.items()}
        )
    if not any(grids):
        return inner
    cv = search.cv if isinstance(search.cv, int) else None
    return clone(search).set_params(
        estimator=inner, scoring=None, refit=True, cv=cv, **{field: grids}
    )
