"""Average effects, as the differences of arms' means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, cast

import numpy as np

from augmented_dml._core.allowance import allowance
from augmented_dml._core.averages import AIPW, NAMES, Arms, Estimand, Levels, Scope, beside, scatter
from augmented_dml._core.data import Array, Data
from augmented_dml._core.effects import Scored
from augmented_dml._core.members import PoolMember
from augmented_dml._core.missed import notes_on
from augmented_dml._core.overlap import Gaps, limits
from augmented_dml._core.variance import one_by_one
from augmented_dml._estimands.protocol import Coefficient
from augmented_dml._learning.chances import Chances
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.foreign.learners import Learner


class ArmModels(Protocol):
    """The models behind an average effect. The outcome's are fitted only when asked for."""

    @property
    def data(self) -> Data:
        """What is fitted."""

    @property
    def folds(self) -> Folds:
        """Empty if the models are fitted to all rows."""

    @property
    def described(self) -> tuple[str, str]:
        """The outcome model and the treatment model, in a few words."""

    @property
    def members(self) -> Sequence[PoolMember]:
        """What each of the learners that we chose among did."""

    @property
    def notes(self) -> list[str]:
        """What did not go as planned."""

    @property
    def chances(self) -> Chances:
        """The model of the treatment."""

    def on(self, y: Array) -> "ArmModels":
        """For another outcome."""

    @property
    def arms(self) -> Arms:
        """The predictions, with bounded chances."""

    @property
    def linear_in(self) -> Array | None:
        """The features of the outcome model, if it is a parametric one that may be wrong."""

    def learning_curve(self) -> list[Arms]:
        """Predictions from all rows and then from each half, for a pool of named learners."""

    def carried(self, aipw: AIPW) -> Array:
        """Each row's influence on the arms' means, through fitting the models."""


def refittable(stage: ArmModels) -> ArmModels | None:
    """The models, unless some of the outcome's are classifiers or mere predictions."""
    sources = stage.h[0] if isinstance(stage, CrossFittedArms) else ()
    return stage if all(isinstance(h, Learner) and not h.classifies for h in sources) else None


def held_out_arms(stage: ArmModels) -> Arms:
    """Predictions of the arms and of their outcomes that have not seen their own rows."""
    return Arms(stage.chances.score, stage.arms.held_out.h)


