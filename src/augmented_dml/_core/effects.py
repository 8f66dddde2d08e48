"""Estimates with their influences: the one kind of result."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from augmented_dml._core.data import Array, Indices
from augmented_dml._core.variance import covariance


@dataclass(frozen=True, kw_only=True)
class Effects:
    """k estimates, and all that their covariance is computed from.

    Attributes
    ----------
    theta : (k,)
    influence : (n, k)
        Each row's contribution to θ̂ − θ.
    clusters : (n, 1) or (n, 2), optional
        Influences are summed within them.
    further : (k, k)
        Sampling variance that no row's influence shows, such as that between splits.
    allowance : (k, k)
        What is added for the bias that learning leaves.
    """

    theta: Array
    influence: Array
    clusters: Indices | None
    further: Array
    allowance: Array

    @staticmethod
    def of(theta: Array, influence: Array, clusters: Indices | None) -> "Effects":
        """Estimates whose influences tell all."""
        none = np.zeros((len(theta),) * 2)
        return Effects(
            theta=theta, influence=influence, clusters=clusters, further=none, allowance=none
        )

    @cached_property
    def cov(self) -> Array:
        """The estimates' covariance, (k, k)."""
        return covariance(self.influence, self.clusters) + self.further + self.allowance

    @property
    def se(self) -> Array:
        """Their standard errors, (k,)."""
        return np.sqrt(np.diag(self.cov).clip(min=0))

    @property
    def shown(self) -> Array:
        """The variances that the influences show, (k,)."""
        return np.diag(covariance(self.influence, self.clusters))

    @property
    def allowed(self) -> Array:
        """Each one's allowance, in its own units, (k,)."""
        return np.sqrt(np.diag(self.allowance).clip(min=0))

    def along(self, contrasts: Array) -> "Effects":
        """The linear map ``contrasts @ theta``, for contrasts of shape (j, k)."""
        return Effects(
            theta=contrasts @ self.theta,
            influence=(contrasts @ self.influence.T).T,
            clusters=self.clusters,
            further=contrasts @ self.further @ contrasts.T,
            allowance=contrasts @ self.allowance @ contrasts.T,
        )

    def single(self, contrast: Array) -> tuple[float, float]:
        """One contrast's estimate and standard error."""
        effect = self.along(contrast[None])
        return float(effect.theta[0]), float(effect.se[0])

    def plus(self, other: "Effects", times: float = 1.0) -> "Effects":
        """These plus a multiple of as many others from the same rows.

        The parts of their variances that no influence shows are taken to be independent.
        """
        return Effects(
            theta=self.theta + times * other.theta,
            influence=self.influence + times * other.influence,
            clusters=self.clusters,
            further=self.further + times**2 * other.further,
            allowance=self.allowance + times**2 * other.allowance,
        )


@dataclass(frozen=True, kw_only=True)
class Scored(Effects):
    """Effects that solve Σ wᵢ·zᵢ·eᵢ = 0.

    Attributes
    ----------
    instrument : (n, k)
        z, scaled so that the Riesz representer is E[zz′]⁻¹z.
    residual : (n,)
        e.
    lost : (r, k)
        Directions in which too few rows inform θ, as in a tiny group.
    """

    instrument: Array
    residual: Array
    lost: Array
