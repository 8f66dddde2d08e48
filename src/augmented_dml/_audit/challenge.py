"""The user's fit beside the challenger's: the move, the 2×2 table and the losses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from augmented_dml._audit import bins
from augmented_dml._audit.records import (
    Bin,
    Cell,
    Estimate,
    ModelCheck,
    Move,
    Point,
    Verdict,
)
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.options import Method
from augmented_dml._core.problem import Array, Predictions
from augmented_dml._core.scores import Solution, solve
from augmented_dml._core.variance import standard_error
from augmented_dml._nuisance.analysis import Analysis, Control
from augmented_dml._nuisance.fitted import Learner
from augmented_dml._nuisance.sources import Sources
from augmented_dml._nuisance.stages import Stage

# A move is significant at 5%, two-sided, or at 1% if no beaten model would explain it. A model
# is beaten at 1%, one-sided, and only by a gain in squared error that is not negligible.
SIGNIFICANT = 1.96
SIGNIFICANT_ALONE = 2.58
BEATEN_Z = 2.33
BEATEN_GAIN = 0.005
BINS = 10


@dataclass(frozen=True)
class Side:
    """One side's first stage and its solution."""

    stage: Stage
    solution: Solution


class Challenge:
    """Both fits of one analysis, on the same folds."""

    def __init__(self, analysis: Analysis, challenger: list[Learner]) -> None:
        self.analysis, self.problem = analysis, analysis.problem
        own = analysis.sources
        self.user = Side(*own.estimate(self.problem, analysis.fitter))
        # The user's learners join the pool, so the challenger is right whenever they are.
        start = self.user.stage.l or self.user.stage.baseline
        pool = Sources(
            Method.ADML, analysis.m or own.m, start, analysis.g, [*own.pool, *challenger]
        )
        self.rival = Side(*pool.estimate(self.problem, analysis.fitter))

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
        weights = self.problem.weights
        root = np.ones(len(self.problem.y)) if weights is None else np.sqrt(weights)
        members = self.rival.stage.predictions.rivals
        span, to_span = orthonormal_span(members, root, constant=True)
        coef = to_span @ (span.T @ (self.problem.t * root[:, None]))
        return coef[0] + members @ coef[1:]

    @property
    def treatment_residual(self) -> Array:
        """The audited treatment less the challenger's prediction of it."""
        return (self.problem.t - self.m_hat)[:, self.analysis.position]

    def g_hat(self, side: Side) -> Array:
        """One side's fitted g."""
        return side.solution.g_hat(self.problem, side.stage.predictions)

    def l_hat(self, m_hat: Array) -> Array:
        """The ℓ that the challenger's g and θ imply."""
        return self.g_hat(self.rival) + self.problem.interact(m_hat) @ self.rival.solution.theta

    def move(self, tolerance: float) -> Move:
        """The paired difference, from the difference of the two influence functions."""
        a, user, rival = self.analysis.contrast, self.user.solution, self.rival.solution
        size = float(a @ (rival.theta - user.theta))
        paired = max(
            standard_error((rival.influence - influence) @ a, self.problem.clusters)
            for influence in (user.influence, self._tied_influence())
        )
        return Move(size, paired, size / self.reported.se, tolerance * self.reported.se)

    def _tied_influence(self) -> Array:
        """The user's influence, allowing for the noise that its learner carries across folds.

        Learners that are right but noisy vary more than their reported error says, which would
        otherwise pass for a move. The g modes allow for that themselves.
        """
        solution, predictions = self.user.solution, self.user.stage.predictions
        if self.analysis.g is None or solution.method in (Method.ADML, Method.Z):
            return solution.influence
        (echo,) = self.analysis.fitter.predict((self.analysis.g, solution.instrument))
        return solve(
            solution.method, self.problem, replace(predictions, echo=echo.values)
        ).influence

    def cells(self) -> tuple[Cell, ...]:
        """The user's score, with either side's treatment model and either side's outcome model."""
        method, own = self.user.solution.method, self.user.stage.predictions
        if self._uses_l:
            outcomes = own.baseline, self.l_hat(self.m_hat)
        else:
            method, outcomes = method.given_g(), (self.g_hat(self.user), self.g_hat(self.rival))
        new_outcome, new_treatment, both = (
            solve(method, self.problem, Predictions.of(m_hat, outcome))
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
        return self.user.solution.method in (Method.PARTIALLING_OUT, Method.ADML_L, Method.IV_L)

    def models(self) -> tuple[ModelCheck, ModelCheck]:
        """The treatment model's check, then the outcome model's."""
        t, y, j = self.problem.t, self.problem.y, self.analysis.position
        best = self.rival.stage.m.values
        of_y: tuple[Array, Array]
        if self._uses_l:
            of_y = y - self.user.stage.predictions.baseline, y - self.l_hat(best)
        else:
            of_y = self.user.solution.residual, self.rival.solution.residual
        return (
            self._check("treatment", (t - self.user.stage.m.values)[:, j], (t - best)[:, j]),
            self._check("outcome", *of_y),
        )

    def _check(
        self, model: Literal["treatment", "outcome"], own: Array, rival: Array
    ) -> ModelCheck:
        problem = self.problem
        loss, rival_loss = problem.mean(own**2), problem.mean(rival**2)
        gain, se = bins.mean_with_error(own**2 - rival**2, slice(None), problem)
        z = gain / se if abs(gain) > 1e-9 * loss else 0.0
        # Where the two models agree, the user's own residuals say where to look.
        gap = own - rival if z else own
        control, codes = max(self._binned, key=lambda c: bins.explained(gap, c[1], problem.weights))
        return ModelCheck(
            model,
            float(np.sqrt(loss)),
            float(np.sqrt(rival_loss)),
            z,
            bool(z > BEATEN_Z and gain > BEATEN_GAIN * loss),
            control.name,
            tuple(
                Bin(
                    bins.bin_label(control, rows),
                    *bins.mean_with_error(own, rows, problem),
                    bins.mean_with_error(rival, rows, problem)[0],
                )
                for rows in bins.filled_bins(codes, problem)
            ),
        )

    @cached_property
    def _binned(self) -> list[tuple[Control, np.ndarray]]:
        return [(control, bins.bin_codes(control, BINS)) for control in self.analysis.controls]

    def response(self) -> tuple[Point, ...]:
        """The outcome's residual against the treatment's, both the challenger's, in bins."""
        v = self.treatment_residual
        left = self.rival.solution.residual + self.effect(self.rival.solution).estimate * v
        codes = bins.bin_codes(Control("", v), 2 * BINS)
        return tuple(
            Point(
                bins.mean_with_error(v, rows, self.problem)[0],
                *bins.mean_with_error(left, rows, self.problem),
            )
            for rows in bins.filled_bins(codes, self.problem)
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
