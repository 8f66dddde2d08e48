"""What a ranking by predicted effect is worth, on rows that did not make it.

A model that has seen a row ranks it by its noise. Cross-fitting does not quite cure that: each
fold's noise trains the others' models, which can double a test's variance (Wager, 2024). So the
rows are taken in folds, and each fold is ranked by a model of the folds before it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from augmented_dml._core.averages import scatter
from augmented_dml._core.data import Array, Data, Indices, take
from augmented_dml._core.effects import Effects
from augmented_dml._core.variance import cluster_sums
from augmented_dml._learning.foreign.folds import N_FOLDS, Folds, draw_folds
from augmented_dml.errors import InputError

MIN_GROUP = 20


def honest_folds(data: Data, seed: int) -> Folds:
    """Those of a cross-fit, which keep whole the clusters of the way that has fewest."""
    clusters = data.clusters
    if clusters is not None:
        clusters = clusters[:, [int(np.argmin(data.cluster_counts))]]
    return draw_folds(len(data.y), N_FOLDS, seed, clusters)


def in_sequence(folds: Folds) -> Folds:
    """Each fold but the first, after those before it."""
    tests = [test for _, test in folds]
    return [(np.sort(np.concatenate(tests[:k])), tests[k]) for k in range(1, len(tests))]


@dataclass(frozen=True)
class Ranking:
    """The judged ``rows``, with their scores as the outcome of ``data``.

    Attributes
    ----------
    predicted, ranks : (rows,)
        Ranks run from 0 to 1 within each fold.
    loudness : (rows,)
        How far the outcome's noise moves each score.
    """

    rows: Indices
    data: Data
    predicted: Array
    ranks: Array
    loudness: Array

    @classmethod
    def of(
        cls,
        data: Data,
        loudness: Array,
        predict: Callable[[Indices, Indices], Array],
        seed: int,
        *,
        by_weight: bool = True,
    ) -> "Ranking":
        """``predict`` takes the rows to learn from, and those to predict.

        Ranks count rows ``by_weight``, unless the weights depend on the treatment.
        """
        rng, folds = np.random.RandomState(seed), in_sequence(honest_folds(data, seed))
        predicted, ranks = [predict(*fold) for fold in folds], []
        for (_, test), own in zip(folds, predicted, strict=True):
            # Rows may tie, and their order must then be chance.
            order = np.lexsort((rng.permutation(len(test)), own))
            w = data.w[test] if by_weight else np.ones(len(test))
            ranks.append(((w[order].cumsum() - w[order] / 2) / w.sum())[order.argsort()])
        rows = np.concatenate([test for _, test in folds])
        return cls(
            rows, take(data, rows), np.concatenate(predicted), np.concatenate(ranks), loudness[rows]
        )

    def _sums(self, weights: Array) -> Effects:
        """The means of the scores times each column of weights."""
        data, shares = self.data, self.data.w[:, None] / self.data.w.sum()
        values = data.y[:, None] * weights
        return Effects.of(data.mean(values), shares * (values - data.mean(values)), data.clusters)

    def _as_student(self, effects: Effects, weights: Array) -> Effects:
        """With errors that widen a normal interval to Student's, by Satterthwaite's freedom.

        With a rare treatment or few clusters, a few of them carry the whole estimate.
        """
        squares: Array = (weights * (self.data.w * self.loudness)[:, None]) ** 2
        if self.data.groups is not None:
            squares = cluster_sums(squares, self.data.groups)
        freedom = (squares.sum(axis=0) ** 2 / (squares**2).sum(axis=0) - 1).clip(min=1)
        factors = stats.t.isf(0.025, freedom) / stats.norm.isf(0.025)
        return replace(effects, influence=effects.influence * factors)

    def members(self, count: int) -> Array:
        """Marks each row's group among so many equal ones, from the lowest up, (rows, count)."""
        if not 2 <= count <= len(self.rows) // MIN_GROUP:
            raise InputError(
                f"The number of groups must be from 2, and leave {MIN_GROUP} of the "
                f"{len(self.rows):,} judged rows in each; got {count}."
            )
        return np.eye(count)[(self.ranks * count).astype(int)]

    def groups(self, count: int) -> Effects:
        """The mean effect in each."""
        data, inside = self.data, self.members(count)
        shares = inside * data.w[:, None] / (data.w @ inside).clip(min=1e-300)
        effects = Effects.of(data.y @ shares, scatter(data, data.y, shares), data.clusters)
        return self._as_student(effects, inside)

    def rate(self) -> Effects:
        """The area between the Qini curve and the line of a random order (Yadlowsky et al., 2025).

        It is the covariance of the effect and the rank.
        """
        data, centred = self.data, (self.ranks - self.data.mean(self.ranks))[:, None]
        about_mean = replace(self, data=data.on(data.y - data.mean(data.y)))
        return self._as_student(about_mean._sums(centred), centred)

    def gains(self, shares: Array) -> Effects:
        """What treating the top shares of the rows adds to the mean outcome of all.

        The cut is a quantile, so a row above it counts only by its effect beyond that at the cut.
        """
        data, inside = self.data, 1.0 * (self.ranks[:, None] >= 1 - shares)
        plain = self._sums(inside)
        at_cut = np.gradient(np.append(0, plain.theta), np.append(0, shares))[1:]
        moved = data.w[:, None] / data.w.sum() * (inside - data.mean(inside)) * at_cut
        return replace(plain, influence=plain.influence - moved)
