"""Differences in differences in a panel, with linear and logistic models."""

import numpy as np
from numpy.typing import ArrayLike

from augmented_dml.reference._algebra import Array, Estimate


def group_time(
    y: ArrayLike,
    first: ArrayLike,
    x: ArrayLike,
    cells: list[tuple[int, int]],
    *,
    weights: ArrayLike | None = None,
    never: bool = False,
) -> Estimate:
    """The mean effect over the treated rows of some cells (Callaway and Sant'Anna, 2021).

    Each cell's is Sant'Anna and Zhao's (2020), on the change since the period before adoption. The
    error is that of ``did`` where no side of a cell has under 20 effective units.

    Parameters
    ----------
    y : (units, periods)
        The outcome, with NaN where a unit was not seen.
    first : (units,)
        The first treated period, counted from 0, or infinity.
    x : (units, periods, controls)
        The controls.
    cells : list of (cohort, period)
        Those to average.
    weights : (units, periods), optional
        Sampling weights.
    never : bool
        Whether only the never treated are comparisons.
    """
    y, first, x = np.asarray(y), np.asarray(first), np.asarray(x)
    w = np.ones(y.shape) if weights is None else np.asarray(weights)
    effects, (influences, masses) = np.zeros(len(cells)), np.zeros((2, len(y), len(cells)))
    for j, (cohort, period) in enumerate(cells):
        base = cohort - 1
        change, waits = y[:, period] - y[:, base], first > max(period, base)
        used = ((first == cohort) | (np.isinf(first) if never else waits)) & ~np.isnan(change)
        t, own = 1.0 * (first[used] == cohort), w[used, base]
        effects[j], influences[used, j] = _cell(change[used], t, x[used, base], own / own.mean())
        masses[used, j] = t * own
    theta = masses.sum(axis=0) @ effects / masses.sum()
    # The cells' shares are estimated too.
    influence = (influences @ masses.sum(axis=0) + masses @ (effects - theta)) / masses.sum()
    return Estimate(float(theta), float(np.linalg.norm(influence)))


def _cell(y: Array, t: Array, x: Array, w: Array) -> tuple[float, Array]:
    """The effect on the treated, and each unit's influence on it."""
    x = np.column_stack([np.ones(len(y)), (x - x.mean(axis=0)) / x.std(axis=0)])
    # This slight penalty lets the logistic regression survive separation.
    beta, penalty = np.zeros(x.shape[1]), 1e-4 * np.diag(np.arange(x.shape[1]) > 0)
    for _ in range(30):
        e = 1 / (1 + np.exp(-x @ beta))
        hessian = (x.T * w * e * (1 - e)) @ x + penalty
        beta = beta + np.linalg.solve(hessian, x.T @ (w * (t - e)) - penalty @ beta)
    hat = x @ np.linalg.solve((x.T * w * (1 - t)) @ x, x.T * w * (1 - t))
    residual = y - hat @ y
    left_out = residual / (1 - hat.diagonal())
    odds = (e < 0.995) * e / (1 - e)
    treated, untreated = (mass / mass.sum() for mass in (w * t, w * (1 - t) * odds))
    influence = sum(
        sign * shares * (left_out - shares @ left_out) / (1 - shares)
        for sign, shares in ((1, treated), (-1, untreated))
    )
    # Through the outcome's coefficients, and then through those of the odds.
    influence -= (treated - untreated) @ hat * left_out
    slopes = x.T @ (untreated * (residual - untreated @ residual))
    influence -= x @ np.linalg.solve(hessian, slopes) * w * (t - e)
    return float((treated - untreated) @ residual), influence * np.sqrt(1 - treated)
