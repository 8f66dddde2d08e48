"""Leverage corrections and robust covariances."""

import numpy as np

from augmented_dml._core.data import Array, Indices
from augmented_dml.errors import InputError

# A leverage this close to 1 is 1: the rows are fitted exactly and their residual is rounding.
FULL_LEVERAGE = 1 - 1e-10


def _inflation(leverage: Array, effect_share: Array) -> Array:
    """1 / (1 − h), for directions of which ``effect_share`` lies along the treatment."""
    exact = leverage > FULL_LEVERAGE
    if (effect_share[exact] > 1e-6).any():
        raise InputError(
            "A single row or cluster determines an effect, so its standard error cannot be "
            "estimated. Each treatment level and each group needs several rows and clusters."
        )
    return np.divide(1.0, 1 - leverage, out=np.ones_like(leverage), where=~exact)


def row_inflation(span: Array, n_effects: int, counts: Array | None) -> Array:
    """HC3's factor 1 / (1 − hᵢ).

    ``span`` is an orthonormal basis of the weighted regressors, whose last ``n_effects``
    columns span the treatment's residual.
    """
    leverage = np.einsum("ij,ij->i", span, span) / (1 if counts is None else counts)
    return _inflation(leverage, (span[:, -n_effects:] ** 2).sum(axis=1))


def held_out_residual(span: Array, n_effects: int, residual: Array, clusters: Indices) -> Array:
    """Each residual as it would be had its cluster been left out: (I − H_gg)⁻¹ e_g.

    This is the cluster jackknife, CR3, and HC3 where each row is its own cluster. With two
    ways, both corrections are added and that of their intersection is subtracted.
    """
    if clusters.shape[1] == 2:
        first, second, both = (
            held_out_residual(span, n_effects, residual, way[:, None]) for way in _ways(clusters)
        )
        return first + second - both
    order = np.argsort(clusters[:, 0], kind="stable")
    sizes = np.bincount(clusters[:, 0])
    starts = np.cumsum(sizes) - sizes
    held_out = residual.copy()
    # Clusters of one size form a batch. The thin SVD keeps memory linear in a cluster's size.
    for size in np.unique(sizes[sizes > 0]):
        rows = order[starts[sizes == size, None] + np.arange(size)]
        left, singular, right = np.linalg.svd(span[rows], full_matrices=False)
        gain = _inflation(singular**2, (right[:, :, -n_effects:] ** 2).sum(axis=2)) - 1
        along = np.einsum("gsr,gs->gr", left, residual[rows])
        held_out[rows] += np.einsum("gsr,gr->gs", left, gain * along)
    return held_out


def covariance(influence: Array, clusters: Indices | None = None) -> Array:
    """The covariance of Σᵢ influenceᵢ, for an influence of shape (n, k).

    One way gives Σ_g s_g s_g′, where s_g sums a cluster's rows. Two ways give
    V₁₂ + (V₁ − V₁₂)₊ + (V₂ − V₁₂)₊. That is the usual V₁ + V₂ − V₁₂, except that it is never
    smaller than either one-way covariance, and so never negative.
    """
    if clusters is None:
        return influence.T @ influence
    if clusters.shape[1] == 1:
        sums = cluster_sums(influence, clusters[:, 0])
        return sums.T @ sums
    first, second, both = (covariance(influence, way[:, None]) for way in _ways(clusters))
    return both + _excess(first, both) + _excess(second, both)


def cluster_sums(influence: Array, codes: Indices) -> Array:
    """Each column's sum within each cluster."""
    return np.array([np.bincount(codes, column) for column in influence.T], dtype=float).T


def standard_error(influence: Array, clusters: Indices | None = None) -> float:
    """The standard error of Σᵢ influenceᵢ, for an influence of shape (n,)."""
    return float(np.sqrt(covariance(influence[:, None], clusters)[0, 0]))


def _ways(clusters: Indices) -> tuple[Indices, Indices, Indices]:
    """The codes of the first way, the second way and their intersection."""
    first, second = clusters.T
    return first, second, np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _excess(matrix: Array, base: Array) -> Array:
    """The positive part of matrix − base, in units where base has a unit diagonal."""
    scale = np.sqrt(np.diag(base))
    units = np.outer(scale, scale)
    values, vectors = np.linalg.eigh((matrix - base) / np.where(units > 0, units, 1))
    return (vectors * values.clip(min=0)) @ vectors.T * units
