"""The final stage: the one solver behind every score."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from augmented_dml._core.allowance import Allowance
from augmented_dml._core.data import Array, Data, Predictions
from augmented_dml._core.identification import MIN_VARIATION, check_rows, determined_error
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.scores import Score
from augmented_dml._core.variance import covariance, held_out_residual
from augmented_dml.errors import InputError

# A direction that the data say nothing about gets this many deviations of Y as its error. An
# infinite one would spread to the other effects, through zero times infinity.
UNKNOWN = 1e3
LOST_DIRECTIONS = (
    "Too few rows or clusters inform one of the effect's groups or features. Its coefficient is "
    "meaningless, and has a huge standard error; the others hold. Merge or drop the rare ones."
)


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
        """The fitted g with any fixed effects, for which Y − θ̂T − ĝ is the residual."""
        regressors, _, controls, constant = self.score.regression(data, predictions)
        g_hat = predictions.offset + (regressors - data.phi_t) @ self.theta
        if controls is not None:
            g_hat = g_hat + controls @ self.gamma[int(constant) :] + constant * self.gamma[0]
        return data.with_effects(data.y - data.phi_t @ self.theta, g_hat)


@dataclass(frozen=True)
class Solution(Coefficients):
    """A final stage, solved. Without an allowance, it satisfies Σ wᵢ zᵢ eᵢ = 0.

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
    lost : (r, k)
        Directions in which too few rows inform θ, as in a tiny group. ``cov`` is huge there.
    allowance : Allowance
        What ``theta`` and ``cov`` hold for the bias that a pool leaves.
    """

    instrument: Array
    regressors: Array
    residual: Array
    influence: Array
    cov: Array
    lost: Array
    allowance: Allowance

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
    levels = data.mean(columns[:, : k + 1])
    columns = data.within(columns)
    span, on_controls = root[:, :0], columns[:0]
    if controls is not None:
        span, on_controls, columns = _partial_out(
            data, columns, data.within(controls), constant=constant
        )
    check_rows(_observations(data), span.shape[1] + k + 2)
    outcome, regressors, z = columns[:, 0], columns[:, 1 : k + 1], columns[:, -k:]

    z_span, to_span, lost = _treatment_span(data, z * root)
    if instruments is not None and data.basis is None:
        _treatment_span(data, regressors * root)
    inverse = np.linalg.solve((regressors * root @ to_span).T @ z_span, to_span.T)
    # A row of ``pull`` is how far θ̂ moves for each unit of that row's √w·Y.
    pull = z_span @ inverse
    allowance = _allowance(score, data, predictions, to_span @ inverse)
    theta = pull.T @ (outcome * root[:, 0]) - allowance.correction
    gamma = on_controls[:, 0] - on_controls[:, 1 : k + 1] @ theta
    if controls is not None and constant:
        gamma[0] = levels[0] - levels[1:] @ theta - data.mean(controls) @ gamma[1:]
    residual = outcome - regressors @ theta

    noise: Array = residual * root[:, 0]
    scatter = None if data.within_variance is None else np.sqrt(data.w * data.within_variance)
    if score.is_adml:
        spans = np.hstack([span, z_span])
        held_out = partial(held_out_residual, spans, z_span.shape[1], data.clusters, data.counts)
        noise, exact = held_out(noise)
        scatter = None if scatter is None else held_out(scatter)[0]
        lost = np.vstack([lost, exact @ inverse])
    if len(lost) and (data.basis is None or np.linalg.matrix_rank(lost) == k):
        raise InputError(
            "A single row or cluster determines an effect, so its standard error cannot be "
            "estimated. Each treatment level and each group needs several rows and clusters."
        )
    if predictions.g_of_z is not None:
        pull -= (data.within(predictions.g_of_z) * root) @ to_span @ inverse
    if data.absorbed is not None:
        noise = noise / np.sqrt(1 - data.absorbed.leverage)
    influence = pull * noise[:, None]
    cov = _covariance(data, influence, pull, scatter) + UNKNOWN**2 * data.y.var() * lost.T @ lost
    cov += allowance.cov
    return Solution(score, theta, gamma, z, regressors, residual, influence, cov, lost, allowance)


def _allowance(score: Score, data: Data, predictions: Predictions, per_unit: Array) -> Allowance:
    if not predictions.halves:
        return Allowance.none(len(per_unit))
    # Only the best models are fitted to the halves, so the other members are left out of both.
    best = Predictions(predictions.m_hat, predictions.offset, predictions.g_of_t, data.t[:, :0])
    unclustered = replace(data, clusters=None)
    whole, *halves = (solve(score, unclustered, each) for each in (best, *predictions.halves))
    return Allowance.of(whole, halves, data.w, per_unit)


def _observations(data: Data) -> int:
    """How many observations have weight; a row may stand for several."""
    return int(np.sum((data.w > 0) * (1 if data.counts is None else data.counts)))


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
    return span, coef, columns


def _treatment_span(data: Data, weighted_z: Array) -> tuple[Array, Array, Array]:
    """An orthonormal basis Q of √w·z, the matrix B with Q = √w·z·B, and the directions lost.

    A direction of the effect is lost if the treatment has no variation of its own along it.
    That is refused, unless it concerns only some of the effect's features.
    """
    span, triangle = np.linalg.qr(weighted_z)
    unit = np.diag(data.mean((data.t - data.mean(data.t)) ** 2) ** -0.5)
    if data.basis is not None:
        # Measured in orthonormal features, so that a year and its square, nearly collinear with
        # the constant, are not mistaken for a lack of variation.
        features = np.linalg.qr(data.basis, mode="r") / np.sqrt(len(data.y))
        unit = np.kron(unit, np.linalg.pinv(features, rcond=0))
    left, singular, right = np.linalg.svd(triangle @ unit)
    rank = int((singular**2 > MIN_VARIATION * data.w.sum()).sum())
    if rank < len(unit) and (data.basis is None or rank <= len(unit) - data.basis.shape[1]):
        where = "" if len(unit) == 1 else ", for at least one treatment"
        raise determined_error(f"the models' predictions reproduce it{where}")
    directions = unit @ right.T
    return span @ left[:, :rank], directions[:, :rank] / singular[:rank], directions[:, rank:].T


def _covariance(data: Data, influence: Array, pull: Array, scatter: Array | None) -> Array:
    """The covariance of θ̂, where ``scatter`` is the spread of the outcomes behind each row."""
    if data.counts is None or data.clusters is not None:
        return covariance(influence, data.clusters)
    # A row stands for several independent observations, which scatter around its outcome.
    share = np.sqrt(np.divide(1.0, data.counts.clip(min=1)))[:, None]
    cov = covariance(influence * share)
    if scatter is not None:
        cov += covariance(pull * share * scatter[:, None])
    return cov
