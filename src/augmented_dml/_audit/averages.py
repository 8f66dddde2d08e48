"""The audit of an average effect, and a yes-or-no treatment's three averages."""

from dataclasses import replace
from functools import partial

import numpy as np

from augmented_dml._audit import findings, missed, stress
from augmented_dml._audit.challenge import is_default
from augmented_dml._audit.instruments import UNTESTABLE, weak_instruments
from augmented_dml._audit.paired import Bout, Paired, duels
from augmented_dml._core.averages import AIPW, COMPLIERS, NAMES, Arms, Estimand
from augmented_dml._core.data import Array, Data
from augmented_dml._core.effects import Effects
from augmented_dml._core.scores import ADML
from augmented_dml._core.variance import clearly_beats
from augmented_dml._estimands.analysis import AverageAnalysis
from augmented_dml._estimands.coefficient import fit_model
from augmented_dml._estimands.compliers import ComplierFit
from augmented_dml._estimands.means import ArmModels, AverageFit, held_out_arms
from augmented_dml._estimands.protocol import Fitted
from augmented_dml._estimands.smoothed import SmoothedFit
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.arms import SmoothedArms
from augmented_dml._learning.chances import SearchedChances
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.chances import StackedChances
from augmented_dml._learning.foreign.learners import Learner, Learners, distinct
from augmented_dml.errors import InputError
from augmented_dml.report.records import Cell, Estimate, Measure


class AverageChallenge:
    """The user's average effect beside the same average from the default, or from a pool."""

    def __init__(
        self, analysis: AverageAnalysis, pool: list[Learner], seed: int, n_jobs: int | None
    ) -> None:
        self.data, self.pool, self.seed, self.n_jobs = analysis.data, pool, seed, n_jobs
        self.estimand = analysis.models.chances.estimand
        self.average = AverageFit(analysis.scope, self._stage(analysis.models, analysis.arms))
        self.challenger: AverageFit | ComplierFit = self.average
        if analysis.take_up is not None:
            take_up = AverageFit(analysis.scope, self._stage(*analysis.take_up, self.average.stage))
            self.challenger = ComplierFit(self.average, take_up)

    def _stage(self, own: CrossFittedArms, arms: Arms, other: ArmModels | None = None) -> ArmModels:
        """With the chances of any ``other`` outcome's models."""
        data, pool, options = own.data, self.pool, (self.seed, self.n_jobs)
        if is_default(pool):
            stage = SmoothedArms.of(data, self.estimand, *options)
            if isinstance(other, SmoothedArms):
                stage = replace(other, data=data, known=None)
            return joined(stage, arms)
        m = distinct([*(own.chances.m if isinstance(own.chances, StackedChances) else ()), *pool])
        h = [distinct([*each, *(g for g in pool if not g.classifies)]) for each in own.h]
        fitted = CrossFittedArms.of(data, self.estimand, m, h, own.folds, *options)
        return replace(fitted, chances=other.chances) if other else fitted

    def paired(self, analysis: AverageAnalysis) -> Paired:
        """All that the record of one arm's effect needs."""
        data, fit, found = self.data, self.average, self.challenger.diagnosis
        contrast = np.eye(len(data.arms) - 1)[analysis.arm - 1]
        is_plain = len(contrast) == 1 and found is None and data.chances is None
        first, second = duels(
            [
                Bout(
                    data,
                    analysis.arms,
                    held_out_arms(fit.stage),
                    data.clusters,
                    analysis.refittable,
                )
            ],
            self.estimand,
            analysis.arm,
        )
        remedy = "Ask estimate for an estimand with overlap, or trim, and say whom it describes."
        overlap = findings.gaps(fit.gaps.worst, "Of those described", remedy)
        what = "the instrument's effect on the outcome" if found else "the estimate"
        own = Effects.of(np.array([analysis.theta]), analysis.influence[:, None], data.clusters)
        return Paired(
            origin=analysis.origin,
            estimator=analysis.estimator,
            outcome=analysis.outcome,
            treatment=analysis.treatment,
            estimand=COMPLIERS if found and self.estimand == "ate" else NAMES[self.estimand],
            learners=analysis.learners,
            rows=len(data.y),
            folds=len(analysis.models.folds),
            clusters=data.cluster_counts,
            notes=analysis.notes,
            reported=Estimate(*analysis.reported),
            own=own,
            other=self.challenger.solution.along(contrast[None]),
            duels=(replace(first, model="instrument") if found else first, second),
            checks=(
                replace(overlap, message=fit.unidentified or overlap.message),
                findings.influential_rows(analysis.influence),
                missed.of_averages(
                    [(data, analysis.arms)], self.estimand, analysis.arm, self.seed, what
                ),
                *([weak_instruments(found, found.strength[0]), UNTESTABLE] if found else []),
            ),
            cells=() if found else self._cells(analysis, contrast),
            members=fit.members,
            repetitions=analysis.repetitions,
            averages=self.averages() if is_plain else (),
            has_bounds=found is None and data.chances is None,
        )

    def _cells(self, analysis: AverageAnalysis, one: Array) -> tuple[Cell, ...]:
        """The estimate with either side's chances and either side's outcome models."""
        own, other = analysis.arms, self.average.stage.arms.held_out

        def mixed(e: Array, h: Array) -> tuple[float, float]:
            return AIPW(self.estimand, self.data, Arms(e, h)).solve().single(one)

        return (
            Cell("yours", "yours", analysis.theta, analysis.reported[1]),
            Cell("yours", "challenger", *mixed(own.e, other.h)),
            Cell("challenger", "yours", *mixed(other.e, own.h)),
            Cell("challenger", "challenger", *self.challenger.solution.single(one)),
        )

    def averages(self) -> tuple[Measure, ...]:
        """All three, from the challenger's learners."""
        regressors = [member for member in self.pool if not member.classifies]
        learners = Learners.competing(self.pool, (), regressors)
        plan = Specification(ADML, learners, self.challenger.folds, seed=self.seed)
        return (
            three_averages(self.data, plan, self.pool, self.n_jobs, self.average)
            if regressors
            else ()
        )


