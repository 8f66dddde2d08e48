"""The arms' outcomes, cross-fitted."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from sklearn.dummy import DummyRegressor

from augmented_dml._core.averages import AIPW, Arms, Estimand, beside
from augmented_dml._core.data import Array, Data
from augmented_dml._core.members import PoolMember
from augmented_dml._learning.chances import Chances
from augmented_dml._learning.foreign.both_arms import Joint, on_all_arms
from augmented_dml._learning.foreign.chances import StackedChances
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.first_stage import NO_HALVES
from augmented_dml._learning.foreign.folds import Folds, halved
from augmented_dml._learning.foreign.learners import (
    Learner,
    Learners,
    OutOfFold,
    Source,
    has_library,
    in_library,
)
from augmented_dml._learning.foreign.members import stacked_members
from augmented_dml._learning.foreign.sandwich import carried, design, is_parametric
from augmented_dml._learning.foreign.stacking import Stack
from augmented_dml._learning.foreign.twins import regressor_twin
from augmented_dml._learning.neighbours.residuals import of_arms
from augmented_dml.errors import InputError

_FEWEST = 3


@dataclass(frozen=True)
class CrossFittedArms:
    """A stack of each arm's candidates, ``h[k]``, for its outcome."""

    data: Data
    chances: Chances
    h: Sequence[Sequence[Source]]
    folds: Folds
    seed: int = 0
    n_jobs: int | None = None

    @classmethod
    def of(
        cls,
        data: Data,
        estimand: Estimand,
        m: Sequence[Source],
        h: Sequence[Sequence[Source]],
        folds: Folds,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> "CrossFittedArms":
        """With the chances that the data have, or else with a stack of the candidates ``m``."""
        chances = Chances(data, estimand)
        if data.chances is None:
            chances = StackedChances(data, estimand, m, folds, n_jobs)
        return cls(data, chances, h, folds, seed, n_jobs)

    def on(self, y: Array) -> "CrossFittedArms":
        """For another outcome."""
        return replace(self, data=self.data.on(y))

    @cached_property
    def _roles(self) -> Learners:
        m = self.chances.candidates if isinstance(self.chances, StackedChances) else []
        return Learners.competing(m, (), self.h[0])

    @property
    def described(self) -> tuple[str, str]:
        """The outcome model and the treatment model, in a few words."""
        of_y, of_t = self._roles.described
        return of_y, of_t if self._roles.m else self.chances.described

    @cached_property
    def _fitter(self) -> CrossFitter:
        return CrossFitter(self.data, self.folds, n_jobs=self.n_jobs, keep_models=True)

    @cached_property
    def _of_y(self) -> list[Stack]:
        """Each arm that the estimand needs. Errors count where it needs them."""
        data, given, need = self.data, self.h, np.ones(len(self.data.y))
        if self.chances.estimand == "att":
            given, need = given[:1], self.chances.values[1] + 1e-6
        joint = on_all_arms(self._fitter, in_library(given[0]) if has_library(given[0]) else [])
        return [
            Stack.of(
                _in_arm(self._fitter, arm),
                [*_able(own, data.y[data.arm == arm]), *joint[arm]],
                data.y,
                data.w * data.arms[arm] * need,
            )
            for arm, own in enumerate(given)
        ]

    @cached_property
    def arms(self) -> Arms:
        """The predictions."""
        e, h = self.chances.bounded, [stack.values for stack in self._of_y]
        arms = Arms(e, np.array(h if len(h) > 1 else [*h, h[0] + self._effect_on_the_treated()]))
        if not self._roles.is_library:
            return arms
        comparison = of_arms(self.chances.estimand, self.data, arms, self.chances.score, self.seed)
        return replace(arms, missed=comparison.missed())

    def _effect_on_the_treated(self) -> Array:
        """It is usually simpler than their outcome. The estimate itself does not depend on it."""
        data, untreated, t = self.data, self._of_y[0], self.data.t[:, 0]
        own = [regressor_twin(g, self.seed) for g in untreated.members if isinstance(g, Learner)]
        joint = [OutOfFold(g.effect) for g in untreated.members if isinstance(g, Joint)]
        members: list[Source] = [*own, *joint]
        gap = data.y - untreated.values
        try:
            return Stack.of(_in_arm(self._fitter, 1), members, gap, data.w * t).values
        # The same learners took the untreated, so the treated are too few to show more than this.
        except ValueError:
            return np.full(len(t), np.average(gap, weights=data.w * t))

    @property
    def linear_in(self) -> Array | None:
        """The features of the baseline's leading model, if that is parametric."""
        stack = self._of_y[0]
        models = stack.fits[int(stack.shares.argmax())].models
        return (
            design(models[0][0], self.data)[0] if is_parametric(stack.leader) and models else None
        )

    def carried(self, aipw: AIPW) -> Array:
        """Each row's influence on the arms' means, through the parametric models."""
        slopes = np.hsplit(aipw.slopes, len(self.h))
        own = [carried(*pair) for pair in zip(self._of_y, slopes, strict=False)]
        return beside([*own, *(0 * rest for rest in slopes[len(own) :])]) + self.chances.carried(
            aipw
        )

    def learning_curve(self) -> list[Arms]:
        """A named pool's leading members alone, on their training folds and then on each half."""
        return self._curve[0]

    @property
    def notes(self) -> list[str]:
        """Why there is no learning curve, if a pool has none."""
        return self._curve[1]

    @cached_property
    def _curve(self) -> tuple[list[Arms], list[str]]:
        if self._roles.is_library or not self._roles.treatment_pool:
            return [], []
        whole = self._leaders()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return [whole, *map(self._leaders, halved(self.folds, self.data))], []
        # The same learners took all the rows, so whatever they raise is about their number.
        except Exception as error:
            return [], [NO_HALVES.format(error)]

    def _leaders(self, folds: Folds | None = None) -> Arms:
        """From each arm's leader alone, as it is or fitted to other folds.

        Refitted chances are mostly noise. They are needed only beside outcome models other than
        the library, whose errors may not fall with their rows at all.
        """
        fitter, chances = self._fitter if folds is None else self._fitter.on(folds), self.chances
        h, refitted = [], cache(partial(on_all_arms, fitter))
        for arm, stack in enumerate(self._of_y):
            own, leader = stack.fitter if folds is None else _in_arm(fitter, arm), stack.leader
            if folds is not None and isinstance(leader, Joint):
                (leader,) = refitted((leader.learner,))[arm]
            h.append(own.predict((leader, self.data.y))[0].values[:, 0])
        if isinstance(chances, StackedChances) and not has_library(self.h[0]):
            chances = chances.leaders_on(folds)
        return Arms(chances.bounded, np.array(h if len(h) > 1 else h * 2))

    @property
    def members(self) -> Sequence[PoolMember]:
        """What each member of a pool did."""
        roles, chances = self._roles, self.chances
        if max(len(roles.g), len(roles.m)) < 2:
            return ()
        of_t = chances.stacks[0] if isinstance(chances, StackedChances) else None
        return stacked_members([*roles.g, *roles.m], of_t, self._of_y[0])


def _able(members: Sequence[Source], y: Array) -> list[Source]:
    """An outcome such as take-up can be constant in one arm, where no classifier can be fitted."""
    return [*members] if np.ptp(y) else [Learner("the constant", (DummyRegressor(),), is_ours=True)]


def _in_arm(fitter: CrossFitter, arm: int) -> CrossFitter:
    """A cross-fitter that trains on one arm and is judged on it, and predicts every row."""
    own = fitter.among(fitter.data.arm == arm)
    if min(len(train) for train, _ in own.folds) < _FEWEST:
        raise InputError(
            f"A training fold has fewer than {_FEWEST} {fitter.data.arm_names[arm]} rows. An "
            "average effect needs more of them, in more clusters."
        )
    return own
