"""The user's fit beside the challenger's: the move and the 2×2 table."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from augmented_dml._audit import bins
from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Predictions
from augmented_dml._core.identification import is_binary
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.scores import ADML
from augmented_dml._core.solver import Solution, solve
from augmented_dml._core.variance import clearly_beats, standard_error
from augmented_dml._estimands.analysis import Analysis
from augmented_dml._estimands.coefficient import Fit, check_design, fit_model, implied_l
from augmented_dml._estimands.protocol import Coefficient
from augmented_dml._estimands.smoothed import SmoothedFit
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.foreign.folds import draw_folds, keeps_whole
from augmented_dml._learning.foreign.learners import Learner, Learners, in_library
from augmented_dml.report.records import Cell, Estimate, Move, Point

BINS = 10


def is_default(pool: list[Learner]) -> bool:
    """Whether the challenger is the library alone, which needs no folds."""
    return len(in_library(pool)) == len(pool) > 1


def challenger_fit(analysis: Analysis, pool: list[Learner], seed: int) -> Coefficient:
    """The default, or a pool. The user's models join it, so it is right whenever they are."""
    if not is_default(pool):
        return _cross_fitted(analysis, pool, seed)
    data, user = analysis.data, analysis.fit
    check_design(data)
    plan = Specification(ADML, Learners.competing(pool, (), pool), [], seed=seed)
    fit = SmoothedFit.of(data, plan, user.fitter.n_jobs)
    if analysis.is_transformed or not (_is_refittable(analysis) or _can_share(analysis)):
        return fit
    own = _cross_fitted(analysis, [], seed) if _is_refittable(analysis) else user
    # Beside the features, a prediction that is no better would only lend them its folds' noise.
    pairs = zip(_errors(own).T, _errors(fit).T, strict=True)
    better = [clearly_beats(data, theirs, ours) for theirs, ours in pairs]
    known = np.column_stack([own.g_hat, own.m_hat])[:, better]
    return replace(fit, known=known) if any(better) else fit


def _errors(fit: Coefficient) -> Array:
    """The held-out errors of g, and then of m."""
    data = fit.data
    of_g = data.y - data.phi_t @ fit.solution.theta - fit.g_hat
    return np.column_stack([of_g, data.source - fit.m_hat])


def _is_refittable(analysis: Analysis) -> bool:
    """Whether the user has a learner of g that the search does not already stand for."""
    own = analysis.learners
    return bool(own.m and own.g) and not is_default([g for g in own.g if isinstance(g, Learner)])


def _can_share(analysis: Analysis) -> bool:
    """Whether the user's fit keeps clusters whole, and has the fixed effects."""
    user, data = analysis.fit, analysis.data
    return keeps_whole(user.folds, data.clusters) and data.fixed_effects == user.data.fixed_effects


def _cross_fitted(analysis: Analysis, pool: list[Learner], seed: int) -> Fit:
    """ADML on the user's folds and fits, if they can be shared."""
    user, data, own = analysis.fit, analysis.data, analysis.learners
    plan = user.specification
    pool, whole = [*plan.pool, *pool], keeps_whole(plan.folds, data.clusters)
    if _can_share(analysis):
        used, l_hat = plan.learners, user.stage.l or user.stage.offset
        start = Learners(own.m or used.m, [l_hat] if used.l or not own.g else (), own.g)
        return user.refit(score=ADML, learners=start, pool=pool, seed=seed)
    n_folds = min([len(plan.folds), *data.cluster_counts])
    folds = plan.folds if whole else draw_folds(len(data.y), n_folds, seed, data.clusters)
    learners = Learners(own.m or pool[:1], (), own.g)
    return fit_model(
        data, Specification(ADML, learners, folds, pool, seed), n_jobs=user.fitter.n_jobs
    )


