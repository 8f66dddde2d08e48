"""Estimates with their influences: the one kind of result."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from augmented_dml._core.data import Array, Indices
from augmented_dml._core.linalg import correlation_root
from augmented_dml._core.variance import covariance, covariances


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
    # How many observations there are, if the rows of ``influence`` are not those.
    count: int | None = None

    @staticmethod
    def of(theta: Array, influence: Array, clusters: Indices | None) -> "Effects":
        """Estimates whose influences tell all."""
        none = np.zeros((len(theta),) * 2)
        return Effects(
            theta=theta, influence=influence, clusters=clusters, further=none, allowance=none
        )

    @property
    def covariances(self) -> list[Array]:
        """All that any map's covariance needs: ``cov``; or two ways' three, and what is added."""
        own = covariances(self.influence, self.clusters)
        return [self.cov] if len(own) == 1 else [*own, self.further + self.allowance]

    @staticmethod
    def from_covariances(theta: Array, covariances: list[Array], units: int) -> "Effects":
        """With the rows of their roots as influences."""
        roots = np.vstack([np.multiply(*correlation_root(cov)) for cov in covariances[:3]])
        own = replace(Effects.of(theta, roots, None), count=units)
        if len(covariances) == 1:
            return own
        return replace(own, clusters=np.arange(3).repeat(len(theta)), further=covariances[3])

    @cached_property
    def cov(self) -> Array:
        """The estimates' covariance, (k, k)."""
        return covariance(self.influence, self.clusters) + self.further + self.allowance

    @property
    def se(self) -> Array:
        """Their standard errors, (k,)."""
        return np.sqrt(np.diag(self.cov).clip(min=0))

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
            count=self.count,
            further=contrasts @ self.further @ contrasts.T,
            allowance=contrasts @ self.allowance @ contrasts.T,
        )

    def single(self, contrast: Array) -> tuple[float, float]:
        """One contrast's estimate and standard error."""
        effect = self.along(contrast[None])
        return float(effect.theta[0]), float(effect.se[0])

    def at(self, theta: Array) -> "Effects":
        """Other estimates with the same errors."""
        return replace(Effects(**self.parts), theta=theta)

    def withheld(self, is_kept: Any) -> "Effects":
        """With NaN for the others, which then count in no joint statement."""
        return self.along(np.diag(1.0 * is_kept)).at(np.where(is_kept, self.theta, np.nan))

    @property
    def parts(self) -> dict[str, Any]:
        """The attributes that all effects have."""
        return {field.name: getattr(self, field.name) for field in fields(Effects)}

    @property
    def units(self) -> int:
        """How many independent clusters or rows the covariance comes from."""
        if self.clusters is not None and self.clusters.ndim > 1:
            return int(self.clusters.max(axis=0).min()) + 1
        return self.count or len(self.influence)

    @staticmethod
    def stack(parts: Sequence["Effects"]) -> "Effects":
        """Several sets from the same rows. What no influence shows is taken to be independent."""
        if len(parts) == 1:
            return parts[0]
        return Effects(
            theta=np.concatenate([part.theta for part in parts]),
            influence=np.vstack([part.influence.T for part in parts]).T,
            clusters=parts[0].clusters,
            count=parts[0].count,
            further=block_diag(*(part.further for part in parts)),
            allowance=block_diag(*(part.allowance for part in parts)),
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
