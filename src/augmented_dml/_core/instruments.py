"""What the data say about instruments: their strength, their agreement, and a robust set."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.stats import chi2

from augmented_dml._core.allowance import allowance
from augmented_dml._core.data import Array, Data, Predictions
from augmented_dml._core.effects import Effects
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.residualised import Residualised
from augmented_dml._core.scores import Score
from augmented_dml._core.variance import by_observation, covariance, held_out
from augmented_dml.errors import InputError

# Below this first-stage F, the estimate and its standard error mislead (Staiger and Stock, 1997).
WEAK = 10.0

Interval = tuple[float, float]


def check_level(level: object) -> None:
    """Refuse a confidence that is no share."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"level must be a share between 0 and 1, such as 0.9, not {level!r}.")


def lacks_clusters(data: Data) -> bool:
    """Whether clusters are too few to estimate the covariance of several instruments' sums."""
    count = 0 if data.z is None else data.z.shape[1]
    return count > 1 and min([np.inf, *data.cluster_counts]) < 3 * count


@dataclass(frozen=True)
class Moments:
    """For one effect, s(θ) = Σ w·z·(y − θt) = a − θb over r instruments.

    Attributes
    ----------
    sums : (2r,)
        a, and then b.
    cov : (2r, 2r)
    """

    sums: Array
    cov: Array

    @classmethod
    def mean(cls, splits: Sequence["Moments"]) -> "Moments":
        """Over splits, with the noise that is left in their mean."""
        sums, count = np.array([split.sums for split in splits]), len(splits)
        gaps = sums - sums.mean(axis=0)
        between = gaps.T @ gaps / (count * max(count - 1, 1))
        return cls(sums.mean(axis=0), np.mean([split.cov for split in splits], axis=0) + between)

    def p_value(self, theta: float) -> float:
        """Anderson and Rubin's: s′V⁻¹s is χ² at the true θ, however weak the instruments are."""
        r = len(self.sums) // 2
        at = np.kron([1.0, -theta], np.eye(r))
        return float(chi2.sf(_quadratic(at @ self.sums, at @ self.cov @ at.T), r))

    def confset(self, level: float) -> list[Interval]:
        """Every θ that the test does not reject, as intervals that may be infinite, or none.

        The ends are the θ at which c·V(θ) − s(θ)s(θ)′ is singular. That matrix is quadratic in
        θ, so they are eigenvalues. With one instrument they are the roots of a quadratic.
        """
        r = len(self.sums) // 2
        scale = np.sqrt(np.diag(self.cov)).clip(min=1e-300)
        # A denominator may be known exactly, as under full compliance.
        scale = np.maximum(scale, 1e-3 * np.abs(self.sums))
        unit = float(np.median(scale[:r] / scale[r:]))
        scale = np.concatenate([scale[r:] * unit, scale[r:]])
        form = (chi2.ppf(level, r) * self.cov - np.outer(self.sums, self.sums)) / np.outer(
            scale, scale
        )
        one, none = np.eye(r), np.zeros((r, r))
        left = np.block([[none, one], [-form[:r, :r], form[:r, r:] + form[r:, :r]]])
        roots = linalg.eigvals(left, linalg.block_diag(one, form[r:, r:]))
        ends = unit * np.sort(roots[np.isfinite(roots) & (roots.imag == 0)].real)
        reach = unit + np.abs(ends).sum()
        probes = [-2 * reach, *((a + b) / 2 for a, b in pairwise(ends)), 2 * reach]
        pieces: list[Interval] = []
        for probe, (low, high) in zip(probes, pairwise([-np.inf, *ends, np.inf]), strict=False):
            if self.p_value(probe) >= 1 - level:
                low = pieces.pop()[0] if pieces and pieces[-1][1] == low else low
                pieces.append((float(low), float(high)))
        return pieces


def ratios(both: Effects) -> tuple[Effects, list[Moments]]:
    """The first half of some estimates over the second, and what gives Fieller's set for each."""
    above, below = np.split(both.theta, 2)
    inverse = np.divide(1, below, out=0 * below, where=below != 0)
    slopes = np.hstack([np.diag(inverse), np.diag(-above * inverse**2)])
    pairs = [[j, j + len(above)] for j in range(len(above))]
    moments = [Moments(both.theta[pair], both.cov[np.ix_(pair, pair)]) for pair in pairs]
    return both.along(slopes).at(above * inverse), moments


