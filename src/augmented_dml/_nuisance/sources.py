"""A complete recipe for one first stage."""

from collections.abc import Sequence
from dataclasses import dataclass

from augmented_dml._core.options import Method
from augmented_dml._core.problem import Problem
from augmented_dml._core.scores import Solution, solve
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.fitted import Fitted, Learner
from augmented_dml._nuisance.pool import fit_pool
from augmented_dml._nuisance.stages import Source, Stage, fit_stage


@dataclass(frozen=True)
class Sources:
    """A method, and the learners or stored predictions of m, ℓ and g that it is fitted from."""

    method: Method
    m: Source
    l: Source | None
    g: Source | None
    pool: Sequence[Learner] = ()

    def fit(self, problem: Problem, fitter: CrossFitter) -> Stage:
        """Fit the first stage."""
        if self.pool:
            assert not isinstance(self.g, Fitted)
            return fit_pool(problem, fitter, m=self.m, l=self.l, g=self.g, extra=self.pool)
        return fit_stage(self.method, problem, fitter, m=self.m, l=self.l, g=self.g)

    def estimate(self, problem: Problem, fitter: CrossFitter) -> tuple[Stage, Solution]:
        """Fit both stages."""
        stage = self.fit(problem, fitter)
        return stage, solve(self.method, problem, stage.predictions)
