"""The first stage of every score. A single learner is a pool of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from augmented_dml._core.data import Array, Data, Predictions, take
from augmented_dml._core.identification import check_treatment_model, is_binary
from augmented_dml._core.scores import ADML, PARTIALLING_OUT, Score
from augmented_dml._core.solver import Solution, solve
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.estimators import Estimator, predict_columns
from augmented_dml._nuisance.learners import Learner, Learners, OutOfFold, Source, distinct
from augmented_dml._nuisance.rounds import MAX_ROUNDS
from augmented_dml.errors import InputError

# Trees wander instead of converging, so refits stop once one moves no coefficient by more
# than this many standard errors, and in any case at the cap.
SETTLED = 1.0
MAX_REFITS = 4

_UNSETTLED_REFITS = (
    f"After {MAX_REFITS} refits of g, the last still moved the estimate by over a standard error, "
    "which the interval does not allow for. Use a steadier outcome learner, or the pool."
)
_UNSETTLED_ROUNDS = (
    f"After {MAX_ROUNDS} rounds, a learner and the fixed effects had not settled. The controls may "
    "vary too little within units for it; least squares on features of them needs no rounds."
)


class PoolMember(NamedTuple):
    """A member's out-of-fold root mean squared errors, and the part that it played."""

    learner: str
    treatment_rmse: float
    outcome_rmse: float
    role: str


@dataclass(frozen=True)
class FoldModels:
    """One fold's models of each part of ``Predictions``, in its order."""

    parts: list[list[Estimator]]
    fitted_at: Array | None

    def predict(self, x: Any) -> Predictions:
        """Predict new rows from their controls."""
        return _predictions([predict_columns(models, x) for models in self.parts], self.fitted_at)


@dataclass(frozen=True)
class FirstStage:
    """``Predictions`` with the models behind them.

    Attributes
    ----------
    m, own_m : OutOfFold
        The best of all predictions of T, and the best of the candidates for m itself.
    fitted_at : (k,), optional
        The θ of an offset G(Y − θT) that the score needs moved back to G(Y).
    """

    m: OutOfFold
    own_m: OutOfFold
    l: OutOfFold | None
    offset: OutOfFold
    g_of_t: OutOfFold | None = None
    pool_of_t: OutOfFold | None = None
    g_of_z: Array | None = None
    fitted_at: Array | None = None
    members: Sequence[PoolMember] = ()
    notes: Sequence[str] = ()

    @property
    def predictions(self) -> Predictions:
        """The out-of-fold predictions."""
        nothing = np.empty((len(self.m.values), 0))
        parts = [nothing if part is None else part.values for part in self._parts]
        return replace(_predictions(parts, self.fitted_at), g_of_z=self.g_of_z)

    def fold(self, index: int) -> FoldModels:
        """One fold's models; the cross-fitter must have kept them."""
        return FoldModels([[] if p is None else p.fold(index) for p in self._parts], self.fitted_at)

    @property
    def _parts(self) -> tuple[OutOfFold | None, ...]:
        return self.m, self.offset, self.g_of_t, self.pool_of_t


def _predictions(parts: list[Array], fitted_at: Array | None) -> Predictions:
    m_hat, offset, g_of_t, pool_of_t = parts
    shift = 0.0 if fitted_at is None else g_of_t @ fitted_at
    return Predictions(m_hat, offset[:, 0] + shift, g_of_t, pool_of_t)


def fit_first_stage(
    score: Score, data: Data, fitter: CrossFitter, learners: Learners
) -> FirstStage:
    """Cross-fit what ``score`` needs."""
    pool, candidates = learners.treatment_pool, learners.g
    for member in pool:
        if isinstance(member, Learner) and member.classifies and not is_binary(data.t):
            raise InputError(
                f"{member.name} is a classifier, but the treatment is not discrete. "
                "Put only regressors in the pool."
            )
    m, start = fitter.best(learners.m, data.t), fitter.best(learners.l or candidates[:1], data.y)
    wanted = [(start, data.y), (m, data.t), *((member, data.t) for member in pool)]
    if score.offset == "g" and len(candidates) == 1:
        # Asked for in the same batch, a linear learner fits all its targets at once.
        wanted += [(candidates[0], data.y), (candidates[0], data.phi_t)]
    of_y, own_m, *of_t = fitter.predict(*wanted)[: 2 + len(pool)]
    best_m = min(of_t, key=lambda fit: fitter.loss(data.t, fit.values)) if pool else own_m
    check_treatment_model(take(replace(data, x=None), fitter.rows), best_m.values[fitter.rows])
    stage = FirstStage(best_m, own_m, of_y if learners.l else None, of_y)
    if score.offset == "l":
        return stage
    if isinstance(candidates[0], OutOfFold):
        return replace(stage, offset=candidates[0])

    stage = replace(stage, pool_of_t=OutOfFold.stack(of_t) if pool else None)
    theta, losses = None, None
    if len(candidates) > 1:
        theta = _interim(ADML, data, fitter, stage.predictions).theta
        losses = _compare(data, fitter, candidates, stage.predictions, theta)
    g = candidates[0 if losses is None else int(np.argmin(losses))]
    if score.offset == "one-step g":
        theta = _interim(PARTIALLING_OUT, data, fitter, stage.predictions).theta
        return replace(stage, offset=fitter.predict((g, data.y - data.phi_t @ theta))[0])
    stage, solution = _g_mode(score, data, fitter, g, stage, theta)
    if learners.l_follows_g:
        stage = replace(stage, l=fitter.predict((g, data.y))[0])
    if not pool:
        return stage
    losses = losses or [fitter.loss(data.y - data.phi_t @ solution.theta, stage.offset.values)]
    best = pool[[fit is best_m for fit in of_t].index(True)]
    return replace(stage, members=_members(data, fitter, learners, losses, {"m": best, "g": g}))


