"""What a search finds: functions of the controls, each scaled so that its penalty is 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from augmented_dml._core.data import Array, Indices
from augmented_dml._learning.blocks import Block
from augmented_dml._learning.tails import Inputs

# Priors are this many times as wide as suits prediction, since shrinkage biases an effect.
UNDERSMOOTHING = 2.0


@dataclass(frozen=True)
class Features:
    """Blocks of features of some ``inputs``, with each one's prior deviation over the noise's."""

    inputs: Inputs
    blocks: Sequence[Block]
    scales: Array

    @classmethod
    def none(cls) -> "Features":
        """For a target with nothing to learn."""
        return cls(Inputs(np.arange(0), [], np.arange(0)), [], np.empty(0))

    def __call__(self, x: Array) -> Array:
        """The features of standardised controls, (n, k)."""
        inputs = self.inputs(x)
        table = np.vstack([inputs.T[:0], *(block(inputs).T for block in self.blocks)]).T
        table *= self.scales
        return table

    def parts(self, x: Array) -> list[Array]:
        """The same, block by block."""
        return np.hsplit(self(x), np.cumsum(self.widths, dtype=int)[:-1])

    @cached_property
    def widths(self) -> list[int]:
        """How many features each block has."""
        row = np.zeros((1, 2 * len(self.inputs.leaders) + len(self.inputs.rest)))
        return [block(row).shape[1] for block in self.blocks]

    def only(self, kept: Sequence[bool]) -> "Features":
        """Without the other blocks."""
        scales = self.scales[np.repeat(np.array(kept, bool), self.widths)]
        return replace(self, blocks=[*compress(self.blocks, kept)], scales=scales)

    def times(self, factor: Array | float) -> "Features":
        """With wider or narrower priors."""
        return replace(self, scales=self.scales * factor)


@dataclass(frozen=True)
class SideBySide:
    """Gives any rows of some ``columns``, and then of the features ``found`` in x."""

    found: Sequence[Features]
    x: Array
    columns: Array | None = None

    def __call__(self, rows: Indices | slice) -> Array:
        x = self.x[rows]
        first = x[:, :0] if self.columns is None else self.columns[rows]
        return np.vstack([first.T, *(features(x).T for features in self.found)]).T

    def only(self, columns: Indices) -> tuple["SideBySide", Indices]:
        """Without the blocks that have none of some columns; and those columns' new positions."""
        kept = [np.ones(0 if self.columns is None else self.columns.shape[1], bool)]
        found = []
        for features in self.found:
            starts = sum(map(len, kept)) + np.cumsum([0, *features.widths])
            stays = [bool(((a <= columns) & (columns < b)).any()) for a, b in pairwise(starts)]
            kept.append(np.repeat(np.array(stays, bool), features.widths))
            found += [features.only(stays)] if any(stays) else []
        return replace(self, found=found), (np.concatenate(kept).cumsum() - 1)[columns]
