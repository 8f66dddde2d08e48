"""What we take from DoubleML's internals. ``test_host_hooks.py`` pins all of it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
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

from augmented_dml._core.controls import Layout
from augmented_dml._core.data import Array, Data, cluster_codes
from augmented_dml.errors import InputError

__all__ = [
    "DoubleMLBLP",
    "DoubleMLFramework",
    "aggregate_repetitions",
    "check_bootstrap",
    "check_fitted",
    "data_object",
    "draw_multipliers",
    "is_placeholder",
    "keeping_treatment",
    "read_data",
    "resolve_optuna_scoring",
    "tune_on_grid",
    "tune_with_optuna",
]


def read_data(data: Any, weights: Array | None = None) -> Data:
    """The data of the treatment that the host's data object is on."""
    y, t = (np.asarray(values, dtype=float) for values in (data.y, data.d))
    x = check_array(data.x, ensure_all_finite=False)
    clusters = cluster_codes(data.cluster_vars) if data.is_cluster_data else None
    layout = Layout(tuple(data._X.columns), from_host=True)
    return Data(y, t[:, None], x, weights=weights, clusters=clusters, layout=layout)


def data_object(model: Any) -> Any:
    """A copy of a model's data object, whose columns can be changed without changing the model."""
    return copy.copy(model._dml_data)


def check_fitted(model: Any) -> None:
    """Refuse a model that has no estimate."""
    if model.framework is None or np.isnan(model.coef).any():
        raise InputError("The model has no estimate for its current folds. Run: fit.fit()")


def is_placeholder(estimator: Any) -> bool:
    """Whether this is one of the dummies that stand in for external predictions."""
    return isinstance(estimator, DMLDummyRegressor | DMLDummyClassifier)


@contextmanager
def keeping_treatment(data: Any) -> Iterator[None]:
    """Undo DoubleML's habit of leaving the shared data object on the last treatment."""
    current = data._d.name
    try:
        yield
    finally:
        if data._d.name != current:
            data.set_x_d(current)
