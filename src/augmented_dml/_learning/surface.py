"""The mean outcome at any dose, for the rows of the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.missed import Missed
from augmented_dml._learning.blocks import SHARES
from augmented_dml._learning.design import Design
from augmented_dml._learning.dose import Curves, DoseModel
from augmented_dml._learning.features import Features
from augmented_dml._learning.learn import Task
from augmented_dml._learning.neighbours.comparison import Comparison, Residual
from augmented_dml._learning.smoother import Smoother
from augmented_dml._learning.tuned import Tuned, trusted_range

# Takes some rows' doses and positions, and gives something for each.
AtDoses = Callable[[Array, Indices | slice], Array]
# A learner's mean curve is taken at so many doses, over so many rows.
_DOSES, _ROWS = 40, 1000


@dataclass(frozen=True)
class Surface:
    """One ridge regression on the outcome's features, a spline of the dose, and its features.

    The first come from a search. It looks at the dose alone if there are ``free`` features, which
    have no penalty, or another learner's ``predictions``. Those supply only how rows differ at a
    dose, so that the noise in the mean curve is all the regression's. A ``sample`` of 1 or 2
    searches half the rows.
    """

    data: Data
    dose: DoseModel
    free: AtDoses | None = None
    predictions: AtDoses | None = None
    sample: int = 0

    @property
    def _is_searched(self) -> bool:
        """Whether a search finds the outcome's features of the controls."""
        return self.free is None and self.predictions is None

    @cached_property
    def _searched(self) -> Array:
        """The controls that a search looks at beside the dose, in which it may find a jump."""
        return self.dose.searcher.x[:, : None if self._is_searched else 0]

    @cached_property
    def _found(self) -> Features:
        data = replace(self.data, x=np.hstack([self.data.t, self._searched]), layout=None)
        given = None if self.free is None else self.free(self.dose.t, slice(None))
        task = Task(self._target, self.sample, given)
        return replace(self.dose.searcher, data=data).find([task])[0]

    @cached_property
    def _confounders(self) -> Features:
        """A confounder may barely show in the dose. So a search for its model looks at Y too."""
        if self._is_searched or not self.dose.is_searched:
            return Features.none()
        return self.dose.searcher.find([Task(self._target, self.sample, self.data.t)])[0]

    @cached_property
    def _curves(self) -> Curves:
        return Curves.of(self.dose.t, SHARES)

    @cached_property
    def _mean_prediction(self) -> tuple[Array, Array]:
        assert self.predictions is not None
        t = self.dose.t
        doses = np.unique(np.quantile(t, np.linspace(0, 1, _DOSES), method="nearest"))
        rows = np.arange(0, len(t), len(t) // _ROWS + 1)
        table = self.predictions(np.repeat(doses, len(rows)), np.tile(rows, len(doses)))
        return doses, table.reshape(len(doses), -1).mean(axis=1)

    def offset(self, t: Array) -> Array:
        """Any learner's predictions, with a dose for each row, less their mean at that dose."""
        if self.predictions is None:
            return np.zeros(len(t))
        return self.predictions(t, slice(None)) - np.interp(t, *self._mean_prediction)

    @cached_property
    def _target(self) -> Array:
        return self.data.y - self.offset(self.dose.t)

    def _unpenalised(self, t: Array, rows: Indices | slice) -> Array:
        line = self._curves.parts(t)[0][:, -1:]
        return line if self.free is None else np.hstack([line, self.free(t, rows)])

    def _blocks(self, t: Array, rows: Indices | slice) -> list[Array]:
        dose, (line, bends, masses) = self.dose, self._curves.parts(t)
        x, summaries = dose.searcher.x[rows], dose.summaries[rows]
        crossed = dose.crossed(t, rows)[:, -dose.curves(t[:1]).shape[1] * summaries.shape[1] :]
        blocks = [
            line[:, :1] ** 2,
            bends,
            line,
            *masses.T[:, :, None],
            dose.features(rows),
            summaries**2,
            crossed,
        ]
        blocks += [summaries, line[:, :1] * summaries]
        return [
            *blocks,
            *self._confounders.parts(x),
            *self._found.parts(np.hstack([line[:, -1:], self._searched[rows]])),
        ]

    @cached_property
    def _tuned(self) -> Tuned:
        t, given = self.dose.t, self._unpenalised(self.dose.t, slice(None))
        view = self.dose.searcher.view(Task(self._target, self.sample, given))
        blocks = [block for block in self._blocks(t[view.rows], view.rows) if block.size]
        return Tuned.of(np.hstack(blocks), [b.shape[1] for b in blocks], view, 1.0)

    def _table(self, t: Array, rows: Indices | slice) -> Array:
        own = t[rows]
        tuned = self._tuned(np.hstack(self._blocks(own, rows)))
        return np.column_stack([np.ones(len(own)), self._unpenalised(own, rows), tuned])

    def at(self, t: Array) -> Design:
        """The features, with a dose for each row."""
        return Design(partial(self._table, t), len(t))

    @cached_property
    def smoother(self) -> Smoother:
        """At the doses seen."""
        design = self.at(self.dose.t)
        free = design.width - len(self._tuned.columns)
        return Smoother(design, self.data.w, free, target=self._target)

    @cached_property
    def residual(self) -> Array:
        """What it leaves of the outcome."""
        return self._target - self.smoother.design @ self.smoother.fitted

    @cached_property
    def missed(self) -> Missed | None:
        """What neighbours' residuals show that it lacks at every dose, if no model was named."""
        data, dose = self.data, self.dose
        if not (self._is_searched and dose.is_searched):
            return None
        treatment = Residual(data.t - dose.mean[:, None], dose.refit)
        outcome = Residual(self.residual[:, None], self.smoother.residual)
        m_hat, seed = dose.held_out[:, None], dose.searcher.seed
        return Comparison(data, treatment, outcome, data.t, m_hat, seed).missed()

    @cached_property
    def _unseen(self) -> tuple[Array, NDArray[np.bool_]]:
        """Each row's outcome as predicted without its cluster, and whether that is held back.

        Features that are huge on one row can cancel at its own dose and at no other. It shows
        here, in a prediction far beyond any outcome.
        """
        y = self.data.y
        free = y - self.smoother.left_out(self.residual[:, None], self.data)[:, 0]
        return (held := free.clip(*trusted_range(y))), free != held

    @property
    def left_out(self) -> Array:
        """The residuals with each row's cluster left out."""
        return self.data.y - self._unseen[0]

    def mean(self, t: Array, shares: Array) -> tuple[Array, Array]:
        """Each row's outcome at these doses, and the features' sums under each column of shares.

        A row that was held back when unseen is so at every dose, and then moves with no feature.
        """
        values, sums = self.offset(t), np.zeros((len(self.smoother.fitted), shares.shape[1]))
        bounds = trusted_range(self.data.y)
        for rows, chunk in self.at(t):
            free = values[rows] + chunk @ self.smoother.fitted
            values[rows] = np.where(self._unseen[1][rows], free.clip(*bounds), free)
            sums += chunk.T @ (shares[rows] * (values[rows] == free)[:, None])
        return values, sums

    def carried(self, features: Array, pull: Array) -> Array:
        """The weights on the outcomes that close the gap between some sums of the features and
        those that the weights ``pull`` achieve."""
        design = self.smoother.design
        gap = self.smoother.solve(features - design.transposed(pull))
        return (design @ gap) * self.data.w[:, None]
