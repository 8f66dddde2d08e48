"""The average effects of a yes-or-no treatment."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from augmented_dml.errors import InputError
from augmented_dml.reference._algebra import (
    Array,
    Estimate,
    ratio,
    vectors,
)
from augmented_dml.reference._crossfit import Fit, Folds, cross_fit


def aipw(
    y: ArrayLike, t: ArrayLike, h0_hat: ArrayLike, h1_hat: ArrayLike, m_hat: ArrayLike
) -> Estimate:
    """Equation 16, for a binary t, where h0_hat and h1_hat predict y at t = 0 and t = 1.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    h0_hat : (n,)
        Out-of-fold predictions of the outcome without treatment.
    h1_hat : (n,)
        The same with treatment.
    m_hat : (n,)
        Out-of-fold predictions of E[T|X].
    """
    y, t, h0, h1, m_hat = vectors(y=y, t=t, h0_hat=h0_hat, h1_hat=h1_hat, m_hat=m_hat)
    if not np.isin(t, (0, 1)).all():
        raise InputError("aipw needs a treatment of zeros and ones. Use adml for any other.")
    if m_hat.min() <= 0 or m_hat.max() >= 1:
        raise InputError("aipw divides by m_hat and 1 − m_hat. Keep m_hat strictly inside (0, 1).")
    scores = h1 - h0 + t * (y - h1) / m_hat - (1 - t) * (y - h0) / (1 - m_hat)
    return Estimate(float(scores.mean()), float(scores.std() / np.sqrt(len(y))))


def att(y: ArrayLike, t: ArrayLike, h0_hat: ArrayLike, m_hat: ArrayLike) -> Estimate:
    """The effect on the treated: Σ(t − (1 − t)·m̂ / (1 − m̂))·(y − ĥ₀) / Σt, with HC0 errors.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    h0_hat : (n,)
        Out-of-fold predictions of the outcome without treatment.
    m_hat : (n,)
        Out-of-fold predictions of E[T|X].
    """
    y, t, h0, m_hat = vectors(y=y, t=t, h0_hat=h0_hat, m_hat=m_hat)
    if not np.isin(t, (0, 1)).all():
        raise InputError("att needs a treatment of zeros and ones. Use adml for any other.")
    if m_hat.min() < 0 or m_hat.max() >= 1:
        raise InputError("att divides by 1 − m_hat. Keep m_hat inside [0, 1).")
    return ratio(y - h0, t, t - (1 - t) * m_hat / (1 - m_hat), t)


def average(
    y: ArrayLike,
    t: ArrayLike,
    x: ArrayLike,
    fit_m: Fit,
    fit_h: Fit,
    folds: Folds,
    *,
    estimand: Literal["att", "ate"],
    scope: Literal["population", "sample"] = "population",
    weights: Array | None = None,
    clusters: ArrayLike | None = None,
    segment: ArrayLike | None = None,
) -> Estimate:
    """:func:`att` or :func:`aipw` with each arm's weights scaled to sum to one, as in ``estimate``.

    The learners are taken to be flexible: the chances are calibrated, and the error has no term
    for fitting the models.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    x : (n, controls)
        The controls.
    folds : list of (train, test)
        Row positions.
    estimand, scope
        As in ``estimate``.
    fit_m, fit_h
        The learners of the chance of treatment, and of the outcome in either arm.
    weights, clusters : (n,), optional
    segment : (n,), optional
        True for the rows to average over. The models are fitted to all.
    """
    y, t = vectors(y=y, t=t)
    x, w = np.asarray(x), np.ones(len(y)) if weights is None else weights / np.mean(weights)
    extra, rate = None if weights is None else w, w @ t / w.sum()

    def in_arm(arm: int, target: Array) -> Array:
        own = [(train[t[train] == arm], test) for train, test in folds]
        return cross_fit(fit_h, x, target, own, extra)

    e = _isotonic(cross_fit(fit_m, x, t, folds, extra), t, w)
    e = e.clip(rate / 50 if estimand == "ate" else 0, 1 - (1 - rate) / 50)
    h0 = in_arm(0, y)
    if estimand == "ate":
        h1, masses = in_arm(1, y), [1 + 0 * t, t / e, (1 - t) / (1 - e)]
    else:
        h1, masses = h0 + in_arm(1, y - h0), [t, t, (1 - t) * e / (1 - e)]
    units = np.arange(len(y)) if clusters is None else np.ravel(clusters)
    together = units[:, None] == units
    theta, influence = 0.0, np.zeros(len(y))
    for j, (values, mass) in enumerate(zip((h1 - h0, y - h1, h0 - y), masses, strict=True)):
        shares = w * mass * (1 if segment is None else np.asarray(segment))
        shares = shares / shares.sum()
        theta += shares @ values
        # The rows' own effects are noise only to the population.
        if j or scope == "population":
            influence += shares * (values - shares @ values) / (1 - together @ shares)
    return Estimate(float(theta), float(np.sqrt(influence @ together @ influence)))


def _isotonic(score: Array, t: Array, w: Array) -> Array:
    """The rising function of the score that is nearest to t, by pooling adjacent violators."""
    levels, codes = np.unique(score, return_inverse=True)
    runs: list[Array] = []
    for run in np.column_stack([np.bincount(codes, w * t), np.bincount(codes, w), 1 + 0 * levels]):
        while runs and runs[-1][0] / runs[-1][1] >= run[0] / run[1]:
            run = run + runs.pop()
        runs.append(run)
    return np.concatenate([np.full(int(count), ones / all_) for ones, all_, count in runs])[codes]
