"""One ridge regression of the outcome in all arms. A feature may serve them all, or one alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from augmented_dml._core.data import Array, Data, Indices, Span
from augmented_dml._core.variance import FULL_LEVERAGE, batches
from augmented_dml._learning.design import Design
from augmented_dml._learning.features import SideBySide
from augmented_dml._learning.learn import View
from augmented_dml._learning.smoother import Smoother
from augmented_dml._learning.tuned import Tuned

# Priors are this many times as wide as suits prediction, since shrinkage biases an effect.
_UNDERSMOOTHING = 1.5


class ArmRidge:
    """The rows' ``features`` in arm k are those that ``serves[k]`` marks, after a constant.

    It serves any outcome. The blocks' effects, if there are blocks, are taken out of it.
    """

    def __init__(self, data: Data, features: Span, serves: Array) -> None:
        count, n = data.arms.shape
        self.data, self._features = data, features
        self.serves = np.hstack([np.ones((count, 1)), np.eye(count)[:, 1:], serves])
        self.table = Design(self._table, n)
        self._raw = Design(self._seen, n, keep=False)
        self.seen = self._raw if data.blocks is None else _within(self._raw, data)
        self.smoother = Smoother(self.seen, data.w, free=count, target=self.within(data.y))

    @classmethod
    def tuned(
        cls,
        data: Data,
        table: SideBySide,
        offers: Sequence[tuple[Sequence[int], Array]],
        view: View,
    ) -> "ArmRidge":
        """With the scales that maximise the marginal likelihood on the rows of a view.

        The table's blocks come in runs. An offer has a run's widths, and a row for each set of
        arms that its blocks may serve.
        """
        runs = [(width, sets) for widths, sets in offers for width in widths]
        starts = np.cumsum([0, *(width for width, _ in runs)])
        blocks = [
            (start + np.arange(width), arms)
            for start, (width, sets) in zip(starts, runs, strict=False)
            for arms in sets
        ]
        columns = np.concatenate([np.arange(0), *(own for own, _ in blocks)])
        widths = [len(own) for own, _ in blocks]
        serves = np.reshape([arms for own, arms in blocks for _ in own], (-1, len(data.arms))).T
        offered = table(view.rows)[:, columns] * serves[data.arm[view.rows]]
        tuned = Tuned.of(offered, widths, view, _UNDERSMOOTHING)
        table, places = table.only(columns[tuned.columns])
        features = partial(_tuned, table, replace(tuned, columns=places))
        return cls(data, features, serves[:, tuned.columns])

    def _table(self, rows: Indices | slice) -> Array:
        features = self._features(rows)
        return np.vstack([np.ones((len(self.serves), len(features))), features.T]).T

    def _seen(self, rows: Indices | slice) -> Array:
        return self.table[rows] * (self.serves.T @ self.data.arms[:, rows]).T

    def _under(self, rows: Indices | slice, coef: Array) -> Array:
        """Each arm's predictions for some rows, each of which has its own coefficients."""
        h = self.serves @ (self.table[rows] * coef).T
        if self.data.blocks is None:
            return h
        own = np.einsum("kn,kn->n", self.data.arms[:, rows], h)
        return h - own + np.einsum("ij,ij->i", self.seen[rows], coef)

    def fit(self, y: Array) -> "ArmFit":
        """To one outcome."""
        coef = self.smoother.fitted
        if y is not self.data.y:
            coef = self.smoother.coefficients(self.within(y)[:, None])[:, 0]
        return ArmFit(self, y, np.ascontiguousarray((self.table @ (self.serves * coef).T).T))

    def forget(self) -> None:
        """Free the tables of features, which are computed again if they are needed."""
        for design in (self.table, self._raw, self.seen):
            design.forget()

    def within(self, values: Array) -> Array:
        """The values less their blocks' means."""
        return values if self.data.blocks is None else self.data.blocks.within(values)

    @cached_property
    def leverages(self) -> tuple[Array, Array]:
        """How far a row's own outcome moves its fitted value, (n,), and its h, (arms, n)."""
        own, of_arms = [], []
        for rows, seen in self.seen:
            moves = self.smoother.solve(seen.T).T
            own.append(np.einsum("ij,ij->i", seen, moves))
            of_arms.append(self._under(rows, moves))
        w = self.data.w / self.data.repeats
        return np.concatenate(own) * w, np.hstack(of_arms) * w

    def moves(self, residual: Array, groups: Indices) -> Array:
        """How far each row's h moves when its cluster, with these left-out residuals, joins."""
        moves = np.empty(self.data.arms.shape)
        for rows in batches(groups):
            seen = self.seen[rows.ravel()].reshape(*rows.shape, -1)
            sums = np.einsum("gs,gsk->kg", self.data.w[rows] * residual[rows], seen)
            coef = np.repeat(self.smoother.solve(sums).T, rows.shape[1], axis=0)
            moves[:, rows.ravel()] = self._under(rows.ravel(), coef)
        return moves


@dataclass(frozen=True)
class ArmFit:
    """What the regression predicts under each arm, (arms, n)."""

    ridge: ArmRidge
    y: Array
    h: Array

    @cached_property
    def residual(self) -> Array:
        """With each row's cluster left out."""
        ridge, data = self.ridge, self.ridge.data
        residual = ridge.within(self.y - data.in_own_arm(self.h))
        if data.clusters is not None:
            return ridge.smoother.left_out(residual[:, None], data)[:, 0]
        leverage = ridge.leverages[0]
        return residual / np.where(leverage > FULL_LEVERAGE, 1, 1 - leverage)

    @property
    def left_out(self) -> Array:
        """Each arm's outcome, likewise."""
        ridge, data = self.ridge, self.ridge.data
        if data.groups is None:
            h = self.h - ridge.leverages[1] * self.residual
        else:
            h = self.h - ridge.moves(self.residual, data.groups)
        # Under two ways of clusters, only the residual allows for the second.
        return h if data.blocks else np.where(data.arms, self.y - self.residual, h)

    def carried(self, slopes: Array) -> Array:
        """Each row's influence on means that have these derivatives by their arm's predictions."""
        ridge = self.ridge
        serves = np.repeat(ridge.serves.T, slopes.shape[1] // len(ridge.serves), axis=1)
        pull = ridge.smoother.solve(ridge.table.transposed(slopes) * serves)
        return (ridge.seen @ pull) * (ridge.data.w * self.residual)[:, None]


def _tuned(table: Span, tuned: Tuned, rows: Indices | slice) -> Array:
    return tuned(table(rows))


def _within(design: Design, data: Data) -> Design:
    """The design less its blocks' means, but for the constant."""
    assert data.blocks is not None
    codes, n = data.blocks.groups, design.n
    shares = sparse.csr_array((data.w / np.bincount(codes, data.w)[codes], codes, np.arange(n + 1)))
    means = np.zeros((codes.max() + 1, design.width))
    for rows, chunk in design:
        own = np.unique(codes[rows])
        means[own, 1:] += shares[rows][:, own].T @ chunk[:, 1:]
    return Design(partial(_less, design, means, codes), n, keep=False)


def _less(design: Design, means: Array, codes: Indices, rows: Indices | slice) -> Array:
    return design[rows] - means[codes[rows]]
