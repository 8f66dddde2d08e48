"""What we take from EconML's internals. ``test_host_hooks.py`` pins all of it."""

from typing import Any

import numpy as np
from econml._ortho_learner import _OrthoLearner as OrthoLearner
from econml.dml._rlearner import _ModelFinal as ModelFinal
from econml.dml._rlearner import _ModelNuisance as ModelNuisance
from econml.dml.dml import _combine
from econml.dml.dml import _FirstStageWrapper as FirstStageWrapper
from econml.inference._bootstrap import BootstrapEstimator
from econml.iv.dml._dml import _OrthoIVModelFinal as IVModelFinal
from econml.iv.dml._dml import _OrthoIVNuisanceSelector as IVModelNuisance
from econml.validate.sensitivity_analysis import SensitivityParams

from augmented_dml._core.data import Array, Indices
from augmented_dml._core.linalg import independent_columns
from augmented_dml.errors import InputError

__all__ = [
    "BootstrapEstimator",
    "FirstStageWrapper",
    "IVModelFinal",
    "IVModelNuisance",
    "ModelFinal",
    "ModelNuisance",
    "OrthoLearner",
    "SensitivityParams",
    "cached_values",
    "check_fitted",
    "control_shapes",
    "controls",
    "encode",
    "encode_instruments",
    "encode_outcome",
    "features",
    "final_regression",
    "first_stage_models",
    "has_features",
    "has_instruments",
    "inference",
    "store_coefficients",
    "strata",
    "treatment_columns",
]


def check_fitted(estimator: Any) -> None:
    """Refuse a model that has not been fitted."""
    if not hasattr(estimator, "_models_nuisance"):
        raise InputError("The model is not fitted. Run: fit.fit(Y, T, X=X, W=W)")


def cached_values(estimator: Any) -> Any:
    """The data and nuisances that ``cache_values=True`` keeps, or None."""
    return getattr(estimator, "_cached_values", None)


def control_shapes(estimator: Any) -> list[Any]:
    """The shapes of a row of X and of W, each None if the fit did not get it."""
    return [estimator._d_x, estimator._d_w]


def has_features(estimator: Any) -> bool:
    """Whether the fit got X."""
    return estimator._d_x is not None


def has_instruments(estimator: Any) -> bool:
    """Whether it is an ``OrthoIV``."""
    return hasattr(estimator, "model_z_xw")


def first_stage_models(estimator: Any) -> tuple[Any, Any]:
    """The fitted models of Y and of m, by split and by fold."""
    if not has_instruments(estimator):
        return estimator.models_y, estimator.models_t
    return (
        estimator.models_y_xw,
        estimator.models_t_xwz if estimator.projection else estimator.models_z_xw,
    )


def inference(estimator: Any) -> Any:
    """The fit's inference object, or None."""
    return estimator._inference


def controls(X: Any, W: Any, n: int) -> Any:
    """What the first stage sees: X beside W, or a constant if there is neither."""
    return _combine(X, W, n)


def encode(estimator: Any, Y: Any, T: Any) -> tuple[Array, Array]:
    """The outcome and the treatment as numbers, in the shapes of the host's residuals."""
    if estimator.transformer:
        T = estimator.transformer.transform(
            np.reshape(T, (-1, 1)) if estimator.discrete_treatment else T
        )
    return encode_outcome(estimator, Y), np.asarray(T, dtype=float)


def encode_outcome(estimator: Any, Y: Any) -> Array:
    """The outcome as numbers."""
    if estimator.discrete_outcome:
        Y = estimator.outcome_transformer.transform(np.ravel(Y))[:, None]
    return np.asarray(Y, dtype=float)


def encode_instruments(estimator: Any, Z: Any) -> Array:
    """The instruments as numbers, in the shape of the host's residuals."""
    if estimator.discrete_instrument:
        Z = estimator.z_transformer.transform(np.reshape(Z, (-1, 1)))
    return np.asarray(Z, dtype=float)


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


def strata(estimator: Any, Y: Any, T: Any, Z: Any) -> Any:
    """The levels of whatever is discrete, or None."""
    return estimator._strata(Y, T, Z=Z)


def final_regression(final_wrapper: Any) -> Any:
    """The linear model inside what combines φ(X) with the treatment."""
    is_iv = isinstance(final_wrapper, IVModelFinal)
    return final_wrapper._model_final if is_iv else final_wrapper._model


def store_coefficients(
    final_wrapper: Any, theta: Array, cov: Array, y_shape: tuple[int, ...], t_shape: tuple[int, ...]
) -> None:
    """Fill the final regression, which inference already holds, in place.

    ``theta`` is (outcomes, k) and ``cov`` is (outcomes, k, k).
    """
    final_wrapper._d_y, final_wrapper._d_t, final_wrapper._intercept = y_shape, t_shape, None
    regression = final_regression(final_wrapper)
    regression._n_out = len(theta) if y_shape else 0
    regression._param = theta.T if y_shape else theta[0]
    regression._param_var = cov if y_shape else cov[0]
