"""The specification and the fit of a yes-or-no treatment's average effect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from augmented_dml._core.allowance import Allowance
from augmented_dml._core.averages import Arms, AverageSolution, Estimand, Scope, ThreeMeans
from augmented_dml._core.data import Array, Data
from augmented_dml._core.identification import check_data, check_treatment_model
from augmented_dml._core.overlap import gaps, limits, unidentified
from augmented_dml._core.solver import Solution
from augmented_dml._core.variance import covariance
from augmented_dml._engine.fit import Fit
from augmented_dml._nuisance.arms import ArmStage, unbounded_chances
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.first_stage import NO_HALVES
from augmented_dml._nuisance.folds import Folds
from augmented_dml._nuisance.learners import Learner, Learners, Source
from augmented_dml._nuisance.members import PoolMember
from augmented_dml._nuisance.named import logistic
from augmented_dml._nuisance.stacking import Stack


@dataclass(frozen=True)
class AverageSpecification:
    """All that an average effect depends on besides the data.

    ``h0`` and ``h1`` hold the candidates for each arm's outcome, and ``m`` those for its chance.
    """

    estimand: Estimand
    scope: Scope
    m: Sequence[Source]
    h0: Sequence[Source]
    h1: Sequence[Source]
    folds: Folds
    seed: int = 0

    @property
    def of_treatment(self) -> list[Source]:
        """The library fits chances on their own scale, so a logistic regression joins it."""
        has_library = sum(isinstance(each, Learner) and each.in_library for each in self.m) > 1
        return [*self.m, *[logistic("logistic regression", penalised=True)] * has_library]


@dataclass(frozen=True)
class AverageFit:
    """One split's two stages.

    A later split takes from the ``first`` the effect given X, which only the variance needs.
    """

    data: Data
    specification: AverageSpecification
    n_jobs: int | None = None
    first: "AverageFit | None" = None

    @cached_property
    def roles(self) -> Learners:
        """The candidates for each role."""
        plan = self.specification
        return Learners.competing(plan.of_treatment, (), plan.h0)

    @cached_property
    def _of_treatment(self) -> Stack:
        data, t = self.data, self.data.t[:, 0]
        check_data(data)
        fitter = CrossFitter(data, self.specification.folds, n_jobs=self.n_jobs, keep_models=True)
        stack = Stack.of(fitter, fitter.contenders(self.roles.m, t), t, data.w)
        check_treatment_model(data, stack.values[:, None])
        return stack

    @property
    def score(self) -> Array:
        """The chance of treatment as its learners predict it, before any outcome is fitted."""
        return self._of_treatment.values

    @property
    def chances(self) -> Array:
        """The same, calibrated as the weights will be."""
        return unbounded_chances(self._of_treatment)

    @cached_property
    def stage(self) -> ArmStage:
        """The out-of-fold predictions."""
        plan = self.specification
        return ArmStage.fit(plan.estimand, self._of_treatment, plan.h0, plan.h1)

    @cached_property
    def arms(self) -> Arms:
        """The predictions, with the effect given X if the scope needs it."""
        is_sample = self.specification.scope == "sample"
        return replace(self.stage.arms, effect=(self.first or self).effect if is_sample else None)

    @cached_property
    def effect(self) -> Array:
        """The effect given X."""
        return self.stage.effect(self.specification.seed)

    @cached_property
    def _allowance(self) -> tuple[Allowance | None, list[str]]:
        if not self.roles.treatment_pool:
            return None, []
        stage = self.stage
        try:
            return stage.allowance(), []
        # The same learners took all the rows, so whatever they raise is about their number.
        except Exception as error:
            return None, [NO_HALVES.format(error)]

    @cached_property
    def solution(self) -> AverageSolution:
        """The effect in each segment, its covariance and each row's influence."""
        means = ThreeMeans(self.specification.estimand, self.data, self.arms)
        return means.solve(self.stage.carried(means), self._allowance[0])

    @property
    def members(self) -> Sequence[PoolMember]:
        """What each member of a pool did."""
        return (
            self.stage.members([*self.roles.g, *self.roles.m]) if self.roles.treatment_pool else ()
        )

    @property
    def unidentified(self) -> str | None:
        """Why overlap is too poor for the estimand, if it is."""
        return unidentified(self.specification.estimand, self.data, self.score)

    @property
    def notes(self) -> list[str]:
        """Where the estimate leans on the outcome model alone. The first split speaks for all."""
        if self.first is not None:
            return self._allowance[1]
        t, e, (low, high) = self.data.t[:, 0], self.arms.e, limits(self.data)
        held = int(
            np.sum(np.where(t == 1, (e <= low) & (self.specification.estimand == "ate"), e >= high))
        )
        notes = [
            f"Overlap is weak: {gap}, so their part of the estimate rests on the outcome model."
            for gap in gaps(self.specification.estimand, self.data, self.score)
        ]
        within = f"between {low:.2g} and {high:.3g}"
        cap = f"The weights of {held:,} rows were capped, by holding their chances {within}."
        return [*notes, *[cap] * bool(held), *self._allowance[1]]


@dataclass(frozen=True)
class SampleFit(Fit):
    """The partially linear fit, as an estimate of the sample's own weighted average.

    That average weights the rows' effects τ(X) by e(1 − e). How they scatter is then no noise.
    """

    average: AverageFit

    @cached_property
    def solution(self) -> Solution:
        """The same estimate, with that scatter taken out of its influence."""
        whole, data = Fit(self.data, self.specification, self.fitter).solution, self.data
        e, effect = self.average.stage.arms.e, self.average.effect
        shares = data.interact((data.w * e * (1 - e))[:, None])
        shares = shares / shares.sum(axis=0).clip(min=1e-300)
        influence = whole.influence - shares * (effect[:, None] - effect @ shares)
        change = covariance(influence, data.clusters) - covariance(whole.influence, data.clusters)
        return replace(whole, influence=influence, cov=whole.cov + change)
