"""Which partitions the rows are compared in.

A few are sought: those of one or two controls in whose cells the residuals are plainly alike, as
when each date or each store has a level of its own. Many more are drawn blindly, for the faint
roughness that no one partition shows.
"""

from collections.abc import Callable
from itertools import combinations, cycle, islice, product
from typing import NamedTuple

import numpy as np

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
    def of(cls, cell: Indices | Labels, residuals: Array) -> "_Likeness":
        """Of whichever residual shows it more clearly. Each has unit variance."""
        sizes = np.bincount(cell)
        per_row = 1 / sizes.clip(min=1)
        found = []
        for u in residuals:
            squares = np.bincount(cell, u * u)
            products = (np.bincount(cell, u) ** 2 - squares) @ per_row
            # The cells' own variances keep an outlier, or uneven noise, from passing for likeness.
            noise = np.sqrt(2 * ((squares * per_row) ** 2 @ (1 - per_row)))
            others = len(cell) - np.count_nonzero(sizes)
            found.append(cls(products / max(noise, 1e-12), products / max(others, 1)))
        return max(found)


def sought_partitions(
    trees: Trees, residuals: Array, within: Callable[[Array], Array]
) -> list[Partition]:
    """By boosting: each is the most promising for what those before it leave of the residuals.

    Those are (n, d), and ``within`` takes out any fixed effects.
    """
    controls, n = trees.controls, len(residuals)
    residuals = _standardised(residuals)
    promise: dict[tuple[int, ...], float] = {
        (j,): _Likeness.of(control.bins(n // _SCREEN_ROWS + 2), residuals).z
        for j, control in enumerate(controls)
    }
    count = round(np.sqrt(n / _SCREEN_ROWS)) + 2
    sides = [control.bins(count) for control in controls[:_PAIRED]]
    for i, j in combinations(range(len(sides)), 2):
        promise[i, j] = _Likeness.of(sides[i] * (sides[j].max() + 1) + sides[j], residuals).z

    found = []
    for _ in range(_MOST_SOUGHT):
        columns = max(promise, key=promise.__getitem__)
        if promise[columns] <= _PLAIN:
            break
        tree = trees.draw(columns)
        cells = [tree.cells(reach) for reach in REACHES]
        likeness, cell = max(((_Likeness.of(c, residuals), c) for c in cells), key=lambda v: v[0])
        promise[columns] = likeness.z
        if likeness.z > _PLAIN:
            # The cells are random effects, which fade in from the threshold.
            correlation = min(likeness.correlation, 0.99) * (1 - (_PLAIN / likeness.z) ** 2)
            found.append(Partition(cell, 1 / correlation - 1))
            sizes = np.bincount(cell) + found[-1].shrinkage
            left = [u - (np.bincount(cell, u) / sizes)[cell] for u in residuals]
            residuals = _standardised(within(np.transpose(left)))
    return found