def joined(stage: SmoothedArms, own: Arms) -> SmoothedArms:
    """With those of the user's predictions that are clearly better than its own."""
    data, chances = stage.data, stage.chances
    has_h = clearly_beats(data, own.residual(data), stage.arms.held_out.residual(data))
    of_t = (1 - data.in_own_arm(e) for e in (own.e, chances.score))
    if isinstance(chances, SearchedChances) and clearly_beats(data, *of_t):
        stage = replace(stage, chances=replace(chances, known=own.e))
    return replace(stage, known=own.h) if has_h else stage


def three_averages(
    data: Data,
    plan: Specification,
    pool: list[Learner],
    n_jobs: int | None,
    known: Fitted | None = None,
) -> tuple[Measure, ...]:
    """The partially linear average under a plan, and the other two on its folds, if it has any.

    One of them may be ``known``.
    """
    regressors, plain = [g for g in pool if not g.classifies], replace(data, absorbed=None)

    def fitted(estimand: Estimand) -> Fitted:
        if known and estimand == (known.estimand if isinstance(known, AverageFit) else "weighted"):
            return known
        if estimand == "weighted":
            return (
                fit_model(data, plan, n_jobs=n_jobs)
                if plan.folds
                else SmoothedFit.of(data, plan, n_jobs)
            )
        stage: ArmModels = SmoothedArms.of(plain, estimand, plan.seed, n_jobs)
        if plan.folds:
            stage = CrossFittedArms.of(
                plain, estimand, pool, [regressors] * 2, plan.folds, n_jobs=n_jobs
            )
        return AverageFit("population", stage)

    def average(estimand: Estimand) -> tuple[float, float]:
        fit = fitted(estimand)
        if isinstance(fit, AverageFit) and (reason := fit.unidentified):
            raise InputError(reason.partition(". ")[0])
        return fit.solution.single(np.ones(1))

    return tuple(stress.attempt(name, partial(average, key)) for key, name in NAMES.items())
