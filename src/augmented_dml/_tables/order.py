"""An order of the rows that depends only on what they hold."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from augmented_dml._core.data import Array, Indices
from augmented_dml._tables.selection import Columns


def canonical_order(columns: Columns) -> Indices:
    """Sort the rows by their values, and scramble them in a fixed way.

    The scrambling is for learners that hold out their last rows, which must not be the rows with
    the largest control. For their sake too, each cluster's rows stay together.
    """
    t = columns.values[columns.named.treatments[0]]
    # The controls' own order must not matter either, and nor must their names or units.
    controls = sorted((c.values for c in columns.controls), key=lambda x: -_relation(x, t))
    # Further outcomes only break ties, so that each gets the estimate that it would get alone.
    last = columns.named.outcomes
    keys = [*controls, *(v for name, v in reversed(columns.values.items()) if name not in last)]
    keys += [columns.values[name] for name in last]
    order = _sorted([*keys, *columns.labels.values()], len(columns.rows))
    order = order[np.random.RandomState(0).permutation(len(order))]
    if columns.named.clusters:
        met = pd.factorize(columns.labels[columns.named.clusters[0]][order])[0]
        order = order[np.argsort(met, kind="stable")]
    return order


def _relation(x: Array, t: Array) -> float:
    """The size of the correlation, to a precision that the order of summing does not reach."""
    x, t = np.nan_to_num(x - np.nanmean(x)), t - t.mean()
    return round(abs(x @ t) / (np.linalg.norm(x) * np.linalg.norm(t) or 1), 8)


def _sorted(keys: Iterable[Array], n: int) -> Indices:
    """The lexicographic order. Later keys are read only while ties remain."""
    rank = np.zeros(n, np.int64)
    for key in keys:
        own = np.unique(key, return_inverse=True)[1]
        rank = np.unique(rank * n + own, return_inverse=True)[1] if rank.any() else own
        if rank.max() == n - 1:
            break
    return np.argsort(rank)
