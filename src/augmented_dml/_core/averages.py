"""The average effect of a yes-or-no treatment, on the treated or on everyone.

With h₀ and h₁ the mean outcome without and with treatment, and e the chance of treatment,

    θ̂ = mean of (h₁ − h₀) + mean of the treated's Y − h₁ − mean of the untreated's Y − h₀.

The first mean is over the rows that the estimand describes, and the other two are weighted to
resemble those rows. Right weights cancel any error in h; a right h leaves only noise to weight.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from augmented_dml._core.allowance import Allowance
from augmented_dml._core.data import Array, Data
from augmented_dml._core.variance import FULL_LEVERAGE, cluster_sums, covariance

Estimand = Literal["weighted", "att", "ate"]
Scope = Literal["population", "sample"]

NAMES: dict[Estimand, str] = {
    "weighted": "weighted average",
    "att": "average on the treated",
    "ate": "average on everyone",
}
# What the partially linear coefficient is under instruments.
LOCAL = "local average"


@dataclass(frozen=True)
class Arms:
    """Out-of-fold predictions, each (n,).

    The effect on the treated does not depend on ``h1``. ``effect`` is the effect given X, which
    only the sample's own variance needs.
    """

    e: Array
    h0: Array
    h1: Array
    effect: Array | None = None


@dataclass(frozen=True)
class AverageSolution:
    """An effect for each segment. The attributes are those of ``Solution``.

    ``instrument`` is α / E[α²], for the signed weights α of the two arms.
    """

    theta: Array
    instrument: Array
    residual: Array
    influence: Array
    cov: Array
    lost: Array
    allowance: Allowance

    @property
    def se(self) -> Array:
        """The standard errors, (k,)."""
        return np.sqrt(np.diag(self.cov))


def arm_weights(estimand: Estimand, t: Array, e: Array) -> tuple[Array, Array, Array]:
    """The weights of the rows described, and those that make each arm resemble them."""
    if estimand == "weighted":
        return e * (1 - e), t * (1 - e), (1 - t) * e
    if estimand == "att":
        return t, t, (1 - t) * e / (1 - e)
    return np.ones(len(t)), t / e, (1 - t) / (1 - e)


class ThreeMeans:
    """The estimate in each segment, and how it responds to each row and each prediction."""

    def __init__(self, estimand: Estimand, data: Data, arms: Arms) -> None:
        self.estimand, self.data, self.arms = estimand, data, arms
        segments = np.ones((len(data.y), 1)) if data.basis is None else data.basis
        weights = [
            (w * data.w)[:, None] * segments for w in arm_weights(estimand, data.t[:, 0], arms.e)
        ]
        self.is_empty = np.any([w.sum(axis=0) == 0 for w in weights], axis=0)
        self.shares = [w / np.where(self.is_empty, 1, w.sum(axis=0)) for w in weights]
        values = arms.h1 - arms.h0, data.y - arms.h1, arms.h0 - data.y
        means = [v @ shares for v, shares in zip(values, self.shares, strict=True)]
        self.gaps = [v[:, None] - mean for v, mean in zip(values, means, strict=True)]
        self.theta: Array = np.sum(means, axis=0)

    @property
    def slopes(self) -> tuple[Array, Array, Array]:
        """The derivatives of θ̂ by each row's e, h₀ and h₁, each (n, k)."""
        e, (described, treated, untreated) = self.arms.e[:, None], self.shares
        by_e = untreated * self.gaps[2] / (1 - e)
        if self.estimand == "att":
            by_e = np.divide(by_e, e, out=np.zeros_like(by_e), where=e > 0)
        else:
            by_e -= treated * self.gaps[1] / e
        return by_e, untreated - described, described - treated

    def solve(
        self, carried: Array | float = 0.0, allowance: Allowance | None = None
    ) -> AverageSolution:
        """With the variance, to which fitting the models adds the influence ``carried``.

        Each mean's influence is the jackknife's: a cluster that holds the share s of its weight
        counts 1 / (1 − s) times. For the sample's own effect, the rows' effects are no noise.
        """
        data, arms, k = self.data, self.arms, len(self.theta)
        allowance, gaps = allowance or Allowance.none(k), [*self.gaps]
        if arms.effect is not None:
            gaps[0] = gaps[0] - (arms.effect[:, None] - arms.effect @ self.shares[0])
        influence, is_lost = np.zeros((len(data.y), k)) + carried, self.is_empty
        for shares, gap in zip(self.shares, gaps, strict=True):
            held = shares if data.groups is None else cluster_sums(shares, data.groups)[data.groups]
            is_lost = is_lost | (held > FULL_LEVERAGE).any(axis=0)
            influence += shares * gap / (1 - held.clip(max=FULL_LEVERAGE))
        signed = (self.shares[1] - self.shares[2]) * data.w.sum() / data.w.clip(min=1e-300)[:, None]
        own_arm = np.where(data.t[:, 0] == 1, data.y - arms.h1, data.y - arms.h0)
        levels = (self.shares[1] > 0) @ (own_arm @ self.shares[1])
        return AverageSolution(
            self.theta - allowance.correction,
            signed / data.mean(signed**2).clip(min=1e-300),
            own_arm - levels * (self.estimand == "att"),
            influence,
            covariance(influence, data.clusters) + allowance.cov,
            np.eye(k)[is_lost],
            allowance,
        )
