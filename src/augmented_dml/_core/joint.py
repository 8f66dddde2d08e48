"""Statements about several effects at once."""

import numpy as np
from scipy.stats import norm

from augmented_dml._core.aggregation import hotelling
from augmented_dml._core.data import Array
from augmented_dml._core.effects import Effects
from augmented_dml._core.linalg import correlation_root

_DRAWS = 20_000


def _null_draws(effects: Effects) -> Array:
    """The |t| of each estimate, had they all no effect, (draws, k)."""
    root = correlation_root(effects.cov)[0]
    return np.abs(np.random.default_rng(0).standard_normal((_DRAWS, len(root))) @ root)


def joint_critical_value(effects: Effects, level: float) -> float:
    """The quantile of the largest |t|, for a band (Montiel Olea and Plagborg-Møller, 2019)."""
    alone = float(norm.ppf((1 + level) / 2))
    if len(effects.theta) == 1:
        return alone
    return max(float(np.quantile(_null_draws(effects).max(axis=1), level)), alone)


def step_down(effects: Effects, p: Array) -> Array:
    """Each p-value against the largest |t| among the estimates that are no clearer than its own.

    Where the draws are too few to tell, Holm's bound stands.
    """
    known = np.nan_to_num(p, nan=1.0)
    order, adjusted = np.argsort(-known, kind="stable"), np.empty(len(p))
    largest, own = np.maximum.accumulate(_null_draws(effects)[:, order], axis=1), known[order]
    shares = (1 + (largest >= norm.isf(own / 2)).sum(axis=0)) / (1 + _DRAWS)
    shares = shares.clip(own, own * np.arange(1, len(p) + 1))
    adjusted[order[::-1]] = np.maximum.accumulate(shares[::-1])
    return np.where(np.isnan(p), np.nan, adjusted)


def zero_test(effects: Effects) -> tuple[float, int, float]:
    """Wald's statistic for θ = 0, its degrees of freedom, and its p-value."""
    return hotelling(effects.theta, effects.cov, effects.units)
