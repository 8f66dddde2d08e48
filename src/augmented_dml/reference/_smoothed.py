"""The default of ``estimate``, from the features that its searches chose.

Features are scaled so that the ridge penalty on each is 1.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from augmented_dml.reference._algebra import (
    Array,
    Estimate,
    groupings,
    orthonormal,
    sandwich,
    shared_leverage,
    vectors,
)
from augmented_dml.reference._crossfit import within
from augmented_dml.reference._neighbours import Neighbours, correction


def smoothed(
    y: ArrayLike,
    t: ArrayLike,
    features: Array,
    *,
    neighbours: Neighbours | None = None,
    z: ArrayLike | None = None,
    weights: Array | None = None,
    clusters: ArrayLike | None = None,
    fixed_effects: ArrayLike | None = None,
) -> Estimate:
    """Speckman's estimate a′y / a′t, with a = (I − H)²t and H the hat matrix of a ridge regression.

    Its variance is Σ(aᵢẽᵢ)² / (a′t)², where ẽ is the residual had the row's cluster been left out.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    features : (n, k)
        Those of both, without a constant.
    neighbours : Neighbours, optional
        With them, what neighbouring rows' residuals share is taken out, as the default does.
    z : (n,), optional
        An instrument, which takes the place of t in a.
    weights, clusters, fixed_effects
        As in :func:`dml`.
    """
    y, t = vectors(y=y, t=t)
    n, source = len(y), t if z is None else np.ravel(z)
    w = np.ones(n) if weights is None else weights / np.mean(weights)
    dummies, kept = np.empty((n, 0)), 1.0
    if fixed_effects is not None:
        labels = np.reshape(fixed_effects, (n, -1))
        clusters = labels[:, 0] if clusters is None else clusters
        dummies = np.hstack([way[:, None] == np.unique(way) for way in labels.T]).astype(float)
        kept = 1 - shared_leverage(labels, np.reshape(clusters, (n, -1)))

    # From here on, all rows are multiplied by √w, but for those that go to ``correction``.
    root = np.sqrt(w)
    demean = within(np.eye(n), dummies, w)
    design = np.column_stack([np.ones(n), demean @ features]) * root[:, None]
    hat = design @ _ridge(design, free=1)
    left = np.eye(n) - hat
    of_y, of_t, v = (left @ (root * (demean @ column)) for column in (y, t, source))
    theta, allowance = v @ of_y / (v @ of_t), 0.0

    if neighbours is not None:
        refit = (left * root / root[:, None]) @ demean
        whole = demean @ (source - w @ source / n)
        unseen = demean @ (_held_out(hat, v, clusters) / root)
        explained = max(float(1 - w @ unseen**2 / (w @ whole**2)), 0)
        residuals = v / root, (of_y - theta * of_t) / root
        found = correction(neighbours, residuals, (refit, refit), explained, w, clusters, demean)
        shared = (demean @ found.matrix) * root[:, None] / root
        if z is None:
            of_y = of_y - shared @ (of_y - theta * of_t)
        else:
            of_y, of_t = of_y - shared @ of_y, of_t - shared @ of_t
        theta = v @ of_y / (v @ of_t)
        allowance = np.sum(((v * root) @ found.doubts / (v @ of_t)) ** 2)

    along = orthonormal(v[:, None])
    residual = _held_out(hat, _held_out(along @ along.T, of_y - theta * of_t, clusters), clusters)
    influence = (left @ v) * residual / (v @ of_t)
    variance = sandwich(influence[:, None], clusters).item() / kept
    return Estimate(float(theta), float(np.sqrt(variance + allowance)))


def smoothed_average(
    y: ArrayLike,
    t: ArrayLike,
    of_treatment: Array,
    of_outcome: tuple[Array, Array],
    *,
    estimand: Literal["att", "ate"],
    scope: Literal["population", "sample"] = "population",
    neighbours: Neighbours | None = None,
    weights: Array | None = None,
    clusters: ArrayLike | None = None,
) -> Estimate:
    """Augmented inverse weighting, with a logistic and a ridge regression fitted to all rows.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    of_treatment : (n, j)
        The features of the log odds, without a constant.
    of_outcome : two (n, k) arrays
        The outcome's features had each row been untreated, and treated. Each arm gets a constant.
    estimand, scope
        As in ``estimate``.
    neighbours : Neighbours, optional
        As in :func:`smoothed`.
    weights, clusters : (n,), optional
    """
    y, t = vectors(y=y, t=t)
    n, w = len(y), np.ones(len(y)) if weights is None else weights / np.mean(weights)
    units = np.arange(n) if clusters is None else np.ravel(clusters)
    together = units[:, None] == units
    fitted_e, response = _logistic(np.column_stack([np.ones(n), of_treatment]), t, w)
    rate = w @ t / w.sum()
    e = fitted_e.clip(rate / 50 if estimand == "ate" else 0, 1 - (1 - rate) / 50)
    masses = [1 + 0 * t, (1 - t) / (1 - e), t / e]
    if estimand == "att":
        masses = [t, (1 - t) * e / (1 - e), t]
    described, untreated, treated = (w * mass / (w @ mass) for mass in masses)

    def predictors(rows: Any = slice(None)) -> list[Array]:
        """The matrices that turn the outcomes of some rows into every row's h₀ and h₁."""
        tables = [np.column_stack([np.ones(n), np.full(n, a), of_outcome[a]]) for a in (0, 1)]
        seen = np.where(t[:, None] == 1, tables[1], tables[0]) * np.sqrt(w)[:, None]
        return [table @ (_ridge(seen[rows], free=2) * np.sqrt(w[rows])) for table in tables]

    h0, h1 = predictors()
    # Before any correction, the estimate is this times y.
    pull = treated - untreated + (described - treated) @ h1 - (described - untreated) @ h0

    missed, allowance = np.zeros(n), 0.0
    if neighbours is not None:
        own_e = np.where(t == 1, e, 1 - e)
        mix = (1 - t) / own_e if estimand == "att" else (1 - own_e) / own_e
        of_y = np.eye(n) - np.where(t[:, None] == 1, h1, h0)
        slope = fitted_e * (1 - fitted_e)
        of_t = response / slope[:, None] * slope
        refits = np.eye(n) - of_t, mix[:, None] * of_y / np.where(mix > 0, mix, np.inf)
        residuals = (treated - untreated) / w, mix * (of_y @ y)
        explained = _explained(t, fitted_e, of_t, w, clusters)
        found = correction(
            neighbours, residuals, refits, explained, w, clusters, np.eye(n), float(w @ mix**2 / n)
        )
        missed = found.matrix @ residuals[1]
        allowance = float(np.sum(((treated - untreated) @ found.doubts) ** 2))

    def centred(values: Array, shares: Array) -> Array:
        return shares * (values - shares @ values)

    def jackknifed(values: Array, shares: Array = described) -> Array:
        return centred(values, shares) / (1 - together @ shares)

    left_out = np.empty((2, n))
    for rows in np.unique(together, axis=0):
        left_out[:, rows] = [h[rows] @ y[~rows] for h in predictors(~rows)]
    residual = y - np.where(t == 1, left_out[1], left_out[0])
    influence = (pull - treated + untreated) * residual
    left_out += missed
    influence -= jackknifed(y - left_out[0], untreated)
    fitted = [y - h @ y - missed for h in (h0, h1)]
    by_e = -centred(fitted[0], untreated) / (1 - e)
    if estimand == "att":
        influence, by_e = influence + jackknifed(y - left_out[0]), by_e / e
    else:
        influence += jackknifed(left_out[1] - left_out[0]) + jackknifed(y - left_out[1], treated)
        by_e -= centred(fitted[1], treated) / e
    influence += (by_e * (e == fitted_e)) @ response * (t - fitted_e)
    if scope == "sample":
        influence -= jackknifed(left_out[1] - left_out[0])
    theta = pull @ y - (treated - untreated) @ missed
    return Estimate(float(theta), float(np.sqrt(influence @ together @ influence + allowance)))


