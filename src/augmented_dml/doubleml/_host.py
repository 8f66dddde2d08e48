"""What we take from DoubleML's internals. ``tests/test_host_hooks.py`` pins all of it."""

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

from augmented_dml._core.problem import Array, Indices, cluster_codes

__all__ = [
    "DoubleMLBLP",
    "DoubleMLFramework",
    "aggregate_repetitions",
    "arrays",
    "check_bootstrap",
    "clusters_of",
    "draw_multipliers",
    "is_placeholder",
    "keeping_treatment",
    "resolve_optuna_scoring",
    "tune_on_grid",
    "tune_with_optuna",
]


def arrays(data: Any) -> tuple[Array, Array, Array]:
    """The controls, outcome and (n, 1) treatment of the treatment that the data object is on."""
    x = check_array(data.x, ensure_all_finite=False)
    return x, np.asarray(data.y, dtype=float), np.asarray(data.d, dtype=float)[:, None]


def clusters_of(data: Any) -> Indices | None:
    """The data's cluster codes, if it has any."""
    return cluster_codes(data.cluster_vars) if data.is_cluster_data else None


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
