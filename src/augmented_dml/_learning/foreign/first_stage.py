"""The first stage of every score. A single learner is a pool of one."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from augmented_dml._core.data import Array, Data, Predictions, take
from augmented_dml._core.identification import check_treatment_model, is_binary
from augmented_dml._core.members import PoolMember
from augmented_dml._core.missed import Missed
from augmented_dml._core.scores import ADML, PARTIALLING_OUT, Score
from augmented_dml._core.solver import Solution, solve
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.estimators import Estimator, predict_columns
from augmented_dml._learning.foreign.folds import halved
from augmented_dml._learning.foreign.learners import Learner, Learners, OutOfFold, Source
from augmented_dml._learning.foreign.members import members
from augmented_dml._learning.foreign.outcome import OutcomeLearner, compare, interim
from augmented_dml._learning.foreign.rounds import MAX_ROUNDS
from augmented_dml._learning.neighbours.residuals import missed_by_coefficient, of_predictions
from augmented_dml.errors import InputError

# Trees wander instead of converging, so refits stop once one moves no coefficient by more
# than this many standard errors, and in any case at the cap.
SETTLED = 1.0
MAX_REFITS = 4
# A library learner's G(T) is its exact response to θ, while its features stay the same. It looks
# for new ones only if its target has changed by this share of the residual's variance.
SLIGHT = 0.1

_UNSETTLED_REFITS = (
    f"After {MAX_REFITS} refits of g, the last still moved the estimate by over a standard error, "
    "which the interval does not allow for. Use a steadier outcome learner, or the pool."
)
NO_HALVES = (
    "The interval has no allowance for bias, because the pool's best learners could not be fitted "
    "to half of a training fold ({}). Use more folds, or learners that need fewer rows."
)
_UNSETTLED_ROUNDS = (
    f"After {MAX_ROUNDS} rounds, a learner and the fixed effects had not settled. The controls may "
    "vary too little within units for it; least squares on features of them needs no rounds."
)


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
    r: OutOfFold | None = None
    g_of_z: Array | None = None
    halves: tuple[Predictions, ...] = ()
    missed: Missed | None = None
    fitted_at: Array | None = None
    members: Sequence[PoolMember] = ()
    notes: Sequence[str] = ()

    @property
    def predictions(self) -> Predictions:
        """The out-of-fold predictions."""
        nothing = np.empty((len(self.m.values), 0))
        parts = [nothing if part is None else part.values for part in self._parts]
        plain = _predictions(parts, self.fitted_at)
        return replace(plain, g_of_z=self.g_of_z, halves=self.halves, missed=self.missed)

    def fold(self, index: int) -> FoldModels:
        """One fold's models; the cross-fitter must have kept them."""
        return FoldModels([[] if p is None else p.fold(index) for p in self._parts], self.fitted_at)

    @property
    def _parts(self) -> tuple[OutOfFold | None, ...]:
        return self.m, self.offset, self.g_of_t, self.pool_of_t, self.r


def _predictions(parts: list[Array], fitted_at: Array | None) -> Predictions:
    m_hat, offset, g_of_t, pool_of_t, r_hat = parts
    shift = 0.0 if fitted_at is None else g_of_t[:, : len(fitted_at)] @ fitted_at
    return Predictions(
        m_hat, offset[:, 0] + shift, g_of_t, pool_of_t, r_hat=r_hat if r_hat.size else None
    )


def fit_first_stage(
    score: Score, data: Data, fitter: CrossFitter, learners: Learners, seed: int
) -> FirstStage:
    """Cross-fit what ``score`` needs. The seed is for comparing neighbours."""
    for member in learners.treatment_pool:
        if isinstance(member, Learner) and member.classifies and not is_binary(data.source):
            raise InputError(
                f"{member.name} is a classifier, but the treatment is not discrete. "
                "Put only regressors in the pool."
            )
    pool, candidates = learners.treatment_pool, learners.g
    m, start = (
        fitter.best(learners.m, data.source),
        fitter.best(learners.l or candidates[:1], data.y),
    )
    wanted = [(start, data.y), (m, data.source), *((member, data.source) for member in pool)]
    if score.offset == "g" and len(candidates) == 1:
        # Asked for in the same batch, a linear learner fits all its targets at once.
        wanted += [(candidates[0], data.y), (candidates[0], data.directions)]
    of_y, own_m, *of_t = fitter.predict(*wanted)[: 2 + len(pool)]
    m = fitter.best(pool, data.source) if pool else m
    (best_m,) = fitter.predict((m, data.source))
    check_treatment_model(take(replace(data, x=None), fitter.rows), best_m.values[fitter.rows])
    stage = FirstStage(best_m, own_m, of_y if learners.l else None, of_y)
    if learners.r:
        stage = replace(stage, r=fitter.predict((fitter.best(learners.r, data.t), data.t))[0])
    if score.offset == "l":
        return stage
    if isinstance(candidates[0], OutOfFold):
        return _given_g(score, data, fitter, replace(stage, offset=candidates[0]), learners)

    stage = replace(stage, pool_of_t=OutOfFold.stack(of_t) if pool else None)
    models = [OutcomeLearner.of(g, fitter, learners.treatment_pool) for g in candidates]
    theta, losses = None, None
    if len(models) > 1:
        theta = interim(ADML, data, fitter, stage.predictions).theta
        losses = compare(data, models, stage.predictions, theta)
    g = models[0 if losses is None else int(np.argmin(losses))]
    if score.offset == "one-step g":
        theta = interim(PARTIALLING_OUT, data, fitter, stage.predictions).theta
        return replace(stage, offset=g.fit(data.y - data.phi_t @ theta))
    stage, solution, target = _g_mode(score, data, g, stage, theta)
    if learners.l_follows_g:
        stage = replace(stage, l=g.fit(data.y))
    if not pool:
        return stage
    losses = losses or [fitter.loss(data.y - data.phi_t @ solution.theta, stage.offset.values)]
    stage = replace(stage, members=members(data, fitter, learners, losses, m, g.learner))
    if learners.is_library:
        return replace(stage, missed=_missed(score, data, fitter, stage, seed))
    return _with_halves(stage, data, m, g, target)


