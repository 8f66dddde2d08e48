"""The partially linear coefficient, cross-fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from augmented_dml._core.data import Array, Data
from augmented_dml._core.identification import check_data
from augmented_dml._core.instruments import Diagnosis, diagnose, lacks_clusters
from augmented_dml._core.members import PoolMember
from augmented_dml._core.missed import Missed, notes_on
from augmented_dml._core.overlap import calibrated
from augmented_dml._core.solver import Solution, solve
from augmented_dml._estimands.protocol import Coefficient
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.foreign.ability import able_roles, with_twins_for_m
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.first_stage import FirstStage, fit_first_stage
from augmented_dml._learning.foreign.folds import Folds, draw_folds, keeps_whole
from augmented_dml._learning.foreign.learners import Learner, Learners, Source
from augmented_dml.errors import InputError


@dataclass(frozen=True)
class Fit:
    """One split's two stages. Each runs when it is first asked for.

    Predictions that were given may come with the correction that their own fit made.
    """

    data: Data
    specification: Specification
    fitter: CrossFitter
    given_missed: Missed | None = None

    levels = None

    @cached_property
    def _able(self) -> tuple[Learners, list[str]]:
        plan, roles = self.specification, self.specification.roles
        if self.data.absorbed is not None:
            roles = with_twins_for_m(plan.score, roles, plan.seed)
        if not plan.score.fits_g:
            return roles, []

        def is_unable(learner: Learner) -> bool:
            found = self.fitter.ability(learner)
            # A pretrained model that was given for g itself is a model of g.
            return found == "restricted" or (found == "pretrained" and not learner.is_for_g)

        unable: list[Source] = [g for g in roles.g if isinstance(g, Learner) and is_unable(g)]
        return able_roles(plan.score, roles, unable, plan.seed) if unable else (roles, [])

    @property
    def roles(self) -> Learners:
        """The learners that really serve each role."""
        return self._able[0]

    @cached_property
    def stage(self) -> FirstStage:
        """The out-of-fold predictions."""
        plan = self.specification
        stage = fit_first_stage(plan.score, self.data, self.fitter, self.roles, plan.seed)
        notes = [*self._able[1], *stage.notes]
        return replace(stage, notes=notes, missed=self.given_missed or stage.missed)

    @property
    def missed(self) -> Missed | None:
        """What neighbours' residuals show that ``g_hat`` lacks, under the library."""
        return self.stage.missed

    @property
    def members(self) -> Sequence[PoolMember]:
        """What each member of a pool did."""
        return self.stage.members

    @property
    def notes(self) -> list[str]:
        """What was absorbed, what did not go as planned, and any large correction."""
        absorbed = self.data.absorbed.notes if self.data.absorbed else ()
        return [*absorbed, *self.stage.notes, *notes_on(self.missed)]

    @property
    def warnings(self) -> list[str]:
        """Those of the notes that an adapter's user must not miss."""
        return [*(self.data.absorbed.warnings if self.data.absorbed else ()), *self.stage.notes]

    @cached_property
    def solution(self) -> Solution:
        """The effect, its covariance and each row's influence."""
        return solve(self.specification.score, self.data, self.stage.predictions)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """What the data say about any instruments."""
        return diagnose(self.specification.score, self.data, self.stage.predictions)

    @property
    def folds(self) -> Folds:
        """The specification's."""
        return self.specification.folds

    @property
    def models(self) -> tuple[str, str]:
        """The outcome model and the treatment model, in a few words."""
        return self.roles.described

    @property
    def m_hat(self) -> Array:
        """The best prediction of T, or of the instruments, with any fixed effects."""
        return self.data.with_effects(self.data.source, self.stage.m.values)

    @property
    def g_hat(self) -> Array:
        """The fitted g."""
        return self.solution.g_hat(self.data, self.stage.predictions)

    @property
    def propensity(self) -> Array:
        """Each row's chance of either arm of a yes-or-no treatment."""
        return calibrated(self.data, self.stage.m.values[:, 0])

    def on(self, y: Array) -> "Fit":
        """For another outcome."""
        return self.refit(y)

    def refit(self, y: Array | None = None, **changes: Any) -> "Fit":
        """With another outcome, score or learners. Nothing is cross-fitted twice."""
        data = self.data if y is None else replace(self.data, y=y)
        return Fit(data, replace(self.specification, **changes), self.fitter)

    def resplit(self, seed: int) -> "Fit":
        """On as many new folds, which keep clusters whole if these do."""
        clusters, old = self.data.clusters, self.specification
        clusters = clusters if keeps_whole(old.folds, clusters) else None
        ways = 1 if clusters is None else clusters.shape[1]
        n_folds = max(round(len(old.folds) ** (1 / ways)), 2)
        folds = draw_folds(len(self.data.y), n_folds, seed % 2**32, clusters)
        return fit_model(self.data, replace(old, folds=folds), n_jobs=self.fitter.n_jobs)


def fit_model(
    data: Data,
    specification: Specification,
    *,
    n_jobs: int | None = None,
    keep_models: bool = False,
) -> Fit:
    """The fit of a specification to data, which are refused if they identify nothing."""
    check_design(data)
    fitter = CrossFitter(data, specification.folds, n_jobs=n_jobs, keep_models=keep_models)
    return Fit(data, specification, fitter)


def implied_l(fit: Coefficient, m_hat: Array) -> Array:
    """The ℓ that a fit's g and θ imply."""
    return fit.g_hat + fit.data.interact(m_hat) @ fit.solution.theta


def check_design(data: Data, *, is_linear: bool = False) -> None:
    """Refuse data that identify nothing or, if ``is_linear``, nothing even in a linear model."""
    check_data(data, is_linear=is_linear)
    if lacks_clusters(data):
        raise InputError(
            f"{min(data.cluster_counts)} clusters are too few for {data.source.shape[1]} "
            "instruments, each of which needs three. Use fewer, or combine them into one."
        )
