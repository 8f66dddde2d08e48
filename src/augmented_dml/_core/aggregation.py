"""One answer from several splits of the same rows."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import f

from augmented_dml._core.data import Array
from augmented_dml._core.effects import Effects
from augmented_dml._core.variance import covariance


@dataclass(frozen=True, kw_only=True)
class OverSplits(Effects):
    """The mean of S splits' effects, whose covariance is their mean one plus that across seeds.

    Predictions are never averaged: their mean approaches leave-one-out, and so encodes the row's
    own treatment.

    Attributes
    ----------
    thetas : (S, k)
    sampling : (k, k)
        The mean of the splits' covariances, without their allowances.
    scatter : (k,)
        The summed squared distances of their influences from the mean influence.
    """

    thetas: Array
    sampling: Array
    scatter: Array

    @classmethod
    def first(cls, split: Effects) -> "OverSplits":
        """A single split's."""
        return cls(
            **split.parts,
            thetas=split.theta[None],
            sampling=split.cov - split.allowance,
            scatter=np.zeros_like(split.theta),
        )

    def including(self, split: Effects) -> "OverSplits":
        """With one more split, by Welford's update."""
        thetas, gap = np.vstack([self.thetas, split.theta]), split.influence - self.influence
        count, moves = len(thetas), thetas - thetas.mean(axis=0)

        def updated(mean: Array, new: Array) -> Array:
            return mean + (new - mean) / count

        influence = updated(self.influence, split.influence)
        sampling = updated(self.sampling, split.cov - split.allowance)
        between = moves.T @ moves / (count * (count - 1))
        return OverSplits(
            theta=thetas.mean(axis=0),
            influence=influence,
            clusters=self.clusters,
            further=sampling + between - covariance(influence, self.clusters),
            allowance=updated(self.allowance, split.allowance),
            thetas=thetas,
            sampling=sampling,
            scatter=self.scatter + np.diag(covariance(gap, self.clusters)) * (count - 1) / count,
        )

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


def equality_test(theta: Array, cov: Array, units: int) -> tuple[float, int, float]:
    """:func:`hotelling` for θ₁ = θ₂ = …."""
    contrasts = np.diff(np.eye(len(theta)), axis=0)
    return hotelling(contrasts @ theta, contrasts @ cov @ contrasts.T, units)


def hotelling(gaps: Array, cov: Array, units: int) -> tuple[float, int, float]:
    """Wald's statistic for q gaps of zero, q, and its p-value.

    The covariance comes from G ``units``, clusters or rows. Its inverse is far too large unless G
    is many times q, so the statistic is referred to Hotelling's T² and not to χ². With no more
    units than q, there is no test.
    """
    q = len(gaps)
    if units <= q:
        return np.nan, q, np.nan
    statistic = float(gaps @ np.linalg.pinv(cov, hermitian=True) @ gaps)
    return statistic, q, float(f.sf(statistic * (units - q) / (q * (units - 1)), q, units - q))