def _g_mode(
    score: Score, data: Data, g: OutcomeLearner, stage: FirstStage, theta: Array | None
) -> tuple[FirstStage, Solution, Array]:
    """Refit the offset as G(Y − θ̂T) until θ̂ settles, from ``theta`` or else from G(Y).

    Only the best model of g is the offset: free weights on several would over-smooth it. The
    last result is the offset's target.
    """
    fitter = g.fitter

    def at(
        theta: Array | None, offset: OutOfFold, g_of_t: OutOfFold
    ) -> tuple[FirstStage, Solution]:
        # Under ADML G(T) is a control, so it needs no telling where the offset was fitted.
        fitted_at = None if score.is_adml else theta
        new = replace(stage, offset=offset, g_of_t=g_of_t, fitted_at=fitted_at)
        return new, interim(score, data, fitter, new.predictions)

    def is_settled() -> bool:
        return theta is not None and (
            _has_settled(solution, theta) or (g.freezes and _is_slight(data, solution, theta))
        )

    target = data.y if theta is None else data.y - data.phi_t @ theta
    offset, g_of_t = g.with_response(target, data.directions)
    stage, solution = at(theta, offset, g_of_t)
    if theta is None and isinstance(g.learner, Learner) and g.learner.linear:
        theta, target = solution.theta, data.y - data.phi_t @ solution.theta
        of_z = np.zeros(g_of_t.values.shape[1] - len(theta))
        offset = OutOfFold.stack([offset, g_of_t]).combine(np.concatenate([[1.0], -theta, of_z]))
        stage = replace(stage, offset=offset, fitted_at=None if score.is_adml else theta)
    for _ in range(MAX_REFITS):
        if is_settled():
            break
        theta, target = solution.theta, data.y - data.phi_t @ solution.theta
        stage, solution = at(theta, *g.with_response(target, data.directions))
    notes = [] if is_settled() else [_UNSETTLED_REFITS]
    if stage.offset.unsettled or stage.m.unsettled:
        notes.append(_UNSETTLED_ROUNDS)
    return replace(stage, g_of_z=_carried(g, target, solution), notes=notes), solution, target


def _given_g(
    score: Score, data: Data, fitter: CrossFitter, stage: FirstStage, learners: Learners
) -> FirstStage:
    """Given predictions carry noise across folds just as fitted ones do."""
    for learner in learners.behind_g:
        if fitter.ability(learner) == "learns":
            solution = interim(score, data, fitter, stage.predictions)
            g = OutcomeLearner(learner, fitter, freezes=False)
            return replace(stage, g_of_z=_carried(g, data.y, solution))
    return stage


def _carried(g: OutcomeLearner, target: Array, solution: Solution) -> Array:
    """G(z), through which each row's noise reaches the other folds' residuals."""
    z = np.zeros((len(target), solution.excluded.shape[1]))
    z[g.fitter.rows] = solution.excluded
    return g.response(target, z).values


def _missed(
    score: Score, data: Data, fitter: CrossFitter, stage: FirstStage, seed: int
) -> Missed | None:
    """What neighbours' residuals share, among the rows that have predictions."""
    tested, predictions = take(data, fitter.rows), take(stage.predictions, fitter.rows)
    solution = solve(score, replace(tested, clusters=None), predictions)
    comparison = of_predictions(tested, predictions.m_hat, solution.residual, seed)
    missed = missed_by_coefficient(comparison, solution)
    # A row that no fold tests takes no part in the final stage, so any row can stand in for it.
    positions = np.zeros(len(data.y), np.intp)
    positions[fitter.rows] = np.arange(len(tested.y))
    return None if missed is None else missed[positions]


def _with_halves(
    stage: FirstStage, data: Data, m: Source, g: OutcomeLearner, target: Array
) -> FirstStage:
    """The stage with the best models' predictions from each half of the training rows."""
    halves = []
    for folds in halved(g.fitter.folds, data):
        half = replace(g, fitter=g.fitter.on(folds))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                (m_hat,) = half.fitter.predict((m, data.source))
                offset, g_of_t = half.with_response(target, data.directions)
        # The same learners took all the rows, so whatever they raise is about their number.
        except Exception as error:
            return replace(stage, notes=[*stage.notes, NO_HALVES.format(error)])
        halves.append(Predictions(m_hat.values, offset.values[:, 0], g_of_t.values, data.t[:, :0]))
    return replace(stage, halves=tuple(halves))


def _is_slight(data: Data, solution: Solution, previous: Array) -> bool:
    """Whether the move changes g's target too little to change the features that it calls for."""
    change = data.within(data.phi_t @ (solution.theta - previous))
    return bool(
        data.mean((change - data.mean(change)) ** 2) <= SLIGHT * np.mean(solution.residual**2)
    )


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
