"""What the columns of a matrix of controls stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from augmented_dml.errors import InputError

Array = NDArray[np.floating[Any]]

MAX_INDICATORS = 100_000_000


@dataclass(frozen=True)
class Original:
    """How a column looked in its user's frame: its dtype, and what each number stood for."""

    dtype: Any
    meanings: pd.Series | None = None

    def restore(self, column: pd.Series) -> pd.Series:
        """The column as it was."""
        restored = column if self.meanings is None else column.map(self.meanings)
        is_rigid = isinstance(self.dtype, np.dtype) and self.dtype.kind in "biu"
        return restored if is_rigid and restored.isna().any() else restored.astype(self.dtype)


@dataclass(frozen=True)
class Control:
    """A control as its user knows it. A categorical one holds positions in ``levels``."""

    name: Any
    values: Array
    levels: tuple[Any, ...] | None = None
    original: Original | None = None


@dataclass(frozen=True)
class Layout:
    """The names and categories behind a matrix that has one column for each control.

    Attributes
    ----------
    levels : mapping
        The labels of each categorical column, which holds positions among them.
    fill : mapping
        What goes in the gaps of each incomplete column, for learners that take none.
    from_host : bool
        Whether a host would have passed these controls as one array, labels and all.
    originals : mapping
        For each column that its user did not hold as floats, how to restore it.
    """

    names: tuple[Any, ...]
    levels: Mapping[int, tuple[Any, ...]] = field(default_factory=dict)
    fill: Mapping[int, float] = field(default_factory=dict)
    from_host: bool = False
    originals: Mapping[int, Original] = field(default_factory=dict)

    @classmethod
    def of(cls, controls: Sequence[Control]) -> "Layout":
        """The layout of the controls side by side."""
        levels = {j: c.levels for j, c in enumerate(controls) if c.levels is not None}
        fill = {
            j: 0.0 if j in levels else float(np.nanmean(c.values))
            for j, c in enumerate(controls)
            if np.isnan(c.values).any()
        }
        originals = {j: c.original for j, c in enumerate(controls) if c.original is not None}
        return cls(tuple(c.name for c in controls), levels, fill, False, originals)

    def controls(self, x: Array) -> list[Control]:
        """Each column under its name."""
        return [Control(name, x[:, j], self.levels.get(j)) for j, name in enumerate(self.names)]

    def filled(self, x: Array) -> tuple[Array, list[str]]:
        """The matrix without gaps, then an indicator of each column's gaps; and the new names."""
        if not self.fill:
            return x, []
        columns = list(self.fill)
        gaps = np.isnan(x[:, columns])
        filled = np.hstack([x, gaps])
        filled[:, columns] = np.where(gaps, list(self.fill.values()), x[:, columns])
        return filled, [f"{self.names[j]} missing" for j in columns]

    def encoded(self, x: Array) -> tuple[Array, list[str]]:
        """The matrix as plain numbers, with an indicator for each level but the first; and names.

        Every control keeps its position, for learners that pick columns by number. A category's
        place holds its first indicator, or the numeric label that a host would have put there.
        """
        x, added = self.filled(x)
        names = [*map(str, self.names), *added]
        if not self.levels:
            return x, names
        widest = max(self.levels, key=lambda j: len(self.levels[j]))
        if len(x) * len(self.levels[widest]) > MAX_INDICATORS:
            raise InputError(
                f"The control {self.names[widest]!r} has {len(self.levels[widest]):,} categories, "
                "too many to turn into indicators. Make it a fixed effect, or merge its levels."
            )
        x, blocks = x.copy(), []
        for j, labels in self.levels.items():
            codes, first = np.nan_to_num(x[:, j]).astype(int), 2
            if self.from_host and all(isinstance(label, Real) for label in labels):
                x[:, j], first = np.array(labels, dtype=float)[codes], 1
            else:
                x[:, j], names[j] = codes == 1, f"{self.names[j]}={labels[:2][-1]}"
            blocks.append(codes[:, None] == np.arange(first, len(labels)))
            names += [f"{self.names[j]}={label}" for label in labels[first:]]
        return np.hstack([x, *blocks]), names