@dataclass(frozen=True)
class Diagnosis:
    """One split's, or the mean of several.

    Attributes
    ----------
    strength : (k,)
        Each regressor's robust first-stage F, given the others (Sanderson and Windmeijer, 2016).
    hansen_j : float
        Hansen's (1982) statistic, χ² on ``surplus`` degrees of freedom if all are valid.
    moments : Moments, optional
        For a single effect.
    """

    strength: Array
    hansen_j: float
    surplus: int
    moments: Moments | None

    @classmethod
    def of(cls, score: Score, data: Data, predictions: Predictions) -> "Diagnosis":
        """From the predictions that gave the estimate."""
        sums = _Sums(score, data, predictions)
        left, surplus = sums.left, sums.rank - sums.left.k
        # Where each row is in one segment, other segments' instruments are none of its business.
        is_segments = data.basis is not None and (np.count_nonzero(data.basis, axis=1) == 1).all()
        own = data.source.shape[1] - data.t.shape[1] if is_segments else max(surplus, 0)
        strength = np.array([sums.strength(j) / (own + 1) for j in range(left.k)])
        moments = sums.moments() if left.k == 1 else None
        return cls(strength, sums.hansen_j() if surplus > 0 else np.nan, surplus, moments)

    @classmethod
    def mean(cls, splits: Sequence["Diagnosis"]) -> "Diagnosis":
        """Over splits."""
        moments = [split.moments for split in splits if split.moments is not None]
        return cls(
            np.mean([split.strength for split in splits], axis=0),
            float(np.mean([split.hansen_j for split in splits])),
            splits[0].surplus,
            Moments.mean(moments) if moments else None,
        )

    @property
    def is_weak(self) -> NDArray[np.bool_]:
        """For each regressor, whether its instruments are too weak for the usual test."""
        return self.strength < WEAK

    @property
    def agreement(self) -> float:
        """The p-value of J; NaN without surplus instruments."""
        return float(chi2.sf(self.hansen_j, self.surplus)) if self.surplus > 0 else np.nan


def diagnose(score: Score, data: Data, predictions: Predictions) -> Diagnosis | None:
    """The diagnosis of the data's instruments, if they have any."""
    return None if data.z is None else Diagnosis.of(score, data, predictions)


class _Sums:
    """Sums of the instruments times a residual, and their covariances. Rows hold √w."""

    def __init__(self, score: Score, data: Data, predictions: Predictions) -> None:
        self.score, self.data, self.predictions = score, data, predictions
        self.left, root = Residualised.of(score, data, predictions), np.sqrt(data.w)[:, None]
        self.z, self.u = self.left.excluded * root, self.left.columns[:, : self.left.k + 1] * root
        carried = predictions.g_of_z
        self.pull = self.z if carried is None else self.z - data.within(carried) * root
        self.span = orthonormal_span(self.z, np.ones(len(root)), constant=False)[0]
        self.rank = self.span.shape[1]

    def _cov(self, pull: Array, residuals: Array, span: Array, *, of_y: bool) -> Array:
        """That of Σ pull·residual for each residual in turn, of which the first may be Y's."""
        data = self.data
        if self.score.is_adml:
            residuals = held_out(data, self.predictions, span, residuals)[0]
        columns = [*residuals.T]
        kept = 1.0 if data.absorbed is None else np.sqrt(1 - data.absorbed.leverage)
        influence = np.hstack([pull * (column / kept)[:, None] for column in columns])
        scatter = None
        if of_y and data.within_variance is not None:
            scatter = np.sqrt(data.w * data.within_variance)
        of_scatter = np.hstack([pull, *[0 * pull] * (len(columns) - 1)])
        influence, further = by_observation(data, influence, of_scatter, scatter)
        return covariance(influence, data.clusters) + further

    def _left_by(self, target: Array, regressors: Array) -> Array:
        """The residual of two-stage least squares."""
        coef = np.linalg.lstsq(self.span.T @ regressors, self.span.T @ target, rcond=None)[0]
        return target - regressors @ coef

    def strength(self, j: int) -> float:
        """Wald's statistic for the instruments, on what the other regressors leave of one."""
        own = self._left_by(self.u[:, 1 + j], np.delete(self.u[:, 1:], j, axis=1))
        loadings = self.span.T @ own
        noise = (own - self.span @ loadings)[:, None]
        if noise.std() < 1e-8 * own.std():
            return np.inf
        spans = np.hstack([self.left.span, self.span])
        return _quadratic(loadings, self._cov(self.span, noise, spans, of_y=False))

    def hansen_j(self) -> float:
        """The least s′V⁻¹s, with V taken at the estimate."""
        if min([len(self.z), *self.data.cluster_counts]) <= self.rank + 1:
            return np.nan
        noise = self._left_by(self.u[:, 0], self.u[:, 1:])[:, None]
        half = _whitener(self._cov(self.pull, noise, self.left.span, of_y=True))
        sums = half @ self.z.T @ self.u
        gap = sums[:, 0] - sums[:, 1:] @ np.linalg.lstsq(sums[:, 1:], sums[:, 0], rcond=None)[0]
        return float(gap @ gap)

    def moments(self) -> Moments:
        """With any allowance for bias, at every θ at once."""
        sums, cov = (
            (self.u.T @ self.z).ravel(),
            self._cov(self.pull, self.u, self.left.span, of_y=True),
        )
        if (missed := self.predictions.missed) is not None:
            weights = self.z * np.sqrt(self.data.w)[:, None]
            return Moments(sums, cov + np.kron([[1, 0], [0, 0]], missed.allowance(weights)))
        if not self.predictions.halves:
            return Moments(sums, cov)
        curve = [_Sums(self.score, self.data, each) for each in self.predictions.learning_curve]
        whole, *halves = ((each.u.T @ each.z).ravel() for each in curve)
        return Moments(sums, cov + allowance(whole, halves))


def _whitener(cov: Array) -> Array:
    """A matrix H with H·cov·H′ = I, in any units, on the directions in which there is variance."""
    scale = np.sqrt(np.diag(cov)).clip(min=1e-300)
    values, vectors = np.linalg.eigh(cov / scale / scale[:, None])
    kept = values > 1e-12 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).T / scale


def _quadratic(sums: Array, cov: Array) -> float:
    return float(np.sum((_whitener(cov) @ sums) ** 2))
