"""Which residuals each kind of estimate compares among neighbours."""

from collections.abc import Callable
from functools import partial

import numpy as np

from augmented_dml._core.averages import Arms, Estimand, arm_weights
from augmented_dml._core.data import Array, Data
from augmented_dml._core.missed import Missed
from augmented_dml._core.solver import Solution
from augmented_dml._learning.neighbours.comparison import Comparison, Residual

Refit = Callable[[Array], Array]


def missed_by_coefficient(comparison: Comparison, solution: Solution) -> Missed | None:
    """The correction. Under instruments it must hold at every θ, as the robust set tries all."""
    if comparison.data.z is None:
        return comparison.missed()
    return comparison.missed(solution.regressors, solution.theta)


def of_predictions(data: Data, m_hat: Array, residual: Array, seed: int) -> Comparison:
    """For a coefficient, from out-of-fold predictions and the final stage's residual."""
    left = data.within(np.column_stack([residual, data.source - m_hat]))
    left = left - data.mean(left)
    return Comparison(data, Residual(left[:, 1:]), Residual(left[:, :1]), data.source, m_hat, seed)


def of_arms(
    estimand: Estimand,
    data: Data,
    arms: Arms,
    propensity: Array,
    seed: int,
    refit_arms: Refit | None = None,
    refit_outcome: Refit | None = None,
) -> Comparison:
    """For an average effect. No row's ``propensity``, (arms, n), has seen its own arm.

    An error in the propensity score e biases the effect on the treated (ATT) only through the
    untreated's surface. It biases that on everyone (ATE) through each arm's surface times 1 − e.
    So each arm's residuals are weighted to have that mix as their mean, at any X. With two arms
    this is exact even where the effect itself is rough; more arms share one mix.
    """
    of_arms = arm_weights(estimand, data, arms.e)[1]
    shares = of_arms / of_arms.sum(axis=1, keepdims=True) / data.w.clip(min=1e-300)
    contrasts = (shares - shares.mean(axis=0)).T
    own = data.in_own_arm(arms.e)
    mix = data.arms[0] / own if estimand == "att" else (1 - own) / own / (len(arms.e) - 1)
    residual = (mix * arms.residual(data))[:, None]
    refit = None if refit_outcome is None else partial(_unmixed, refit_outcome, mix[:, None])
    treatment = Residual(contrasts, refit_arms)
    outcome = Residual(residual, refit, float(data.mean(mix**2)))
    return Comparison(data, treatment, outcome, data.arms.T, propensity.T, seed)


def _unmixed(refit: Refit, mix: Array, columns: Array) -> Array:
    return mix * refit(columns / np.where(mix > 0, mix, np.inf))