def _compare(
    data: Data, fitter: CrossFitter, candidates: Sequence[Source], start: Predictions, rough: Array
) -> list[float]:
    """Each candidate's loss as a model of g.

    Each is fitted once, to Y − θT at the ``rough`` θ. A better θ̂ comes from a regression that
    has all their predictions as controls, and each is moved to it along its own G(T).
    """
    fits = [
        f.values for f in fitter.predict(*((g, data.y - data.phi_t @ rough) for g in candidates))
    ]
    of_t = [f.values for f in fitter.predict(*((g, data.t) for g in candidates))]
    controls = np.hstack(fits), np.hstack([start.pool_of_t, *of_t])
    theta = _interim(ADML, data, fitter, Predictions(start.m_hat, 0 * data.y, *controls)).theta
    return [
        fitter.loss(data.y - data.phi_t @ theta, fit[:, 0] - data.interact(own) @ (theta - rough))
        for fit, own in zip(fits, of_t, strict=True)
    ]


def _g_mode(
    score: Score, data: Data, fitter: CrossFitter, g: Source, stage: FirstStage, theta: Array | None
) -> tuple[FirstStage, Solution]:
    """Refit the offset as G(Y − θ̂T) until θ̂ settles, from ``theta`` or else from G(Y).

    Only the best model of g is the offset: free weights on several would over-smooth it.
    """

    def at(theta: Array | None, offset: OutOfFold) -> FirstStage:
        # Under ADML G(T) is a control, so it needs no telling where the offset was fitted.
        fitted_at = None if score.is_adml else theta
        return replace(stage, offset=offset, g_of_t=g_of_t, fitted_at=fitted_at)

    target = data.y if theta is None else data.y - data.phi_t @ theta
    offset, g_of_t = fitter.predict((g, target), (g, data.phi_t))
    solution = _interim(score, data, fitter, at(theta, offset).predictions)
    if theta is None and isinstance(g, Learner) and g.linear:
        theta = solution.theta
        offset = OutOfFold.stack([offset, g_of_t]).combine(np.concatenate([[1.0], -theta]))
    for _ in range(MAX_REFITS):
        if theta is not None and _has_settled(solution, theta):
            break
        theta = solution.theta
        (offset,) = fitter.predict((g, data.y - data.phi_t @ theta))
        solution = _interim(score, data, fitter, at(theta, offset).predictions)
    assert theta is not None
    notes = [_UNSETTLED_REFITS] * (not _has_settled(solution, theta))
    notes += [_UNSETTLED_ROUNDS] * (offset.unsettled or stage.m.unsettled)
    # G carries each row's noise into the other folds' residuals, so the variance needs G(z).
    z = np.zeros_like(data.phi_t)
    z[fitter.rows] = solution.instrument
    return replace(
        at(theta, offset), g_of_z=fitter.predict((g, z))[0].values, notes=notes
    ), solution


def _has_settled(solution: Solution, previous: Array) -> bool:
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


def _interim(score: Score, data: Data, fitter: CrossFitter, predictions: Predictions) -> Solution:
    """The final stage on the rows that have predictions, without the cost of clustering."""
    unclustered = take(replace(data, x=None, clusters=None), fitter.rows)
    return solve(score, unclustered, take(predictions, fitter.rows))


def _members(
    data: Data, fitter: CrossFitter, learners: Learners, losses: list[float], won: dict[str, Source]
) -> list[PoolMember]:
    of_g = dict(zip(map(id, learners.g), losses, strict=True))
    members = []
    for member in distinct([*learners.treatment_pool, *learners.g]):
        of_t = fitter.loss(data.t, fitter.predict((member, data.t))[0].values)
        roles = " and ".join(role for role, winner in won.items() if winner is member)
        label = member.label if isinstance(member, Learner) else "given predictions"
        errors = np.sqrt([of_t, of_g.get(id(member), np.nan)]).tolist()
        members.append(
            PoolMember(label, errors[0], errors[1], f"best for {roles}" if roles else "control")
        )
    return members
