"""Which partitions the rows are compared in.

A few are sought: those of one or two controls in whose cells the residuals are plainly alike, as
when each date or each store has a level of its own. Many more are drawn blindly, for the faint
roughness that no one partition shows.
"""

from collections.abc import Callable
from itertools import combinations, cycle, islice, product
from typing import NamedTuple

import numpy as np
import pandas as pd

from augmented_dml._core.data import Array, Indices
from augmented_dml._learning.neighbours.cells import REACHES, Labels, Ranked, Trees

# More blind partitions leave less to the seed. Their number times the rows is held to a budget.
_FEWEST_BLIND, _MOST_BLIND, _ROW_BUDGET = 36, 90, 9_000_000
# How many controls a blind partition cuts along, in turn.
_WIDTHS = (1, 2, 3, 4, 6, 12)
# A blind partition's cell has its mean shrunk by this many rows of zero for each of them.
_BLIND_SHRINKAGE = 1.5
# A numeric control's relevance is judged in this many bins.
_BINS = 64
# Pairs are formed among so many controls, and screened in cells of about so many rows.
_PAIRED, _SCREEN_ROWS = 16, 8
# A sought partition counts only from this z-score on, which hundreds of pairs of noise stay under.
_PLAIN = 4.0
_MOST_SOUGHT = 30


class Partition(NamedTuple):
    """Each row's cell. A cell's mean is shrunk as if it had ``shrinkage`` more rows of zero."""

    cell: Labels
    shrinkage: float


def by_relevance(
    controls: list[Ranked], targets: Array, rng: np.random.Generator
) -> tuple[Trees, Array]:
    """Trees over the controls, and each one's share in what bears on the ``targets``, (n, c).

    The most relevant come first, so the order of the table's columns changes nothing.
    """
    targets = _standardised(targets)
    relevance = np.array([_relevance(control.bins(_BINS), targets) for control in controls])
    shares = (relevance / relevance.sum(axis=0)).mean(axis=1)
    order = np.argsort(-shares, kind="stable")
    return Trees([controls[j] for j in order], rng), shares[order]


def blind_partitions(trees: Trees, shares: Array) -> list[Partition]:
    """A control with a larger share is drawn more often, and halved sooner."""
    count = int(np.clip(_ROW_BUDGET // len(trees.controls[0].level), _FEWEST_BLIND, _MOST_BLIND))
    found = []
    for reach, width in islice(cycle(product(REACHES, _WIDTHS)), count):
        columns = np.argsort(trees.rng.exponential(size=len(shares)) / shares)[:width]
        tree = trees.draw(columns.tolist(), np.sqrt(shares[columns]))
        found.append(Partition(tree.cells(reach), _BLIND_SHRINKAGE * count))
    return found


def _standardised(columns: Array) -> Array:
    """With a row for each column."""
    rows = np.ascontiguousarray((columns - columns.mean(axis=0)).T)
    return rows / rows.std(axis=1, keepdims=True).clip(min=1e-300)


def _relevance(bins: Indices, targets: Array) -> Array:
    """For each target, the χ² of its bins' means beyond chance, plus its own noise."""
    sizes = np.bincount(bins)
    sums = np.array([np.bincount(bins, target) for target in targets])
    chi2 = sums**2 @ (1 / sizes.clip(min=1))
    return (chi2 - np.count_nonzero(sizes)).clip(min=0) + np.sqrt(2 * chi2) + 1e-9


class _Likeness(NamedTuple):
    """The correlation of two residuals in one cell, and its z-score."""

    z: float
    correlation: float

    @classmethod
    def of(cls, cell: Indices | Labels, residuals: Array, groups: Indices | None) -> "_Likeness":
        """Of whichever residual shows it more clearly. Each has unit variance.

        Rows of one cluster share their noise, so only pairs from different ``groups`` count.
        """
        sizes = np.bincount(cell)
        per_row = 1 / sizes.clip(min=1)
        # A unit is a row, or the rows that a cell has from one cluster.
        of_unit, unit_sums, unit_sizes = cell, list(residuals), None
        if groups is not None:
            unit, keys = pd.factorize(groups * len(sizes) + cell)
            of_unit, unit_sizes = keys % len(sizes), np.bincount(unit) ** 2
            unit_sums = [np.bincount(unit, u) for u in residuals]
        pairs = sizes**2 - np.bincount(of_unit, unit_sizes)
        found = []
        for u in unit_sums:
            squares = np.bincount(of_unit, u * u)
            products = (np.bincount(of_unit, u) ** 2 - squares) @ per_row
            # The cells' own variances keep an outlier, or uneven noise, from passing for likeness.
            noise = np.sqrt(2 * ((squares * per_row) ** 2 @ (pairs * per_row**2)))
            found.append(cls(products / max(noise, 1e-12), products / max(pairs @ per_row, 1)))
        return max(found)

    def partition(self, cell: Labels) -> Partition | None:
        """The cells as random effects, which fade in from the threshold; none below it."""
        if self.z <= _PLAIN:
            return None
        correlation = min(self.correlation, 0.99) * (1 - (_PLAIN / self.z) ** 2)
        return Partition(cell, 1 / correlation - 1)


def sought_partitions(
    trees: Trees, residuals: Array, groups: Indices | None, within: Callable[[Array], Array]
) -> list[Partition]:
    """By boosting: each is the most promising for what those before it leave of the residuals.

    Those are (n, d), and the last is the outcome's. If that is alike within the clusters, they
    come first, since their noise would drown the rest. ``within`` takes out any fixed effects.
    """
    residuals = _standardised(residuals)
    found = []

    def take_out(likeness: _Likeness, cell: Labels) -> Array:
        """What is left of the residuals, with these cells among those found if they count."""
        if (partition := likeness.partition(cell)) is None:
            return residuals
        found.append(partition)
        sizes = np.bincount(cell) + partition.shrinkage
        left = [u - (np.bincount(cell, u) / sizes)[cell] for u in residuals]
        return _standardised(within(np.transpose(left)))

    if groups is not None:
        residuals = take_out(_Likeness.of(groups, residuals[-1:], None), groups.astype(np.int32))
    promise = _screened(trees.controls, residuals, groups)
    for _ in range(_MOST_SOUGHT):
        columns = max(promise, key=promise.__getitem__)
        if promise[columns] <= _PLAIN:
            break
        cells = list(map(trees.draw(columns).cells, REACHES))
        likenesses = [_Likeness.of(cell, residuals, groups) for cell in cells]
        best = max(likenesses)
        promise[columns] = best.z
        residuals = take_out(best, cells[likenesses.index(best)])
    return found


def _screened(
    controls: list[Ranked], residuals: Array, groups: Indices | None
) -> dict[tuple[int, ...], float]:
    """The z-score of a plain grid in each control, and in each pair of the leading ones."""
    cells = residuals.shape[1] / _SCREEN_ROWS
    promise: dict[tuple[int, ...], float] = {}
    for j, control in enumerate(controls):
        promise[j,] = _Likeness.of(control.bins(round(cells) + 2), residuals, groups).z
    sides = [control.bins(round(np.sqrt(cells)) + 2) for control in controls[:_PAIRED]]
    for i, j in combinations(range(len(sides)), 2):
        grid = sides[i] * (sides[j].max() + 1) + sides[j]
        promise[i, j] = _Likeness.of(grid, residuals, groups).z
    return promise
