"""Reads a fitted DoubleMLIRM, without changing it."""

from typing import Any

import numpy as np

from augmented_dml._core.averages import Arms, Estimand
from augmented_dml._estimands.analysis import AverageAnalysis
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.learners import OutOfFold
from augmented_dml.doubleml import _host
from augmented_dml.doubleml._as_fitted import unchanged_data
from augmented_dml.errors import DeclinedError, InputError


def read_irm(fit: Any) -> AverageAnalysis:
    """Its own estimand and predictions, on the repetition closest to the reported estimate."""
    _host.check_fitted(fit)
    if callable(fit.score) or "weights_bar" in fit.weights or (fit.weights["weights"] != 1).any():
        raise DeclinedError(
            "With a callable score or weights, DoubleMLIRM estimates an average of your own "
            "making, which the challenger cannot. Audit it with score='ATE' or 'ATTE' alone."
        )
    if fit.predictions is None:
        raise InputError("The fit's predictions were not stored. Run: fit.fit()")
    rep = int(np.argmin(np.abs(fit.all_coef[0] - fit.coef[0])))
    table = unchanged_data(fit)
    data = _host.read_data(table)
    stored = [fit.predictions[name][:, rep, 0] for name in ("ml_m", "ml_g0", "ml_g1")]
    m, h0, h1 = ([OutOfFold(values[:, None])] for values in stored)
    estimand: Estimand = "att" if fit.score == "ATTE" else "ate"
    of_y, of_t = (_host.learner_in_words(fit.learner[name]) for name in ("ml_g", "ml_m"))
    nearest = f"Of {fit.n_rep} splits, the one nearest the reported median is audited."
    return AverageAnalysis(
        origin="DoubleML",
        estimator=type(fit).__name__,
        outcome=str(table.y_col),
        treatment=str(table.d_cols[0]),
        models=CrossFittedArms.of(data, estimand, m, [h0, h1], fit.smpls[rep]),
        scope="population",
        arms=Arms.of_two(*stored),
        theta=float(fit.all_coef[0, rep]),
        influence=-fit.psi[:, rep, 0] / fit.psi_deriv[:, rep, 0].sum(),
        reported=(float(fit.coef[0]), float(fit.se[0])),
        learners=(of_y, of_t),
        repetitions=fit.all_coef[0].tolist(),
        notes=[nearest] if fit.n_rep > 1 else [],
    )
