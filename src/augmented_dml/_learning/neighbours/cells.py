"""Random partitions of the rows into small cells of neighbours.

A partition halves a few controls' ranks in turn, again and again. Writing a row's side of each cut
as a binary digit gives it a key (Morton's order), so one sort makes the whole tree. No cut looks
at the outcome or the treatment, which only say which controls are cut.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from augmented_dml._core.data import Array, Indices

Labels = NDArray[np.int32]

# Nobody knows at which scale a surface is rough. So partitions differ in how many rows on either
# side of a cut stay together.
REACHES = (1, 4, 14)
# A control is halved at most this often. A key is exact in a float up to the second number.
_MOST_HALVINGS, _KEY_DIGITS = 16, 52


@dataclass(frozen=True)
class Ranked:
    """A control, as each row's ``level`` and each level's number of rows."""

    level: Indices
    counts: Indices
    is_category: bool

    @classmethod
    def of(cls, values: Array, *, is_category: bool) -> "Ranked":
        """A gap is one more value, after all others."""
        _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
        return cls(level, counts, is_category)

    def places(self, steps: int, rng: np.random.Generator | None = None) -> Indices:
        """Each row's middle rank, from 0 to ``steps``. With ``rng``, levels get a random order."""
        order = np.arange(len(self.counts)) if rng is None else rng.permutation(len(self.counts))
        middles = np.empty(len(order), np.intp)
        doubled = 2 * np.cumsum(self.counts[order]) - self.counts[order]
        middles[order] = doubled * steps // (2 * len(self.level))
        return middles[self.level]

    def bins(self, count: int) -> Indices:
        """The levels of a category, or of a number with so few; otherwise so many quantiles."""
        return self.level if self.is_category or len(self.counts) <= count else self.places(count)


def ranked(x: Array, categories: Collection[int]) -> list[Ranked]:
    """The columns that vary. The ``categories`` hold codes without an order."""
    controls = (Ranked.of(x[:, j], is_category=j in categories) for j in range(x.shape[1]))
    return [control for control in controls if len(control.counts) > 1]


class Tree(NamedTuple):
    """The rows in order, and for each pair of successive ones, how near the root they part."""

    order: Indices
    gaps: Array

    def cells(self, reach: int) -> Labels:
        """Cut wherever rows part sooner than any others within reach. Ties stay together."""
        is_cut = (self.gaps > 0) & (self.gaps == maximum_filter1d(self.gaps, 2 * reach + 1))
        labels = np.zeros(len(self.order), np.int32)
        labels[self.order[1:]] = np.cumsum(is_cut)
        return labels


class Trees:
    """Draws random trees over the controls."""

    def __init__(self, controls: list[Ranked], rng: np.random.Generator) -> None:
        self.controls = controls
        self.rng = rng
        halvings = min(len(controls[0].level).bit_length(), _MOST_HALVINGS)
        self._steps = 2**halvings
        self._places = [control.places(self._steps) for control in controls]
        # The grid is shifted at random, by up to its own length, which takes one more digit.
        places = np.arange(2 * self._steps)
        self._digits = 1.0 * ((places >> np.arange(halvings, -1, -1)[:, None]) & 1)

    def draw(self, columns: Sequence[int], paces: Array | float = 1.0) -> Tree:
        """One along these controls. A control's pace is about how often it is halved."""
        rng = self.rng
        paces = paces * rng.gamma(4, size=len(columns))
        times = (np.arange(len(self._digits)) + rng.random((len(columns), 1))) / paces[:, None]
        turns = times.ravel().argsort().argsort().reshape(times.shape)
        worth = np.where(turns < _KEY_DIGITS, 2.0 ** (_KEY_DIGITS - 1 - turns), 0)
        total = np.zeros(len(self._places[0]))
        for j, of_place in zip(columns, worth @ self._digits, strict=True):
            control = self.controls[j]
            places = control.places(self._steps, rng) if control.is_category else self._places[j]
            total += of_place[rng.integers(self._steps) :].take(places)
        keys = total.astype(np.int64)
        order = keys.argsort()
        keys = keys[order]
        return Tree(order, (keys[1:] ^ keys[:-1]).astype(float))
