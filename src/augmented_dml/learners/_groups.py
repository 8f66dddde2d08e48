"""Honest groups by predicted effect.

A model that has seen a row ranks it by its noise. Cross-fitting does not quite cure that: each
fold's noise trains the others' models, which can double a test's variance (Wager, 2024). So the
rows are taken in blocks, and each block is ranked by a model of the blocks before it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import t as student

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.identification import is_binary
from augmented_dml._core.overlap import bounded, calibrated
from augmented_dml._core.variance import cluster_sums, standard_error
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.folds import draw_folds
from augmented_dml._learning.foreign.learners import Learner
from augmented_dml.errors import InputError

BLOCKS = 5
MIN_GROUP = 20


@dataclass(frozen=True)
class Ranking:
    """``final`` holds the R-loss as a weighted regression, and ``learner`` is its model."""

    final: Data
    learner: Learner
    y_left: Array
    m_hat: Array
    seed: int
    n_jobs: int | None

    @cached_property
    def _predicted(self) -> tuple[Indices, Array, Array]:
        """The rows that are judged, their predicted effects, and their ranks from 0 to 1."""
        data = self.final
        blocks = [test for _, test in draw_folds(len(data.y), BLOCKS, self.seed, data.clusters)]
        folds = [(np.concatenate(blocks[:k]), blocks[k]) for k in range(1, len(blocks))]
        (fit,) = CrossFitter(data, folds, n_jobs=self.n_jobs).predict((self.learner, data.y))
        rng, ranks = np.random.RandomState(self.seed), []
        for block in blocks[1:]:
            # A model that finds no variation ties all rows, whose order must then be chance.
            order = np.lexsort((rng.permutation(len(block)), fit.values[block, 0]))
            ranks.append((order.argsort() + 0.5) / len(block))
        rows = np.concatenate(blocks[1:])
        return rows, fit.values[rows, 0], np.concatenate(ranks)

    @cached_property
    def _residuals(self) -> tuple[Array, Array]:
        """V = T − m̂, and z: V over its variance, so that all rows count alike, if T is binary."""
        data, rows, t = self.final, self._predicted[0], self.final.t[:, 0]
        v = t - self.m_hat
        if not is_binary(t):
            return v[rows], v[rows]
        plain = Data(data.y, data.t)
        e = bounded("ate", plain, calibrated(plain, self.m_hat))[1]
        return v[rows], ((t - e) / (e * (1 - e)))[rows]

    def _mean_effect(self, inside: Array) -> tuple[float, Array, Array]:
        """Σ z·(Y − ℓ̂) / Σ z·V under the weights ``inside``; each row's influence, and its pull."""
        y, (v, z) = self.y_left[self._predicted[0]], self._residuals
        shares = inside * z / ((inside * z) @ v)
        effect = shares @ y
        return float(effect), shares * (y - effect * v) / (1 - shares * v).clip(min=0.1), shares

    def _error(self, influence: Array) -> float:
        clusters = self.final.clusters
        if clusters is None:
            return standard_error(influence)
        judged = clusters[self._predicted[0]]
        count = min(len(np.unique(way)) for way in judged.T)
        return standard_error(influence, judged) * count / max(count - 1, 1)

    def _freedom(self, pull: Array) -> float:
        """Satterthwaite's. With a rare treatment, a few rows carry a group's whole estimate."""
        squares, groups = pull**2, self.final.groups
        if groups is not None:
            squares = cluster_sums(squares[:, None], groups[self._predicted[0]])
        return max(float(squares.sum() ** 2 / (squares**2).sum()) - 1, 1)

    def groups(self, count: int, level: float) -> pd.DataFrame:
        """The mean effect in each of ``count`` groups, from the lowest prediction up."""
        _, predicted, ranks = self._predicted
        if not 2 <= count <= len(ranks) // MIN_GROUP:
            raise InputError(
                f"n_groups must be from 2, and leave {MIN_GROUP} of the {len(ranks):,} judged rows "
                f"in each group; got {count}."
            )
        found = []
        for group in range(count):
            inside = 1.0 * (np.floor(ranks * count) == group)
            effect, influence, pull = self._mean_effect(inside)
            mean = np.average(predicted, weights=inside)
            se = self._error(influence)
            margin = student.ppf((1 + level) / 2, self._freedom(pull)) * se
            found.append((int(inside.sum()), mean, effect, se, effect - margin, effect + margin))
        index = pd.RangeIndex(1, count + 1, name="group")
        return pd.DataFrame(found, index, ["rows", "predicted", "effect", "se", "lower", "upper"])

    def test(self) -> pd.Series:
        """The slope of the effect on the rank, and the one-sided p-value that it is zero."""
        ranks = self._predicted[2]
        # The means weighted by the rank and by its complement differ by a third of the slope.
        (high, of_high, up), (low, of_low, down) = map(self._mean_effect, (ranks, 1 - ranks))
        slope, se = 3 * (high - low), 3 * self._error(of_high - of_low)
        return pd.Series(
            {
                "slope": slope,
                "se": se,
                "p_value": student.sf(slope / se, self._freedom(up - down)) if se else 1.0,
            }
        )
