"""The arms' outcomes without folds, from one ridge regression.

The estimate is linear in the outcome, and its weights balance the outcome's features as well as
the penalties allow (Bruns-Smith, Dukes, Feller and Ogburn, 2023).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from augmented_dml._core.averages import AIPW, Arms, Estimand
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.members import PoolMember
from augmented_dml._learning.arm_ridge import ArmFit, ArmRidge
from augmented_dml._learning.chances import Chances, LinearChances, SearchedChances
from augmented_dml._learning.features import SideBySide
from augmented_dml._learning.learn import SEARCH, Searcher, Task
from augmented_dml._learning.neighbours.comparison import Comparison
from augmented_dml._learning.neighbours.residuals import of_arms
from augmented_dml._learning.smoother import NO_PENALTY


@dataclass(frozen=True)
class SmoothedArms:
    """On the features that searches find. Other models' h, (arms, n), may be ``known``."""

    data: Data
    chances: Chances
    searcher: Searcher
    known: Array | None = None

    @classmethod
    def of(cls, data: Data, estimand: Estimand, seed: int, n_jobs: int | None) -> "SmoothedArms":
        """With the chances that the data have, or else with those that a search finds."""
        searcher, chances = Searcher(data, seed, n_jobs), Chances(data, estimand)
        if data.chances is None:
            chances = SearchedChances(data, estimand, searcher)
        return cls(data, chances, searcher)

    def on(self, y: Array) -> "SmoothedArms":
        """For another outcome."""
        return replace(self, data=self.data.on(y))

    @property
    def described(self) -> tuple[str, str]:
        """The outcome model and the treatment model, in a few words."""
        return SEARCH, self.chances.described

    @property
    def linear_in(self) -> Array | None:
        """The outcome model is no parametric one."""
        return None

    @property
    def folds(self) -> list[tuple[Indices, Indices]]:
        """There are none."""
        return []

    @property
    def notes(self) -> list[str]:
        """There are none."""
        return []

    def ridge(self) -> ArmRidge:
        """On the features that the searches find.

        The untreated are fewest where the treated are most, so one search has all arms. Where
        the arms' surfaces differ, each arm's own search shows it. The effect on the treated needs
        no model of theirs, so the joint features stand in for that search.
        """
        data, searcher = self.data, self.searcher
        joint, each = Task(data.y, given=data.t), np.eye(len(data.arms))
        searched = 1 if self.chances.estimand == "att" else len(each)
        own = [Task(data.y, among=arm > 0) for arm in data.arms[:searched]]
        found, every = searcher.find([joint, *own]), each.sum(axis=0)
        known = data.t[:, :0] if self.known is None else self.known.T
        known = (known - known.mean(axis=0)) / known.std(axis=0).clip(min=1e-300)
        offers = [([1] * known.shape[1], np.vstack([every, each]))]
        offers += [(found[0].widths, np.vstack([every, each[searched:]]))]
        offers += [(features.widths, each[[k]]) for k, features in enumerate(found[1:])]
        table = SideBySide(found, searcher.x, known)
        return ArmRidge.tuned(data, table, offers, searcher.view(joint))

    @cached_property
    def _whole(self) -> ArmFit:
        return self.ridge().fit(self.data.y)

    @cached_property
    def _plain(self) -> Arms:
        return Arms(self.chances.bounded, self._whole.h, self._whole.left_out)

    def comparison(self) -> Comparison:
        """Of both models' residuals, among their neighbours."""
        chances, seed = self.chances, self.searcher.seed
        refits = chances.refit, self._whole.ridge.smoother.residual
        return of_arms(chances.estimand, self.data, self._plain, chances.score, seed, *refits)

    @cached_property
    def arms(self) -> Arms:
        """The predictions. Under a known design, learning leaves no bias to correct."""
        if self.data.chances is not None:
            return self._plain
        return replace(self._plain, missed=self.comparison().missed())

    def learning_curve(self) -> list[Arms]:
        """Only a pool of named learners has one."""
        return []

    def carried(self, aipw: AIPW) -> Array:
        """Each row's influence on the arms' means, through both models' coefficients."""
        carried = self._whole.carried(aipw.slopes) + self.chances.carried(aipw)
        if not isinstance(self, LinearArms):
            # This is the last use of features that serve no other outcome.
            self._whole.ridge.forget()
        return carried

    @property
    def members(self) -> Sequence[PoolMember]:
        """The one model's left-out errors."""
        data = self.data
        of_t = data.mean(((data.arms - self.chances.score) ** 2).mean(axis=0))
        of_y = data.mean(self._whole.residual**2)
        return [PoolMember(SEARCH, np.sqrt(of_t), np.sqrt(of_y), "best for m and g")]


@dataclass(frozen=True, kw_only=True)
class LinearArms(SmoothedArms):
    """Least squares in each arm, on the controls as they are."""

    regression: ArmRidge

    @classmethod
    def of(cls, data: Data, estimand: Estimand, seed: int, n_jobs: int | None) -> "LinearArms":
        """With the chances that the data have, or else with logistic ones."""
        searcher, chances = Searcher(data, seed, n_jobs), Chances(data, estimand)
        if data.chances is None:
            chances = LinearChances(data, estimand, searcher)
        x, columns = searcher.x, []
        # A control that is constant in an arm stays out of it.
        for arm in data.arms:
            seen = x.T.compress(arm > 0, axis=1)
            scales = (np.ptp(seen, axis=1) > 0) * NO_PENALTY
            columns.append(((x - seen.mean(axis=1)) * scales).T)
        serves = np.repeat(np.eye(len(columns)), x.shape[1], axis=1)
        regression = ArmRidge(data, np.vstack(columns).T.__getitem__, serves)
        return cls(data, chances, searcher, regression=regression)

    @property
    def described(self) -> tuple[str, str]:
        """The outcome model and the treatment model, in a few words."""
        return "linear", self.chances.described

    @property
    def linear_in(self) -> Array:
        """A constant and the controls."""
        return np.column_stack([np.ones(len(self.data.y)), self.searcher.x])

    def ridge(self) -> ArmRidge:
        """The same for every outcome."""
        return self.regression

    @cached_property
    def arms(self) -> Arms:
        """A model that was named is used as it is."""
        return self._plain

    @property
    def members(self) -> Sequence[PoolMember]:
        """There was no choice."""
        return ()