class Challenge:
    """The user's fit and the challenger's."""

    def __init__(self, analysis: Analysis, pool: list[Learner], seed: int) -> None:
        self.analysis, self.data, self.user = analysis, analysis.data, analysis.fit
        self.challenger, self.pool, self.seed = challenger_fit(analysis, pool, seed), pool, seed

    def effect(self, solution: Solution) -> Estimate:
        """The audited effect under one solution."""
        return Estimate(*solution.single(self.analysis.contrast))

    @property
    def estimate(self) -> Estimate:
        """The challenger's."""
        return self.effect(self.challenger.solution)

    @property
    def reported(self) -> Estimate:
        """What the user's software printed."""
        given = self.analysis.reported
        return self.effect(self.user.solution) if given is None else Estimate(*given)

    @property
    def reproduced(self) -> Estimate:
        """The user's estimate on the audited split, with the error that was reported."""
        return Estimate(self.effect(self.user.solution).estimate, self.reported.se)

    @cached_property
    def m_hat(self) -> Array:
        """The challenger's m̂, with fixed effects. A pool's is the best blend of its members."""
        if not isinstance(self.challenger, Fit):
            return self.challenger.m_hat
        root, t = np.sqrt(self.data.w), self.data.source
        members = self.data.within(self.challenger.stage.predictions.pool_of_t)
        span, to_span = orthonormal_span(members, root, constant=True)
        coef = to_span @ (span.T @ (self.data.within(t) * root[:, None]))
        return self.data.with_effects(t, coef[0] + members @ coef[1:])

    @property
    def residual(self) -> Array:
        """What the challenger leaves of the outcome, by a model that has not seen the row."""
        return _errors(self.challenger)[:, 0]

    @property
    def treatment_residual(self) -> Array:
        """The audited treatment less the challenger's prediction of it."""
        return (self.data.t - self.m_hat)[:, self.analysis.position]

    @property
    def allowance(self) -> float:
        """The allowance for bias in the challenger's error."""
        return float(self.challenger.solution.along(self.analysis.contrast[None]).allowed[0])

    def move(self, tolerance: float, own_se: float) -> Move:
        """The paired difference, from the difference of the two influence functions.

        Its error is held within what two estimates with the errors shown could have, where
        ``own_se`` is the user's, corrected if the audit finds it too small.
        """
        a, user, other = self.analysis.contrast, self.user.solution, self.challenger.solution
        size, other_se = float(a @ (other.theta - user.theta)), self.effect(other).se
        paired = max(
            standard_error((other.influence - each.influence) @ a, self.data.clusters)
            for each in (user, self.tied)
        )
        paired = np.hypot(paired, self.allowance)
        paired = float(np.clip(paired, abs(own_se - other_se), own_se + other_se))
        return Move(size, paired, size / self.reported.se, tolerance * self.reported.se)

    @cached_property
    def tied(self) -> Solution:
        """The user's solution, allowing for the noise that its learner carries across folds.

        Learners that are right but noisy vary more than their reported error says, which would
        otherwise pass for a move. The g modes allow for that themselves.
        """
        user, own = self.user, self.analysis.learners.g
        solution, learner = user.solution, own[0] if own else None
        if not isinstance(learner, Learner) or solution.score.offset == "g":
            return solution
        if user.fitter.ability(learner) != "learns":
            return solution
        (of_z,) = user.fitter.predict((learner, solution.excluded))
        return solve(solution.score, user.data, replace(user.stage.predictions, g_of_z=of_z.values))

    def cells(self) -> tuple[Cell, ...]:
        """The user's score, with either side's treatment model and either side's outcome model."""
        if self.analysis.is_transformed:
            return ()
        score, own = self.user.solution.score, self.user.stage.predictions
        if self.uses_l:
            outcomes = own.offset, implied_l(self.challenger, self.m_hat)
        else:
            score, outcomes = score.given_g(), (self.user.g_hat, self.challenger.g_hat)
        new_outcome, new_treatment = (
            vars(self.effect(solve(score, self.user.data, Predictions.of(m_hat, outcome))))
            for m_hat, outcome in (
                (own.m_hat, outcomes[1]),
                (self.m_hat, outcomes[0]),
            )
        )
        return (
            Cell("yours", "yours", **vars(self.reproduced)),
            Cell("yours", "challenger", **new_outcome),
            Cell("challenger", "yours", **new_treatment),
            Cell("challenger", "challenger", **vars(self.estimate)),
        )

    @property
    def uses_l(self) -> bool:
        """Whether the user's score takes ℓ̂ for the outcome, rather than ĝ."""
        return self.user.solution.score.offset == "l"

    def response(self) -> tuple[Point, ...]:
        """The outcome's residual against the treatment's, both the challenger's, in bins.

        A binary treatment has none, since two levels always lie on a line.
        """
        if is_binary(self.data.t[:, self.analysis.position]):
            return ()
        v = self.treatment_residual
        left = self.residual + self.effect(self.challenger.solution).estimate * v
        codes = bins.bin_codes(Control("", v), 2 * BINS)
        return tuple(
            Point(
                bins.mean_with_error(v, rows, self.data)[0],
                *bins.mean_with_error(left, rows, self.data),
            )
            for rows in bins.filled_bins(codes, self.data)
        )
