"""The linear map that damps whatever neighbours share, and leaves most of each row's own noise."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from augmented_dml._core.data import Array
from augmented_dml._core.within import FixedEffects
from augmented_dml._learning.neighbours.choice import Partition


@dataclass(frozen=True)
class Sweep:
    """M = Mₚ ⋯ M₁, where Mₖ takes from each row its cell's shrunken mean in partition k.

    Any fixed effects that are ``absorbed`` are taken out before and after each step.
    """

    partitions: list[Partition]
    w: Array
    absorbed: FixedEffects | None = None

    def __call__(self, columns: Array) -> Array:
        """M·columns, for (n, c)."""
        if not self.partitions:
            return self._within(columns)
        left = self._within(np.array(columns, float, order="C"))
        means = np.empty_like(left)
        starts = np.arange(len(left) + 1, dtype=np.int32)
        for cell, shrinkage in self.partitions:
            sizes = np.bincount(cell, self.w) + shrinkage
            sums = sparse.csc_array((self.w, cell, starts), shape=(len(sizes), len(left))) @ left
            sums /= sizes[:, None]
            left -= sums.take(cell, axis=0, out=means, mode="clip")
            left = self._within(left)
        return left

    def _within(self, columns: Array) -> Array:
        return columns if self.absorbed is None else self.absorbed.within(columns)

    @property
    def transposed(self) -> "Sweep":
        """M′. Every Mₖ is symmetric under the weights, so it is the same steps in reverse."""
        return Sweep(self.partitions[::-1], self.w, self.absorbed)

    def rough_surfaces(self, count: int, rng: np.random.Generator) -> Array:
        """Random surfaces, (n, count), in which every cell has a level of its own."""
        total = np.zeros((len(self.w), count))
        for cell, _ in self.partitions:
            total += (rng.random((cell.max() + 1, count)) - 0.5).take(cell, axis=0)
        return total
