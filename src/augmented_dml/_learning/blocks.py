"""Blocks of features. Each is scaled so that a plain ridge penalty on it is its natural prior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from augmented_dml._core.data import Array, Indices

Block = Callable[[Array], Array]
# Even quantiles alone leave the tails, where the largest errors are, without knots.
SHARES = np.concatenate([np.linspace(0, 1, 8), [0.003, 0.02, 0.98, 0.997]])


@dataclass(frozen=True, eq=False)
class Line:
    """Some controls as they are."""

    columns: Indices

    def __call__(self, x: Array) -> Array:
        return x[:, self.columns]


@dataclass(frozen=True, eq=False)
class Spline:
    """One control's natural cubic spline, beyond its linear part."""

    column: int
    knots: Array
    whiten: Array

    @classmethod
    def of(cls, x: Array, column: int, shares: Array = SHARES) -> "Spline | None":
        """With knots at these quantiles; None for a control with too few values to bend."""
        knots = np.unique(np.quantile(x[:, column], shares, method="nearest"))
        knots = knots[np.concatenate([[True], np.diff(knots) > 1e-2])]
        if len(knots) < 3:
            return None
        free = np.linalg.qr(np.vander(knots, 2), mode="complete")[0][:, 2:]
        roughness, vectors = np.linalg.eigh(free.T @ np.abs(knots[:, None] - knots) ** 3 @ free)
        return cls(column, knots, free @ vectors / np.sqrt(roughness.clip(min=1e-12)))

    def __call__(self, x: Array) -> Array:
        distance = np.abs(x[:, self.column, None] - self.knots)
        return (distance * distance * distance) @ self.whiten


@dataclass(frozen=True, eq=False)
class Kernel:
    """A Gaussian process in mixes of the first inputs, by its values at some centres.

    That is Nyström's method (Williams and Seeger, 2001). ``metric`` has a column for each mix.
    """

    metric: Array
    centres: Array
    whiten: Array

    @classmethod
    def of(cls, points: Array, metric: Array) -> "Kernel":
        """Centred on those of the points that the others do not nearly determine."""
        points = points @ metric
        # Distant points tie, and their order must decide rather than rounding.
        gram = gaussian(points, points) + np.diag(np.linspace(1e-6, 0, len(points)))
        factor, order, rank, _ = linalg.lapack.dpstrf(gram, tol=1e-3)
        whiten = np.triu(linalg.lapack.dtrtri(factor[:rank, :rank])[0])
        return cls(metric, points[order[:rank] - 1], whiten)

    def __call__(self, x: Array) -> Array:
        return gaussian(x[:, : len(self.metric)] @ self.metric, self.centres) @ self.whiten


@dataclass(frozen=True, eq=False)
class Edge:
    """A jump along a mix of the first inputs. The longer ``slopes`` is, the sharper."""

    slopes: Array
    offset: float

    def __call__(self, x: Array) -> Array:
        return np.tanh(x[:, : len(self.slopes)] @ self.slopes + self.offset)[:, None]


def gaussian(a: Array, b: Array) -> Array:
    """exp(−|aᵢ − bⱼ|² / 2) for each pair of rows."""
    left = np.column_stack([a, -0.5 * (a * a).sum(axis=1), np.ones(len(a))])
    exponent = left @ np.column_stack([b, np.ones(len(b)), -0.5 * (b * b).sum(axis=1)]).T
    # Values nearer to zero than this would slow every later product down.
    return np.exp(exponent.clip(min=-40, out=exponent), out=exponent)
