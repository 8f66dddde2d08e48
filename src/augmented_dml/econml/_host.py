"""What we take from EconML's internals. ``tests/test_host_hooks.py`` pins all of it."""

from numbers import Integral
from typing import Any

import numpy as np
from econml.dml._rlearner import _ModelFinal as ModelFinal
from econml.dml._rlearner import _ModelNuisance as ModelNuisance
from econml.dml.dml import _combine
from econml.dml.dml import _FirstStageWrapper as FirstStageWrapper
from econml.inference._bootstrap import BootstrapEstimator
from econml.sklearn_extensions.model_selection import (
    FixedModelSelector,
    ListSelector,
    SklearnCVSelector,
    get_selector,
)
from econml.validate.sensitivity_analysis import SensitivityParams
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from augmented_dml._core.linalg import independent_columns
from augmented_dml._core.problem import Array, Indices
from augmented_dml._nuisance.crossfit import Folds
from augmented_dml._nuisance.estimators import Estimator, seeded
from augmented_dml._nuisance.fitted import Learner
from augmented_dml.errors import DeclinedError, InputError

__all__ = [
    "BootstrapEstimator",
    "FirstStageWrapper",
    "ModelFinal",
    "ModelNuisance",
    "SensitivityParams",
    "candidates",
    "controls",
    "draw_folds",
    "encode",
    "features",
    "store_coefficients",
    "treatment_columns",
]


def controls(X: Any, W: Any, n: int) -> Any:
    """What the first stage sees: X beside W, or a constant if there is neither."""
    return _combine(X, W, n)


def encode(estimator: Any, Y: Any, T: Any) -> tuple[Array, Array]:
    """The outcome and the treatment as numbers, in the shapes of the host's residuals."""
    if estimator.transformer:
        T = estimator.transformer.transform(
            np.reshape(T, (-1, 1)) if estimator.discrete_treatment else T
        )
    if estimator.discrete_outcome:
        Y = estimator.outcome_transformer.transform(np.ravel(Y))[:, None]
    return np.asarray(Y, dtype=float), np.asarray(T, dtype=float)


def treatment_columns(estimator: Any, t: Array, *, warn: bool = True) -> tuple[Indices, Array]:
    """The columns of an (n, q) treatment to fit, and the map back to all their coefficients.

    A featurizer's constant, or the splines that sum to one, belong to g and have no effect.
    """
    centred = t - t.mean(axis=0)
    if estimator.treatment_featurizer is None or not centred.any():
        return np.arange(t.shape[1]), np.eye(t.shape[1])
    return independent_columns(centred, warn=warn)


def features(final_wrapper: Any, X: Any, n: int, *, fitting: bool) -> Array:
    """φ(X), with the constant if the effect has one."""
    return np.asarray(final_wrapper._combine(X, np.ones(n), fitting=fitting), dtype=float)


def draw_folds(
    estimator: Any, Y: Any, T: Any, X: Any, W: Any, groups: Any
) -> tuple[Folds, Indices]:
    """The next folds that the host would use, and the rows that they test.

    The host's own routine also fits models, and checks its folds in more than linear time.
    """
    n, cv = len(Y), estimator.cv
    if isinstance(cv, Integral) and int(cv) == 1:
        return [(np.arange(n), np.arange(n))], np.arange(n)
    strata = estimator._strata(Y, T)
    if cv is None or isinstance(cv, Integral):
        plain, grouped = (
            (KFold, GroupKFold) if strata is None else (StratifiedKFold, StratifiedGroupKFold)
        )
        kind = plain if groups is None else grouped
        cv = kind(5 if cv is None else cv, shuffle=True, random_state=estimator._random_state)
    elif groups is not None and isinstance(cv, KFold | StratifiedKFold):
        raise InputError(f"{type(cv).__name__} would split the groups. Give cv as an integer.")
    extra = {} if groups is None else {"groups": groups}
    splits = check_cv(cv).split(controls(W, X, n), T if strata is None else strata, **extra)
    folds = [(np.asarray(train), np.asarray(test)) for train, test in splits]
    tested = np.zeros(n, bool)
    for train, test in folds:
        own = np.zeros(n, bool)
        own[test] = True
        if own[train].any() or tested[test].any():
            raise InputError("cv must test a row only once, and never where it trains. Use KFold.")
        tested |= own
    return folds, np.flatnonzero(tested)


def candidates(name: str, model: Any, *, discrete: bool, seed: int) -> list[Learner]:
    """The learners among which a model option chooses.

    A self-tuning learner stays one. The host would freeze the penalty that suits Y, which is
    in the wrong units for T and too strong for Y − θT.
    """
    spec = ["forest", "linear"] if isinstance(model, str) and model == "auto" else model
    selector = get_selector(spec, is_discrete=discrete, random_state=seed)
    return [Learner.of(name, seeded(estimator, seed)) for estimator in _leaves(name, selector)]


def _leaves(name: str, selector: Any) -> list[Estimator]:
    if isinstance(selector, ListSelector):
        return [leaf for model in selector.models for leaf in _leaves(name, model)]
    if isinstance(selector, FixedModelSelector):
        return [selector.model]
    if isinstance(selector, SklearnCVSelector):
        search = selector.searcher
        return [
            search.estimator if type(search) is GridSearchCV and not search.param_grid else search
        ]
    raise DeclinedError(
        f"{name} is a custom ModelSelector, which could choose different models for Y and for T; "
        "the g mode needs the same one for both. Pass an estimator or a list of estimators."
    )


def store_coefficients(
    final_wrapper: Any, theta: Array, cov: Array, y_shape: tuple[int, ...], t_shape: tuple[int, ...]
) -> None:
    """Fill the final regression, which inference already holds, in place.

    ``theta`` is (outcomes, k) and ``cov`` is (outcomes, k, k).
    """
    final_wrapper._d_y, final_wrapper._d_t, final_wrapper._intercept = y_shape, t_shape, None
    regression = final_wrapper._model
    regression._n_out = len(theta) if y_shape else 0
    regression._param = theta.T if y_shape else theta[0]
    regression._param_var = cov if y_shape else cov[0]