@dataclass(frozen=True)
class AverageFit:
    """Augmented inverse weighting. On overlap, the ``first`` split speaks for all."""

    scope: Scope
    stage: ArmModels
    first: "AverageFit | None" = None

    diagnosis = None

    def on(self, y: Array) -> "AverageFit":
        """For another outcome."""
        return AverageFit(self.scope, self.stage.on(y), self.first)

    @property
    def estimand(self) -> Estimand:
        """Whom the means describe."""
        return self.stage.chances.estimand

    @property
    def data(self) -> Data:
        """What was fitted."""
        return self.stage.data

    @property
    def folds(self) -> Folds:
        """The models'."""
        return self.stage.folds

    @property
    def models(self) -> tuple[str, str]:
        """The outcome model and the treatment model, in a few words."""
        return self.stage.described

    @property
    def members(self) -> Sequence[PoolMember]:
        """What each of the learners that we chose among did."""
        return self.stage.members

    @property
    def propensity(self) -> Array:
        """The chances of each arm, as the weights have them."""
        return self.stage.chances.bounded

    @cached_property
    def surfaces(self) -> Array:
        """Each arm's outcome given X, for the variance of the sample's own average."""
        data, arms, features = self.data, self.stage.arms.held_out, self.stage.linear_in
        if features is None:
            return arms.h
        # A wrong model errs differently in each arm, which looks like an effect. The weighted
        # residuals show that part, if the chances are right.
        e = arms.e.clip(min=1e-12)
        w = data.w / (1 / e).sum(axis=0)
        moments = (w * data.arms / e * self.stage.arms.residual(data)) @ features
        gram = (features.T * w) @ features
        return arms.h + (features @ np.linalg.lstsq(gram, moments.T, rcond=1e-11)[0]).T

    @cached_property
    def _solved(self) -> tuple[Levels, Scored]:
        aipw = AIPW(self.estimand, self.data, self.stage.arms)
        levels = aipw.levels(self.stage.carried(aipw))
        own, move = levels.effects, self._without_counterparts(aipw)
        if curve := self.stage.learning_curve():
            whole, *halves = (AIPW(self.estimand, self.data, arms).means for arms in curve)
            own = replace(own, allowance=allowance(whole, halves))
        if self.scope == "sample":
            own = replace(own, influence=own.influence - self.scatter(aipw.described))
        levels = replace(levels, effects=replace(own, further=np.outer(move, move)))
        return levels, aipw.scored(levels)

    @property
    def levels(self) -> Levels:
        """Each arm's mean in each segment."""
        return self._solved[0]

    @property
    def solution(self) -> Scored:
        """The effects, their covariance and each row's influence."""
        return self._solved[1]

    def _without_counterparts(self, aipw: AIPW) -> Array:
        """How far the rows in a gap that could be chance move the means.

        A gap beyond doubt is refused, unless the user has chosen to trust the outcome model.
        """
        if self.gaps.fatal or not self.gaps.worst:
            return np.zeros_like(aipw.means)
        others = replace(self.data, weights=self.data.w * ~self.gaps.alone)
        rest = AIPW(self.estimand, others, aipw.arms)
        return np.where(np.tile(rest.is_empty, len(others.arms)), 0, aipw.means - rest.means)

    def scatter(self, described: Array) -> Array:
        """The influences of the rows' own surfaces, which are no noise to the sample's average."""
        return one_by_one(
            self.data, beside(scatter(self.data, h, described) for h in self.surfaces)
        )

    @property
    def gaps(self) -> Gaps:
        """Where overlap fails."""
        return (self.first or self).stage.chances.gaps

    @property
    def unidentified(self) -> str | None:
        """Why overlap is too poor for the estimand, if it is."""
        if not self.gaps.fatal:
            return None
        instead = "Drop"
        if len(self.data.arms) == 2 and self.data.arm_names == Data.arm_names:
            is_lost = Gaps.of("att", self.data, self.stage.chances.score).fatal
            other: Estimand = "weighted" if is_lost else "att"
            instead = f"Its {NAMES[other]} is: use estimand={other!r}. Or drop"
        return (
            f"The effect's {NAMES[self.estimand]} is not identified: "
            f"{', and '.join(map(str, self.gaps.fatal))}. {instead} those rows, yourself or with a "
            "large enough trim; or let the outcome model guess for them, with extrapolate=True."
        )

    @property
    def extrapolated(self) -> float:
        """The share of the rows described for which the outcome model answers alone."""
        described = self.data.w * (self.data.t[:, 0] if self.estimand == "att" else 1)
        return float(described @ self.gaps.alone / described.sum())

    @property
    def notes(self) -> list[str]:
        """What was done to the predictions."""
        if self.first is not None:
            return self.stage.notes
        notes, chances = [], self.stage.chances
        if self.gaps.worst:
            state, trust = ("fails", "The standard error trusts it.")
            if not self.gaps.fatal:
                state, trust = "is weak", "The standard error allows for how far they move it."
            notes.append(
                f"Overlap {state}: {', and '.join(map(str, self.gaps.worst))}. For "
                f"{self.extrapolated:.1%} of the rows described, the estimate rests on the outcome "
                f"model alone. {trust}"
            )
        if held := int(
            np.sum(self.data.repeats * self.data.arms * (chances.bounded > chances.values))
        ):
            low, high = (ends[1:] for ends in limits("ate", self.data))
            notes.append(
                f"Chances were held between {low.min():.2g} and {high.max():.3g}, which capped "
                f"{held:,} of the weights."
            )
        return notes + notes_on(self.stage.arms.missed) + self.stage.notes


@dataclass(frozen=True)
class SampleFit:
    """A partially linear fit, as an estimate of the sample's own weighted average.

    That average weights the rows' effects by e(1 − e). Only the solution differs from the fit's.
    """

    fit: Coefficient
    average: AverageFit

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "fit"), name)

    def on(self, y: Array) -> "SampleFit":
        """For another outcome."""
        return SampleFit(cast("Coefficient", self.fit.on(y)), self.average.on(y))

    @cached_property
    def solution(self) -> Scored:
        """The same estimate, with the scatter of the effects taken out of its influence."""
        data, e = self.fit.data, self.average.propensity[1]
        shares = data.interact((data.w * e * (1 - e))[:, None])
        untreated, treated = np.hsplit(self.average.scatter(shares / shares.sum(0).clip(1e-300)), 2)
        solution = self.fit.solution
        return replace(solution, influence=solution.influence - (treated - untreated))
