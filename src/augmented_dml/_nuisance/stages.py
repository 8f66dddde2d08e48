"""The first stage of each score, the g mode among them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from augmented_dml._core.identification import check_treatment_model
from augmented_dml._core.options import Method
from augmented_dml._core.problem import Array, Predictions, Problem, take
from augmented_dml._core.scores import Solution, solve
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.estimators import Estimator
from augmented_dml._nuisance.fitted import Fitted, Learner, predict_columns

# Trees wander instead of converging, so refits stop once one moves no coefficient by more
# than this many standard errors, and in any case at the cap.
SETTLED = 1.0
MAX_REFITS = 4
# With no more clusters than this, even a small model overfits the clusters' shared noise.
FEW_CLUSTERS = 200

# A learner to fit, or predictions to use as they are.
Source = Learner | Fitted


@dataclass(frozen=True)
class FoldModels:
    """One fold's fitted models, which give ``Predictions`` for new rows."""

    m: list[Estimator]
    baseline: list[Estimator]
    slopes: list[Estimator]
    rivals: list[Estimator]
    anchor: Array | None

    def predict(self, x: Any) -> Predictions:
        """Predict from the controls."""
        groups = (self.m, self.baseline, self.slopes, self.rivals)
        m_hat, baseline, slopes, rivals = (predict_columns(models, x) for models in groups)
        return _predictions(m_hat, baseline, slopes, rivals, self.anchor)


@dataclass(frozen=True)
class PoolMember:
    """A pool member's out-of-fold root mean squared errors, and the part that it played."""

    learner: str
    treatment_rmse: float
    outcome_rmse: float
    role: str


@dataclass(frozen=True)
class Stage:
    """A fitted first stage. ``Predictions`` describes the first four attributes.

    Attributes
    ----------
    anchor : (k,), optional
        For the Z-estimator, the θ at which the baseline G(Y − θT) was fitted.
    l : Fitted, optional
        ℓ̂.
    members : list of PoolMember
    first_rival : Fitted, optional
        Under a pool, where ``m`` is the best member's fit, that of the user's own learner.
    echo : (n, k), optional
        See ``Predictions``.
    """

    m: Fitted
    baseline: Fitted
    slopes: Fitted | None = None
    rivals: Fitted | None = None
    anchor: Array | None = None
    l: Fitted | None = None
    members: list[PoolMember] = field(default_factory=list)
    first_rival: Fitted | None = None
    echo: Array | None = None

    @property
    def own_m(self) -> Fitted:
        """The fit of the user's treatment learner. It is a control, so equation 8 holds for it."""
        return self.first_rival or self.m

    @property
    def predictions(self) -> Predictions:
        """The out-of-fold predictions."""
        nothing = np.empty((len(self.m.values), 0))
        slopes, rivals = (nothing if f is None else f.values for f in (self.slopes, self.rivals))
        plain = _predictions(self.m.values, self.baseline.values, slopes, rivals, self.anchor)
        return replace(plain, echo=self.echo)

    def fold(self, index: int) -> FoldModels:
        """One fold's models; the cross-fitter must have kept them."""
        slopes, rivals = ([] if f is None else f.fold(index) for f in (self.slopes, self.rivals))
        return FoldModels(
            self.m.fold(index), self.baseline.fold(index), slopes, rivals, self.anchor
        )


def _predictions(
    m_hat: Array, baseline: Array, slopes: Array, rivals: Array, anchor: Array | None
) -> Predictions:
    # The Z-estimator's score is Y − θT − G(Y − θT), linearised around the anchor.
    shift = 0.0 if anchor is None else slopes @ anchor
    return Predictions(m_hat, baseline[:, 0] + shift, slopes, rivals)


def obtain(fitter: CrossFitter, *wanted: tuple[Source | None, Array]) -> list[Any]:
    """Cross-fit the sources that are learners, in one batch, and pass the others through."""
    fits = iter(fitter.predict(*((s, target) for s, target in wanted if isinstance(s, Learner))))
    return [next(fits) if isinstance(source, Learner) else source for source, _ in wanted]


