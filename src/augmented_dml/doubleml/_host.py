"""What we take from DoubleML's internals. ``test_host_hooks.py`` pins all of it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from doubleml import DoubleMLData
from doubleml.double_ml import DoubleML
from doubleml.double_ml_framework import DoubleMLFramework
from doubleml.utils._checks import _check_bootstrap as check_bootstrap
from doubleml.utils._estimation import _aggregate_coefs_and_ses as aggregate_repetitions
from doubleml.utils._estimation import _dml_tune as tune_on_grid
from doubleml.utils._estimation import _draw_weights as draw_multipliers
from doubleml.utils._tune_optuna import _dml_tune_optuna as tune_with_optuna
from doubleml.utils._tune_optuna import _resolve_optuna_scoring as resolve_optuna_scoring
from doubleml.utils.blp import DoubleMLBLP
from doubleml.utils.dummy_learners import DMLDummyClassifier, DMLDummyRegressor
from sklearn.utils import check_array

from augmented_dml._core.absorption import Factors, absorb, largest
from augmented_dml._core.controls import Layout
from augmented_dml._core.data import Array, Data, cluster_codes
from augmented_dml._core.effects import Effects
from augmented_dml._learning.foreign.estimators import describe
from augmented_dml._tables.beside import read_factors
from augmented_dml.errors import InputError
from augmented_dml.report.column import Term

__all__ = [
    "IN_TURN",
    "DoubleML",
    "DoubleMLBLP",
    "DoubleMLFramework",
    "aggregate_repetitions",
    "check_bootstrap",
    "check_fitted",
    "clustered_on_largest",
    "data_object",
    "draw_multipliers",
    "instruments_in_turn",
    "is_placeholder",
    "keeping_treatment",
    "read_absorbed",
    "read_data",
    "resolve_optuna_scoring",
    "tune_on_grid",
    "tune_with_optuna",
    "with_cluster_folds",
]


IN_TURN = (
    "DoubleML instruments each treatment in turn, with the others among the controls. If those are "
    "confounded too, every estimate is biased. Make them controls if they are not; otherwise fit "
    "them jointly, with estimate or AugmentedOrthoIV."
)


def read_data(data: Any, weights: Array | None = None) -> Data:
    """The data of the treatment that the host's data object is on."""
    y, t = (np.asarray(values, dtype=float) for values in (data.y, data.d))
    x = check_array(data.x, ensure_all_finite=False)
    clusters = cluster_codes(data.cluster_vars) if data.is_cluster_data else None
    layout = Layout(tuple(data._X.columns), from_host=True)
    z = None if data.z is None else np.asarray(data.z, dtype=float).reshape(len(y), -1)
    return Data(y, t[:, None], x, weights=weights, clusters=clusters, layout=layout, z=z)


def read_absorbed(data: Any, weights: Array | None, factors: Factors) -> Data:
    """The same with fixed effects: a static panel's units, those named, and any in the controls."""
    if getattr(data, "static_panel", False):
        factors = {**read_factors(data.id_col, data.n_obs, data.data), **factors}
    labels = data.cluster_vars if data.is_cluster_data else None
    return absorb(read_data(data, weights), factors, labels)


def clustered_on_largest(data: Any, factors: Factors) -> Any:
    """The data object, or if it has fixed effects but no clusters, a copy that has."""
    if not factors or data.is_cluster_data:
        return data
    name = largest(factors)
    column = f"{name} (cluster)"
    return DoubleMLData(
        data.data.assign(**{column: factors[name]}),
        data.y_col,
        data.d_cols,
        data.x_cols,
        data.z_cols,
        cluster_cols=column,
        use_other_treat_as_covariate=data.use_other_treat_as_covariate,
        force_all_x_finite=data.force_all_x_finite,
    )


def with_cluster_folds(data: Any, splits: Any) -> tuple[Any, Any]:
    """One split or several as a list of splits, and each fold's clusters as the host lists them."""
    splits = [splits] if isinstance(splits[0], tuple) else splits
    ways = data.cluster_vars.T
    clusters = [
        [tuple([np.unique(way[rows]) for way in ways] for rows in fold) for fold in folds]
        for folds in splits
    ]
    if any(
        np.isin(a, b).any()
        for folds in clusters
        for fold in folds
        for a, b in zip(*fold, strict=True)
    ):
        raise InputError("Fixed effects need folds that keep clusters whole. Use GroupKFold.")
    return splits, clusters


def data_object(model: Any) -> Any:
    """A copy of a model's data object, whose columns can be changed without changing the model."""
    return copy.copy(model._dml_data)


def check_fitted(model: Any) -> None:
    """Refuse a model that has no estimate."""
    if model.framework is None or np.isnan(model.coef).any():
        raise InputError("The model has no estimate for its current folds. Run: fit.fit()")


def instruments_in_turn(data: Any) -> bool:
    """Whether each of several treatments would be instrumented with the others as controls."""
    return bool(data.n_instr and data.n_treat > 1 and data.use_other_treat_as_covariate)


def is_placeholder(estimator: Any) -> bool:
    """Whether this is one of the dummies that stand in for external predictions."""
    return isinstance(estimator, DMLDummyRegressor | DMLDummyClassifier)


def learner_in_words(estimator: Any) -> str:
    """What a report calls it."""
    return "given predictions" if is_placeholder(estimator) else describe(estimator)


def cell_learners(model: Any) -> tuple[Any, Any]:
    """Those of the outcome and of any chances, in a model that has one for each cell or arm."""
    return model._learner["ml_g"], model._learner["ml_m"]


def is_weighted(model: Any) -> bool:
    """Whether it has weights other than 1."""
    weights = getattr(model, "weights", None)
    if isinstance(weights, dict):
        return "weights_bar" in weights or bool((weights["weights"] != 1).any())
    return weights is not None


def terms(names: list[str], framework: Any) -> list[Term]:
    """A framework's numbers, as a table's rows."""
    parts = [framework.thetas, framework.ses, framework.pvals, framework.confint()]
    return [Term(k, *row) for k, row in zip(names, np.column_stack(parts).tolist(), strict=True)]


def nearest_repetition(framework: Any) -> tuple[tuple[float, float], Effects, int]:
    """One estimate and its error; then the repetition closest to it, and its number."""
    rep = int(np.argmin(np.abs(framework.all_thetas[0] - framework.thetas[0])))
    influence = -framework.scaled_psi[:, :1, rep] / len(framework.scaled_psi)
    own = Effects.of(framework.all_thetas[:1, rep], influence, None)
    return (float(framework.thetas[0]), float(framework.ses[0])), own, rep


@contextmanager
def keeping_treatment(data: Any) -> Iterator[None]:
    """Undo DoubleML's habit of leaving the shared data object on the last treatment."""
    current = data._d.name
    try:
        yield
    finally:
        if data._d.name != current:
            data.set_x_d(current)
