"""Random samples of rows that keep clusters whole."""

import numpy as np
import pandas as pd

from augmented_dml._core.data import Indices

# Repeated observations are split into at least so many batches, if that takes no more parts.
_BATCHES, _MOST_PARTS = 2000, 2_000_000


def sample_rows(n: int, size: int, rng: np.random.RandomState, groups: Indices | None) -> Indices:
    """All rows, or ``size`` random ones if there are more. Only the last cluster drawn is cut."""
    if n <= size:
        return np.arange(n)
    if groups is None:
        return np.sort(rng.choice(n, size, replace=False))
    shuffled = rng.permutation(n)
    turn = rng.permutation(groups.max() + 1)[groups[shuffled]]
    # Clusters too large to sample several of them whole are thinned instead.
    if np.count_nonzero(np.bincount(groups)) * size < 30 * n:
        return np.sort(shuffled[:size])
    return np.sort(shuffled[np.argsort(turn, kind="stable")[:size]])


def search_rows(n: int, rng: np.random.RandomState, groups: Indices | None) -> Indices:
    """The rows on which features are sought. Their coefficients use all.

    Their number keeps growing with n. Were it capped, the error left would stop falling.
    """
    return sample_rows(n, 4000 + n // 10, rng, groups)


def fold_labels(n: int, count: int, rng: np.random.RandomState, groups: Indices | None) -> Indices:
    """A random fold for each row, the same within a group if there are enough groups."""
    codes = None if groups is None else np.unique(groups, return_inverse=True)[1]
    if codes is None or codes.max() == 0:
        return rng.permutation(n) % min(count, n)
    return rng.permutation(codes.max() + 1)[codes] % count


def in_batches(
    cells: Indices, counts: Indices, rng: np.random.Generator
) -> tuple[Indices, Indices, Indices]:
    """Share out each cell's observations among random batches, by halving them in turn.

    The batches' means hold all that the observations say of a surface, and show the noise too.
    Each part that results has a row, a count and a batch.
    """
    rows, batch = np.arange(len(cells)), cells
    while True:
        rows, counts, batch = (values[counts > 0] for values in (rows, counts, batch))
        batch, codes = pd.factorize(batch)
        if len(codes) >= min(_BATCHES, counts.sum()) or len(rows) > _MOST_PARTS:
            return rows, counts, batch
        half = rng.binomial(counts, 0.5)
        rows, counts, batch = np.tile(rows, 2), np.r_[half, counts - half], np.r_[batch, ~batch]
