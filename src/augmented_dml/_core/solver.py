"""The final stage: the one solver behind every score."""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array, Data, Predictions
from augmented_dml._core.identification import MIN_VARIATION, check_rows, determined_error
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.scores import Score
from augmented_dml._core.variance import covariance, held_out_residual, row_inflation


@dataclass(frozen=True)
class Coefficients:
    """What a final stage needs in order to predict new rows.

    Attributes
    ----------
    theta : (k,)
        The coefficients of φⱼ·T.
    gamma : (c,)
        The coefficients of the controls, after the constant's if there is one.
    """

    score: Score
    theta: Array
    gamma: Array

    def g_hat(self, data: Data, predictions: Predictions) -> Array:
        """The fitted g, for which Y − θ̂T − ĝ is the final stage's residual."""
        regressors, _, controls, constant = self.score.regression(data, predictions)
        g_hat = predictions.offset + (regressors - data.phi_t) @ self.theta
        if controls is None:
            return g_hat
        return g_hat + controls @ self.gamma[int(constant) :] + constant * self.gamma[0]


@dataclass(frozen=True)
class Solution(Coefficients):
    """A final stage, solved. It satisfies Σ wᵢ zᵢ eᵢ = 0.

    Attributes
    ----------
    instrument : (n, k)
        z: under ADML the residual of φⱼ·T on the controls, otherwise φⱼ·(T − m̂).
    regressors : (n, k)
        Minus the derivative of the residual by θ.
    residual : (n,)
        e.
    influence : (n, k)
        Each row's contribution to θ̂ − θ, with the leverage correction under ADML.
    cov : (k, k)
    """

    instrument: Array
    regressors: Array
    residual: Array
    influence: Array
    cov: Array

    @property
    def se(self) -> Array:
        """The standard errors, (k,)."""
        return np.sqrt(np.diag(self.cov))


def solve(score: Score, data: Data, predictions: Predictions) -> Solution:
    """Estimate the effect and its covariance from out-of-fold predictions.

    With the controls taken out of every column, θ̂ = (Z′WR)⁻¹ Z′W(Y − offset) for the
    instruments Z and the regressors R.
    """
    regressors, instruments, controls, constant = score.regression(data, predictions)
    k, root = regressors.shape[1], np.sqrt(data.w)[:, None]
    extra = [] if instruments is None else [instruments]
    columns = np.column_stack([data.y - predictions.offset, regressors, *extra])
    span, on_controls = root[:, :0], columns[:0]
    if controls is not None:
        span, on_controls, columns = _partial_out(data, columns, controls, constant=constant)
    check_rows(int(np.count_nonzero(root)), span.shape[1] + k + 2)
    outcome, regressors, z = columns[:, 0], columns[:, 1 : k + 1], columns[:, -k:]

    z_span, triangle = _treatment_span(data, z * root)
    if instruments is not None:
        _treatment_span(data, regressors * root)
    inverse = np.linalg.inv(z_span.T @ (regressors * root)).T
    # A row of ``pull`` is how far θ̂ moves for each unit of that row's √w·Y.
    pull = z_span @ inverse
    theta = pull.T @ (outcome * root[:, 0])
    gamma = on_controls[:, 0] - on_controls[:, 1 : k + 1] @ theta
    residual = outcome - regressors @ theta

    noise = residual * root[:, 0]
    if predictions.g_of_z is not None:
        pull -= (predictions.g_of_z * root) @ np.linalg.solve(triangle, inverse)
    if score.is_adml and data.clusters is None:
        pull *= row_inflation(np.hstack([span, z_span]), k, data.counts)[:, None]
    elif score.is_adml and data.clusters is not None:
        noise = held_out_residual(np.hstack([span, z_span]), k, noise, data.clusters)
    influence = pull * noise[:, None]
    cov = _covariance(data, influence, pull * root)
    return Solution(score, theta, gamma, z, regressors, residual, influence, cov)


def alignment(data: Data, m_hat: Array) -> Array:
    """τ = Σ m̂T / Σ m̂² of equation 8 for each treatment, and 0 where m̂ is zero."""
    size = data.mean(m_hat**2)
    return np.divide(data.mean(m_hat * data.t), size, out=np.zeros_like(size), where=size > 0)


def _partial_out(
    data: Data, columns: Array, controls: Array, *, constant: bool
) -> tuple[Array, Array, Array]:
    """The span of √w times the controls, the columns' coefficients on them, and what is left."""
    root = np.sqrt(data.w)[:, None]
    span, to_span = orthonormal_span(controls, root[:, 0], constant=constant)
    # Centring first keeps the digits that a treatment far from zero would cost.
    means = constant * data.mean(columns)
    columns = columns - means
    loadings = span.T @ (columns * root)
    coef = to_span @ loadings
    if root.all():
        columns -= span @ loadings / root
    else:
        columns -= controls @ coef[int(constant) :] + constant * coef[0]
    coef[0] += means
    return span, coef, columns


def _treatment_span(data: Data, weighted_z: Array) -> tuple[Array, Array]:
    """The QR factors of √w·z, refused where a column has no variation of its own."""
    span, triangle = np.linalg.qr(weighted_z)
    centred = data.t - data.mean(data.t)
    whole = data.mean(centred**2)
    if data.basis is not None:
        # Measured against each feature's own part, so that a feature such as a year and its
        # square, nearly collinear with the constant, is not mistaken for a lack of variation.
        own = np.diag(np.linalg.qr(data.basis, mode="r")) ** 2 / len(centred)
        whole = np.outer(whole, own).ravel()
    mass = data.w.sum()
    if len(triangle) < len(whole) or (np.diag(triangle) ** 2 <= MIN_VARIATION * mass * whole).any():
        where = "" if len(whole) == 1 else ", for at least one treatment, group or feature"
        raise determined_error(f"the models' predictions reproduce it{where}")
    return span, triangle


def _covariance(data: Data, influence: Array, pull: Array) -> Array:
    """The covariance of θ̂, where ``pull`` is each row's influence per unit of residual."""
    if data.counts is None or data.clusters is not None:
        return covariance(influence, data.clusters)
    # A row stands for several independent observations, which scatter around its outcome.
    share = np.sqrt(np.divide(1.0, data.counts.clip(min=1)))[:, None]
    cov = covariance(influence * share)
    if data.within_variance is not None:
        cov += covariance(pull * share * np.sqrt(data.within_variance)[:, None])
    return cov
