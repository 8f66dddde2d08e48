"""The library's learner for smooth surfaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from augmented_dml._core.data import Array, Indices
from augmented_dml._nuisance.library.base import LibraryRegressor
from augmented_dml._nuisance.sampling import sample_rows

_KNOTS = 8
_INTERACTING = 10
_CENTRES = 120
# Each kernel's fit shows the next one where to look. The early ones also look everywhere else,
# with these shares of the average direction's weight.
_BLURS = (0.5, 0.05, 0.0)
# The penalties are learnt on at most this many rows; the coefficients use all.
_TUNING_ROWS = 8000
_GRADIENT_ROWS = 100
_CHUNK = 8000
_UPDATES = 20
# A block with fewer effective degrees of freedom than this is dropped.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class _Spline:
    """One control's natural cubic spline, beyond its linear part."""

    column: int
    knots: Array
    whiten: Array

    @classmethod
    def of(cls, x: Array, column: int) -> "_Spline | None":
        values = x[:, column]
        by_rank = np.quantile(values, np.linspace(0, 1, _KNOTS), method="nearest")
        # Quantiles alone leave a heavy tail, where the largest errors are, without knots.
        tails = np.quantile(values, [0.003, 0.02, 0.98, 0.997], method="nearest")
        knots = np.unique(np.concatenate([by_rank, tails]))
        knots = knots[np.concatenate([[True], np.diff(knots) > 1e-2])]
        if len(knots) < 3:
            return None
        free = linalg.null_space(np.vstack([np.ones(len(knots)), knots]))
        roughness, vectors = np.linalg.eigh(free.T @ np.abs(knots[:, None] - knots) ** 3 @ free)
        return cls(column, knots, free @ vectors / np.sqrt(roughness.clip(min=1e-12)))

    def __call__(self, x: Array) -> Array:
        distance = np.abs(x[:, self.column, None] - self.knots)
        return (distance * distance * distance) @ self.whiten


@dataclass(frozen=True)
class _Products:
    """Products of pairs of controls."""

    first: Indices
    second: Indices

    def __call__(self, x: Array) -> Array:
        return x[:, self.first] * x[:, self.second]


@dataclass(frozen=True)
class _Kernel:
    """Nyström features of a Gaussian kernel, after a linear map of the controls."""

    metric: Array
    centres: Array
    whiten: Array

    @classmethod
    def of(cls, x: Array, metric: Array, rng: np.random.RandomState) -> "_Kernel":
        centres = x[sample_rows(len(x), _CENTRES, rng, None)] @ metric
        values, vectors = np.linalg.eigh(_gaussian(centres, centres))
        kept = values > 1e-7 * values[-1]
        return cls(metric, centres, vectors[:, kept] / np.sqrt(values[kept]))

    def __call__(self, x: Array) -> Array:
        return _gaussian(x @ self.metric, self.centres) @ self.whiten


@dataclass(frozen=True)
class _Linear:
    """One control, or several."""

    columns: Indices

    def __call__(self, x: Array) -> Array:
        return x[:, self.columns]


_Block = _Spline | _Products | _Kernel | _Linear


