"""One answer from several splits of the same rows."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import f

from augmented_dml._core.allowance import Allowance
from augmented_dml._core.averages import AverageSolution
from augmented_dml._core.data import Array, Indices
from augmented_dml._core.solver import Solution
from augmented_dml._core.variance import covariance


@dataclass(frozen=True)
class Average:
    """The mean of S splits' estimates. Predictions are never averaged: their mean approaches
    leave-one-out, and so encodes the row's own treatment.

    Attributes
    ----------
    thetas : (S, k)
    mean_cov : (k, k)
        The mean of the splits' covariances.
    influence : (n, k)
        The mean of their influences.
    scatter : (k,)
        The summed squared distances of their influences from that mean.
    allowances : tuple of Allowance
        Each split's.
    """

    thetas: Array
    mean_cov: Array
    influence: Array
    scatter: Array
    allowances: tuple[Allowance, ...]

    @classmethod
    def of(cls, solution: Solution | AverageSolution, contrasts: Array) -> "Average":
        """A single split's estimates of ``contrasts @ theta``."""
        theta, cov = contrasts @ solution.theta, contrasts @ solution.cov @ contrasts.T
        allowance = solution.allowance.along(contrasts)
        return cls(theta[None], cov, solution.influence @ contrasts.T, 0 * theta, (allowance,))

    def including(self, split: "Average", clusters: Indices | None) -> "Average":
        """With one more split, by Welford's update."""
        count, gap = len(self.thetas) + 1, split.influence - self.influence
        return Average(
            np.vstack([self.thetas, split.thetas]),
            self.mean_cov + (split.mean_cov - self.mean_cov) / count,
            self.influence + gap / count,
            self.scatter + np.diag(covariance(gap, clusters)) * (count - 1) / count,
            self.allowances + split.allowances,
        )

    @property
    def theta(self) -> Array:
        """The mean estimate, (k,)."""
        return self.thetas.mean(axis=0)

    @property
    def allowance(self) -> Allowance:
        """What ``theta`` and ``cov`` hold for bias."""
        return Allowance.mean(self.allowances)

    @property
    def noise(self) -> Array:
        """The standard deviation of ``theta`` across seeds; NaN after one split.

        A few estimates can agree by chance. How much the rows' influences differ between splits
        measures the same spread far more steadily, so the larger of the two is taken.
        """
        count = len(self.thetas)
        if count == 1:
            return np.full(len(self.scatter), np.nan)
        return np.sqrt(
            np.maximum(self.thetas.var(axis=0, ddof=1), self.scatter / (count - 1)) / count
        )

    @property
    def cov(self) -> Array:
        """The mean covariance, plus that of the mean across seeds."""
        count, gaps = len(self.thetas), self.thetas - self.theta
        return self.mean_cov + gaps.T @ gaps / (count * max(count - 1, 1))

    @property
    def se(self) -> Array:
        """The standard errors, (k,)."""
        return np.sqrt(np.diag(self.cov))


def equality_test(theta: Array, cov: Array, units: int) -> tuple[float, int, float]:
    """Wald's statistic for θ₁ = θ₂ = …, its degrees of freedom q, and its p-value.

    The covariance comes from G ``units``, clusters or rows. Its inverse is far too large unless G
    is many times q, so the statistic is referred to Hotelling's T² and not to χ². With no more
    units than q, there is no test.
    """
    contrasts = np.diff(np.eye(len(theta)), axis=0)
    gaps, q = contrasts @ theta, len(contrasts)
    if units <= q:
        return np.nan, q, np.nan
    statistic = float(gaps @ np.linalg.pinv(contrasts @ cov @ contrasts.T, hermitian=True) @ gaps)
    return statistic, q, float(f.sf(statistic * (units - q) / (q * (units - 1)), q, units - q))
