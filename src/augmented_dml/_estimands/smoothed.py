"""The partially linear coefficient without folds: search once, then solve.

The features of the treatment and those of the outcome go into one ridge regression, as in
post-double-selection (Belloni, Chernozhukov and Hansen, 2014). With its hat matrix H and
z = (I − H)T, the estimate is z′(I − H)Y / z′(I − H)T (Speckman, 1988). What the
residuals of neighbouring rows still share is then taken out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from augmented_dml._core.data import Array, Data, Predictions
from augmented_dml._core.identification import check_treatment_model
from augmented_dml._core.instruments import Diagnosis, diagnose
from augmented_dml._core.members import PoolMember
from augmented_dml._core.missed import Missed, notes_on
from augmented_dml._core.overlap import calibrated
from augmented_dml._core.scores import LEAST_SQUARES, SMOOTHED
from augmented_dml._core.solver import Solution, solve
from augmented_dml._estimands.specification import Specification
from augmented_dml._learning.design import Design
from augmented_dml._learning.features import UNDERSMOOTHING, Features, SideBySide
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.learn import SEARCH, Searcher, Task
from augmented_dml._learning.neighbours.comparison import Comparison, Residual
from augmented_dml._learning.neighbours.residuals import missed_by_coefficient
from augmented_dml._learning.smoother import NO_PENALTY, Smoother


class Ridge(NamedTuple):
    """The regression, its predictions, and the estimate from those alone, without its error.

    ``left_out`` has the residuals of Y − θ̂T and of m's targets, with each cluster left out.
    """

    smoother: Smoother
    predictions: Predictions
    solution: Solution
    left_out: Array


class _Stages(NamedTuple):
    """All that is kept of a fit. ``left_out`` is at the final θ̂."""

    solution: Solution
    diagnosis: Diagnosis | None
    left_out: Array
    missed: Missed | None = None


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

    @property
    def _features(self) -> list[Features]:
        """Each target's."""
        data = self.data
        tasks = [Task(data.y, given=data.phi_t), *map(Task, data.source.T)]
        if data.z is not None:
            # Given T, the outcome shows g less a multiple of T's own surface.
            tasks += [Task(column, given=data.z) for column in data.t.T]
        return [each.times(UNDERSMOOTHING) for each in self.searcher.find(tasks)]

    def ridge(self) -> Ridge:
        """On all rows. It is not kept, since its table of features is large."""
        data, count = self.data, self.data.source.shape[1]
        free = np.hstack([data.t[:, :0], *(c for c in (data.basis, self.known) if c is not None)])
        rows = SideBySide(self._features, self.searcher.x, free - data.mean(free))
        design = Design.of(rows, len(data.y), data.absorbed)
        targets = np.column_stack([data.y, data.source, data.phi_t])
        smoother = Smoother(design, data.w, 1 + free.shape[1], target=targets)
        of_y, m_hat, g_of_t = np.hsplit(design @ smoother.fitted, [1, count + 1])
        v = data.within(data.source - m_hat)
        g_of_z = smoother(data.interact(v))
        predictions = Predictions(m_hat, of_y[:, 0], g_of_t, m_hat[:, :0], g_of_z)
        solution = solve(self.score, replace(data, clusters=None), predictions)
        columns = np.column_stack([solution.residual, v, solution.regressors])
        return Ridge(smoother, predictions, solution, smoother.left_out(columns, data))

    def comparison(self, ridge: Ridge) -> Comparison:
        """Of the regression's residuals, among their neighbours."""
        data, count = self.data, self.data.source.shape[1]
        refit = partial(_left_by, ridge.smoother, data)
        treatment = Residual(data.within(data.source - ridge.predictions.m_hat), refit)
        outcome = Residual(ridge.solution.residual[:, None], refit)
        m_hat = data.source - ridge.left_out[:, 1 : count + 1]
        return Comparison(data, treatment, outcome, data.source, m_hat, self.searcher.seed)

    @cached_property
    def _stages(self) -> _Stages:
        data, count = self.data, self.data.source.shape[1]
        # Smoothing spreads a lone treated row or cluster over the others, which would hide it.
        lost = solve(LEAST_SQUARES, data, self._on(self.searcher.x[:, :0])).lost
        ridge = self.ridge()
        of_y, of_t, of_regressors = np.hsplit(ridge.left_out, [1, count + 1])
        check_treatment_model(data, data.source - of_t)
        missed = missed_by_coefficient(self.comparison(ridge), ridge.solution)
        predictions = replace(ridge.predictions, hat=ridge.smoother.span, missed=missed)
        solution = solve(self.score, data, predictions)
        of_y = of_y[:, 0] - of_regressors @ (solution.theta - ridge.solution.theta)
        return _Stages(
            replace(solution, lost=np.vstack([lost, solution.lost])),
            diagnose(self.score, data, predictions),
            np.column_stack([of_y, of_t]),
            missed,
        )

    @property
    def solution(self) -> Solution:
        """The effect, its covariance and each row's influence."""
        return self._stages.solution

    @property
    def diagnosis(self) -> Diagnosis | None:
        """What the data say about any instruments."""
        return self._stages.diagnosis

    @property
    def missed(self) -> Missed | None:
        """What neighbours' residuals show that ``g_hat`` lacks."""
        return self._stages.missed

    @property
    def m_hat(self) -> Array:
        """The prediction of T, or of the instruments, with each cluster left out in turn."""
        return self.data.source - self._stages.left_out[:, 1:]

    @property
    def g_hat(self) -> Array:
        """The fitted g, likewise."""
        return self.data.y - self.data.phi_t @ self.solution.theta - self._stages.left_out[:, 0]

    @property
    def propensity(self) -> Array:
        """Each row's chance of either arm of a yes-or-no treatment."""
        return calibrated(self.data, self.m_hat[:, 0])

    @property
    def members(self) -> Sequence[PoolMember]:
        """The one model's left-out errors."""
        of_y, *of_t = self.data.mean(self._stages.left_out**2)
        return [PoolMember(SEARCH, np.mean(of_t) ** 0.5, of_y**0.5, "best for m and g")]

    @property
    def notes(self) -> list[str]:
        """What was absorbed, and any large correction."""
        absorbed = self.data.absorbed.notes if self.data.absorbed else ()
        return [*absorbed, *notes_on(self.missed)]


def _left_by(smoother: Smoother, data: Data, columns: Array) -> Array:
    return smoother.residual(data.within(columns))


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
    def _stages(self) -> _Stages:
        data, x = self.data, self.searcher.x * NO_PENALTY
        smoother = Smoother(Design.of(x.__getitem__, len(x), data.absorbed), data.w)
        targets = data.within(np.column_stack([self.solution.residual, data.source]))
        return _Stages(*self._solved, smoother.left_out(smoother.residual(targets), data))

    @property
    def solution(self) -> Solution:
        """The effect, its covariance and each row's influence."""
        return self._solved[0]

    @property
    def diagnosis(self) -> Diagnosis | None:
        """What the data say about any instruments."""
        return self._solved[1]

    @property
    def missed(self) -> None:
        """Models that were named are used as they are."""

    @property
    def members(self) -> Sequence[PoolMember]:
        """There was no choice."""
        return ()
