"""Several arms, and the compliers' effect."""

import numpy as np
from numpy.typing import ArrayLike

from augmented_dml.reference._algebra import Array, Estimate, vectors


def arm_means(
    y: ArrayLike, arm: ArrayLike, h_hat: ArrayLike, m_hat: ArrayLike, *, normalise: bool = True
) -> list[Estimate]:
    """Each arm's mean outcome over all rows: the mean of ĥₖ + 1(arm = k)·(y − ĥₖ) / m̂ₖ.

    Parameters
    ----------
    y, arm : (n,)
        The outcome, and the arm as 0, 1, ….
    h_hat, m_hat : (n, arms)
        Out-of-fold predictions of the outcome in each arm, and of each arm's chance.
    normalise : bool
        Whether each arm's weights sum to one and the error is the jackknife's, as in ``estimate``.
        Otherwise this is ``DoubleMLAPOS``.
    """
    y, arm = vectors(y=y, arm=arm)
    means, influence = _means(y, arm, h_hat, m_hat, normalise)
    errors = np.linalg.norm(influence, axis=0)
    return [Estimate(float(mean), float(se)) for mean, se in zip(means, errors, strict=True)]


def late(
    y: ArrayLike,
    t: ArrayLike,
    z: ArrayLike,
    h_hat: ArrayLike,
    r_hat: ArrayLike,
    m_hat: ArrayLike,
    *,
    normalise: bool = True,
) -> Estimate:
    """The instrument's average effect on the outcome, over that on the treatment.

    Parameters
    ----------
    y, t, z : (n,)
        The outcome, and the treatment and the instrument, each 0 or 1.
    h_hat, r_hat : (n, 2)
        Out-of-fold predictions of the outcome and of the treatment, where z is 0 and where it is 1.
    m_hat : (n,)
        Those of z.
    normalise : bool
        As in :func:`arm_means`. Otherwise this is ``DoubleMLIIVM``.
    """
    y, t, z, m_hat = vectors(y=y, t=t, z=z, m_hat=m_hat)
    chances = np.column_stack([1 - m_hat, m_hat])
    itt, of_itt = (part @ [-1, 1] for part in _means(y, z, h_hat, chances, normalise))
    share, of_share = (part @ [-1, 1] for part in _means(t, z, r_hat, chances, normalise))
    theta = itt / share
    return Estimate(float(theta), float(np.linalg.norm((of_itt - theta * of_share) / share)))


def _means(
    y: Array, arm: Array, h_hat: ArrayLike, m_hat: ArrayLike, normalise: bool
) -> tuple[Array, Array]:
    """The means, and each row's influence on each."""
    h, n = np.asarray(h_hat), len(y)
    weights = (arm[:, None] == np.arange(h.shape[1])) / np.asarray(m_hat)
    residuals = y[:, None] - h
    if not normalise:
        scores = h + weights * residuals
        return scores.mean(axis=0), (scores - scores.mean(axis=0)) / n
    shares = weights / weights.sum(axis=0)
    correction = (shares * residuals).sum(axis=0)
    of_residuals = shares * (residuals - correction) / (1 - shares)
    return h.mean(axis=0) + correction, (h - h.mean(axis=0)) / (n - 1) + of_residuals
