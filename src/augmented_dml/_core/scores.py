"""The final stage of every score. Equation numbers follow Valentin et al."""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.identification import MIN_VARIATION, check_rows, determined_error
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.options import Method
from augmented_dml._core.problem import Array, Predictions, Problem
from augmented_dml._core.variance import covariance, held_out_residual, row_inflation


@dataclass(frozen=True)
class Coefficients:
    """What a final stage needs in order to predict new rows.

    Attributes
    ----------
    method : Method
    theta : (k,)
        The coefficients of φⱼ·T.
    gamma : (c,)
        The coefficients of the controls; the constant's comes first under ``Method.ADML``.
    """

    method: Method
    theta: Array
    gamma: Array

    def g_hat(self, problem: Problem, predictions: Predictions) -> Array:
        """The fitted g, for which Y − θ̂T − ĝ is the final stage's residual."""
        if self.method is Method.ADML:
            controls = _controls(problem, predictions)
            return predictions.baseline + self.gamma[0] + controls @ self.gamma[1:]
        if self.method.is_adml:
            return predictions.baseline + problem.interact(predictions.m_hat) @ self.gamma
        explained = problem.doses - _regressors(self.method, problem, predictions)
        return predictions.baseline - explained @ self.theta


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


def solve(method: Method, problem: Problem, predictions: Predictions) -> Solution:
    """Estimate the effect and its covariance from out-of-fold predictions."""
    if method.is_adml:
        return _least_squares(method, problem, predictions)
    return _instrumental(method, problem, predictions)


def alignment(problem: Problem, m_hat: Array) -> Array:
    """τ = Σ m̂T / Σ m̂² of equation 8 for each treatment, and 0 where m̂ is zero."""
    size = problem.mean(m_hat**2)
    return np.divide(problem.mean(m_hat * problem.t), size, out=np.zeros_like(size), where=size > 0)


def _controls(problem: Problem, predictions: Predictions) -> Array:
    """The g mode's controls besides the constant: φ, φ·m̂ and G(φ·T)."""
    # A pool's m̂ is one of the rivals, or their average over repeated splits.
    of_t = problem.interact(np.hstack([predictions.m_hat, predictions.rivals]))
    basis = [] if problem.basis is None else [problem.basis]
    return np.hstack([*basis, of_t, predictions.slopes])


def _regressors(method: Method, problem: Problem, predictions: Predictions) -> Array:
    if method is Method.PARTIALLING_OUT:
        return problem.interact(problem.t - predictions.m_hat)
    if method is Method.Z:
        return problem.doses - predictions.slopes
    return problem.doses


def _least_squares(method: Method, problem: Problem, predictions: Predictions) -> Solution:
    """Equation 7: regress Y − baseline on φ·T and the controls."""
    root = np.ones(len(problem.y)) if problem.weights is None else np.sqrt(problem.weights)
    g_mode = method is Method.ADML
    controls = _controls(problem, predictions) if g_mode else problem.interact(predictions.m_hat)
    span, to_span = orthonormal_span(controls, root, constant=g_mode)
    both = np.column_stack([problem.doses, problem.y - predictions.baseline])
    k = both.shape[1] - 1
    check_rows(int(np.count_nonzero(root)), span.shape[1] + k + 2)

    # Centring first keeps the digits that a treatment far from zero would cost.
    means = problem.mean(both) if g_mode else np.zeros(k + 1)
    both -= means
    loadings = span.T @ (both * root[:, None])
    on_controls = to_span @ loadings
    if root.all():
        left = both - span @ loadings / root[:, None]
    else:
        left = both - controls @ on_controls[int(g_mode) :] - (on_controls[0] if g_mode else 0)
    z, outcome = left[:, :k], left[:, k]
    z_span, triangle = _treatment_span(problem, z * root[:, None])
    # The rows of ``reach`` are (Z′WZ)⁻¹ √wᵢ zᵢ.
    reach = z_span @ np.linalg.inv(triangle).T
    theta = reach.T @ (outcome * root)
    residual = outcome - z @ theta
    on_controls[0] += means
    gamma = on_controls[:, k] - on_controls[:, :k] @ theta

    span = np.hstack([span, z_span])
    if predictions.echo is not None:
        reach -= (predictions.echo * root[:, None]) @ np.linalg.inv(triangle.T @ triangle)
    if problem.clusters is None:
        reach *= row_inflation(span, k, problem.counts)[:, None]
        influence = reach * (residual * root)[:, None]
    else:
        influence = reach * held_out_residual(span, k, residual * root, problem.clusters)[:, None]
    cov = _covariance(problem, influence, reach * root[:, None])
    return Solution(method, theta, gamma, z, z, residual, influence, cov)


def _instrumental(method: Method, problem: Problem, predictions: Predictions) -> Solution:
    """Equation 3: the root of Σ w·z·(Y − baseline − θ′regressors), with z = φ·(T − m̂)."""
    weights = np.ones((len(problem.y), 1)) if problem.weights is None else problem.weights[:, None]
    z = problem.interact(problem.t - predictions.m_hat)
    _treatment_span(problem, z * np.sqrt(weights))
    regressors = _regressors(method, problem, predictions)
    if method is Method.Z:
        _treatment_span(problem, regressors * np.sqrt(weights))
    outcome = problem.y - predictions.baseline
    bread = np.linalg.inv((weights * z).T @ regressors).T
    reach = (weights * z) @ bread
    theta = reach.T @ outcome
    residual = outcome - regressors @ theta
    if predictions.echo is not None:
        reach -= (weights * predictions.echo) @ bread
    influence = reach * residual[:, None]
    cov = _covariance(problem, influence, reach)
    return Solution(method, theta, np.empty(0), z, regressors, residual, influence, cov)


def _treatment_span(problem: Problem, weighted_z: Array) -> tuple[Array, Array]:
    """The QR factors of √w·z, refused where a column has no variation of its own."""
    span, triangle = np.linalg.qr(weighted_z)
    centred = problem.t - problem.mean(problem.t)
    whole = problem.mean(centred**2)
    if problem.basis is not None:
        # Measured against each feature's own part, so that a feature such as a year and its
        # square, nearly collinear with the constant, is not mistaken for a lack of variation.
        own = np.diag(np.linalg.qr(problem.basis, mode="r")) ** 2 / len(centred)
        whole = np.outer(whole, own).ravel()
    mass = len(centred) if problem.weights is None else problem.weights.sum()
    if len(triangle) < len(whole) or (np.diag(triangle) ** 2 <= MIN_VARIATION * mass * whole).any():
        where = "" if len(whole) == 1 else ", for at least one treatment, group or feature"
        raise determined_error(f"the models' predictions reproduce it{where}")
    return span, triangle


def _covariance(problem: Problem, influence: Array, reach: Array) -> Array:
    """The covariance of θ̂, where ``reach`` is each row's influence per unit of residual."""
    if problem.counts is None or problem.clusters is not None:
        return covariance(influence, problem.clusters)
    # A row stands for several independent observations, which scatter around its outcome.
    share = np.sqrt(np.divide(1.0, problem.counts.clip(min=1)))[:, None]
    cov = covariance(influence * share)
    if problem.within_variance is not None:
        cov += covariance(reach * share * np.sqrt(problem.within_variance)[:, None])
    return cov
