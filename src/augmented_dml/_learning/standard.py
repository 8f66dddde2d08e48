"""Controls as the library takes them: dense, complete, standardised and of bounded width."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from augmented_dml._core.data import Array, Indices

# A table has no more columns than this. Of a wider matrix, those most correlated with the target
# are read.
MAX_COLUMNS = 2000


@dataclass(frozen=True)
class Standard:
    """Standardises the columns that vary. A gap becomes the mean, and gets an indicator."""

    read: Indices | slice
    fill: Array
    incomplete: Indices
    kept: Indices
    mean: Array
    scale: Array

    @classmethod
    def of(cls, x: Any, y: Array) -> "Standard":
        """From the rows on which y is to be learnt."""
        read = slice(None) if x.shape[1] <= MAX_COLUMNS else _most_correlated(x, y)
        missing = np.isnan(dense := _dense(x, read))
        fill = dense.sum(axis=0, where=~missing) / (~missing).sum(axis=0).clip(min=1)
        complete = _filled(dense, fill, gaps := np.flatnonzero(missing.any(axis=0)))
        kept = np.flatnonzero(np.ptp(complete, axis=0) > 0)
        return cls(read, fill, gaps, kept, complete.mean(axis=0)[kept], complete.std(axis=0)[kept])

    def __call__(self, x: Any) -> Array:
        table = _filled(_dense(x, self.read), self.fill, self.incomplete)[:, self.kept]
        table -= self.mean
        table /= self.scale
        return table


def _filled(x: Array, fill: Array, marked: Indices) -> Array:
    missing = np.isnan(x)
    if not (len(marked) or missing.any()):
        return x
    return np.hstack([np.where(missing, fill, x), missing[:, marked]])


def _most_correlated(x: Any, y: Array) -> Indices:
    x = sparse.csc_array(x if sparse.issparse(x) else np.nan_to_num(x), dtype=float)
    squares = x.power(2).sum(axis=0) - x.sum(axis=0) ** 2 / len(y)
    scores = (x.T @ (y - y.mean())) ** 2 / squares.clip(min=1e-12)
    return np.sort(np.argsort(-scores, kind="stable")[:MAX_COLUMNS])


def _dense(x: Any, columns: Indices | slice) -> Array:
    x = sparse.csc_array(x)[:, columns].toarray() if sparse.issparse(x) else x[:, columns]
    return check_array(
        x, dtype=float, order="F", ensure_all_finite="allow-nan", ensure_min_features=0
    )