class SmoothSurface(LibraryRegressor):
    """Ridge regression on blocks of features, each with its own penalty.

    The blocks are the controls, a spline of each, their pairwise products and a Gaussian
    kernel. The kernel looks along the directions in which a first fit without it bends.
    Penalties maximise the marginal likelihood, which switches idle blocks off.
    """

    max_controls = 30

    def _fit(self, x: Array, y: Array, w: Array, rng: np.random.RandomState, groups: Any) -> None:
        rows = sample_rows(len(y), _TUNING_ROWS, rng, groups)
        xs, ys, ws = x[rows], y[rows], w[rows]
        p = x.shape[1]
        splines = (_Spline.of(xs, column) for column in range(p))
        blocks: list[_Block] = [_Linear(np.arange(p)), *(s for s in splines if s is not None)]
        self._tune(blocks, xs, ys, ws)

        if p > 1:
            leaders = np.argsort(-np.diag(self._gradient_moments(xs)), kind="stable")
            pairs = [leaders[:_INTERACTING][side] for side in _pairs(min(p, _INTERACTING))]
            strong = _strong_products(xs, ws * (ys - self._predict(xs)))
            products = [_Products(*pairs), *strong]
            self._tune([*self.blocks_, *products], xs, ys, ws)
            for blur in _BLURS:
                kernel = _Kernel.of(xs, _metric(self._gradient_moments(xs), blur, xs), rng)
                others = [block for block in self.blocks_ if not isinstance(block, _Kernel)]
                self._tune([*others, kernel], xs, ys, ws)
                if self.blocks_[-1] is not kernel and blur < _BLURS[0]:
                    break
        if len(rows) < len(y):
            self._solve(*self._moments(x, y, w))

    def _predict(self, x: Array) -> Array:
        parts = [self._features(x[i : i + _CHUNK]) @ self.coef_ for i in range(0, len(x), _CHUNK)]
        return np.concatenate(parts) + self.intercept_

    def _features(self, x: Array) -> Array:
        return np.hstack([block(x) for block in self.blocks_])

    def _moments(self, x: Array, y: Array, w: Array) -> tuple[Array, Array, Array]:
        """The features' weighted means, centred Gram matrix, and products with y (of mean 0)."""
        total: Array = np.zeros((1, 1))
        for start in range(0, len(y), _CHUNK):
            rows = slice(start, start + _CHUNK)
            table = np.column_stack([np.ones(len(y[rows])), y[rows], self._features(x[rows])])
            table *= np.sqrt(w[rows])[:, None]
            total = total + table.T @ table
        means = total[0, 1:] / total[0, 0]
        centred = total[1:, 1:] - total[0, 0] * np.outer(means, means)
        return means, centred[1:, 1:], centred[0]

    def _solve(self, means: Array, gram: Array, with_y: Array) -> None:
        self.coef_ = np.linalg.solve(gram + np.diag(self.penalties_), with_y[1:])
        self.intercept_ = means[0] - means[1:] @ self.coef_

    def _tune(self, blocks: list[_Block], x: Array, y: Array, w: Array) -> None:
        """Learn each block's penalty by MacKay's updates, drop idle blocks, and solve."""
        self.blocks_ = blocks
        means, gram, with_y = self._moments(x, y, w)
        owner = np.repeat(np.arange(len(blocks)), [block(x[:1]).shape[1] for block in blocks])
        size = np.bincount(owner, np.diag(gram)).clip(min=1e-8)
        penalty = 10 * size / len(y)
        active = np.ones(len(blocks), bool)
        for _ in range(_UPDATES):
            on = active[owner]
            ridge = penalty[owner[on]]
            factor = linalg.cholesky(gram[np.ix_(on, on)] + np.diag(ridge), check_finite=False)
            inverse = linalg.lapack.dtrtri(factor)[0]
            coef = inverse @ (inverse.T @ with_y[1:][on])
            used = 1 - ridge * np.einsum("ij,ij->i", inverse, inverse)
            freedom = np.bincount(owner[on], used, len(blocks))
            rss = with_y[0] - coef @ with_y[1:][on] - ridge @ coef**2
            noise = max(rss, 1e-12 * len(y)) / max(len(y) - 1 - used.sum(), 1)
            energy = np.bincount(owner[on], coef**2, len(blocks)).clip(min=1e-200)
            penalty = (noise * freedom / energy).clip(1e-11 * size, 1e4 * size)
            active &= freedom > _NEGLIGIBLE
            active[0] = True
        on = active[owner]
        self.blocks_ = [block for block, kept in zip(blocks, active, strict=True) if kept]
        self.penalties_ = penalty[owner[on]]
        with_target = np.concatenate([[True], on])
        self._solve(means[with_target], gram[np.ix_(on, on)], with_y[with_target])

    def _gradient_moments(self, x: Array) -> Array:
        """The covariance of the current fit's gradient, plus half its squared mean."""
        points = x[sample_rows(len(x), _GRADIENT_ROWS, np.random.RandomState(0), None)]
        step = 0.3 * np.eye(x.shape[1])
        up, down = (
            self._predict((points[:, None] + sign * step).reshape(-1, x.shape[1]))
            for sign in (1, -1)
        )
        gradient = (up - down).reshape(len(points), -1)
        mean = gradient.mean(axis=0)
        return gradient.T @ gradient / len(points) - 0.5 * np.outer(mean, mean)


def _pairs(count: int) -> tuple[Indices, ...]:
    return np.triu_indices(count, 1)


def _strong_products(x: Array, weighted_residual: Array) -> list[_Products]:
    """Products that stand out among all pairs, each as a block of its own."""
    first, second = _pairs(x.shape[1])
    scores = x * weighted_residual[:, None]
    chi2 = ((scores.T @ x) ** 2 / ((scores**2).T @ x**2).clip(min=1e-300))[first, second]
    best = np.argsort(-chi2, kind="stable")[:_INTERACTING]
    return [_Products(first[[i]], second[[i]]) for i in best if chi2[i] > 2 * np.log(len(chi2)) + 4]


def _metric(moments: Array, blur: float, x: Array) -> Array:
    """A map that stretches the directions in which the fit changes, to a fixed total spread."""
    values, vectors = np.linalg.eigh(moments)
    metric = vectors * np.sqrt(values.clip(min=0) + blur * values.mean() + 1e-12)
    return metric * np.sqrt(1.5 / (x @ metric).var(axis=0).sum())


def _gaussian(a: Array, b: Array) -> Array:
    return np.exp(a @ b.T - 0.5 * (a**2).sum(axis=1)[:, None] - 0.5 * (b**2).sum(axis=1))
