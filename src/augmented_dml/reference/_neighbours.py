"""The default's correction for what both models missed, in dense matrices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from augmented_dml.reference._algebra import Array, sandwich

SHARES = np.geomspace(1e-6, 1, 41)


@dataclass(frozen=True)
class Neighbours:
    """The random draws behind the comparison of neighbouring rows.

    Attributes
    ----------
    sought, blind : list of ((n,), float)
        Partitions. Each has each row's cell, and the rows of zero that shrink a cell's mean.
    surfaces : (n, s)
        Random surfaces, in which every cell has a level of its own.
    signs : (2, n, c)
        For each of c copies of a residual, a sign for each row, and one for its cluster.
    """

    sought: list[Any]
    blind: list[Any]
    surfaces: Array
    signs: Any


@dataclass(frozen=True)
class Correction:
    """``matrix`` times a residual is taken from it. Each column of ``doubts`` may be left in it."""

    matrix: Array
    doubts: Array


def correction(
    neighbours: Neighbours,
    residuals: tuple[Array, Array],
    refits: tuple[Array, Array],
    explained: float,
    w: Array,
    clusters: Any,
    within: Array,
    inflation: float = 1.0,
) -> Correction:
    """From the treatment's residual z and the outcome's e. No column is multiplied by √w.

    Each of the ``refits`` is the matrix that turns a target into that model's residual, and
    ``within`` takes out any fixed effects. ``explained`` is the treatment model's held-out R².
    If e was reweighted, ``inflation`` is the mean square of those weights.
    """
    n = len(w)
    sought, blind = _sweep(neighbours.sought, w, within), _sweep(neighbours.blind, w, np.eye(n))
    surfaces = sought @ (neighbours.surfaces - w @ neighbours.surfaces / w.sum())
    gamma = (w @ (blind @ surfaces) ** 2).sum() / (w @ surfaces**2).sum()
    a = sought.T @ ((blind.T * w) @ blind - gamma * np.diag(w)) @ sought / w[:, None]

    def form(columns: Array) -> Array:
        return w @ (columns * (a @ columns))

    diagonal = np.mean(neighbours.signs[0] * (a @ neighbours.signs[0]), axis=1)

    def posterior(u: Array, refit: Array, median: float, shape: int) -> Array:
        """Of the share r of u that neighbours have too, given that u′Au is 1 − r times a copy's."""
        copies = refit @ _copies(u, neighbours.signs, clusters)
        null = form(copies) / (w @ copies**2)
        variance = null.var(ddof=1) + (0.25 * SHARES * null.mean()) ** 2
        variance += (0.1 * (w @ (diagonal * u**2) - null.mean())) ** 2
        prior = (SHARES / median) ** shape / (1 + (SHARES / median) ** shape) ** 2
        return prior * _normal(form(u) - (1 - SHARES) * null.mean(), variance)

    z, e = (u / np.sqrt(w @ u**2) for u in residuals)
    kappa = form(z)
    shared = np.diag(diagonal + kappa - w @ (diagonal * z**2)) - a
    terms = w * z * (shared @ e)
    reading, noise = terms.sum(), sandwich(terms[:, None], clusters).item()

    # The bias is N(0, r_z·r_e), and the reading is κ times the bias, plus its noise.
    bounds = np.outer(SHARES, SHARES)
    total = kappa**2 * bounds + noise
    chances = _normal(reading, total) * np.outer(
        posterior(z, refits[0], 0.05 * (explained + 1 / n), 2),
        posterior(e, refits[1], 0.02 / inflation, 1),
    )
    chances /= chances.sum()
    means = kappa * bounds / total * reading
    mean = np.sum(chances * means)
    variance = np.sum(chances * (bounds * noise / total + (means - mean) ** 2))

    multiple = mean / reading
    left = np.sqrt(max(variance - multiple**2 * noise, 0) * (w @ residuals[1] ** 2))
    doubts = np.column_stack([left * z, 0.12 * multiple * shared @ residuals[1]])
    return Correction(multiple * shared, doubts)


def _sweep(partitions: list[Any], w: Array, within: Array) -> Array:
    """The matrix that takes away each partition's shrunken means in turn."""
    sweep = within
    for cell, shrinkage in partitions:
        inside = 1.0 * (np.unique(cell)[:, None] == cell)
        means = (inside * w) @ sweep / (inside @ w + shrinkage)[:, None]
        sweep = sweep - (within @ inside.T) @ means
    return sweep


def _copies(u: Array, signs: Any, clusters: Any) -> Array:
    """With a random sign on each cluster's mean, and on each row's distance from that."""
    if clusters is None:
        return u[:, None] * signs[0]
    first = np.reshape(clusters, (len(u), -1))[:, 0]
    together = first[:, None] == first
    sizes = together.sum(axis=1)
    mean = together / sizes[:, None]
    own = ((u - mean @ u) * np.sqrt(sizes / np.maximum(sizes - 1, 1)))[:, None] * signs[0]
    return (mean @ u)[:, None] * signs[1] + own - mean @ own


def _normal(value: Any, variance: Array) -> Array:
    return np.exp(-(value**2) / variance / 2) / np.sqrt(variance)
