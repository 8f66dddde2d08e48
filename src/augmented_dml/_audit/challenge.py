"""The user's fit beside the challenger's: the move, the 2×2 table and the losses."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from augmented_dml._audit import bins
from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Predictions
from augmented_dml._core.identification import is_binary
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.scores import ADML
from augmented_dml._core.solver import Solution, solve
from augmented_dml._core.variance import standard_error
from augmented_dml._engine.analysis import Analysis
from augmented_dml._engine.fit import Fit, Specification, fit_model
from augmented_dml._nuisance.folds import draw_folds, keeps_whole
from augmented_dml._nuisance.learners import Learner, Learners
from augmented_dml.report.records import Bin, Cell, Estimate, ModelCheck, Move, Point, Verdict

# A move is significant at 5%, two-sided, or at 1% if no beaten model would explain it. A model
# is beaten at 1%, one-sided, and only by a gain in squared error that is not negligible.
SIGNIFICANT = 1.96
SIGNIFICANT_ALONE = 2.58
BEATEN_Z = 2.33
BEATEN_GAIN = 0.005
BINS = 10


def challenger_fit(analysis: Analysis, pool: list[Learner], seed: int) -> Fit:
    """ADML with the pool, which the user's learners join, so that it is right whenever they are.

    It shares the user's folds and fits, unless those split clusters or lack fixed effects.
    """
    user, data, own = analysis.fit, analysis.data, analysis.learners
    plan = user.specification
    pool, whole = [*plan.pool, *pool], keeps_whole(plan.folds, data.clusters)
    if whole and data.fixed_effects == user.data.fixed_effects:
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
        self.challenger, self.seed = challenger_fit(analysis, pool, seed), seed

    def effect(self, solution: Solution) -> Estimate:
        """The audited effect under one solution."""
        a = self.analysis.contrast
        return Estimate(float(a @ solution.theta), float(np.sqrt(a @ solution.cov @ a)))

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
        """The challenger's E[T|X]: the least-squares blend of its members, with fixed effects."""
        root, t = np.sqrt(self.data.w), self.data.t
        members = self.data.within(self.challenger.stage.predictions.pool_of_t)
        span, to_span = orthonormal_span(members, root, constant=True)
        coef = to_span @ (span.T @ (self.data.within(t) * root[:, None]))
        return self.data.with_effects(t, coef[0] + members @ coef[1:])

    @property
    def treatment_residual(self) -> Array:
        """The audited treatment less the challenger's prediction of it."""
        return (self.data.t - self.m_hat)[:, self.analysis.position]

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
        (of_z,) = user.fitter.predict((learner, solution.instrument))
        return solve(solution.score, user.data, replace(user.stage.predictions, g_of_z=of_z.values))

    def cells(self) -> tuple[Cell, ...]:
        """The user's score, with either side's treatment model and either side's outcome model."""
        if self.analysis.is_transformed:
            return ()
        score, own = self.user.solution.score, self.user.stage.predictions
        if self._uses_l:
            outcomes = own.offset, self.challenger.l_hat(self.m_hat)
        else:
            score, outcomes = score.given_g(), (self.user.g_hat, self.challenger.g_hat)
        new_outcome, new_treatment, both = (
            vars(self.effect(solve(score, self.user.data, Predictions.of(m_hat, outcome))))
            for m_hat, outcome in (
                (own.m_hat, outcomes[1]),
                (self.m_hat, outcomes[0]),
                (self.m_hat, outcomes[1]),
            )
        )
        return (
            Cell("yours", "yours", **vars(self.reproduced)),
            Cell("yours", "challenger", **new_outcome),
            Cell("challenger", "yours", **new_treatment),
            Cell("challenger", "challenger", **both),
        )

    @property
    def _uses_l(self) -> bool:
        return self.user.solution.score.offset == "l"

    def models(self) -> tuple[ModelCheck, ModelCheck]:
        """The treatment model's check, then the outcome model's."""
        own, data, j = self.user.data, self.data, self.analysis.position
        left = data.within if self.analysis.is_transformed else own.within
        best = data.with_effects(data.t, self.challenger.stage.m.values)
        of_y: tuple[Array, Array] = self.user.solution.residual, self.challenger.solution.residual
        if self._uses_l:
            of_y = own.y - self.user.stage.predictions.offset, data.y - self.challenger.l_hat(best)
        of_t = left(own.t - self.user.stage.m.values)[:, j], (data.t - best)[:, j]
        return self._check("treatment", *of_t), self._check("outcome", left(of_y[0]), of_y[1])

    def _check(
        self, model: Literal["treatment", "outcome"], own: Array, other: Array
    ) -> ModelCheck:
        data = self.data
        loss, other_loss = data.mean(own**2), data.mean(other**2)
        gain, se = bins.mean_with_error(own**2 - other**2, slice(None), data)
        z = gain / se if abs(gain) > 1e-9 * loss else 0.0
        # Where the two models agree, the user's own residuals say where to look.
        gap = own - other if z else own
        control, codes = max(self._binned, key=lambda c: bins.explained(gap, c[1], data.w))
        return ModelCheck(
            model,
            float(np.sqrt(loss)),
            float(np.sqrt(other_loss)),
            z,
            bool(z > BEATEN_Z and gain > BEATEN_GAIN * loss),
            control.name,
            tuple(
                Bin(
                    bins.bin_label(control, rows),
                    *bins.mean_with_error(own, rows, data),
                    bins.mean_with_error(other, rows, data)[0],
                )
                for rows in bins.filled_bins(codes, data)
            ),
        )

    @cached_property
    def _binned(self) -> list[tuple[Control, np.ndarray]]:
        return [(control, bins.bin_codes(control, BINS)) for control in self.analysis.controls]

    def response(self) -> tuple[Point, ...]:
        """The outcome's residual against the treatment's, both the challenger's, in bins.

        A binary treatment has none, since two levels always lie on a line.
        """
        if is_binary(self.data.t[:, self.analysis.position]):
            return ()
        v = self.treatment_residual
        left = (
            self.challenger.solution.residual + self.effect(self.challenger.solution).estimate * v
        )
        codes = bins.bin_codes(Control("", v), 2 * BINS)
        return tuple(
            Point(
                bins.mean_with_error(v, rows, self.data)[0],
                *bins.mean_with_error(left, rows, self.data),
            )
            for rows in bins.filled_bins(codes, self.data)
        )


def verdict(move: Move, models: tuple[ModelCheck, ...]) -> Verdict:
    """Sensitive if the move is both significant and material.

    When both fits are right their difference is nearly degenerate, so significance alone would
    flag moves that nobody cares about.
    """
    beaten = any(model.beaten for model in models)
    margin = (SIGNIFICANT if beaten else SIGNIFICANT_ALONE) * move.paired_se
    if abs(move.size) > max(margin, move.tolerance):
        return "sensitive"
    if beaten and abs(move.size) + margin > move.tolerance:
        return "inconclusive"
    return "no sensitivity found"
