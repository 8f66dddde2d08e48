"""The partially linear coefficient without folds: search once, then solve.

The features of the treatment and those of the outcome go into one ridge regression, as in
post-double-selection (Belloni, Chernozhukov and Hansen, 2014). With its hat matrix H and
z = (I − H)T, the estimate is z′(I − H)Y / z′(I − H)T (Speckman, 1988).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from augmented_dml._core.data import Array, Data, Predictions
from augmented_dml._core.identification import check_treatment_model
from augmented_dml._core.instruments import Diagnosis, diagnose
from augmented_dml._core.members import PoolMember
from augmented_dml._core.overlap import calibrated
from augmented_dml._core.scores import LEAST_SQUARES, SMOOTHED
from augmented_dml._core.solver import Solution, solve
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.design import Design
from augmented_dml._learning.features import UNDERSMOOTHING, Features, SideBySide
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.learn import SEARCH, Searcher, Task
from augmented_dml._learning.smoother import NO_PENALTY, Smoother


@dataclass(frozen=True)
class SmoothedFit:
    """The default. ``known`` may hold other models' predictions, which join without a penalty."""

    data: Data
    specification: Specification
    searcher: Searcher
    known: Array | None = None

    levels = None
    score = SMOOTHED
    models = SEARCH, SEARCH

    @property
    def folds(self) -> Folds:
        """There are none."""
        return []

    @classmethod
    def of(cls, data: Data, specification: Specification, n_jobs: int | None) -> "SmoothedFit":
        """With a search of its own."""
        return cls(data, specification, Searcher(data, specification.seed, n_jobs))

    def on(self, y: Array) -> "SmoothedFit":
        """For another outcome. The treatment's features are not sought again."""
        return replace(self, data=self.data.on(y))

    def _on(self, controls: Array) -> Predictions:
        """What makes ``LEAST_SQUARES`` a regression on these controls and any segments."""
        data = self.data
        controls = controls if data.basis is None else np.hstack([controls, data.basis])
        return Predictions(0 * data.source, 0 * data.y, controls, controls[:, :0])

    @cached_property
    def _found(self) -> list[list[Features]]:
        """Each target's features, from all the rows searched and then from each half."""
        data = self.data
        targets = [(data.y, data.phi_t), *((column, None) for column in data.source.T)]
        if data.z is not None:
            # Given T, the outcome shows g less a multiple of T's own surface.
            targets += [(column, data.z) for column in data.t.T]
        tasks = [Task(v, sample, given) for sample in range(3) for v, given in targets]
        found = iter(self.searcher.find(tasks))
        return [[next(found) for _ in targets] for _ in range(3)]

    def smoother(self, sample: int) -> tuple[Smoother, Predictions]:
        """On all rows, with the features from the whole search, 0, or from a half, 1 or 2."""
        data, count = self.data, self.data.source.shape[1]
        free = np.hstack([data.t[:, :0], *(c for c in (data.basis, self.known) if c is not None)])
        features = [each.times(UNDERSMOOTHING) for each in self._found[sample]]
        rows = SideBySide(features, self.searcher.x, free - data.mean(free))
        design = Design.of(rows, len(data.y), data.absorbed)
        targets = np.column_stack([data.y, data.source, data.phi_t])
        smoother = Smoother(design, data.w, 1 + free.shape[1], target=targets)
        of_y, m_hat, g_of_t = np.hsplit(design @ smoother.fitted, [1, count + 1])
        return smoother, Predictions(m_hat, of_y[:, 0], g_of_t, m_hat[:, :0])

    @cached_property
    def _stages(self) -> tuple[Solution, Diagnosis | None, Array]:
        """The solution, the diagnosis, and the left-out residuals of Y − θ̂T and of m's targets.

        They are computed together, so that the table of features need not be kept.
        """
        data = self.data
        # Smoothing spreads a lone treated row or cluster over the others, which would hide it.
        lost = solve(LEAST_SQUARES, data, self._on(self.searcher.x[:, :0])).lost
        halves = tuple(self.smoother(half)[1] for half in (1, 2))
        smoother, predictions = self.smoother(0)
        v = data.within(data.source - predictions.m_hat)
        g_of_z = smoother(data.interact(v))
        predictions = replace(predictions, g_of_z=g_of_z, halves=halves, hat=smoother.span)
        solution = solve(self.score, data, predictions)
        solution = replace(solution, lost=np.vstack([lost, solution.lost]))
        left = smoother.left_out(np.column_stack([solution.residual, v]), data)
        check_treatment_model(data, data.source - left[:, 1:])
        return solution, diagnose(self.score, data, predictions), left

    @property
    def solution(self) -> Solution:
        """The effect, its covariance and each row's influence."""
        return self._stages[0]

    @property
    def diagnosis(self) -> Diagnosis | None:
        """What the data say about any instruments."""
        return self._stages[1]

    @property
    def m_hat(self) -> Array:
        """The prediction of T, or of the instruments, with each cluster left out in turn."""
        return self.data.source - self._stages[2][:, 1:]

    @property
    def g_hat(self) -> Array:
        """The fitted g, likewise."""
        return self.data.y - self.data.phi_t @ self.solution.theta - self._stages[2][:, 0]

    @property
    def propensity(self) -> Array:
        """Each row's chance of either arm of a yes-or-no treatment."""
        return calibrated(self.data, self.m_hat[:, 0])

    @property
    def members(self) -> Sequence[PoolMember]:
        """The one model's left-out errors."""
        of_y, *of_t = self.data.mean(self._stages[2] ** 2)
        return [PoolMember(SEARCH, np.mean(of_t) ** 0.5, of_y**0.5, "best for m and g")]

    @property
    def notes(self) -> list[str]:
        """What was absorbed."""
        return [*(self.data.absorbed.notes if self.data.absorbed else ())]


@dataclass(frozen=True)
class LeastSquaresFit(SmoothedFit):
    """Least squares on the controls as they are, or two-stage least squares."""

    score = LEAST_SQUARES
    models = "linear", "linear"

    @cached_property
    def _solved(self) -> tuple[Solution, Diagnosis | None]:
        data, predictions = self.data, self._on(self.searcher.x)
        return solve(self.score, data, predictions), diagnose(self.score, data, predictions)

    @cached_property
    def _stages(self) -> tuple[Solution, Diagnosis | None, Array]:
        data, x = self.data, self.searcher.x * NO_PENALTY
        smoother = Smoother(Design.of(x.__getitem__, len(x), data.absorbed), data.w)
        targets = data.within(np.column_stack([self.solution.residual, data.source]))
        return *self._solved, smoother.left_out(targets - smoother(targets), data)

    @property
    def solution(self) -> Solution:
        """The effect, its covariance and each row's influence."""
        return self._solved[0]

    @property
    def diagnosis(self) -> Diagnosis | None:
        """What the data say about any instruments."""
        return self._solved[1]

    @property
    def members(self) -> Sequence[PoolMember]:
        """There was no choice."""
        return ()
