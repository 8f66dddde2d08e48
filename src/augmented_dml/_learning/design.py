"""A table of features that may be too large to hold."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from augmented_dml._core.data import Array, Indices, Span
from augmented_dml._core.within import FixedEffects

# Up to this many cells are computed once and kept. A larger table is computed anew for each use.
_KEPT_CELLS = 40_000_000
# A chunk has so many rows, or more if that leaves it under so many cells.
_CHUNK, _CHUNK_CELLS = 4000, 100_000


class Design:
    """The n rows of F, from a function that gives any of them.

    It is not worth its memory to ``keep`` a table that is used once, or is cheaply made.
    """

    def __init__(self, rows_of: Span, n: int, *, keep: bool = True) -> None:
        self._rows_of, self.n, self._keep = rows_of, n, keep
        self.width = rows_of(slice(1)).shape[1]
        step = max(_CHUNK, _CHUNK_CELLS // max(self.width, 1))
        self._chunks = [slice(start, start + step) for start in range(0, n, step)]

    @cached_property
    def _table(self) -> Array:
        table = np.empty((self.n, self.width), order="F")
        for rows in self._chunks:
            table[rows] = self._rows_of(rows)
        return table

    def forget(self) -> None:
        """Free any table that was kept."""
        for name in ("_table", "_last"):
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_table", "_last")
        }

    @classmethod
    def of(cls, features: Span, n: int, absorbed: FixedEffects | None = None) -> "Design":
        """A constant, and the features less their fixed effects or about their centre."""
        if absorbed is not None:
            features = absorbed.within(features(slice(None))).__getitem__
        centre = 0.0 if absorbed else features(slice(0, n, n // _CHUNK + 1)).mean(axis=0)
        return cls(partial(_with_constant, features, centre), n)

    def __getitem__(self, rows: Indices | slice) -> Array:
        if self._keep and self.n * self.width <= _KEPT_CELLS:
            return self._table[rows]
        # Tables that are made from this one ask for the same chunk in turn.
        last = vars(self).get("_last")
        if not (
            last and isinstance(rows, slice) and isinstance(last[0], slice) and rows == last[0]
        ):
            last = vars(self)["_last"] = rows, self._rows_of(rows)
        return last[1]

    def __iter__(self) -> Iterator[tuple[slice, Array]]:
        return ((rows, self[rows]) for rows in self._chunks)

    def __matmul__(self, coef: Array) -> Array:
        return np.concatenate([coef.T @ chunk.T for _, chunk in self], axis=-1).T

    def transposed(self, values: Array) -> Array:
        """F′·values."""
        return np.add.reduce([chunk.T @ values[rows] for rows, chunk in self])

    def gram(self, w: Array, y: Array | None) -> tuple[Array, Array]:
        """F′WF, and F′Wy for any y, (n,) or (n, c)."""
        total, root = np.zeros((self.width, self.width)), np.sqrt(w)
        scaled = np.zeros(len(w)) if y is None else y.T * root
        moments = np.zeros((*scaled.shape[:-1], self.width))
        for rows, chunk in self:
            weighted = chunk * root[rows, None]
            total += weighted.T @ weighted
            moments += scaled[..., rows] @ weighted
        return total, moments.T


def _with_constant(features: Span, centre: Array | float, rows: Indices | slice) -> Array:
    table = features(rows)
    return np.vstack([np.ones(len(table)), (table - centre).T]).T
