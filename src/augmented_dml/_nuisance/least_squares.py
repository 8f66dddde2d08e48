"""Learners that are least squares on some features, whose fit can be done better than blindly."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model as linear
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._nuisance.estimators import Estimator, last_step

LEAST_SQUARES = (
    *(linear.LinearRegression, linear.Ridge, linear.RidgeCV, linear.BayesianRidge),
    *(linear.Lasso, linear.LassoCV, linear.LassoLars, linear.LassoLarsCV, linear.LassoLarsIC),
    *(linear.ElasticNet, linear.ElasticNetCV, linear.ARDRegression),
)


def fit_within(model: Estimator, x: Any, target: Array, data: Data, rows: Indices) -> None:
    """Fit ``rows`` under the within loss, which takes only applying W to features and target.

    ``x`` and ``target`` hold every row, since W is that of the whole panel.
    """
    assert data.absorbed is not None
    last, w = last_step(model), data.w[rows]
    keywords = {} if data.weights is None else {"sample_weight": w}
    left = data.absorbed.within_again(target).take(rows, axis=0)
    if isinstance(model, Pipeline):
        _features(model, _safe_indexing(x, rows), left)
        x = x.copy()  # A step may transform in place.
    given = _features(model, x)
    features = given.toarray() if sparse.issparse(given) else np.asarray(given, dtype=float)
    within = data.absorbed.within_again(features).take(rows, axis=0)
    _refit_in_common_units(last.fit(within, left, **keywords), within, left, keywords)
    shares = np.bincount(rows, w, len(target)) / w.sum()
    last.intercept_ = shares @ target - last.coef_ @ (shares @ features)
    if hasattr(given, "columns") and all(isinstance(name, str) for name in given.columns):
        last.feature_names_in_ = np.asarray(given.columns, dtype=object)


def restore_dropped_features(model: Estimator, x: Any, y: Array, weights: Array | None) -> None:
    """Mend a fitted ``LinearRegression`` that took a feature in small units for rounding."""
    last = last_step(model)
    if _lost_rank(last):
        keywords = {} if weights is None else {"sample_weight": weights}
        _refit_in_common_units(last, np.asarray(_features(model, x), dtype=float), y, keywords)


def _lost_rank(last: Estimator) -> bool:
    is_plain = type(last) is linear.LinearRegression
    return is_plain and getattr(last, "rank_", np.inf) < last.n_features_in_


def _refit_in_common_units(last: Estimator, features: Array, y: Array, keywords: Any) -> None:
    if not _lost_rank(last):
        return
    spread = features.std(axis=0)
    # What varies only in its last digits is a constant, and must not be magnified.
    varies = spread > 1e-13 * np.abs(features).max(axis=0)
    if last.rank_ >= varies.sum():
        return
    scale = np.where(varies, spread, np.abs(features).max(axis=0) + 1)
    scaled = linear.LinearRegression(fit_intercept=last.fit_intercept)
    if scaled.fit(features / scale, y, **keywords).rank_ > last.rank_:
        last.coef_, last.intercept_, last.rank_ = (
            scaled.coef_ / scale,
            scaled.intercept_,
            scaled.rank_,
        )


def _features(model: Estimator, x: Any, fit_to: Array | None = None) -> Any:
    """What the last step is given. With a target, the steps before it are fitted first."""
    if not isinstance(model, Pipeline):
        return x
    for _, step in model.steps[:-1]:
        if step not in (None, "passthrough"):
            x = step.transform(x) if fit_to is None else step.fit_transform(x, fit_to)
    return _features(model.steps[-1][1], x, fit_to)
