"""The final stage: the one solver behind every score."""

from dataclasses import dataclass, replace

import numpy as np

from augmented_dml._core.allowance import allowance
from augmented_dml._core.data import Array, Data, Predictions
from augmented_dml._core.effects import Scored
from augmented_dml._core.identification import MIN_VARIATION, determined_error
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.rare import Rare
from augmented_dml._core.residualised import Residualised
from augmented_dml._core.scores import Score
from augmented_dml._core.variance import by_observation, covariance, held_out
from augmented_dml.errors import InputError

# A direction that the data say nothing about gets this many deviations of Y as its error. An
# infinite one would spread to the other effects, through zero times infinity.
UNKNOWN = 1e3
LOST_DIRECTIONS = (
    "Too few rows or clusters inform one of the effect's groups or features. Its coefficient is "
    "meaningless, and has a huge standard error; the others hold. Merge or drop the rare ones."
)


@dataclass(frozen=True, kw_only=True)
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


@dataclass(frozen=True, kw_only=True)
class Solution(Scored, Coefficients):
    """A final stage, solved. Along its ``lost`` directions, ``cov`` is huge.

    Attributes
    ----------
    instrument : (n, k)
        z: under ADML the residual of φⱼ·T on the controls, otherwise φⱼ·(T − m̂).
    regressors : (n, k)
        Minus the derivative of the residual by θ.
    excluded : (n, r·p)
        What the controls leave of any instruments, of which z is the best mix; otherwise z.
    """

    regressors: Array
    excluded: Array

    @property
    def coefficients(self) -> Coefficients:
        """Without the rows."""
        return Coefficients(score=self.score, theta=self.theta, gamma=self.gamma)


def solve(score: Score, data: Data, predictions: Predictions) -> Solution:
    """Estimate the effect and its covariance from out-of-fold predictions.

    With the controls taken out of every column, θ̂ = (Z′WR)⁻¹ Z′W(Y − offset) for the
    instruments Z and the regressors R.
    """
    left = Residualised.of(score, data, predictions)
    span, outcome, regressors = left.span, left.outcome, left.regressors
    k, root = regressors.shape[1], np.sqrt(data.w)[:, None]
    mix = np.eye(k) if data.z is None else _first_stage(left.excluded * root, regressors * root)
    z = left.excluded if data.z is None else left.excluded @ mix
    z_span, to_span, lost = _treatment_span(data, z * root)
    if left.has_instruments and data.basis is None:
        _treatment_span(data, regressors * root)
    inverse = np.linalg.solve((regressors * root @ to_span).T @ z_span, to_span.T)
    # A row of ``pull`` is how far θ̂ moves for each unit of that row's √w·Y.
    pull = z_span @ inverse
    theta = pull.T @ (outcome * root[:, 0])
    gamma = left.on_controls[:, 0] - left.on_controls[:, 1:] @ theta
    residual = outcome - regressors @ theta

    # The second column is the spread of any observations behind each row.
    spread = [] if data.within_variance is None else [np.sqrt(data.within_variance)]
    noise = np.column_stack([residual, *spread]) * root
    if score.is_adml:
        noise, exact = held_out(data, predictions, np.hstack([span, z_span]), noise)
        exact = exact[:, span.shape[1] :]
        lost = np.vstack([lost, exact[(exact**2).sum(axis=1) > 1e-6] @ inverse])
    if len(lost) and (data.basis is None or np.linalg.matrix_rank(lost) == k):
        raise InputError(
            "A single row or cluster determines an effect, so its standard error cannot be "
            "estimated. Each treatment level and each group needs several rows and clusters."
        )
    of_bias = _allowance(score, data, predictions) if predictions.halves else np.zeros((k, k))
    if (missed := predictions.missed) is not None:
        of_bias = missed.allowance(pull * root)
        # Sensitivity analyses and the audit ask for the models' own residuals.
        residual = residual + data.within(missed.at(theta))
        if missed.of_regressors is not None:
            regressors = regressors + data.within(missed.of_regressors)
    if predictions.g_of_z is not None:
        pull -= (data.within(predictions.g_of_z) * root) @ mix @ to_span @ inverse
    if data.absorbed is not None:
        noise[:, 0] /= np.sqrt(1 - data.absorbed.leverage)
    scatter = noise[:, 1] if spread else None
    influence, further = by_observation(data, pull * noise[:, :1], pull, scatter)
    if score.is_adml and (rare := Rare.of(data, pull * root)).rarity.any():
        further = further + rare.unseen(covariance(influence, data.clusters).diagonal())
    return Solution(
        score=score,
        theta=theta,
        gamma=gamma,
        influence=influence,
        clusters=data.clusters,
        count=int(data.repeats.sum()),
        further=further + UNKNOWN**2 * data.y.var() * lost.T @ lost,
        allowance=of_bias,
        instrument=z,
        residual=residual,
        lost=lost,
        regressors=regressors,
        excluded=left.excluded,
    )


def _first_stage(instruments: Array, regressors: Array) -> Array:
    """The mix of instruments that best fits each regressor, as in two-stage least squares.

    It is scaled to the regressors' size, so that weak instruments do not pass for none.
    """
    span, to_span = orthonormal_span(instruments, np.ones(len(instruments)), constant=False)
    loadings = span.T @ regressors
    return to_span @ loadings * np.linalg.norm(regressors) / (np.linalg.norm(loadings) or 1)


def _allowance(score: Score, data: Data, predictions: Predictions) -> Array:
    unclustered = replace(data, clusters=None)
    whole, *halves = (solve(score, unclustered, each).theta for each in predictions.learning_curve)
    return allowance(whole, halves)


def alignment(data: Data, m_hat: Array) -> Array:
    """τ = Σ m̂T / Σ m̂² of equation 8 for each treatment, and 0 where m̂ is zero."""
    size = data.mean(m_hat**2)
    return np.divide(data.mean(m_hat * data.source), size, out=np.zeros_like(size), where=size > 0)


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