def fit_stage(
    method: Method,
    problem: Problem,
    fitter: CrossFitter,
    *,
    m: Source,
    l: Source | None,
    g: Source | None,
) -> Stage:
    """Fit what ``method`` needs. Predictions of g are used as they are."""
    g_mode = method in (Method.ADML, Method.Z)
    of_g = g if g_mode else None
    m_fit, l_fit, start, slopes = obtain(
        fitter, (m, problem.t), (l, problem.y), (of_g, problem.y), (of_g, problem.doses)
    )
    check_treatment_model(problem.t[fitter.rows], m_fit.values[fitter.rows])
    if g_mode:
        assert isinstance(g, Learner)
        stage = Stage(m_fit, start, slopes, l=l_fit)
        theta = interim(method, problem, fitter, stage).theta
        if g.linear:
            combined = Fitted.stack([start, slopes]).combine(np.concatenate([[1.0], -theta]))
            stage = _anchored(method, stage, combined, theta)
        else:
            stage = refit_until_settled(method, problem, fitter, g, stage, theta)
        return with_echo(method, problem, fitter, g, stage)
    if isinstance(g, Fitted):
        return Stage(m_fit, g, l=l_fit)
    stage = Stage(m_fit, l_fit, l=l_fit)
    if method is Method.IV_ONE_STEP:
        theta = interim(Method.PARTIALLING_OUT, problem, fitter, stage).theta
        (g_fit,) = obtain(fitter, (g, problem.y - problem.doses @ theta))
        return replace(stage, baseline=g_fit)
    return stage


def refit_until_settled(
    method: Method, problem: Problem, fitter: CrossFitter, g: Learner, stage: Stage, theta: Array
) -> Stage:
    """Refit the baseline as G(Y − θ̂T), starting from ``theta``, until θ̂ settles."""
    for _ in range(MAX_REFITS):
        (baseline,) = fitter.predict((g, problem.y - problem.doses @ theta))
        stage = _anchored(method, stage, baseline, theta)
        solution = interim(method, problem, fitter, stage)
        if has_settled(solution, theta):
            break
        theta = solution.theta
    return stage


def with_echo(
    method: Method, problem: Problem, fitter: CrossFitter, g: Learner, stage: Stage
) -> Stage:
    """Add G(z) where both learners memorise or clusters are few, for one more cross-fit.

    The learners then carry each fold's noise into the other folds' residuals, in both models.
    The folds' scores are positively correlated, and the usual standard error is too small.
    """
    assert stage.slopes is not None
    few = fitter.clusters is not None and fitter.clusters.max(axis=0).min() < FEW_CLUSTERS
    tied = few or (stage.m.memorises and stage.slopes.memorises)
    if not (tied and isinstance(fitter.rows, slice)):
        return stage
    (echo,) = fitter.predict((g, interim(method, problem, fitter, stage).instrument))
    return replace(stage, echo=echo.values)


def has_settled(solution: Solution, previous: Array) -> bool:
    """Whether θ̂ is close enough to the value at which g was fitted.

    The move is measured by its root mean square in the metric of the covariance, so the
    answer does not depend on how the effect's features are coded.
    """
    se = solution.se
    if not se.all():
        return True
    move = (solution.theta - previous) / se
    distance = move @ np.linalg.pinv(solution.cov / np.outer(se, se), hermitian=True) @ move
    return bool(distance <= SETTLED**2 * len(move))


def interim(method: Method, problem: Problem, fitter: CrossFitter, stage: Stage) -> Solution:
    """The final stage on the rows that have predictions, without the cost of clustering."""
    unclustered = take(replace(problem, clusters=None), fitter.rows)
    return solve(method, unclustered, take(stage.predictions, fitter.rows))


def _anchored(method: Method, stage: Stage, baseline: Fitted, theta: Array) -> Stage:
    return replace(stage, baseline=baseline, anchor=theta if method is Method.Z else None)
