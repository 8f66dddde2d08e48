"""The variance of one side of a comparison, which may have few clusters.

A few clusters show their own noise poorly, and one shows none. So part of their variance is that
of the other side's clusters, as in Conley and Taber (2011).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from augmented_dml._core.data import Array, Indices

# A side with so many clusters borrows nothing. Under the second number, a note says that it does.
_ENOUGH, FEW_CLUSTERS = 20, 10


@dataclass(frozen=True)
class Side:
    """The rows of one mean, or of two whose difference is taken.

    ``w`` and ``clusters`` are those of both sides' rows. The clusters are numbered under ``count``.
    """

    sets: list[Indices]
    w: Array
    clusters: Indices
    count: int

    def _sums(self, rows: Indices, values: Array, way: int) -> Any:
        return np.bincount(self.clusters[rows, way], values, self.count)

    def _shares(self, rows: Indices, way: int) -> Array:
        return self._sums(rows, self.w[rows], way) / self.w[rows].sum()

    @cached_property
    def _sizes(self) -> Array:
        """For each way, the effective number of clusters in the thinnest mean."""
        ways = range(self.clusters.shape[1])
        squares = [[np.sum(self._shares(rows, way) ** 2) for rows in self.sets] for way in ways]
        return 1 / np.max(squares, axis=1)

    @property
    def size(self) -> float:
        """The effective number of clusters."""
        return float(self._sizes.min())

    @property
    def is_lone(self) -> bool:
        """Whether one cluster holds nearly all the weight."""
        return self.size < 1.2

    @cached_property
    def unbiasing(self) -> Array:
        """What turns the jackknife's influences into Bell and McCaffrey's (2002)."""
        factors = np.ones(len(self.w))
        for rows in self.sets:
            factors[rows] = np.sqrt((1 - self._shares(rows, 0)[self.clusters[rows, 0]]).clip(min=0))
        return factors

    def borrow(self, donor: "Side", influence: Array, residual: Array) -> Array:
        """The root of the variance that is borrowed, by cluster. ``influence`` gives way to it.

        It is scaled up to this side's own if that is larger, and to Student's t for few donors.
        """
        kept = float(np.clip((self.size - 1) / (_ENOUGH - 1), 0, 1))
        root, way = np.zeros(self.count), int(self._sizes.argmin())
        if kept > 1 - 1e-9:
            return root
        for sign, rows in zip((1, -1), donor.sets, strict=False):
            shares, w = self._shares(rows, way), self.w[rows] / self.w[rows].sum()
            centred = self._sums(rows, w * (residual[rows] - w @ residual[rows]), way)
            root += sign * centred / np.sqrt(shares.clip(min=1e-300) * (1 - shares @ shares))
        root /= np.sqrt(self.size)
        rows = np.concatenate(self.sets)
        own = 0.0 if self.is_lone else float(np.sum(self._sums(rows, influence[rows], way) ** 2))
        influence[rows] *= 0.0 if self.is_lone else np.sqrt(kept)
        student = stats.t.isf(0.025, max(donor.size - 1, 1)) / stats.norm.isf(0.025)
        return root * np.sqrt(
            (1 - kept) * max(float(student) ** 2, own / max(float(root @ root), 1e-300))
        )
