"""The paper's equations, on predictions that are given."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from augmented_dml.errors import InputError
from augmented_dml.reference._algebra import (
    Estimate,
    orthonormal,
    ratio,
    regress,
    require_variation,
    vectors,
)


@dataclass(frozen=True)
class BiasTerms:
    """The two terms of equation 6, whose sum is the bias of partialling out."""

    treatment: float
    interaction: float


def robinson(y: ArrayLike, t: ArrayLike, l_hat: ArrayLike, m_hat: ArrayLike) -> Estimate:
    """Partialling out, equation 3: Σ(y − ℓ̂)(t − m̂) / Σ(t − m̂)², with HC0 errors.

    It is consistent only if m̂ is.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    l_hat : (n,)
        Out-of-fold predictions of E[Y|X].
    m_hat : (n,)
        Out-of-fold predictions of E[T|X].
    """
    y, t, l_hat, m_hat = vectors(y=y, t=t, l_hat=l_hat, m_hat=m_hat)
    return ratio(y - l_hat, t - m_hat, t - m_hat, t)


def z_estimator(y: ArrayLike, t: ArrayLike, g_hat: ArrayLike, m_hat: ArrayLike) -> Estimate:
    """The Z-estimator, equation 3: Σ(y − ĝ)(t − m̂) / Σ(t − m̂)t, with HC0 errors.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    g_hat : (n,)
        Out-of-fold predictions of g.
    m_hat : (n,)
        Out-of-fold predictions of E[T|X].
    """
    y, t, g_hat, m_hat = vectors(y=y, t=t, g_hat=g_hat, m_hat=m_hat)
    return ratio(y - g_hat, t, t - m_hat, t)


def alignment(t: ArrayLike, m_hat: ArrayLike) -> float:
    """τ = Σm̂t / Σm̂² of equation 8, and 0 if m̂ is zero.

    Parameters
    ----------
    t : (n,)
        The treatment.
    m_hat : (n,)
        Out-of-fold predictions of E[T|X].
    """
    t, m_hat = vectors(t=t, m_hat=m_hat)
    return float(m_hat @ t / (m_hat @ m_hat)) if m_hat.any() else 0.0


def adml(y: ArrayLike, t: ArrayLike, g_hat: ArrayLike, m_hat: ArrayLike) -> Estimate:
    """Equation 8: Σ(y − ĝ)(t − τm̂) / Σ(t − τm̂)t.

    That is least squares of y − ĝ on t and m̂, and the error is that regression's HC3. It takes
    ĝ as given; :func:`g_mode` also accounts for how ĝ moves with θ.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    g_hat : (n,)
        Out-of-fold predictions of g.
    m_hat : (n,)
        Out-of-fold predictions of E[T|X].

    Examples
    --------
    >>> t, m_hat = np.array([1.0, 2, 4, 7]), np.array([2.0, 2, 3, 5])
    >>> round(adml(y=3 * t + m_hat, t=t, g_hat=np.zeros(4), m_hat=m_hat).theta, 6)
    3.0
    """
    y, t, g_hat, m_hat = vectors(y=y, t=t, g_hat=g_hat, m_hat=m_hat)
    instrument = t - alignment(t, m_hat) * m_hat
    require_variation(instrument, t)
    theta = (y - g_hat) @ instrument / (instrument @ t)
    cov = regress(y - g_hat, t[:, None], t[:, None], m_hat[:, None], np.ones(len(y))).cov
    return Estimate(float(theta), float(np.sqrt(cov[0, 0])))


def fwl(y: ArrayLike, t: ArrayLike, x: ArrayLike, *, robust: bool = False) -> Estimate:
    """Frisch-Waugh-Lovell: regress y's residual on t's, each taken on a constant and x.

    The estimate and its error are those of t in the full regression: the classical error, or
    HC0 if ``robust``.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    x : (n, controls)
        The controls.
    robust : bool
        Whether to give the HC0 error.
    """
    y, t = vectors(y=y, t=t)
    controls = np.column_stack([np.ones(len(y)), np.asarray(x, dtype=float)])
    if not np.isfinite(controls).all():
        raise InputError("x is not finite. Remove or fill in the missing values.")
    span = orthonormal(controls)
    freedom = len(y) - span.shape[1] - 1
    if freedom < 1:
        raise InputError(f"Too few rows: got {len(y)} for {span.shape[1] + 1} coefficients.")
    y_left, t_left = y - span @ (span.T @ y), t - span @ (span.T @ t)
    estimate = ratio(y_left, t_left, t_left, t)
    if robust:
        return estimate
    residual = y_left - estimate.theta * t_left
    return Estimate(
        estimate.theta, float(np.sqrt(residual @ residual / freedom / (t_left @ t_left)))
    )


def bias_terms(
    theta: float,
    m: ArrayLike,
    g: ArrayLike,
    m_hat: ArrayLike,
    l_hat: ArrayLike,
    treatment_variance: float,
) -> BiasTerms:
    """Equation 6, from the true θ, m, g and variance of V, and the predictions.

    The terms are θ·E[m̂(m − m̂)] and E[(g − ℓ̂)(m − m̂)], each over E[(m − m̂)²] + σ²_T.

    Parameters
    ----------
    theta : float
        The true effect.
    m, g : (n,)
        The true functions, at each row.
    m_hat : (n,)
        Out-of-fold predictions of E[T|X].
    l_hat : (n,)
        Out-of-fold predictions of E[Y|X].
    treatment_variance : float
        That of V.
    """
    m, g, m_hat, l_hat = vectors(m=m, g=g, m_hat=m_hat, l_hat=l_hat)
    error = m - m_hat
    scale = np.mean(error**2) + treatment_variance
    return BiasTerms(
        float(theta * np.mean(m_hat * error) / scale), float(np.mean((g - l_hat) * error) / scale)
    )
