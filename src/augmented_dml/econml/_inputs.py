"""The arguments of EconML's ``fit`` as the engine's data."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from augmented_dml._core.controls import Layout, Original
from augmented_dml._core.data import Array, Data, normalise_weights
from augmented_dml._tables.source import as_pandas
from augmented_dml.errors import InputError


@dataclass(frozen=True)
class Controls:
    """What X and W knew about their columns before the host made arrays of them."""

    layout: Layout | None

    @classmethod
    def of(cls, X: Any, W: Any) -> "Controls":
        """Names and categories, from frames or from arrays that hold text."""
        blocks = {key: block for key, block in (("X", X), ("W", W)) if block is not None}
        is_bare = all(not hasattr(b, "columns") and _is_numeric(b) for b in blocks.values())
        if is_bare or any(map(sparse.issparse, blocks.values())):
            return cls(None)
        columns = [column for key, block in blocks.items() for column in _columns(key, block)]
        levels = {
            j: tuple(pd.factorize(column, sort=True)[1].tolist())
            for j, column in enumerate(columns)
            if _is_categorical(column)
        }
        fill = {j: 0.0 for j in levels if columns[j].isna().any()}
        originals = {j: Original(c.dtype) for j, c in enumerate(columns) if c.dtype != float}
        return cls(Layout(tuple(column.name for column in columns), levels, fill, True, originals))

    def matrix(self, X: Any, W: Any, n: int) -> Any:
        """X beside W, or a constant if there is neither. A level not seen before is missing."""
        blocks = [block for block in (X, W) if block is not None] or [np.ones((n, 1))]
        if any(map(sparse.issparse, blocks)):
            return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
        arrays = [np.asarray(block).reshape(n, -1) for block in blocks]
        if self.layout is None:
            return arrays[0] if len(arrays) == 1 else np.hstack(arrays)
        x = np.empty((n, len(self.layout.names)))
        for j, column in enumerate(column for array in arrays for column in array.T):
            if j in self.layout.levels:
                codes = pd.Index(self.layout.levels[j], dtype=object).get_indexer(column)
                x[:, j] = np.where(codes < 0, np.nan, codes)
            else:
                x[:, j] = pd.to_numeric(column)
        return x


def _is_numeric(block: Any) -> bool:
    return sparse.issparse(block) or np.asarray(block).dtype.kind in "biuf"


def _columns(key: str, block: Any) -> list[pd.Series]:
    if hasattr(block, "columns"):
        return [column for _, column in as_pandas(block).items()]
    table = np.asarray(block).reshape(len(block), -1)
    return [pd.Series(column, name=f"{key}{j}") for j, column in enumerate(table.T)]


def _is_categorical(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    return bool((pd.to_numeric(column, errors="coerce").isna() & column.notna()).any())


def read_counts(freq_weight: Any, n: int) -> Array | None:
    """How many observations each row stands for."""
    if freq_weight is None:
        return None
    normalise_weights(freq_weight, n)
    counts = np.ravel(np.asarray(freq_weight, dtype=float))
    if np.any(np.mod(counts, 1)):
        raise InputError("freq_weight must hold whole counts. Put other weights in sample_weight.")
    return counts


def whole_weights(arrays: dict[str, Any]) -> Array | None:
    """The product of the two kinds of weight among the arguments of ``fit``."""
    given = [
        np.ravel(arrays[name])
        for name in ("sample_weight", "freq_weight")
        if arrays[name] is not None
    ]
    return np.prod(given, axis=0, dtype=float) if given else None


def fingerprint(data: Data) -> bytes:
    """A digest by which the audit knows the data that a fit has seen."""
    digest = hashlib.sha256()
    x = data.x.data if sparse.issparse(data.x) else data.x
    for values in (data.y, data.t, x, data.w.round(6), *([] if data.z is None else [data.z])):
        digest.update(np.ascontiguousarray(values, dtype=float).data)
    return digest.digest()
