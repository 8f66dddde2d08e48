"""Our first and final stages, in the form that DoubleML stores."""

from typing import Any

import numpy as np

from augmented_dml._core.options import Method
from augmented_dml._core.problem import Array, Problem
from augmented_dml._core.scores import Coefficients, Solution
from augmented_dml._core.sensitivity import sensitivity_elements
from augmented_dml._core.variance import standard_error
from augmented_dml._nuisance.fitted import Fitted
from augmented_dml._nuisance.stages import Stage
from augmented_dml.doubleml._sources import OutcomeModel


def score_elements(problem: Problem, solution: Solution) -> dict[str, Array]:
    """ψ_a and ψ_b, for which DoubleML's own formulas return our estimate and its error.

    The leverage correction moves the score's mean off zero, so it is recentred, and then
    rescaled to keep its variance.
    """
    slope = solution.instrument[:, 0] * solution.regressors[:, 0]
    if problem.weights is not None:
        slope = slope * problem.weights
    influence = solution.influence[:, 0] - solution.influence.mean()
    if spread := standard_error(influence, problem.clusters):
        influence *= solution.se[0] / spread
    return {"psi_a": -slope, "psi_b": influence * slope.sum() + slope * solution.theta[0]}


def nuisance_record(problem: Problem, stage: Stage, solution: Solution) -> dict[str, Any]:
    """The predictions, targets and models of every learner, and the sensitivity elements."""
    theta, g_models = solution.theta, _single_models(stage.baseline)
    g_hat = stage.baseline.values[:, 0]
    if solution.method in (Method.ADML, Method.Z):
        g_hat, g_models = solution.g_hat(problem, stage.predictions), None
        parts = (stage.m, stage.baseline, stage.rivals)
        if all(part is None or part.models is not None for part in parts):
            coefficients = Coefficients(solution.method, theta, solution.gamma)
            folds = range(len(stage.m.models or ()))
            g_models = [OutcomeModel(stage.fold(index), coefficients) for index in folds]
    is_l = solution.method in (Method.ADML_L, Method.IV_L)
    elements = sensitivity_elements(problem, solution)
    return {
        "predictions": {
            "ml_l": None if stage.l is None else stage.l.values[:, 0],
            "ml_m": stage.own_m.values[:, 0],
            "ml_g": g_hat,
        },
        "targets": {
            "ml_l": None if stage.l is None else problem.y,
            "ml_m": problem.t[:, 0],
            "ml_g": problem.y if is_l else problem.y - problem.t @ theta,
        },
        "models": {
            "ml_l": _single_models(stage.l),
            "ml_m": _single_models(stage.own_m),
            "ml_g": g_models,
        },
        "sensitivity": {
            "sigma2": elements.sigma2,
            "nu2": elements.nu2,
            "psi_sigma2": elements.psi_sigma2,
            "psi_nu2": elements.psi_nu2,
            "riesz_rep": elements.representer,
        },
    }


def _single_models(fitted: Fitted | None) -> list[Any] | None:
    if fitted is None or fitted.models is None:
        return None
    return [fold[0] for fold in fitted.models]


def gate_complement(basis: Array) -> Array:
    """An indicator of the rows in no group, if there are any: their effect is not zero."""
    outside = np.count_nonzero(basis, axis=1, keepdims=True) == 0
    return outside.astype(float) if outside.any() else np.empty((len(basis), 0))