def _explained(t: Array, e: Array, hat: Array, w: Array, clusters: Any) -> float:
    """The R² of propensity scores that take one Newton step towards leaving each cluster out."""
    working = (t - e) / (e * (1 - e))
    log_odds = np.log(e / (1 - e)) + working - _held_out(hat, working, clusters)
    return max(1 - w @ (t - 1 / (1 + np.exp(-log_odds))) ** 2 / (w @ (t - w @ t / w.sum()) ** 2), 0)


def _ridge(design: Array, free: int) -> Array:
    """The matrix that turns a target into coefficients. The first columns have no penalty."""
    stacked = np.vstack([design, np.eye(design.shape[1])[free:]])
    return np.linalg.pinv(stacked)[:, : len(design)]


def _logistic(design: Array, t: Array, w: Array) -> tuple[Array, Array]:
    """The chances, by Newton's method, and the derivative of each by each row's treatment."""
    penalty = np.diag(np.arange(design.shape[1]) > 0)
    coef: Array = np.zeros(design.shape[1])
    for _ in range(30):
        e = 1 / (1 + np.exp(-design @ coef))
        inverse = np.linalg.inv(design.T * (w * e * (1 - e)) @ design + penalty)
        coef = coef + inverse @ (design.T @ (w * (t - e)) - penalty @ coef)
    return e, (e * (1 - e))[:, None] * design @ inverse @ design.T * w


def _held_out(hat: Array, residual: Array, clusters: Any) -> Array:
    held_out = np.zeros(len(hat))
    for sign, groups in groupings(np.arange(len(hat)) if clusters is None else clusters):
        for rows in groups:
            block = np.eye(len(rows)) - hat[np.ix_(rows, rows)]
            held_out[rows] += sign * np.linalg.solve(block, residual[rows])
    return held_out
