"""The user's fit beside the challenger's: the move, the 2×2 table and the losses."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from augmented_dml._audit import bins
from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Predictions
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.scores import ADML
from augmented_dml._core.solver import Solution, solve
from augmented_dml._core.variance import standard_error
from augmented_dml._engine.analysis import Analysis
from augmented_dml._nuisance.learners import Learner, Learners
from augmented_dml.report.records import Bin, Cell, Estimate, ModelCheck, Move, Point, Verdict

# A move is significant at 5%, two-sided, or at 1% if no beaten model would explain it. A model
# is beaten at 1%, one-sided, and only by a gain in squared error that is not negligible.
SIGNIFICANT = 1.96
SIGNIFICANT_ALONE = 2.58
BEATEN_Z = 2.33
BEATEN_GAIN = 0.005
BINS = 10


class Challenge:
    """The user's fit and the challenger's, on the same folds."""

    def __init__(self, analysis: Analysis, challenger: list[Learner]) -> None:
        self.analysis, self.data, self.user = analysis, analysis.fit.data, analysis.fit
        own, used = analysis.learners, self.user.specification.learners
        # The user's learners join the pool, so the challenger is right whenever they are.
        l_hat = self.user.stage.l or self.user.stage.offset
        start = Learners(own.m or used.m, [l_hat] if used.l or not own.g else (), own.g)
        pool = [*self.user.specification.pool, *challenger]
        self.challenger = self.user.refit(score=ADML, learners=start, pool=pool)

    def effect(self, solution: Solution) -> Estimate:
        """The audited effect under one solution."""
        a = self.analysis.contrast
        return Estimate(float(a @ solution.theta), float(np.sqrt(a @ solution.cov @ a)))

    @property
    def reported(self) -> Estimate:
        """What the user's software printed."""
        given = self.analysis.reported
        return self.effect(self.user.solution) if given is None else Estimate(*given)

    @cached_property
    def m_hat(self) -> Array:
        """The challenger's E[T|X]: the least-squares blend of its members."""
        root = np.sqrt(self.data.w)
        members = self.challenger.stage.predictions.pool_of_t
        span, to_span = orthonormal_span(members, root, constant=True)
        coef = to_span @ (span.T @ (self.data.t * root[:, None]))
        return coef[0] + members @ coef[1:]

    @property
    def treatment_residual(self) -> Array:
        """The audited treatment less the challenger's prediction of it."""
        return (self.data.t - self.m_hat)[:, self.analysis.position]

    def move(self, tolerance: float) -> Move:
        """The paired difference, from the difference of the two influence functions."""
        a, user, other = self.analysis.contrast, self.user.solution, self.challenger.solution
        size = float(a @ (other.theta - user.theta))
        paired = max(
            standard_error((other.influence - influence) @ a, self.data.clusters)
            for influence in (user.influence, self._tied_influence())
        )
        return Move(size, paired, size / self.reported.se, tolerance * self.reported.se)

    def _tied_influence(self) -> Array:
        """The user's influence, allowing for the noise that its learner carries across folds.

        Learners that are right but noisy vary more than their reported error says, which would
        otherwise pass for a move. The g modes allow for that themselves.
        """
        solution, predictions = self.user.solution, self.user.stage.predictions
        if not self.analysis.learners.g or solution.score.offset == "g":
            return solution.influence
        (of_z,) = self.user.fitter.predict((self.analysis.learners.g[0], solution.instrument))
        return solve(solution.score, self.data, replace(predictions, g_of_z=of_z.values)).influence

    def cells(self) -> tuple[Cell, ...]:
        """The user's score, with either side's treatment model and either side's outcome model."""
        score, own = self.user.solution.score, self.user.stage.predictions
        if self._uses_l:
            outcomes = own.offset, self.challenger.l_hat(self.m_hat)
        else:
            score, outcomes = score.given_g(), (self.user.g_hat, self.challenger.g_hat)
        new_outcome, new_treatment, both = (
            solve(score, self.data, Predictions.of(m_hat, outcome))
            for m_hat, outcome in (
                (own.m_hat, outcomes[1]),
                (self.m_hat, outcomes[0]),
                (self.m_hat, outcomes[1]),
            )
        )
        return (
            Cell("yours", "yours", **vars(self.effect(self.user.solution))),
            Cell("yours", "challenger", **vars(self.effect(new_outcome))),
            Cell("challenger", "yours", **vars(self.effect(new_treatment))),
            Cell("challenger", "challenger", **vars(self.effect(both))),
        )

    @property
    def _uses_l(self) -> bool:
        return self.user.solution.score.offset == "l"

    def models(self) -> tuple[ModelCheck, ModelCheck]:
        """The treatment model's check, then the outcome model's."""
        t, y, j = self.data.t, self.data.y, self.analysis.position
        best = self.challenger.stage.m.values
        of_y: tuple[Array, Array]
        if self._uses_l:
            of_y = y - self.user.stage.predictions.offset, y - self.challenger.l_hat(best)
        else:
            of_y = self.user.solution.residual, self.challenger.solution.residual
        return (
            self._check("treatment", (t - self.user.stage.m.values)[:, j], (t - best)[:, j]),
            self._check("outcome", *of_y),
        )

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
        """The outcome's residual against the treatment's, both the challenger's, in bins."""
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
